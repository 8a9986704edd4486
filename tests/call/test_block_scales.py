"""Block scales and packed items, through every function that converts."""

from contextlib import suppress
from functools import partial
from itertools import product

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call.in_numpy import copy_in_numpy
from codegen.call.specialised import Program
from codegen.call.stock import Stock, stock
from codegen.describe.converter import converter_for
from codegen.describe.numbers import REALS
from codegen.describe.requests import describe_transpose
from codegen.describe.sizes import Sizes
from codegen.lower.passes import MOST_PASSES, MOST_TABLES, all_passes, passes_of
from codegen.targets import TARGETS
from tests.support.arrays import assert_same, shapes, views
from tests.support.conversions import (
    BFLOAT16,
    BITS,
    NARROW,
    as_given,
    assert_bit_equal,
    expected,
    hard_array,
    in_blocks,
    items_of,
    packed,
    packs,
    transposed,
)
from tests.support.effort import HOST_TARGETS, examples
from tests.support.layouts import stored
from tests.support.plans import shrunken
from tests.support.routes import move_with
from tests.support.strided import SMALL_CACHES


def draw_case(data, most=20_000):
    shape = data.draw(shapes(most, 3).filter(lambda shape: shape and 0 not in shape))
    convert, x = data.draw(in_blocks(shape))
    return convert, x, tuple(data.draw(st.permutations(range(x.ndim))))


def check_with_strides(data, x, wanted, *runs):
    a, _ = data.draw(views(x.shape, x.dtype))
    a[...] = x
    out, memory = data.draw(views(wanted.shape, wanted.dtype))
    before, saved = out.copy(), memory.copy()
    for run in runs:
        run(a, out)
        assert_bit_equal(out, wanted)
        out[...] = before
        assert_same(memory, saved)


@settings(max_examples=examples(150))
@given(data=st.data(), threads=st.integers(1, 3))
def test_numpy_and_the_stock_kernels_take_any_strides(data, threads):
    convert, x, perm = draw_case(data)
    request, converter = describe_transpose(perm, x.dtype, x.shape, convert)
    how = converter, request.orders, request.fixed_shape
    past_cache = Stock(stock().library, SMALL_CACHES)
    check_with_strides(
        data,
        x,
        transposed(x, perm, convert),
        lambda a, out: copy_in_numpy(a, out, *how),
        lambda a, out: cg.transpose(a, perm, out=out, convert=convert),
        *[lambda a, out: move_with(past_cache, a, out, *how, threads)]
        * (not request.regroups_fields),
    )


@pytest.mark.slow
@settings(max_examples=examples(40))
@given(data=st.data(), target=st.sampled_from(HOST_TARGETS))
def test_kernels_take_any_strides(data, target):
    convert, x, perm = draw_case(data)
    fixed = data.draw(st.sampled_from([x.shape, None]))
    kernel = cg.transpose_kernel(perm, x.dtype, fixed, convert=convert, target=target)
    check_with_strides(data, x, transposed(x, perm, convert), kernel)


@pytest.mark.slow
@settings(max_examples=examples(30))
@given(data=st.data(), threads=st.integers(1, 3))
def test_stages_shares_and_run_time_extents_keep_bytes_whole(data, threads):
    convert, x, perm = draw_case(data, 60_000)
    fixed = [
        *data.draw(st.sampled_from([x.shape[:-1], (None, *x.shape[1:])[:-1]])),
        data.draw(st.sampled_from([x.shape[-1], None])),
    ]
    request, converter = describe_transpose(perm, x.dtype, fixed, convert)
    wanted = transposed(x, perm, convert)
    out = np.full(wanted.shape, 99, "u1").astype(wanted.dtype)
    program = Program(request, shrunken(TARGETS[HOST_TARGETS[0]]))
    program.bind(x, out, Sizes(x.shape), converter.tables, threads)()
    assert_bit_equal(out, wanted)


SOURCES = st.sampled_from(["AB", "AB16b", "AB8a", "AB4a8b", "AB32b4a"])
DESTINATIONS = SOURCES | st.sampled_from(["BA", "BA8a", "BA12b", "BA32b4a"])


@settings(max_examples=examples(60))
@given(data=st.data(), source=SOURCES, destination=DESTINATIONS)
def test_scales_and_packing_go_with_blocked_layouts(data, source, destination):
    shape = tuple(data.draw(st.sampled_from([4, 8, 36, 64, 68])) for _ in "AB")
    convert, x = data.draw(in_blocks(shape))
    items = items_of(x, convert)
    a = np.ascontiguousarray(stored(items, "AB", source))
    a = packed(a) if items is not x else a
    padded = cg.relayout(np.ones(shape, bool), "AB", destination)
    result = cg.relayout(a, source, destination, sizes=dict(zip("AB", shape)), convert=convert)
    wanted = stored(expected(convert, items), "AB", destination)
    if packs(convert):
        result = items_of(result, cg.Dequantize(1, packed=convert.dtype))
    assert_bit_equal(result[padded], wanted[padded])
    assert isinstance(convert, cg.Quantize) or not result[~padded].view("u1").any()


@pytest.mark.parametrize("name", ["int4", "uint2"])
def test_padding_is_packed_zero_points(name):
    x, per_byte = np.full((70, 5), -9, "f4"), 8 // BITS[name]
    convert = cg.Quantize(1, 1, dtype=name, packed=True)
    wanted = packed(np.pad(expected(convert, x), [(0, 0), (0, 11)], constant_values=1))[:, None]
    assert_same(cg.relayout(x, "NC", "NC16c", convert=convert), wanted)
    layouts = (
        cg.Layout((70, 5), "f4", axes="NC"),
        cg.Layout((70, -(-5 // per_byte)), "u1", axes="NC", order=f"NC{16 // per_byte}c"),
    )
    assert_same(cg.relayout_kernel(*layouts, convert=convert)(x), wanted)


@settings(max_examples=examples(60))
@given(data=st.data())
def test_the_other_functions_agree(data):
    convert, x = data.draw(in_blocks((data.draw(st.sampled_from([6, 30])), 24)))
    items = expected(convert, items_of(x, convert))
    for pattern, sizes, wanted in [
        ("a (b c) -> b a c", {"c": 8}, items.reshape(-1, 3, 8).transpose(1, 0, 2)),
        ("a (b c) -> c (a b)", {"c": 3}, items.reshape(-1, 3).T),
        (
            "(a b) c -> (c b) a",
            {"a": 3},
            items.reshape(3, -1, 24).transpose(2, 1, 0).reshape(-1, 3),
        ),
    ]:
        result = cg.rearrange(x, pattern, sizes=sizes, convert=convert)
        assert_bit_equal(result, as_given(wanted, convert))
    for axis in range(3):
        wanted = as_given(np.stack([items] * 3, axis), convert)
        assert_bit_equal(cg.stack([x] * 3, axis, convert=convert), wanted)
    wanted = np.stack([as_given(items, convert)] * 2)
    cg.copyto(out := np.empty_like(wanted), x, convert=convert)
    assert_bit_equal(out, wanted)
    assert_bit_equal(convert(x), wanted[0])
    chunks = da.from_array(x, chunks=data.draw(st.sampled_from([5, (7, 3), (30, 11)])))
    assert_bit_equal(cg.transpose(chunks, convert=convert).compute(), as_given(items.T, convert))


def test_an_odd_last_axis_is_padded_with_zero_bits():
    convert = cg.Quantize(1, 3, dtype="int4", packed=True)
    assert cg.transpose(np.float32([-4, 1, 2]), convert=convert).tolist() == [0x4F, 0x05]


def test_a_packed_matrix_with_odd_sides_is_transposed_with_zero_padding():
    items = np.arange(1, 16).reshape(3, 5).astype("uint4")
    repack = cg.Cast("uint4", unpack="uint4", packed=True)
    turned = cg.relayout(packed(items), "AB", "BA", sizes={"B": 5}, convert=repack)
    assert_same(turned, packed(items.T))


@pytest.mark.parametrize(("src", "dst"), [("uint4", "uint2"), ("uint2", "uint4")])
def test_items_may_change_their_width_along_one_axis(src, dst):
    items = np.arange(14).reshape(2, 7) % 4
    repack = cg.Cast(dst, unpack=src, packed=True)
    result = cg.relayout(packed(items.astype(src)), "AB", "AB", sizes={"B": 7}, convert=repack)
    assert_same(result, packed(items.astype(dst)))


@pytest.mark.parametrize("perm", [(1, 0), (0, 1)])
def test_a_kernel_repacks(perm):
    x, repack = (
        hard_array((131, 70), "u1"),
        cg.Affine(0.5, dtype="int2", unpack="int4", packed=True),
    )
    kernel = cg.transpose_kernel(perm, "u1", x.shape, convert=repack)
    assert_same(kernel(x), transposed(x, perm, repack))


def test_take_refuses_to_pick_packed_bytes():
    with pytest.raises(TypeError, match="holds several items in each byte"):
        cg.take(np.ones((2, 4), "u1"), [0], 1, convert=cg.Cast("u1", unpack="uint4"))


def test_blocks_may_not_part_a_byte():
    with pytest.raises(ValueError, match="a packed byte holds 2 neighbours"):
        cg.relayout(np.ones((2, 6), "u1"), "NC", "NC3c", convert=cg.Dequantize(1, packed="int4"))


def test_tables_stay_arrays_and_are_copied():
    scale = np.ones((4, 2), "f2")
    convert = cg.Dequantize(scale, axis=1, block_size=2)
    scale[...] = 5
    assert (convert.scale.shape, convert.scale.flags.writeable) == ((4, 2), False)
    assert (cg.transpose(np.ones((4, 4), "i1"), convert=convert) == 1).all()


def test_exported_c_refuses_a_shape_that_outruns_its_scales():
    convert = cg.Dequantize(np.ones((3, 2)), axis=1, block_size=8, packed="uint4")
    source = cg.transpose_kernel((1, 0), "u1", convert=convert).source
    assert "unless shape[1] is from 5 to 8" in source
    assert "if (shape[1] < 5 || 8 < shape[1])" in source


def test_the_stock_kernels_have_every_pass_and_room_for_the_longest_formulas():
    swapped = [np.dtype(name).newbyteorder() for name in (*REALS, "complex64") if "bf" not in name]
    makers = [
        partial(cg.Cast, saturate=True),
        partial(cg.Normalize, 0, 1),
        *(partial(kind, 1, zero) for kind in (cg.Quantize, cg.Dequantize) for zero in (0, 1)),
        partial(cg.Quantize, 1, rounding="away"),
        partial(cg.Affine, clip=(0, 1)),
        *(partial(cg.Affine, rounding=way) for way in ("even", "away", "down")),
        cg.Cast,
    ]
    lengths, tables, needed = [], [], set()
    for src, dst, make in product(*[[*swapped, BFLOAT16, *NARROW]] * 2, makers):
        with suppress(TypeError, ValueError):
            formula = converter_for(make(dtype=dst), src, 1).formula
            needed |= {*(passes := passes_of(formula) if formula else ())}
            lengths.append(len(passes))
            tables.append(sum(len({*one.parameters} - {"x"}) for one in passes))
    assert needed <= set(all_passes())
    assert 6 < max(lengths) <= MOST_PASSES
    assert max(tables) == MOST_TABLES
