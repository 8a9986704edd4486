import pickle
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from tests.support.arrays import item_dtypes, shapes
from tests.support.effort import examples
from tests.support.layouts import every_index, layouts, offsets_of


def check_laws(layout, open_axes=()):
    shape = [None if axis in open_axes else extent for axis, extent in enumerate(layout.shape)]
    access = cg.access_kernel(replace(layout, shape=shape))
    given = {"shape": layout.shape} if open_axes else {}
    indices, expected = every_index(layout.shape), offsets_of(layout).ravel().tolist()
    assert [layout.offset(index) for index in indices] == expected
    assert [access.offset(index, **given) for index in indices] == expected
    assert access.offsets(indices, **given).tolist() == expected
    assert access.offsets(indices - np.array(layout.shape, int), **given).tolist() == expected
    assert np.array_equal(access.indices(expected, **given), indices)

    others = np.setdiff1d(np.arange(-2, min(layout.nbytes, 10**5) + 3), expected)
    for offset in [*others[:: len(others) // 40 + 1], -(2**63), 2**63 - 1]:
        with pytest.raises(IndexError, match=f"offset {offset} "):
            access.indices([offset], **given)


@pytest.mark.slow
@settings(max_examples=examples(70))
@given(data=st.data(), shape=shapes(150, 4), dtype=item_dtypes)
def test_c_and_python_agree_with_numpy_and_indices_inverts_offsets(data, shape, dtype):
    open_axes = data.draw(st.sets(st.integers(0, len(shape) - 1)))
    check_laws(data.draw(layouts(shape, dtype)), open_axes)


@pytest.mark.parametrize(
    ("layout", "open_axes"),
    [
        (cg.Layout((), "float64"), ()),
        (cg.Layout((3, 0), "int8"), ()),
        (cg.Layout((3, 0), "int8"), (1,)),
        (cg.Layout((3, 2), "int8", strides=(2, -3), base=3), ()),
        (cg.Layout((2, 3, 4), "int8", strides=(50, 4, 3)), (0, 2)),
        (cg.Layout((2, 2, 3, 2), "float32", strides=(192, 400, 32, 12)), ()),
        (cg.Layout((2, 2), "int8", strides=(2**62, 2**33)), ()),
    ],
    ids=repr,
)
def test_unusual_layouts(layout, open_axes):
    check_laws(layout, open_axes)


@pytest.mark.parametrize("order", ["HCW", "CHW4c"])
def test_the_inverse_divides_by_no_run_time_extent_of_zero(order):
    for shape in product((0, 1, 5), repeat=3):
        check_laws(cg.Layout(shape, "int16", axes="CHW", order=order), open_axes=(0, 1, 2))


ACCESS = cg.access_kernel(cg.Layout((2, 3), "int16"))


@pytest.mark.parametrize(
    "index",
    [(2, 0), (0, -4), (0,), (0, 0, 0), 1, {0, 1}, (0, 2**64), (-(2**63), 0), (0, np.float32(1))],
)
def test_a_bad_index_is_quoted(index):
    for offset in (ACCESS.offset, ACCESS.layout.offset):
        with pytest.raises(IndexError, match=re.escape(repr(index).strip("()"))):
            offset(index)


@pytest.mark.parametrize(
    ("indices", "error", "quoted"),
    [
        ([[0, 0], [1, 3]], IndexError, "(1, 3), in row 1"),
        ([[0, 2**70]], IndexError, str(2**70)),
        ([[-1, 2**63]], IndexError, str(2**63)),
        (np.array([[0, 2**64 - 1]], "uint64"), IndexError, str(2**64 - 1)),
        ([[0, 1.0]], TypeError, "float64"),
        (np.ones((1, 2), bool), TypeError, "bool"),
        ([[0, 1, 2]], ValueError, "(1, 3)"),
        ([0, 1], ValueError, "(2,)"),
    ],
)
def test_a_bad_batch_is_quoted(indices, error, quoted):
    with pytest.raises(error, match=re.escape(quoted)):
        ACCESS.offsets(indices)


def test_batches_of_any_integer_type_and_order():
    for dtype in ("uint8", ">i8", "int32", "uint64"):
        assert ACCESS.offsets(np.array([[1, 0], [2, 1]], dtype).T).tolist() == [10, 2]
    assert ACCESS.offsets([]).shape == (0,)
    assert ACCESS.indices([]).shape == (0, 2)


def test_a_broadcast_layout_has_offsets_but_no_inverse():
    access = cg.access_kernel(cg.Layout((4, 2), "int8", strides=(0, 1)))
    assert access.offset((3, 1)) == 1
    with pytest.raises(ValueError, match="no inverse"):
        access.indices([1])


def test_one_kernel_serves_every_shape_and_checks_each():
    access = pickle.loads(pickle.dumps(cg.access_kernel(cg.Layout((None, 3, None), "int8"))))
    assert [access.offset((1, 0, 0), shape=(2, 3, width)) for width in (5, 9)] == [15, 27]
    for shape, quoted in [(None, "shape="), ((2, 4, 5), "(2, 4, 5)"), ((2**40, 3, 2**40), "2**63")]:
        with pytest.raises(ValueError, match=re.escape(quoted)):
            access.offset((0, 0, 0), shape=shape)
