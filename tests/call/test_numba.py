"""Readers and views as the arguments of numba's functions."""

import gc
import sys
import weakref

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from tests.support.arrays import assert_same, random_array, shapes
from tests.support.effort import examples
from tests.support.layouts import any_strides, every_index, layouts
from tests.support.processes import output_of

BLOCKED = cg.Layout((2, 11, 3, 4), "float32", axes="NCHW", order="NCHW8c")


@numba.njit(boundscheck=True)
def read(view, index):
    return view[index]


@numba.njit(boundscheck=True)
def exchange(view, index, value):
    old, view[index] = view[index], value
    return old


def blocked(kind=cg.View):
    return kind(bytearray(BLOCKED.nbytes), BLOCKED)


@settings(max_examples=examples(60))
@given(data=st.data(), shape=shapes(100, 4), dtype=st.sampled_from(["u1", "i2", "i8"]))
def test_a_view_reaches_each_item_where_its_layout_says(data, shape, dtype):
    layout = data.draw(layouts(shape, dtype))
    if not layout.order and data.draw(st.booleans()):
        layout = data.draw(any_strides(layout, may_repeat=True))
    memory = random_array((layout.nbytes,), "u1")
    view, expected = cg.View(memory, layout), memory.copy()
    for number, index in enumerate(every_index(shape)):
        item = np.ndarray((), dtype, expected, layout.offset(index))
        either_end = index - np.array(shape) * (number >> np.arange(len(shape)) & 1)
        assert exchange(view, tuple(either_end.tolist()), number) == item
        item[()] = number
    assert_same(memory, expected)

    for axis, extent in enumerate(shape):
        for outside in (extent, -extent - 1):  # The first may lie in the block's padding.
            with pytest.raises(IndexError):
                exchange(view, tuple(outside * (n == axis) for n in range(len(shape))), 0)


def test_a_feature_view_takes_an_index_with_or_without_the_batch():
    nhwc = np.zeros((2, 4, 5, 3), "int32")
    feature = cg.FeatureView(nhwc, cg.Layout.of(nhwc, axes="NHWC"))
    exchange(feature, (1, 2, 3, 4), 7)
    exchange(feature, (2, np.uint8(0), np.int16(-1)), 8)
    assert (nhwc[1, 3, 4, 2], nhwc[0, 0, 4, 2], nhwc.sum()) == (7, 8, 15)


def test_rank_zero_one_and_empty():
    assert read(cg.Reader(np.array(2.5)), ()) == 2.5
    assert read(cg.Reader(b"abc"), -1) == 99
    with pytest.raises(IndexError):
        read(cg.Reader(b""), 0)


@pytest.mark.parametrize("dtype", ["bool", "complex64", "datetime64[s]", "i2,f4"])
def test_items_have_their_types_at_any_alignment(dtype):
    items = np.arange(2).astype(dtype)
    view = cg.View(bytearray(b"\0" + items.tobytes()), cg.Layout((2,), dtype, base=1))
    exchange(view, 0, read(view, 1))
    assert view[0] == view[1] == items[1]


@pytest.mark.parametrize("dtype", ["float16", ">i4", "V3"])
def test_items_that_numba_lacks_are_refused(dtype):
    with pytest.raises(numba.TypingError, match=f"numba cannot read items of dtype .?{dtype}"):
        read(cg.Reader(np.zeros(2, dtype)), 0)


def test_a_reader_cannot_be_written_to():
    with pytest.raises(numba.TypingError, match="a Reader is read-only"):
        exchange(blocked(cg.Reader), (0, 0, 0, 0), 1)


@pytest.mark.parametrize("index", [0, (0, 0, 0), (0, 0, 0, 0.5), (0, 0, 0, slice(2))], ids=repr)
def test_an_index_is_one_integer_for_each_axis(index):
    with pytest.raises(numba.TypingError, match="one integer for each axis"):
        read(blocked(), index)


def test_shapes_and_pitches_share_one_compiled_function():
    blank = numba.njit(lambda view: np.zeros(view.shape, view.dtype))
    for side in (3, 9):
        crop = np.ones((side + 2, side + 5), "int16")[1:-1, :side]
        assert_same(blank(cg.Reader(crop)), np.zeros_like(crop))
    assert len(blank.signatures) == 1


def test_an_array_lives_as_long_as_numba_holds_its_view():
    @numba.njit
    def items_of(view):
        for index in range(view.shape[0]):
            yield view[index]

    array = np.arange(3)
    is_alive, items = weakref.ref(array), items_of(cg.Reader(array))
    del array
    gc.collect()
    assert is_alive() is not None
    assert list(items) == [0, 1, 2]
    del items
    gc.collect()
    assert is_alive() is None


def test_a_view_comes_back_as_itself_and_no_reference_leaks():
    view, same = blocked(), numba.njit(lambda view: view)
    assert same(view) is view
    gc.collect()
    references = sys.getrefcount(view)
    for _ in range(5):
        same(view)
    assert sys.getrefcount(view) == references


PARALLEL = """
import codegen, numba, numpy as np

@numba.njit(parallel=True, cache=True)
def reverse(view, others):
    count = view.shape[0]
    saved = np.empty(count, view.dtype)
    for index in numba.prange(count):
        saved[index] = view[count - 1 - index]
    for index in numba.prange(count):  # Fused with the loop above, this would overwrite its input.
        view[index] = saved[index]
    for other in others:
        for index in numba.prange(1):  # Nothing here reads these stores, but they are not dead.
            other[index] = -1

items = np.arange(12)
view = codegen.View(items, codegen.Layout((10,), items.dtype, axes="C", order="C4c"))
reverse(view, (codegen.View(items[10:]), codegen.View(items[11:])))
print(*items, sum(reverse.stats.cache_hits.values()))
"""


def test_parallel_loops_are_right_and_cached_whichever_is_imported_first(tmp_path):
    """numba starts threads that other tests must not fork with, so this runs in new processes."""
    script, printed = tmp_path / "script.py", []
    script.write_text(PARALLEL)
    for first in ("numba", "codegen"):
        run = f"import {first}, runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
        printed.append(output_of(run, CC="no-compiler-is-needed"))
    assert printed == [f"9 8 7 6 5 4 3 2 1 0 -1 -1 {hits}" for hits in (0, 1)]


def test_using_a_view_from_python_does_not_import_numba():
    assert (
        output_of("import codegen, sys; codegen.Reader(b'a')[0]; print('numba' in sys.modules)")
        == "False"
    )
