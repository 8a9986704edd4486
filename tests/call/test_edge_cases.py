"""Inputs that have broken other tensor libraries, through each way to transpose."""

import os

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import codegen as cg
from tests.support.arrays import assert_same, check_writes, random_array
from tests.support.effort import slow_but


def fixed_kernel(a, perm, out=None):
    return cg.transpose_kernel(perm, a.dtype, a.shape)(a, out)


def run_time_kernel(a, perm, out=None):
    return cg.transpose_kernel(perm, a.dtype, [None] * a.ndim)(a, out)


GENERATED = [fixed_kernel, run_time_kernel, cg.generic_transpose]


@pytest.fixture(
    params=slow_but([fixed_kernel, cg.generic_transpose, cg.transpose], [*GENERATED, cg.transpose])
)
def transpose(request):
    return request.param


def check(transpose, a, perm):
    check_writes(lambda out: transpose(a, perm, out=out), a.transpose(perm))
    assert_same(transpose(a, perm), a.transpose(perm))


def test_unit_axes(transpose):
    result = transpose(np.arange(1, 5, dtype="float32").reshape(2, 2, 1, 1), (0, 2, 3, 1))
    assert (result.shape, result.ravel().tolist()) == ((2, 1, 1, 2), [1, 2, 3, 4])


def test_a_perm_that_is_not_its_own_inverse(transpose):
    result = transpose(np.arange(24).reshape(2, 3, 4), (2, 0, 1))
    assert (result.shape, result.ravel()[:8].tolist()) == ((4, 2, 3), [0, 4, 8, 12, 16, 20, 1, 5])


@pytest.mark.parametrize("transpose", [cg.transpose, cg.generic_transpose])
def test_no_perm_reverses_the_axes(transpose):
    result = transpose(np.arange(1, 7).reshape(1, 2, 3, 1))
    assert (result.shape, result.ravel().tolist()) == ((1, 3, 2, 1), [1, 4, 2, 5, 3, 6])


@pytest.mark.parametrize(
    ("shape", "perm"),
    [
        ((1, 0, 2, 100, 100), (0, 1, 3, 4, 2)),
        ((2, 0), (1, 0)),
        ((2, 0, 2), (2, 1, 0)),
        ((), ()),
        ((2, 3), (-1, 0)),
        ((2, 3, 4, 5, 6, 2), (5, 3, 4, 0, 2, 1)),
        pytest.param((2,) * 22, tuple(range(21, -1, -1)), marks=pytest.mark.slow),
        pytest.param(
            (3, *[1] * 30, 17, *[1] * 31, 5), tuple(range(63, -1, -1)), marks=pytest.mark.slow
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_shapes(transpose, shape, perm):
    check(transpose, random_array(shape, "int32"), perm)


@pytest.mark.parametrize(
    "a",
    [
        np.broadcast_to(np.array([1, 2]), (4, 2)),
        random_array((32, 1000), "float32").T,
        random_array((300, 400), "float32")[::-1, ::-1],
        random_array((300, 400), "int16")[::3, ::-2],
        random_array((190, 200), [("tag", "u1"), ("value", "f4")])["value"],
        random_array((190, 200), "float64", offset=3),
        np.lib.stride_tricks.sliding_window_view(random_array((90,), "uint8"), 40),
        random_array((8, 8), "uint8")[:0, ::2],
    ],
    ids=["broadcast", "fortran", "flipped", "stepped", "field", "unaligned", "windows", "empty"],
)
def test_views(transpose, a):
    check(transpose, a, (1, 0))


@pytest.mark.parametrize(
    "dtype",
    [
        *(">f4", "datetime64[ms]", "S3", "U5", "V24", "V1000", "bool", "clongdouble"),
        np.dtype([("*/ tag", "u1"), ("value", "f8")], align=True),
        ml_dtypes.bfloat16,
    ],
    ids=str,
)
def test_dtypes(transpose, dtype):
    check(transpose, random_array((19, 35), dtype), (1, 0))


def test_items_of_no_bytes(transpose):
    result = transpose(np.zeros((2, 3), []), (1, 0))
    assert (result.shape, result.dtype) == ((3, 2), np.dtype([]))


def test_out_is_the_input(transpose):
    square = np.arange(16).reshape(4, 4)
    transpose(square[:3, :3], (1, 0), out=square[:3, :3])
    assert square.tolist() == [[0, 4, 8, 3], [1, 5, 9, 7], [2, 6, 10, 11], [12, 13, 14, 15]]


def test_out_overlaps_part_of_the_input(transpose):
    memory = random_array((300 * 200 + 7,), "int32")
    a = memory[:-7].reshape(300, 200)
    expected = a.T.copy()
    assert_same(transpose(a, (1, 0), out=memory[7:].reshape(200, 300)), expected)


@pytest.mark.parametrize(("shape", "strides"), [((2, 2, 3, 2), (48, 100, 8, 3)), ((3, 2), (2, 3))])
def test_gaps_in_out_are_kept(transpose, shape, strides):
    a, perm = random_array(shape, "float32"), range(len(shape))
    memory, expected = np.full((2, 200), -1, "float32")
    as_strided(expected, shape, np.multiply(strides, 4))[...] = a
    transpose(a, perm, out=as_strided(memory, shape, np.multiply(strides, 4)))
    assert_same(memory, expected)


def test_memory_maps(transpose, tmp_path):
    a = random_array((300, 200), "float32")
    a.tofile(tmp_path / "in")
    out = np.memmap(tmp_path / "out", "float32", "w+", shape=(200, 300))
    assert (
        transpose(np.memmap(tmp_path / "in", "float32", "r", shape=a.shape), (1, 0), out=out) is out
    )
    assert_same(out, a.T)


REFERENCES = [
    np.array([[1, "a", None], [2.0, (), b"b"]], object),
    np.array([["a", "b" * 99, ""]] * 2, np.dtypes.StringDType()),
    np.array([[(1, "a")] * 3] * 2, [("number", "i4"), ("thing", "O")]),
    np.ma.masked_less(np.arange(600_000).reshape(2, -1), 2),
]


@pytest.mark.parametrize("a", REFERENCES, ids=["object", "string", "record", "masked"])
def test_references_and_masks_are_left_to_numpy(a):
    for generated in GENERATED:
        with pytest.raises(TypeError, match=r"references|mask"):
            generated(a, (1, 0))
    for result in (cg.transpose(a), cg.transpose(a, out=np.empty_like(a.T))):
        assert (type(result), result.dtype) == (type(a), a.dtype)
        assert result.tolist() == a.T.tolist()
        assert not np.shares_memory(result, a)


def test_a_mask_is_never_dropped_or_left_stale(transpose):
    masked = np.ma.masked_less(np.arange(4).reshape(2, 2), 1)
    for a, out in [(masked, np.empty((2, 2), int)), (np.ones((2, 2), int), masked)]:
        with pytest.raises(TypeError, match="mask"):
            transpose(a, (1, 0), out=out)


needs_memory = pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12e9, reason="needs 12 GB of memory"
)


@pytest.mark.slow
@needs_memory
def test_more_than_two_to_the_31_items():
    rows, period = 33_640_000, 33_640
    pattern = random_array((period, 64), "uint8")
    a = np.tile(pattern, (rows // period, 1))
    a[-1] ^= 0xFF
    out = np.empty((64, rows), "uint8")
    for transpose in (fixed_kernel, run_time_kernel):
        out.fill(0)
        transpose(a, (1, 0), out=out)
        out[:, -1] ^= 0xFF
        for column, row in zip(pattern.T.copy(), out):
            assert (row.reshape(-1, period) == column).all()


@needs_memory
def test_offsets_past_two_to_the_32(transpose):
    memory = np.empty((40, 2**27), "uint8")  # only the pages that are touched become real
    a, out = memory[:, :40], memory[:, -40:]
    a[...] = random_array((40, 40), "uint8")
    assert_same(transpose(a, (1, 0)), a.T)
    assert_same(transpose(a.copy(), (1, 0), out=out), a.T)


@pytest.mark.parametrize("side", [3, 1000])
@pytest.mark.parametrize("transpose", [cg.transpose, cg.generic_transpose])
def test_a_perm_may_be_an_iterator(transpose, side):
    a = random_array((side, side), "f8")
    assert_same(transpose(a, reversed(range(2))), a.T)
    assert_same(transpose(a, iter([1, 0]), out=np.empty_like(a)), a.T)
