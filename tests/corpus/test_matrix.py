"""The corpus is right however it is built."""

import pytest

from codegen.targets import TARGETS
from tests.corpus.cases import cases_for
from tests.corpus.harness import faults_of
from tests.corpus.toolchains import matrix


@pytest.mark.parametrize(("toolchain", "target"), list(matrix()), ids=lambda part: part.name)
def test_the_corpus_is_right(toolchain, target, tmp_path):
    toolchain.require()
    if faults := faults_of(cases_for(target), toolchain, target, tmp_path):
        pytest.fail("\n\n".join([f"The C is in {tmp_path}", *faults]), pytrace=False)


@pytest.mark.parametrize(
    "target",
    [t for t in TARGETS.values() if t.instructions.has_nontemporal_stores],
    ids=lambda t: t.name,
)
def test_small_arrays_stand_for_large_ones(target):
    uncached = {case.name for case in cases_for(target) if "NONTEMPORAL(" in case.source(target)}
    assert uncached >= {
        "staged",
        "staged_run_time",
        "staged_blocks",
        "nontemporal_runs",
        "quantize",
    }
