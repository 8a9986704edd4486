import array
import mmap
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from tests.support.arrays import assert_same, item_dtypes, random_array, shapes, views
from tests.support.effort import examples
from tests.support.layouts import byte_offsets_of, every_index, layouts
from tests.support.processes import output_of


@settings(max_examples=examples(40))
@given(data=st.data(), shape=shapes(100, 3), dtype=item_dtypes)
def test_reads_and_writes_touch_the_layouts_bytes_and_no_others(data, shape, dtype):
    layout, items = data.draw(layouts(shape, dtype)), random_array(shape, dtype)
    expected = np.full(layout.nbytes, 0xA5, "u1")
    expected[byte_offsets_of(layout)] = np.frombuffer(items.tobytes(), "u1")
    indices = every_index(shape)

    one_by_one, at_once = (bytearray(b"\xa5" * layout.nbytes) for _ in range(2))
    view = cg.View(one_by_one, layout)
    for index in np.ndindex(shape):
        view[index] = items[index]
    cg.View(at_once, layout).scatter(indices, items.ravel())
    assert one_by_one == at_once == expected.tobytes()

    reader = cg.Reader(expected.tobytes(), layout)
    assert b"".join(reader[index].tobytes() for index in indices) == items.tobytes()
    assert_same(reader.gather(indices), items.ravel())
    assert_same(np.asarray(reader), items)


@settings(max_examples=examples(30))
@given(data=st.data(), shape=shapes(100, 3))
def test_an_array_of_any_strides_has_its_own_layout(data, shape):
    items, _ = data.draw(views(shape, "int16", broadcasts=True))
    for reader in (cg.Reader(items), cg.Reader(items, cg.Layout.of(items))):
        assert_same(reader.gather(every_index(shape)), items.ravel())
        assert np.shares_memory(np.asarray(reader), items)


@settings(max_examples=examples(30))
@given(data=st.data(), shape=shapes(100, 3))
def test_a_view_writes_to_an_array_of_any_strides(data, shape):
    items, memory = data.draw(views(shape, "int16"))
    before = memory.copy()
    view, old = cg.View(items), items.copy()
    view.scatter(every_index(shape), ~old.ravel())
    assert_same(items, ~old)
    for index in np.ndindex(shape):
        view[index] = old[index]
    assert_same(memory, before)


def test_a_feature_map_stored_as_nchw():
    layout = cg.Layout((1, 2, 3, 2), "float32", axes="NCHW")
    feature = cg.FeatureView(np.arange(12, dtype="float32"), layout)
    assert feature[0, 1, 1, 0] == feature[1, 1, 0] == 8


@pytest.mark.parametrize(
    "layout",
    [
        cg.Layout((2, 3, 4, 5), "int32", axes="NCHW", order="NHWC"),
        cg.Layout((2, 4, 5, 3), "int32", axes="NHWC"),
        cg.Layout.innermost_first((3, 5, 4, 2), "int32", axes="NHWC", strides=(4, 12, 60, 240)),
    ],
)
def test_a_feature_map_is_indexed_nchw_however_it_is_described(layout):
    nhwc = np.zeros((2, 4, 5, 3), "int32")
    feature = cg.FeatureView(nhwc, layout)
    feature[1, 2, 3, 4], feature[cg.Index([2, 0, 1])] = 7, 8
    feature.scatter([[1, 1, 1]], 9)
    assert (feature.shape, nhwc[1, 3, 4, 2], nhwc[0, 0, 1, 2], nhwc[0, 1, 1, 1]) == (
        (2, 3, 4, 5),
        7,
        8,
        9,
    )
    assert feature.gather([[2, 0, 1]]).tolist() == [8]
    assert_same(np.asarray(feature), nhwc.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("axes", [None, "OIHW"])
def test_other_layouts_are_not_feature_maps(axes):
    with pytest.raises(ValueError, match="not a feature map"):
        cg.FeatureView(bytearray(1), cg.Layout((1, 1, 1, 1), "int8", axes=axes))


def test_rank_zero_one_and_empty():
    scalar = cg.View(np.array(2.5))
    scalar[()] += 1
    assert (scalar[()], scalar.gather([()]).tolist(), np.asarray(scalar).shape) == (3.5, [3.5], ())
    line = cg.Reader(b"abc")
    assert (line[-1], line[np.array(1)], line.gather([2, 0]).tolist()) == (99, 98, [99, 97])
    empty = cg.View(np.zeros((0, 3)))
    assert np.asarray(empty).shape == (0, 3)
    with pytest.raises(IndexError):
        empty[0, 0]


@pytest.mark.parametrize("dtype", [">f4", "datetime64[s]", "complex64", "S3", "bool", "float16"])
def test_items_are_numpy_scalars(dtype):
    items = np.arange(6).astype(dtype).reshape(2, 3)
    view = cg.View(items)
    view[0, 0] = view[1, 2]
    assert (type(view[0, 0]), view[0, 0]) == (type(items[1, 2]), items[1, 2])


def test_every_kind_of_buffer_is_shared_and_pinned():
    layout, growing = cg.Layout((2, 2), "int16"), bytearray(8)
    for buffer in (growing, mmap.mmap(-1, 8), array.array("d", [0]), memoryview(bytearray(9))[1:]):
        cg.View(buffer, layout)[1, 0] = -1
        assert bytes(buffer) == b"\0\0\0\0\xff\xff\0\0"
    view = cg.View(growing, layout)
    with pytest.raises(BufferError):
        growing.extend(bytes(100))
    assert view[1, 0] == -1


DENSE, PADDED = cg.Layout((2, 3), "int16"), cg.Layout((2, 3), "int16", strides=(8, 2), base=2)


@pytest.mark.parametrize(
    ("buffer", "layout", "error", "quoted"),
    [
        (bytearray(11), DENSE, ValueError, "has 11 bytes"),
        (bytearray(13), DENSE, ValueError, "exactly 12"),
        (bytearray(15), PADDED, ValueError, "at least 16"),
        (bytes(12), DENSE, ValueError, "read-only"),
        (np.zeros((3, 2), "int16").T, DENSE, ValueError, "strides (2, 4)"),
        (np.zeros((2, 2), "int8").T, cg.Layout((2, 2), "int8"), ValueError, "strides (1, 2)"),
        (np.zeros(1, object), cg.Layout((8,), "int8"), TypeError, "references"),
        (np.ma.zeros(2), None, TypeError, "mask"),
        ([1, 2], None, TypeError, "list"),
        (bytearray(12), "NCHW", TypeError, "'NCHW' is not a Layout"),
        (bytearray(12), cg.Layout((None,), "int8"), ValueError, "run time"),
    ],
)
def test_a_buffer_is_checked_when_the_view_is_made(buffer, layout, error, quoted):
    with pytest.raises(error, match=re.escape(quoted)):
        cg.View(buffer, layout)


def test_a_padded_layout_takes_a_longer_buffer():
    assert cg.Reader(bytes(99), PADDED)[1, 2] == 0
    assert cg.Reader(bytes(16), cg.Layout((1, 3), "uint8", strides=(16, 1)))[0, 2] == 0


def test_a_reader_refuses_writes_and_leaves_its_array_writable():
    items = np.zeros(3)
    reader = cg.Reader(items)
    with pytest.raises(TypeError, match="read-only"):
        reader[0] = 1
    with pytest.raises(TypeError, match="read-only"):
        reader.scatter([0], 1)
    assert (np.asarray(reader).flags.writeable, items.flags.writeable) == (False, True)


def test_only_a_blocked_view_is_copied_to_become_an_array():
    buffer = bytearray(4)
    np.asarray(cg.View(buffer, cg.Layout((3,), "int8", base=1)))[0] = 5
    blocked = cg.View(buffer, cg.Layout((3,), "int8", axes="C", order="C4c"))
    assert np.asarray(blocked).tolist() == [0, 5, 0]
    assert (np.asarray(blocked).flags.writeable, np.array(blocked).flags.writeable) == (False, True)
    with pytest.raises(ValueError, match="blocked"):
        np.asarray(blocked, copy=False)


@pytest.mark.parametrize(
    ("indices", "values", "error"),
    [
        ([[0, 0], [1, 1], [2, 0]], 1, IndexError),
        ([[0, 0], [1, 1]], [1, 2, 3], ValueError),
        ([[0, 0], [1, 1]], [1, 70_000], OverflowError),
    ],
)
def test_a_bad_scatter_writes_nothing(indices, values, error):
    buffer = bytearray(12)
    with pytest.raises(error):
        cg.View(buffer, DENSE).scatter(indices, values)
    assert not any(buffer)


def test_scatter_may_take_its_indices_and_values_from_the_buffer():
    items = np.array([1, 2, 3, 0])
    cg.View(items).scatter(items, items)
    assert items.tolist() == [0, 1, 2, 3]


def test_views_of_one_rank_and_item_size_share_a_kernel(tmp_path):
    script = """
import numpy as np, codegen as cg
for side, dtype in [(1, "f4"), (7, "i4"), (30, "f4")]:
    layout = cg.Layout((2, 3, side), dtype, axes="NCW", order="NWC")
    assert cg.View(bytearray(layout.nbytes), layout)[1, 2, -1] == 0
"""
    output_of(script, CODEGEN_CACHE_DIR=tmp_path)
    assert len(list(tmp_path.glob("*.so"))) == 1


def test_one_array_for_each_axis_is_not_silently_taken_for_rows():
    a = np.arange(9).reshape(3, 3)
    hits = np.nonzero((a == 1) | (a == 5))
    with pytest.warns(RuntimeWarning, match=r"ambiguous.*np\.transpose\(indices\)") as caught:
        assert cg.View(a).gather(hits).tolist() == [a[0, 1], a[1, 2]]
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="ambiguous"):
        cg.access_kernel(cg.Layout.of(a)).offsets(hits)
    with pytest.raises(ValueError, match=r"np\.transpose\(indices\)"):
        cg.View(a).gather(np.nonzero(a > 5))
    assert cg.View(a).gather(np.transpose(np.nonzero(a > 6))).tolist() == [7, 8]
    assert cg.View(a).gather(((0, 1), (2, 2))).tolist() == [1, 8]


def test_a_feature_view_warns_of_it_with_or_without_the_batch():
    a = np.zeros((4, 4, 4, 4), "u1")
    a[0, 0, 0, :3] = 1
    with pytest.warns(RuntimeWarning, match="ambiguous"):
        cg.FeatureView(a, cg.Layout.of(a, axes="NCHW")).gather(np.nonzero(a))
