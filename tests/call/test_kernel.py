"""Generated C against numpy, byte for byte."""

import gc
import pickle
import weakref
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call.specialised import Program
from codegen.describe.copy import short_axes_only
from codegen.describe.requests import describe_transpose
from codegen.describe.sizes import Sizes
from codegen.targets import TARGETS
from tests.support.arrays import (
    assert_same,
    check_kernel,
    check_writes,
    item_dtypes,
    random_array,
    raw,
    shapes,
    views,
)
from tests.support.effort import HOST_TARGETS, a_third, each_host_target, examples, slow_but
from tests.support.plans import shrunken

EDGES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 300]
ITEM_SIZES = [1, 2, 3, 4, 8, 12, 16]


QUICK_PERMS = [(), (2, 0, 1), (1, 3, 0, 2)]
PERMS = {*QUICK_PERMS, *a_third([p for rank in range(5) for p in permutations(range(rank))])}


@pytest.mark.parametrize("perm", slow_but(QUICK_PERMS, sorted(PERMS)), ids=str)
def test_permutations_up_to_rank_four(perm):
    a = random_array((5, 19, 3, 34)[4 - len(perm) :], "float32")
    for shape in (a.shape, None):
        check_kernel(cg.transpose_kernel(perm, a.dtype, shape), a, perm)
    check_kernel(lambda a, out, threads: cg.generic_transpose(a, perm, out=out), a, perm)


QUICK_ITEMS = [(HOST_TARGETS[0], item) for item in (1, 3, 4)]
ITEMS = {*QUICK_ITEMS, *a_third(list(product(HOST_TARGETS, ITEM_SIZES)))}


@pytest.mark.parametrize("case", slow_but(QUICK_ITEMS, sorted(ITEMS)), ids=str)
def test_run_time_extents_around_each_tile_edge(case):
    target, item = case
    kernel = cg.transpose_kernel((1, 0), f"V{item}", target=target)
    for rows in EDGES:
        for columns in EDGES:
            a = random_array((rows, columns), f"V{item}", offset=rows % 3)
            check_kernel(kernel, a, (1, 0), offset=columns % 5)


@pytest.mark.slow
@pytest.mark.parametrize("item", slow_but([1, 3, 4], ITEM_SIZES))
def test_fixed_extents_around_each_tile_edge(item):
    for turn, side in enumerate({max(width // item, 2) for width in (16, 32, 64)}, item):
        around = [(side - 1, side + 1), (side, side), (side + 1, 2 * side - 1)]
        for shape in a_third(around, turn):
            a = random_array(shape, f"V{item}")
            check_kernel(cg.transpose_kernel((1, 0), a.dtype, shape), a, (1, 0))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_some_extents_fixed(channels, dtype):
    to_planar = cg.transpose_kernel((2, 0, 1), dtype, (None, None, channels))
    to_packed = cg.transpose_kernel((1, 2, 0), dtype, (channels, None, None))
    for width in EDGES:
        check_kernel(to_planar, random_array((3, width, channels), dtype), (2, 0, 1))
        check_kernel(to_packed, random_array((channels, 1, width), dtype), (1, 2, 0))


@each_host_target
@settings(max_examples=examples(30))
@given(data=st.data(), dtype=item_dtypes, shape=shapes(20_000))
def test_any_strides(target, data, dtype, shape):
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    fixed = data.draw(st.sampled_from([shape, shape, short_axes_only(shape), None]))
    a, _ = data.draw(views(shape, dtype, broadcasts=True))
    out, memory = data.draw(views(a.transpose(perm).shape, dtype))
    out[...] = a.transpose(perm)
    expected = memory.copy()
    out[...] = np.ndarray(out.shape, dtype, ~np.frombuffer(out.tobytes(), "u1"))
    assert cg.transpose_kernel(perm, dtype, fixed, target=target)(a, out) is out
    assert_same(memory, expected)


@pytest.mark.slow
@each_host_target
@settings(max_examples=examples(25))
@given(data=st.data(), dtype=item_dtypes, shape=shapes(200_000, 4), threads=st.integers(1, 5))
def test_panels_stages_and_shares_past_the_cache(target, data, dtype, shape, threads):
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    fixed = data.draw(st.sampled_from([shape, shape, short_axes_only(shape)]))
    program = Program(describe_transpose(perm, dtype, fixed)[0], shrunken(TARGETS[target]))
    a = random_array(shape, dtype)
    for offset in (0, 1, 16):
        check_writes(
            lambda out: program.bind(a, out, Sizes(shape), (), threads)(), a.transpose(perm), offset
        )


@pytest.mark.parametrize(
    ("perm", "dtype", "shape"),
    [
        ((1, 0), "float32", (1531, 1777)),
        ((2, 0, 1), "uint8", (2001, 1999, 3)),
        ((1, 0, 2), "float64", (67, 71, 301)),
        ((2, 1, 0, 3), "int16", (41, 43, 47, 53)),
    ],
)
def test_arrays_past_the_cache(perm, dtype, shape):
    a = random_array(shape, dtype)
    for fixed in (shape, short_axes_only(shape)):
        for threads, offset in [(1, 0), (2, 16), (3, 1)]:
            check_kernel(cg.transpose_kernel(perm, dtype, fixed), a, perm, offset, threads)


def test_a_new_result_is_contiguous_aligned_and_writable():
    for extent in range(1, 9):
        result = cg.transpose_kernel((1, 0), "float32")(np.zeros((extent, 9000), "float32"))
        assert result.flags.c_contiguous
        assert result.flags.writeable
        assert result.ctypes.data % 64 == 0


def test_a_bound_call_reads_afresh_and_keeps_its_arrays():
    a, out = np.zeros((3, 5), "int32"), np.empty((5, 3), "int32")
    run = cg.transpose_kernel((1, 0), "int32").bind(a, out)
    a[1, 4] = 7
    held = weakref.ref(a)
    del a
    gc.collect()
    run()
    assert out[4, 1] == out.sum() == 7
    assert held() is not None


def test_a_bound_call_in_place_saves_its_input_each_time():
    a = random_array((40, 40), "int32")
    original = a.copy()
    run = cg.transpose_kernel((1, 0), "int32").bind(a, a)
    run()
    assert_same(a, original.T)
    run()
    assert_same(a, original)


def test_a_bound_call_shows_its_variant():
    kernel = cg.transpose_kernel((1, 0), "float32", (8, 8))
    a, out = np.zeros((8, 16), "float32"), np.empty((8, 8), "float32")
    dense = kernel.bind(a[:, :8].copy(), out)
    assert dense.source.partition("*/")[2] == kernel.source.partition("*/")[2]
    run = kernel.bind(a[:, :8], out)
    assert "strides [64, 4]" in run.source.replace("\n *", "")
    assert str(run.plan) != str(kernel.plan)


def test_crops_of_any_size_share_one_variant():
    kernel = cg.transpose_kernel((2, 0, 1), "uint8", (None, None, 3))
    sources = set()
    for side in (40, 57, 90):
        crop = random_array((100, side + 30, 3), "uint8")[5:side, 7:side]
        check_kernel(kernel, crop, (2, 0, 1))
        sources.add(kernel.bind(crop, kernel(crop)).source)
    assert len(sources) == 1


def test_variants_that_differ_only_in_where_their_strides_are_passed():
    memory = random_array((60, 70), "int16")
    for a in (memory[::2, ::2], memory.T[::2, ::2], memory[::2, 0], memory[::2, :1]):
        perm = tuple(range(a.ndim))
        check_kernel(cg.transpose_kernel(perm, a.dtype), a, perm)


def test_record_padding_survives_an_overlap():
    a = random_array((9, 9), np.dtype([("tag", "u1"), ("value", "f8")], align=True))
    expected = raw(a).T.copy()
    cg.transpose_kernel((1, 0), a.dtype)(a, a)
    assert_same(raw(a), expected)


@pytest.mark.parametrize("target", [None, "portable"])
def test_a_pickle_holds_only_the_description(target, monkeypatch):
    stored = pickle.dumps(cg.transpose_kernel((2, 0, 1), ">u2", (None, 4, 3), target=target))
    assert b"codegen." not in stored
    monkeypatch.setenv("CODEGEN_TARGET", "neon")
    assert f"for {target or 'neon'}" in repr(pickle.loads(stored))
    monkeypatch.undo()
    check_kernel(pickle.loads(stored), random_array((5, 4, 3), ">u2"), (2, 0, 1))
