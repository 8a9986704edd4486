"""The corpus is right however it is built."""

import pytest

from codegen.targets import TARGETS
from tests.corpus.cases import cases_for
from tests.corpus.harness import faults_of
from tests.corpus.toolchains import matrix

QEMU_BUG = "decode_save_opc: Assertion"
"""qemu 7.2 aborts as it translates some of RISC-V's truncating vector conversions."""


@pytest.mark.parametrize("build", list(matrix()), ids=str)
def test_the_corpus_is_right(build, tmp_path):
    toolchain, target, first, every = build
    toolchain.require()
    faults = faults_of(cases_for(target)[first::every], toolchain, target, tmp_path)
    if ours := [fault for fault in faults if QEMU_BUG not in fault]:
        pytest.fail("\n\n".join([f"The C is in {tmp_path}", *ours]), pytrace=False)
    if faults:
        calls = "; ".join(fault.partition(":")[0] for fault in faults)
        pytest.xfail(f"the others are right, but these calls need a later qemu than 7.2: {calls}")


@pytest.mark.parametrize(
    "target",
    [t for t in TARGETS.values() if t.instructions.has_nontemporal_stores],
    ids=lambda t: t.name,
)
def test_small_arrays_stand_for_large_ones(target):
    names = "staged", "staged_run_time", "staged_blocks", "nontemporal_runs", "quantize"
    cases = [case for case in cases_for(target) if case.name in names]
    assert ["NONTEMPORAL(" in case.source(target) for case in cases] == [True] * len(names)
