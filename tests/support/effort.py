"""What `make test` leaves to the other targets, so that it stays quick."""

import os

import pytest

from codegen.build.host import runs
from codegen.targets import TARGETS

HOST_TARGETS = [name for name, target in TARGETS.items() if runs(target)]


def examples(count):
    """How many to draw: a quarter of `count`, unless ALL_EXAMPLES is set."""
    return count if os.environ.get("ALL_EXAMPLES") else max(count // 4, 1)


def a_third(values, turn=0):
    """Every third value, or all with ALL_EXAMPLES. Three turns in a row cover them all."""
    return values if os.environ.get("ALL_EXAMPLES") else values[turn % 3 :: 3]


def slow_but(quick, values):
    """Parameters, of which `make test` takes only those in `quick`."""
    return [v if v in quick else pytest.param(v, marks=pytest.mark.slow) for v in values]


each_host_target = pytest.mark.parametrize("target", slow_but(HOST_TARGETS[:1], HOST_TARGETS))
