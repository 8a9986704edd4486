"""Layouts that leave extents and strides to run time give what the fixed ones do."""

import pickle
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.build.library import load_library
from codegen.build.loader import ffi
from codegen.call.buffers import as_stored
from codegen.describe.access import describe_access
from codegen.describe.converter import converter_for
from codegen.describe.layout import reindexed
from codegen.describe.requests import describe_relayout
from codegen.describe.sizes import Sizes
from codegen.emit.access import render_access
from codegen.emit.tree.expand import expand
from codegen.emit.tree.signature import signature_of
from codegen.emit.tree.verify import verify
from codegen.plan.choose import choose_plans
from codegen.targets import LINE, TARGETS
from tests.support.arrays import assert_same, random_array, shapes
from tests.support.conversions import assert_bit_equal, conversions, hard_array, in_blocks
from tests.support.effort import each_host_target, examples, slow_but
from tests.support.interpreter import Interpreter, Memory, Place
from tests.support.layouts import any_strides, every_index, layouts, offsets_of
from tests.support.plans import interpret, shrunken
from tests.support.relayouts import check_bytes, layout_pairs
from tests.support.routes import by_route

CAMERA = cg.Layout((None, None, 3), "uint8", axes="HWC", strides=(None, 4, -1), base=2)
PLANES = cg.Layout((None, None, 3), "uint8", axes="HWC", order="CHW")


def any_tensor(axes, dtype="float32"):
    return cg.Layout((None,) * 4, dtype, axes=axes, strides=(None,) * 4)


@st.composite
def opened(draw, layout):
    def some_of(values):
        return values and tuple(None if draw(st.integers(0, 2)) else n for n in values)

    return replace(layout, shape=some_of(layout.shape), strides=some_of(layout.strides))


@st.composite
def calls(draw, most_items):
    """Two fixed layouts, and two that leave some of them to run time."""
    source, destination = draw(layout_pairs(most_items))
    if draw(st.booleans()):
        source = draw(any_strides(source, may_repeat=True))
    if draw(st.integers(0, 3)) == 3:
        destination = draw(any_strides(destination, may_repeat=False))
    if destination.strides and draw(st.booleans()):
        destination = reindexed(destination, "".join(draw(st.permutations(destination.axes))))
    served = draw(opened(source)), draw(opened(destination))
    try:
        choose_plans(describe_relayout(*served)[0], TARGETS["portable"])
    except ValueError as error:
        assume("do not divide each other" not in str(error))
        raise
    return source, destination, served


def sizes_of(source, destination):
    return {
        "shape": source.shape,
        "src_strides": source.strides,
        "dst_strides": destination.strides,
    }


def with_source_axes(destination, source):
    return destination if destination.axes == source.axes else reindexed(destination, source.axes)


@pytest.mark.parametrize("target", slow_but(["avx2"], TARGETS))
@settings(max_examples=examples(60))
@given(call=calls(600), is_tiny=st.booleans(), parts=st.integers(1, 3))
def test_every_byte_lands_in_its_place_in_the_interpreter(target, call, is_tiny, parts):
    source, destination, served = call
    request, _ = describe_relayout(*served)
    plans = choose_plans(request, shrunken(TARGETS[target]) if is_tiny else TARGETS[target])
    sizes = Sizes(**sizes_of(source, destination))

    def run(src, dst):
        for axis in (axis for axis, n in enumerate(request.fixed_shape) if n is None):
            empty, before = (*sizes.shape[:axis], 0, *sizes.shape[axis + 1 :]), dst.copy()
            interpret(request, plans, src, dst, sizes._replace(shape=empty), parts=parts)
            assert_same(dst, before)
        interpret(request, plans, src, dst, sizes, parts=parts)

    check_bytes(source, with_source_axes(destination, source), run)


@settings(max_examples=examples(12))
@given(call=calls(20_000), threads=st.integers(1, 3))
def test_every_byte_lands_in_its_place(call, threads):
    source, destination, served = call
    kernel, sizes = cg.relayout_kernel(*served), sizes_of(source, destination)

    def run(src, dst):
        kernel(src, dst, **sizes, threads=threads)

    check_bytes(source, with_source_axes(destination, source), run)


def degenerate_calls(shape, order):
    """Float32 CHW layouts with each extent also 0 and 1, and each stride also 0 and negative."""

    def image(extents, factors):
        strides = [f * n for f, n in zip(factors, (4 * shape[1] * shape[2] + 64, 4 * shape[2], 4))]
        return cg.Layout(extents, "f4", axes="CHW", strides=strides, base=8 * prod(shape) + 1024)

    sizes = [(extents, (1, -1, 0)) for extents in product(*((0, 1, n) for n in shape))]
    for extents, factors in sizes + [(shape, f) for f in product((1, 0, -1), repeat=3)]:
        blocked = cg.Layout(extents, "f4", axes="CHW", order=order)
        yield image(extents, factors), blocked
        if all(factor or n < 2 for factor, n in zip(factors, extents)):
            yield blocked, image(extents, factors)


@pytest.mark.parametrize("order", slow_but(["CHW4c"], ["CHW4c", "HWC", "CHW8c2w"]))
@pytest.mark.parametrize("target", slow_but(["avx2"], TARGETS))
def test_every_extent_may_be_0_or_1_and_every_stride_0_or_negative(target, order):
    @cache
    def planned(*served):
        request, _ = describe_relayout(*served)
        module = expand(
            choose_plans(request, shrunken(TARGETS[target])), signature_of(request, "kernel")
        )
        verify(module)
        return Interpreter(module)

    for pair in degenerate_calls((9, 3, 17), order):
        served = (replace(s, shape=(None,) * 3, strides=s.strides and (None,) * 3) for s in pair)
        interpreter = planned(*served)
        sizes = Sizes(**sizes_of(*pair))

        def run(src, dst, interpreter=interpreter, sizes=sizes):
            memory = Memory(dst.tobytes(), LINE)
            interpreter.copy("kernel", Place(Memory(src.tobytes())), Place(memory), sizes, 2)
            dst[:] = memory.bytes

        if 0 in pair[0].shape:
            run(np.empty(0, "u1"), np.empty(0, "u1"))  # any access is then out of bounds
        else:
            check_bytes(*pair, run)


def test_a_run_time_stride_of_zero_broadcasts_into_blocks():
    anything = cg.Layout((None,) * 3, "f4", axes="CHW", strides=(None,) * 3)
    kernel = cg.relayout_kernel(anything, replace(anything, strides=None, order="CHW4c"))
    plane = random_array((64, 64), "f4")
    blocks = kernel(plane, shape=(4, 64, 64), src_strides=(0, 256, 4))
    assert_same(blocks, np.stack([plane] * 4, -1)[None])


@each_host_target
def test_one_kernel_takes_any_frame_and_pitch(target):
    kernel = cg.relayout_kernel(CAMERA, PLANES, target=target)
    for height, width, pitch in (480, 640, 2560), (7, 33, 135), (1, 1, 0), (3, 100, 0), (0, 5, 20):
        memory = random_array((height * pitch + 4 * width,), "u1")
        frame = np.ndarray((height, width, 3), "u1", memory, 2, (pitch, 4, -1))
        planes = kernel(memory, shape=frame.shape, src_strides=frame.strides)
        assert_same(planes, frame.transpose(2, 0, 1).copy())


def test_a_negative_pitch_reads_a_bitmap_from_the_bottom_up():
    bitmap = random_array((9, 50, 4), "u1")
    kernel = cg.relayout_kernel(replace(CAMERA, base=8 * 200 + 2), PLANES)
    planes = kernel(bitmap, shape=(9, 50, 3), src_strides=(-200, 4, -1))
    assert_same(planes, bitmap[::-1, :, 2::-1].transpose(2, 0, 1).copy())


def test_bind_tune_and_pickle_with_a_conversion():
    normalize = cg.Normalize([1, 2, 3], [4, 5, 6], axis="C")
    kernel = cg.relayout_kernel(CAMERA, replace(PLANES, dtype=np.dtype("f4")), convert=normalize)
    frame, out = random_array((40, 70, 4), "u1"), np.empty((3, 40, 64), "f4")
    sizes = {"shape": (40, 64, 3), "src_strides": (280, 4, -1)}
    tuned = pickle.loads(pickle.dumps(kernel)).tune(frame, out, **sizes, seconds=0.1)
    tuned.bind(frame, out, **sizes)()
    assert_same(out, cg.relayout(frame[:, :64, 2::-1], "HWC", "CHW", convert=normalize))


@pytest.mark.parametrize("columns", [1, 6, 7, 70])
def test_packed_items_with_run_time_extents(columns):
    pack = cg.Quantize(1, dtype="uint4", packed=True)
    items = (random_array((5, columns), "u1") % 16).astype("f4")
    layouts = cg.Layout((None, None), "f4"), cg.Layout((None, None), "u1")
    packed = cg.relayout_kernel(*layouts, convert=pack)(items, shape=items.shape)
    assert_same(packed, cg.transpose(items, (0, 1), convert=pack))
    unpack = cg.relayout_kernel(*layouts[::-1], convert=cg.Dequantize(1, packed="uint4"))
    assert_same(unpack(packed, shape=packed.shape)[:, :columns].copy(), items)


@pytest.mark.parametrize("pixels", [1, 2, 15, 40])
def test_block_padding_is_written_however_short_the_other_axes(pixels):
    pair = [cg.Layout((3, pixels), "u1", axes="CW", order=order) for order in ("CW", "CW4c")]
    kernel = cg.relayout_kernel(*(replace(layout, shape=(3, None)) for layout in pair))
    check_bytes(*pair, lambda src, dst: kernel(src, dst, shape=(3, pixels)))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"shape": None}, "give them all as shape="),
        ({"src_strides": None}, "give them all as src_strides="),
        ({"dst_strides": None}, "give them all as dst_strides="),
        ({"shape": (2, 3, 4)}, r"shape \(2, 3, 4\) does not fit"),
        ({"shape": (1, 2, -3, 4)}, "negative extent"),
        ({"shape": (2, 2, 3, 4)}, "a has 96 bytes, but .* needs at least 192"),
        ({"src_strides": (96, 48, 16)}, r"src_strides \(96, 48, 16\) does not fit"),
        ({"src_strides": (96, 48, -16, 4)}, "reaches offset -32, before its buffer"),
        ({"src_strides": (96, 2**62, 2**62, 4)}, r"2\*\*63 bytes or more"),
        ({"dst_strides": (96, 36, 8, 4)}, "out has 96 bytes, but .* needs at least 104"),
        ({"dst_strides": (96, 32, 4, 4)}, "items overlap"),
    ],
)
def test_sizes_are_checked_before_a_byte_moves(sizes, message):
    kernel = cg.relayout_kernel(any_tensor("NCHW"), any_tensor("NHWC"))
    right = {"shape": (1, 2, 3, 4), "src_strides": (96, 48, 16, 4), "dst_strides": (96, 32, 8, 4)}
    out = np.zeros(24, "f4")
    with pytest.raises(ValueError, match=message):
        kernel(np.ones(24, "f4"), out, **right | sizes)
    assert not out.any()


def test_what_a_layout_fixes_cannot_be_given_otherwise():
    kernel = cg.relayout_kernel(CAMERA, replace(PLANES, shape=(2, None, 3)))
    with pytest.raises(ValueError, match=r"src_strides \(8, 3, -1\) does not fit"):
        kernel(bytes(99), shape=(2, 2, 3), src_strides=(8, 3, -1))
    with pytest.raises(ValueError, match=r"shape \(3, 2, 3\) does not fit"):
        kernel(bytes(99), shape=(3, 2, 3), src_strides=(8, 4, -1))
    with pytest.raises(ValueError, match=r"dst_strides \(1, 1, 1\) does not fit"):
        kernel(bytes(99), shape=(2, 2, 3), src_strides=(8, 4, -1), dst_strides=(1, 1, 1))


def test_only_kernels_of_layouts_take_sizes():
    with pytest.raises(TypeError, match="shape is for a relayout_kernel"):
        cg.transpose_kernel((1, 0), "u1")(np.zeros((2, 2), "u1"), shape=(2, 2))
    pitched = replace(CAMERA, shape=(2, 2, 3))
    for use in (
        lambda: pitched.nbytes,
        lambda: cg.Reader(bytes(99), pitched),
        lambda: cg.relayout(bytes(99), pitched, replace(PLANES, shape=(2, 2, 3))),
    ):
        with pytest.raises(ValueError, match="leaves strides to run time"):
            use()


@pytest.mark.parametrize(
    ("source", "destination", "arrays"),
    [
        (CAMERA, PLANES, ["shape", "src_strides"]),
        (replace(CAMERA, shape=(1, 9, 3)), PLANES, ["src_strides"]),
        (PLANES, CAMERA, ["shape", "dst_strides"]),
        (any_tensor("NCHW"), any_tensor("NHWC"), ["shape", "src_strides", "dst_strides"]),
    ],
)
def test_an_array_is_a_parameter_only_where_an_entry_is_unknown(source, destination, arrays):
    sizes = "".join(f", const int64_t *{name}" for name in arrays)
    text = " ".join(cg.relayout_kernel(source, destination, target="portable").source.split())
    assert f"void relayout(const void *src, void *dst{sizes})" in text


@settings(max_examples=examples(20))
@given(data=st.data(), shape=shapes(300, 4))
def test_offsets_and_their_inverse(data, shape):
    layout = data.draw(layouts(shape, "i2").filter(lambda layout: layout.strides))
    served, sizes = data.draw(opened(layout)), {"shape": shape, "strides": layout.strides}
    access, rows, wanted = cg.access_kernel(served), every_index(shape), offsets_of(layout).ravel()
    assert_same(access.offsets(rows, **sizes), wanted)
    assert_same(access.indices(wanted, **sizes), rows)
    assert access.offset(rows[-1], **sizes) == served.offset(rows[-1], **sizes) == wanted[-1]
    with pytest.raises(IndexError, match="has no index"):
        access.indices([wanted[0] + 1], **sizes)


def test_the_inverse_takes_any_extent_and_stride():
    """Python refuses a layout that repeats items, but exported C is called with no such check."""
    request = describe_access(cg.Layout((None, None), "u1", strides=(None, None), base=9))
    texts = (render_access(request, "access", f"access.{kind}.j2") for kind in "ch")
    library, index = load_library(*texts, TARGETS["portable"]), ffi.new("int64_t[2]")
    for shape, strides in product(product((0, 1, 3), repeat=2), product((0, 1, -3), repeat=2)):
        reached = {9 + np.dot(at, strides) for at in np.ndindex(shape)}
        for offset in range(-5, 20):
            is_found = library.access_indices([offset], index, 1, shape, strides)
            assert is_found == (offset in reached)
            assert not is_found or 9 + np.dot(list(index), strides) == offset


def test_the_inverse_of_run_time_strides_that_interleave():
    access = cg.access_kernel(cg.Layout((3, 2), "u1", strides=(None, None)))
    assert_same(access.indices([0, 3, 2, 5, 4, 7], strides=(2, 3)), every_index((3, 2)))
    with pytest.raises(IndexError, match="offset 6"):
        access.indices([6], strides=(2, 3))


def test_a_kernel_for_size_is_one_nest_of_loops():
    source = cg.relayout_kernel(any_tensor("NCHW"), any_tensor("NHWC")).emit(optimize="size")
    assert (source.count("for ("), source.count("memcpy(")) == (4, 1)


@pytest.mark.slow
@settings(max_examples=examples(30))
@given(data=st.data(), has_blocks=st.booleans())
def test_conversions_give_what_they_do_between_fixed_layouts(data, has_blocks):
    shape = tuple(data.draw(st.sampled_from([1, 3, 4, 19, 36, 64])) for _ in "NC")
    convert, x = data.draw((in_blocks if has_blocks else conversions)(shape))
    x = x if has_blocks else hard_array(shape, x)
    converter = converter_for(convert, x.dtype, 2)
    source = data.draw(layouts(x.shape, x.dtype))
    destination = data.draw(
        layouts(converter.packed(converter.unpacked(x.shape)), converter.result)
    )
    served = data.draw(opened(source)), data.draw(opened(destination))
    src = hard_array((source.nbytes,), "u1")
    wanted, out = (np.full(destination.nbytes, 0x3C, "u1") for _ in range(2))
    try:
        with by_route("numpy"):
            cg.relayout(src, source, destination, out=wanted, convert=convert)
    except ValueError as error:
        assume("packed" not in str(error))
        raise
    try:
        cg.relayout_kernel(*served, convert=convert)(src, out, **sizes_of(source, destination))
    except ValueError as error:
        assume("do not divide each other" not in str(error))
        raise
    assert_bit_equal(*(as_stored(memory, destination) for memory in (out, wanted)))
