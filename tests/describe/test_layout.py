import copy
import pickle
import re

import numpy as np
import pytest

import codegen as cg


def test_row_major_by_default():
    layout = cg.Layout((2, 3, 4), "float32")
    assert (layout.shape, layout.rank, layout.dtype, layout.nbytes) == ((2, 3, 4), 3, "float32", 96)
    assert layout.offset((1, 2, 3)) == layout.offset((-1, -1, -1)) == 92


def test_rank_zero_has_one_item_and_an_empty_layout_none():
    assert (cg.Layout((), "int16").nbytes, cg.Layout((), "int16").offset(())) == (2, 0)
    assert cg.Layout((0, 5), "int16", axes="NC", order="NC8c").nbytes == 0


@pytest.mark.parametrize(
    ("axes", "order", "shape", "index", "items_before", "items"),
    [
        ("OIHW", "OHWI", (64, 3, 7, 7), (1, 2, 3, 4), 147 + 63 + 12 + 2, 64 * 147),
        ("OIHW", "HWIO", (4, 3, 2, 2), (1, 2, 1, 0), 24 + 8 + 1, 48),
        ("NCHW", "NCHW16c", (1, 20, 8, 8), (0, 17, 1, 2), 1024 + 128 + 32 + 1, 2048),
        ("nchw", " nChw16c ", (1, 20, 8, 8), (0, 17, 1, 2), 1024 + 128 + 32 + 1, 2048),
        ("OIHW", "OIhw4i16o4i", (20, 20, 1, 1), (17, 6, 0, 0), 512 + 64 + 4 + 2, 1024),
    ],
)
def test_orders(axes, order, shape, index, items_before, items):
    layout = cg.Layout(shape, "int16", axes=axes, order=order)
    assert (layout.offset(index), layout.nbytes) == (2 * items_before, 2 * items)


def test_a_padded_buffer_in_either_notation():
    layout = cg.Layout((1, 3, 4, 4), "float32", axes="NCHW", strides=(432, 144, 24, 4), base=28)
    assert (layout.offset((0, 1, 2, 3)), layout.nbytes) == (28 + 144 + 48 + 12, 404)
    dims, strides = (4, 4, 3, 1), (4, 24, 144, 432)
    assert cg.Layout.innermost_first(dims, "f4", axes="NCHW", strides=strides, base=28) == layout


def test_the_layout_of_an_array():
    array = np.zeros((4, 6), "int32")
    assert cg.Layout.of(array) == cg.Layout((4, 6), "int32")
    assert cg.Layout.of(array[:1, :2]) == cg.Layout((1, 2), "int32")
    assert cg.Layout.of(array[::-1, ::2]) == cg.Layout((4, 3), "i4", strides=(-24, 8), base=72)


def test_extents_left_to_run_time():
    layout = cg.Layout((None, 3, None), "uint8", axes="NCW", order="NWC")
    assert layout.offset((1, 2, 3), shape=(2, 3, 10)) == 30 + 9 + 2
    for ask in (lambda: layout.nbytes, lambda: layout.offset((0, 0, 0))):
        with pytest.raises(ValueError, match="run time"):
            ask()
    with pytest.raises(ValueError, match=r"\(2, 4, 10\)"):
        layout.offset((0, 0, 0), shape=(2, 4, 10))


def test_layouts_are_values():
    layout = cg.Layout((1, 20, None), ">i2", axes="ncw", order="nCw8c")
    assert {layout} == {cg.Layout([1, 20, None], ">i2", axes="NCW", order="NCW8c")}
    assert pickle.loads(pickle.dumps(layout)) == eval(repr(layout), vars(cg)) == layout
    assert b"codegen." not in pickle.dumps(layout)
    with pytest.raises(AttributeError):
        layout.base = 4


@pytest.mark.parametrize(
    ("order", "fault"),
    [
        ("NCHW16", "'16' at position 4, with no axis letter"),
        ("NCHW16x", "'16x' at position 4, which is none of the axes"),
        ("NCHW0c", "'0c' at position 4"),
        ("NCHWc", "'c' at position 4, which names C again"),
        ("NC-HW", "'-' at position 2"),
        ("NCHW*/", "'*' at position 4"),
        ("NCH\u017f", "at position 3"),
        ("NHW16c", "leaves out axis C"),
        ("", "leaves out axis N"),
        ("NCHW" + "2c" * 61, "limit of 64 axes"),
    ],
)
def test_a_malformed_order_is_pointed_at(order, fault):
    with pytest.raises(ValueError, match=re.escape(fault)):
        cg.Layout((1, 2, 3, 4), "int8", axes="NCHW", order=order)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"axes": "NCH"}, "'NCH' names 3 axes"),
        ({"axes": "HH"}, "names H again"),
        ({"axes": "HW4w"}, "blocks belong in order"),
        ({"order": "WH"}, "needs axes"),
        ({"axes": "HW", "order": "WH", "strides": (1, 2)}, "give one"),
        ({"strides": (1,)}, "strides (1,)"),
        ({"strides": (-3, 1)}, "offset -3"),
        ({"base": -1}, "offset -1"),
        ({"base": 2**63 - 6}, "2**63"),
        ({"strides": (1, 2**62)}, "2**63"),
        ({"axes": "HW", "order": f"HW{2**32}h{2**32}w"}, "2**63"),
    ],
)
def test_a_layout_that_cannot_be(options, fault):
    with pytest.raises(ValueError, match=re.escape(fault)):
        cg.Layout((2, 3), "int8", **options)


def test_index_is_a_small_mutable_sequence():
    index = cg.Index([1, 2, 3])
    assert (str(index), str(cg.Index()), index.rank) == ("[ 1, 2, 3]", "[ ]", 3)
    kept = copy.copy(index)
    index[-1] = 7
    assert index.resize(5) == (1, 2, 7, 0, 0)
    assert index.resize(2).fill(4) is index
    assert (index, kept, cg.Index.zeros(2)) == ([4, 4], cg.Index([1, 2, 3]), (0, 0))
    with pytest.raises(IndexError, match="axis -3"):
        index[-3]
    with pytest.raises(TypeError, match=r"1\.5"):
        index[0] = 1.5
    with pytest.raises(ValueError, match="rank -1"):
        index.resize(-1)


def test_an_index_goes_wherever_a_tuple_does():
    shape, index = cg.Index([2, 3]), cg.Index([1, 0])
    array = np.arange(6, dtype="int8").reshape(shape)
    assert cg.Layout(shape, "int8").offset(index) == cg.View(array)[index] == 3
    assert cg.Reader(array).gather([index, index]).tolist() == [3, 3]
    assert cg.transpose(array, index).shape == (3, 2)
