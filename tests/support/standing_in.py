"""A pytest plugin for numpy's own tests, which puts our functions in place of numpy's.

Only tests whose code names one of them are run, and with every speed threshold at zero.
"""

import inspect
import re

import numpy as np
import pytest

import codegen as cg
from codegen.call import route
from tests.support.routes import NAMES, set_thresholds_to_zero

STAND_INS = (
    "ascontiguousarray",
    "asfortranarray",
    "concatenate",
    "copyto",
    "repeat",
    "stack",
    "take",
)

ASKS_FOR_THE_OBJECTS = "test_nep35_functions_as_array_functions"
"""It calls none of them, but looks for numpy's own function objects in numpy's registry."""

routes_taken = []


def pytest_collection_modifyitems(items):
    naming = re.compile(rf"\b({'|'.join(STAND_INS)})\b")
    items[:] = [
        item
        for item in items
        if naming.search(inspect.getsource(item.function)) and item.name != ASKS_FOR_THE_OBJECTS
    ]


@pytest.fixture(autouse=True)
def standing_in(request, monkeypatch):
    set_thresholds_to_zero(monkeypatch)
    for name in STAND_INS:
        if getattr(request.module, name, None) is getattr(np, name):
            monkeypatch.setattr(request.module, name, getattr(cg, name))
        monkeypatch.setattr(np, name, getattr(cg, name))
    yield
    routes_taken.extend(call.route for call in route._calls.values())


def pytest_terminal_summary(terminalreporter):
    count = routes_taken.count(NAMES["stock"])
    terminalreporter.write_line(f"{count} copies ran on the stock kernels")
