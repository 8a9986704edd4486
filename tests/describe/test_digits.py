"""The laws of the digits, which are the one representation of a layout."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen.describe.digits import Addressing, block_of, padded_shape, storage_shape
from codegen.describe.layout import addressing_of, fixed_addressing, reindexed
from codegen.describe.order import parse_order, spelled
from codegen.describe.overlap import items_overlap
from codegen.describe.sizes import Sizes
from codegen.symbolic import evaluate
from tests.support.arrays import shapes
from tests.support.effort import examples
from tests.support.layouts import LETTERS, byte_offsets_of, layouts, offsets_of, orders

any_layout = shapes(120, 4).flatmap(lambda shape: layouts(shape, "int16"))
law = settings(max_examples=examples(200))


def all_offsets(addressing):
    return addressing.offset(np.indices(addressing.shape))


@law
@given(any_layout)
def test_digits_put_each_item_where_numpy_does(layout):
    assert np.array_equal(all_offsets(fixed_addressing(layout)), offsets_of(layout))


@law
@given(any_layout)
def test_a_position_is_the_sum_of_its_digits_times_their_weights(layout):
    for axis, extent in enumerate(layout.shape):
        own = [digit for digit in fixed_addressing(layout).digits if digit.axis == axis]
        for position in range(extent):
            assert sum(digit.of(position) * digit.weight for digit in own) == position
            assert all(digit.of(position) < digit.extent for digit in own)


@law
@given(any_layout)
def test_sizes_at_run_time_give_the_offsets_that_fixed_ones_do(layout):
    unknown = [None] * layout.rank
    general = addressing_of(replace(layout, shape=unknown, strides=layout.strides and unknown))
    values = Sizes(layout.shape).entries
    values |= {f"strides[{axis}]": stride for axis, stride in enumerate(layout.strides or ())}
    for index in list(np.ndindex(layout.shape))[::-7]:
        assert evaluate(general.offset(index), values) == layout.offset(index)


@law
@given(any_layout)
def test_the_bounds_are_tight_and_a_dense_layout_fills_them(layout):
    own = fixed_addressing(layout)
    padded = replace(layout, shape=padded_shape(own.storage_shape, own.digits))
    touched = byte_offsets_of(padded)
    assert (own.lowest, own.nbytes) == (touched.min(), touched.max() + 1)
    if 1 not in layout.shape:  # The stride of an axis of extent 1 may be a pitch.
        assert own.is_dense == (sorted(touched) == list(range(own.nbytes)))


@law
@given(any_layout, st.data())
def test_reindexing_transposes_the_offsets(layout, data):
    perm = data.draw(st.permutations(range(layout.rank)))
    other = reindexed(layout, "".join(layout.axes[axis] for axis in perm))
    assert np.array_equal(all_offsets(fixed_addressing(other)), offsets_of(layout).transpose(perm))


@law
@given(shapes(10**6), st.data())
def test_an_order_keeps_its_text_and_pads_each_axis_to_its_blocks(shape, data):
    text = data.draw(orders(axes := LETTERS[: len(shape)]))
    _, order = parse_order(text, axes)
    assert spelled(axes, order) == text
    rounded = [extent + -extent % block_of(order, axis) for axis, extent in enumerate(shape)]
    assert padded_shape(storage_shape(shape, order), order) == rounded


@law
@given(shapes(120, 3), st.sampled_from([2, 4]))
def test_packed_neighbours_share_a_byte_and_each_row_starts_a_new_one(shape, per_byte):
    _, order = parse_order(LETTERS[: len(shape)])
    stored = (*shape[:-1], -(-shape[-1] // per_byte))
    expected = np.arange(np.prod(stored)).reshape(stored).repeat(per_byte, -1)[..., : shape[-1]]
    assert np.array_equal(all_offsets(Addressing.of(1, shape, order, per_byte=per_byte)), expected)


@law
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-20, 20)), min_size=1, max_size=3))
def test_items_overlap_exactly_when_a_byte_is_shared(axes):
    shape, strides = zip(*axes)
    touched = np.add.outer(np.tensordot(strides, np.indices(shape), 1), range(2))
    assert items_overlap(shape, strides, 2) == (len(np.unique(touched)) < touched.size)
