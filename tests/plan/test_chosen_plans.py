"""The plans that the rules choose give the right bytes, and store whole lines past the cache."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.build.host import runs
from codegen.call.memory import on_a_page
from codegen.describe.copy import short_axes_only, with_strides
from codegen.describe.requests import describe_transpose
from codegen.plan.choose import choose_plans
from codegen.targets import INTEL_SERVER, LINE, TARGETS, ZEN_3, ZEN_4, Machine
from tests.support.arrays import assert_same, item_dtypes, random_array, raw, shapes, views
from tests.support.effort import examples, slow_but
from tests.support.plans import interpret, shrunken

MACHINES = [Machine(), INTEL_SERVER, ZEN_3, ZEN_4]
NONTEMPORAL_TARGETS = [
    target
    for target in TARGETS.values()
    if target.instructions.has_nontemporal_stores and runs(target)
]


def interpreted(target, perm, dtype, shape, is_fixed=True, **placement):
    """Check a transpose in the interpreter, and return its counts."""
    request, _ = describe_transpose(perm, dtype, shape if is_fixed else short_axes_only(shape))
    src = random_array(shape, dtype)
    dst = np.empty(src.transpose(perm).shape, dtype)
    counts = interpret(request, choose_plans(request, target), src, dst, shape, **placement).counts
    assert_same(dst, src.transpose(perm))
    return counts


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("target", slow_but(["avx2"], TARGETS))
@settings(max_examples=examples(60))
@given(data=st.data(), dtype=item_dtypes, shape=shapes(6000), parts=st.integers(1, 3))
def test_every_byte_lands_in_its_place(target, strided, data, dtype, shape, parts):
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    fixed = data.draw(st.sampled_from([shape, shape, short_axes_only(shape), None]))
    target = TARGETS[target]._replace(machine=data.draw(st.sampled_from(MACHINES)))
    target = data.draw(st.sampled_from([shrunken(target), target]))
    (request, _), sizes = describe_transpose(perm, dtype, fixed), shape
    src = random_array(shape, dtype)
    dst = memory = np.empty(src.transpose(perm).shape, dtype)
    if strided:
        src, _ = data.draw(views(src.shape, dtype, broadcasts=True))
        dst, memory = data.draw(views(dst.shape, dtype))
        request, sizes = with_strides(request, shape, src.strides, dst.strides)
    raw(dst)[...] = raw(src).transpose(perm)
    wanted = memory.copy()
    raw(dst)[...] = np.ndarray(dst.shape, raw(dst).dtype, ~np.frombuffer(dst.tobytes(), "u1"))
    plans = choose_plans(request, target)
    interpret(request, plans, src, dst, sizes, parts=parts, past_line=16 * (parts == 2))
    assert_same(memory, wanted)


@pytest.mark.slow
@settings(max_examples=examples(60))
@given(
    data=st.data(),
    target=st.sampled_from(list(TARGETS.values())),
    machine=st.sampled_from(MACHINES),
    dtype=st.sampled_from(["u1", "u2", "V3", "f4", "f8"]),
    long=st.sampled_from([256, 272, 1024]),
    short=st.sampled_from([(27,), (64,), (3, 19), (33, 2)]),
)
def test_conflicting_and_aligned_rows_land_in_their_place(
    data, target, machine, dtype, long, short
):
    shape = tuple(data.draw(st.permutations([long, *short])))
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    target = target._replace(machine=machine)
    target = data.draw(st.sampled_from([shrunken(target), target]))
    interpreted(target, perm, dtype, shape, parts=2, past_line=16)


@pytest.mark.parametrize("is_fixed", slow_but([True], [True, False]))
@pytest.mark.parametrize(
    ("perm", "dtype", "shape"),
    [
        ((1, 0), "f4", (1001, 20)),
        ((1, 0, 2), "u1", (2001, 10, 3)),
        pytest.param((2, 1, 0), "f4", (33, 75, 20), marks=pytest.mark.slow),
    ],
)
def test_rows_that_share_a_line_meet_in_the_combiner(perm, dtype, shape, is_fixed):
    counts = interpreted(shrunken(TARGETS["avx2"]), perm, dtype, shape, is_fixed, past_line=16)
    assert counts["broken lines"] < counts["combined rows"] / 10


@pytest.mark.parametrize("target", ["sse2", "avx2", "avx512"])
@pytest.mark.parametrize(
    ("perm", "shape", "slabs"),
    [((0, 2, 1), (2, 32, 72), 2), ((3, 1, 2, 0), (32, 5, 1, 20), 1), ((1, 0), (2048, 3), 3)],
)
def test_an_unaligned_destination_is_written_in_whole_lines(perm, shape, slabs, target):
    target = shrunken(TARGETS[target]._replace(machine=ZEN_4))
    counts = interpreted(target, perm, "f4", shape, parts=2, past_line=16)
    assert counts["lane"] == slabs * LINE // 4
    assert counts["broken stores"] == counts["combined rows"] == 0


@pytest.mark.parametrize(
    ("perm", "dtype", "shape"),
    [
        ((1, 0), "u1", (333, 70)),
        ((1, 0), "f4", (2064, 37)),
        ((2, 1, 0), "u2", (49, 21, 40)),
        ((2, 1, 0), "f4", (25, 64, 20)),
        ((1, 0, 2), "u1", (150, 41, 3)),
        ((0, 2, 1), "f4", (3, 96, 72)),
        ((1, 0), "u2", (96, 1024)),
        ((1, 0), "f4", (512, 37)),
    ],
)
@pytest.mark.parametrize("turn", slow_but([0], range(len(MACHINES))))
@pytest.mark.skipif(not NONTEMPORAL_TARGETS, reason="this CPU has no non-temporal stores")
def test_any_alignment_gets_the_result_and_no_more(monkeypatch, turn, perm, dtype, shape):
    """Over its turns, each shape meets every machine and every target."""
    target = NONTEMPORAL_TARGETS[(turn + shape[0]) % len(NONTEMPORAL_TARGETS)]
    machine = MACHINES[(turn + shape[1]) % len(MACHINES)]
    monkeypatch.setitem(TARGETS, "tiny", shrunken(target._replace(machine=machine)))
    kernel = cg.transpose_kernel(perm, dtype, shape, target="tiny")
    assert "past the cache" in str(kernel.plan)
    src = random_array(shape, dtype)
    expected = src.transpose(perm)
    for offset in range(LINE, 2 * LINE):
        memory = on_a_page(src.nbytes + 3 * LINE)
        memory[:] = 7
        kernel(src, out=np.ndarray(expected.shape, dtype, memory, offset))
        assert memory[offset : offset + src.nbytes].tobytes() == expected.tobytes()
        assert (memory[:offset] == 7).all()
        assert (memory[offset + src.nbytes :] == 7).all()
