import pickle
import re
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.describe.requests import describe_relayout
from codegen.plan.choose import choose_plans
from codegen.targets import TARGETS
from tests.support.arrays import assert_same, check_writes, random_array, shapes, views
from tests.support.effort import each_host_target, examples, slow_but
from tests.support.layouts import LETTERS, every_index, orders, stored
from tests.support.plans import interpret, shrunken
from tests.support.relayouts import check_bytes, layout_pairs
from tests.support.routes import ROUTES, by_route


def nchw(shape, order, dtype="float32"):
    return cg.Layout(shape, dtype, axes="NCHW", order=order)


def check_interpreted(pair, target, parts=1):
    request, _ = describe_relayout(*pair)
    check_bytes(*pair, partial(interpret, request, choose_plans(request, target), parts=parts))


@pytest.mark.parametrize("target", slow_but(["avx2"], TARGETS))
@settings(max_examples=examples(80))
@given(pair=layout_pairs(1000), is_tiny=st.booleans(), parts=st.integers(1, 3))
def test_every_byte_lands_in_its_place_in_the_interpreter(target, pair, is_tiny, parts):
    target = shrunken(TARGETS[target]) if is_tiny else TARGETS[target]
    check_interpreted(pair, target, parts)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("channels", [1, 5, 7])
def test_blocks_that_are_no_whole_number_of_vectors(channels, target):
    both = [nchw((1, channels, 4, 16), order, "int16") for order in ("NCHW12c", "NCHW")]
    for pair in (both, both[::-1]):
        check_interpreted(pair, TARGETS[target])


@each_host_target
@settings(max_examples=examples(25))
@given(pair=layout_pairs(2000))
def test_any_layout_to_any_other(target, pair):
    check_bytes(*pair, cg.relayout_kernel(*pair, target=target))


@pytest.mark.slow
@settings(max_examples=examples(15))
@given(pair=layout_pairs(300))
def test_both_layouts_read_the_same_after_a_conversion(pair):
    source, destination = pair
    src, indices = random_array((source.nbytes,), "u1"), every_index(source.shape)
    dst = cg.relayout(src, source, destination)
    assert_same(cg.Reader(dst, destination).gather(indices), cg.Reader(src, source).gather(indices))


@pytest.mark.parametrize("dtype", ["int8", "int32"])
@pytest.mark.parametrize(
    ("channels", "source", "destination"),
    [
        (3, "NCHW", "NCHW8c"),
        (17, "NHWC", "NCHW8c"),
        (3, "NCHW16c", "NCHW"),
        (17, "NCHW8c", "NHWC"),
        (20, "NCHW8c", "NCHW16c"),
        (50, "NCHW8c", "NCHW12c"),
        (3, "NCHW", "NCHW64c"),
        (21, "NCHW", "NChw4c16n4c"),
    ],
)
def test_blocks_are_numpys_pad_reshape_and_transpose(channels, source, destination, dtype):
    items = random_array((2, channels, 5, 9), dtype)
    kernel = cg.relayout_kernel(
        *(nchw(items.shape, order, dtype) for order in (source, destination))
    )
    src, expected = stored(items, "NCHW", source, fill=-1), stored(items, "NCHW", destination)
    check_writes(lambda out: kernel(src, out), expected)
    assert_same(kernel(src), expected)


@pytest.mark.parametrize("channels", [3, 24])
def test_arrays_past_the_cache(channels):
    items = random_array((360 // channels, channels, 79, 83), "int32")
    blocked = stored(items, "NCHW", "NCHW16c")
    for threads, offset in [(1, 0), (3, 4)]:
        check_writes(
            lambda out, n=threads: cg.relayout(items, "NCHW", "NCHW16c", out=out, threads=n),
            blocked,
            offset,
        )
        assert_same(
            cg.relayout(blocked, "NCHW16c", "NCHW", sizes={"C": channels}, threads=threads), items
        )


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("channels", [3, 17, 24])
def test_ragged_blocks_take_the_vector_path_with_their_zeros(channels, dtype, target):
    pair = [nchw((1, channels, 32, 32), order, dtype) for order in ("NCHW", "NCHW16c")]
    for source, destination in (pair, pair[::-1]):
        for nest in choose_plans(describe_relayout(source, destination)[0], TARGETS[target]):
            assert nest[0].geometry.src.is_in_memory
            assert not nest[0].tile.is_scalar


@pytest.mark.parametrize("route", slow_but(ROUTES[:2], ROUTES))
@settings(max_examples=examples(30))
@given(data=st.data(), shape=shapes(200, 3))
def test_one_call_on_arrays_of_any_strides(route, data, shape):
    axes, items = LETTERS[: len(shape)], random_array(shape, "int16")
    source, destination = data.draw(orders(axes)), data.draw(orders(axes))
    src, expected = stored(items, axes, source, fill=-1), stored(items, axes, destination)
    assume(max(src.size, expected.size) < 10_000)
    (a, _), (out, memory) = (
        data.draw(views(src.shape, "i2")),
        data.draw(views(expected.shape, "i2")),
    )
    a[...], out[...] = src, expected
    wanted = memory.copy()
    out[...] = ~expected
    with by_route(route):
        assert cg.relayout(a, source, destination, sizes=dict(zip(axes, shape)), out=out) is out
    assert_same(memory, wanted)


def test_padding_is_kept_as_channels_without_sizes():
    blocked = cg.relayout(np.ones((1, 3, 2, 2), "int8"), "nchw", "nChw4c")
    assert cg.relayout(blocked, "NCHW4c", "NHWC")[0, 0, 0].tolist() == [1, 1, 1, 0]


def test_axes_match_by_name_or_else_by_position():
    items = random_array((2, 3), "int8")
    source = cg.Layout((2, 3), "int8", axes="HW")
    assert_same(cg.relayout(items, source, cg.Layout((3, 2), "int8", axes="WH")), items.T)
    assert_same(cg.relayout(items, source, cg.Layout((2, 3), "int8", strides=(1, 2))), items.T)


def test_a_new_output_with_gaps_is_flat_zeroed_bytes():
    padded = cg.Layout((2, 2), "uint8", strides=(3, 1), base=1)
    assert cg.relayout(b"abcd", cg.Layout((2, 2), "uint8"), padded).tolist() == list(b"\0ab\0cd")


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_rank_zero_and_empty(shape):
    items, layout = np.full(shape, 7.0), cg.Layout(shape, float)
    assert_same(cg.relayout(items, layout, layout), items)


def test_in_place_bound_and_pickled():
    items = random_array((1, 8, 9, 10), "float32")
    kernel = cg.relayout_kernel(nchw(items.shape, "NCHW"), nchw(items.shape, "NCHW4c"))
    assert b"codegen." not in pickle.dumps(kernel)
    buffer = bytearray(items.tobytes())
    pickle.loads(pickle.dumps(kernel)).bind(buffer, buffer)()
    assert buffer == stored(items, "NCHW", "NCHW4c").tobytes()


HW = cg.Layout((2, 3), "int8", axes="HW")


@pytest.mark.parametrize(
    ("destination", "error", "quoted"),
    [
        (cg.Layout((2, 3), "uint8"), TypeError, "uint8"),
        (cg.Layout((3, 2), "int8"), ValueError, "(3, 2)"),
        (cg.Layout((2, 3), "int8", axes="WH"), ValueError, "(3, 2)"),
        (cg.Layout((2, 3), "int8", axes="NC"), ValueError, "'NC'"),
        (cg.Layout((3, None), "int8"), ValueError, "(3, None)"),
        (cg.Layout((2, 3), "int8", strides=(2, 1)), ValueError, "overlap"),
        (cg.Layout((2, 3), "int8", strides=(0, 1)), ValueError, "overlap"),
    ],
)
def test_layouts_that_do_not_pair(destination, error, quoted):
    with pytest.raises(error, match=re.escape(quoted)):
        cg.relayout_kernel(HW, destination)


@pytest.mark.parametrize(
    ("a", "out"), [(bytes(5), bytearray(6)), (b"abcdef", bytearray(7)), (b"abcdef", bytes(6))]
)
def test_buffers_that_do_not_fit(a, out):
    with pytest.raises(ValueError, match=r"\d bytes"):
        cg.relayout_kernel(HW, HW)(a, out)
    assert not any(out)


@pytest.mark.parametrize(
    ("source", "destination", "sizes", "quoted"),
    [
        ("NC", "NC", None, "shape (1, 2, 8)"),
        ("NC4c", "NC", None, "stored as (N, C, 4)"),
        ("NC8c", "NCH", None, "'H' at position 2"),
        ("NC8c", "NC", {"C": 8}, "from 9 to 16"),
        ("NC8c", "NC", {"C": 17}, "as 17"),
        ("NC8c", "NC", {"K": 9}, "'K'"),
    ],
)
def test_orders_that_do_not_fit(source, destination, sizes, quoted):
    with pytest.raises(ValueError, match=re.escape(quoted)):
        cg.relayout(np.zeros((1, 2, 8)), source, destination, sizes=sizes)


def test_hopeless_blocks_are_refused():
    pair = (cg.Layout((10**13,), "int8", axes="C", order=f"C{n}c") for n in (10**6, 10**6 + 1))
    with pytest.raises(ValueError, match="more than 512"):
        _ = cg.relayout_kernel(*pair).source
