"""Conversions: their arithmetic, and that it follows the items wherever a plan moves them."""

import pickle
import re
import weakref
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call.in_numpy import convert_into
from codegen.call.specialised import Program
from codegen.call.stock import stock
from codegen.describe.converter import converter_for
from codegen.describe.copy import short_axes_only, with_strides
from codegen.describe.order import permuting
from codegen.describe.requests import describe_transpose
from codegen.describe.sizes import Sizes
from codegen.plan.choose import choose_plans
from codegen.targets import TARGETS
from tests.support.arrays import assert_same, shapes, views
from tests.support.conversions import (
    BFLOAT16,
    FLOATS,
    NARROW,
    QUANTISED,
    REALS,
    assert_bit_equal,
    conversions,
    expected,
    hard_array,
    hard_values,
)
from tests.support.effort import HOST_TARGETS, a_third, each_host_target, examples, slow_but
from tests.support.plans import chosen, shrunken
from tests.support.routes import ROUTES, by_route, move_with


def in_numpy(convert, x):
    converter = converter_for(convert, x.dtype, x.ndim)
    result = np.empty(x.shape, converter.result)
    convert_into(result, x, converter)
    return result


def in_stock(convert, x):
    converter = converter_for(convert, x.dtype, x.ndim)
    result = np.empty(x.shape, converter.result)
    move_with(stock(), x, result, converter, permuting((0,)), x.shape, 1)
    return result


def check_every_way(convert, x, wanted=None):
    """Through numpy, in whole vectors, and one item at a time as at a short edge."""
    wanted = expected(convert, x) if wanted is None else wanted
    assert_bit_equal(in_numpy(convert, x), wanted)
    assert_bit_equal(in_stock(convert, x), wanted)
    kernel = cg.transpose_kernel((1, 0), x.dtype, convert=convert)
    square, column = (64, -(-x.size // 64)), (x.size, 1)
    for shape in (square, column):
        assert_bit_equal(kernel(np.resize(x, shape)), np.resize(wanted, shape).T)


def check_cast(src, dst, compiles=True):
    x = hard_values(src)
    wanted = expected(cg.Cast(dst), x)
    assert_bit_equal(in_numpy(cg.Cast(dst), x), wanted)
    assert_bit_equal(in_stock(cg.Cast(dst), x), wanted)
    if not compiles:
        return
    kernel = cg.transpose_kernel((0,), src, convert=cg.Cast(dst))
    assert_bit_equal(kernel(x), wanted)
    some = np.random.default_rng(0).integers(len(x), size=300)  # too short for a vector
    assert_bit_equal(np.concatenate([kernel(x[n : n + 1]) for n in some]).astype(dst), wanted[some])


@pytest.mark.slow
@pytest.mark.parametrize("src", REALS, ids=str)
def test_casts_are_numpys(src):
    """The stock passes come from the same generator, so a third of the pairs get a kernel too."""
    for dst in REALS:
        check_cast(src, dst, compiles=dst in a_third(REALS, REALS.index(src)))


@pytest.mark.parametrize("dtype", slow_but([">f2"], [">i2", ">u4", ">i8", ">f2", ">f4", ">f8"]))
def test_casts_take_and_give_either_byte_order(dtype):
    for src, dst in [(dtype, dtype[1:]), (dtype, ">f4"), ("i1", dtype)]:
        check_cast(src, dst)


@pytest.mark.parametrize("dtype", slow_but(NARROW[:1], NARROW), ids=str)
def test_narrow_numbers_are_those_of_ml_dtypes(dtype):
    check_cast(dtype, np.dtype("f4"))
    check_cast(np.dtype("f4"), dtype)


@pytest.mark.slow
@pytest.mark.parametrize("narrow", NARROW, ids=str)
def test_narrow_numbers_go_to_and_from_every_type(narrow):
    for other, saturate in product(REALS + NARROW, (False, True)):
        for src, dst in (narrow, other), (other, narrow):
            if saturate and src == dst:
                continue
            convert, x = cg.Cast(dst, saturate=saturate), hard_values(src)
            if not (saturate and dst.kind in "iu" and dst.itemsize == 8):
                for route in in_numpy, in_stock:
                    assert_bit_equal(route(convert, x), expected(convert, x))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("src", "dst"), [("f4", "c8"), ("u1", ">c16"), ("c16", "c8"), (">c8", "c8"), ("c8", ">c16")]
)
def test_complex_numbers_are_cast_and_swapped(src, dst):
    check_cast(np.dtype(src), np.dtype(dst))


def test_a_cast_does_not_drop_an_imaginary_part():
    with pytest.raises(TypeError, match="would lose the imaginary part"):
        cg.transpose(np.ones((2, 2), "c8"), convert=cg.Cast("f4"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("convert", "x", "wanted"),
    [
        (cg.Cast("u1", saturate=True), np.int16([-5, 7, 300]), [0, 7, 255]),
        (cg.Cast("i4", saturate=True), np.int64([2**40, 2**31 - 2]), [2**31 - 1, 2**31 - 2]),
        (cg.Cast("f2", saturate=True), np.float32([np.inf, -7e4, 1]), [65504, -65504, 1]),
        (cg.Affine(255, dtype="u1"), np.float32([0.5, 1.2, -1, np.nan]), [128, 255, 0, 0]),
        (cg.Affine(0.1, 300, dtype="f8"), np.int16([3]), [3 * 0.1 + 300]),
        (cg.Affine(dtype="i4", rounding="away"), np.float32([2.5, 0.49999997]), [3, 0]),
        (
            cg.Affine(dtype="i1", rounding="down"),
            np.float32([-0.25, 0.99, -3, 200]),
            [-1, 0, -3, 127],
        ),
        (cg.Affine(dtype="i4", rounding="down"), np.float32([-0.25, 2.5, 1e8]), [-1, 2, 10**8]),
        (cg.Dequantize(2, 7.5), np.uint8([7, 9]), [-1, 3]),
        (cg.Affine(2, clip=(0, 6)), np.float32([-1, 1, 4]), [0, 2, 6]),
        (cg.Quantize(-2, dtype="u2"), np.float64([-131071, -5, 5]), [65535, 2, 0]),
        (cg.Quantize(2, dtype="float8_e4m3fn"), np.float32([0.75, 1e9]), [0.375, 448]),
        (cg.Dequantize(0), np.int32([2**31 - 1]), [0]),
    ],
)
def test_by_example(convert, x, wanted):
    check_every_way(convert, x, np.array(wanted, convert.dtype))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", REALS[1:] + NARROW, ids=str)
def test_affine_rounds_and_saturates_to_any_type(dtype):
    for src, rounding in ("f4", "even"), ("f8", "away"), ("f4", "down"), ("f8", "down"):
        check_every_way(cg.Affine(0.5, -1, dtype=dtype, rounding=rounding), hard_values(src))


def test_float64_is_rounded_to_float16_once():
    check_every_way(cg.Cast("f2"), np.array([1 + 2**-11 + 2**-30]), np.float16([1.0009765625]))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_normalize_is_numpys(dtype):
    for src in ("u1", "f2", "f4"):
        check_every_way(cg.Normalize(123.675, -58.395, dtype=dtype), hard_values(src))


@pytest.mark.parametrize(
    ("convert", "x", "wanted"),
    [
        (cg.Quantize(0.5), [0.25, 0.75, 1.25, 1.75], [0, 2, 2, 4]),
        (cg.Quantize(0.5, rounding="away"), [0.25, 0.75, 1.25, -1.25], [1, 2, 3, -3]),
        (cg.Quantize(1, 3, rounding="away"), [0.49999997, -0.49999997, 2.4999998], [3, 3, 5]),
        (cg.Quantize(2, 128, dtype="u1"), [0, 2, 3, 1000, -254, -1000], [128, 129, 130, 255, 1, 0]),
        (cg.Quantize(0.1, -7), [np.nan, np.inf, -np.inf, 1e-45], [-7, 127, -128, -7]),
    ],
)
def test_quantize_by_example(convert, x, wanted):
    check_every_way(convert, np.float32(x), np.array(wanted, convert.dtype))


@pytest.mark.parametrize(("dtype", "zero"), [("float8_e5m2", -0.0), ("float4_e2m1fn", 0.0)])
def test_only_float8_keeps_minus_zero_whatever_the_other_zero_points(dtype, zero):
    convert = cg.Quantize(1, [0, 2], axis=0, dtype=dtype)
    for route in ROUTES:
        with by_route(route):
            assert_same(convert(np.float32([-0.0, -0.0])), np.array([zero, 2], dtype))


@pytest.mark.slow
@pytest.mark.parametrize("src", FLOATS, ids=str)
def test_ties_may_go_away_from_zero(src):
    check_every_way(cg.Quantize(0.5, -3, dtype="i2", rounding="away"), hard_values(src))


def in_onnxruntime(operator, x, scale, zero_point, result):
    onnx, onnxruntime = map(pytest.importorskip, ["onnx", "onnxruntime"])
    make, kind = onnx.helper, lambda dtype: onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    inputs = {"x": x, "scale": scale, "zero_point": zero_point}
    graph = make.make_graph(
        [make.make_node(operator, list(inputs), ["y"], axis=1)],
        operator,
        [make.make_tensor_value_info(name, kind(a.dtype), a.shape) for name, a in inputs.items()],
        [make.make_tensor_value_info("y", kind(result), x.shape)],
    )
    model = make.make_model(graph, ir_version=10, opset_imports=[make.make_opsetid("", 21)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


@pytest.mark.parametrize("dtype", slow_but(QUANTISED[:1], QUANTISED), ids=str)
def test_quantisation_is_onnxruntimes(dtype):
    scale, zero_point = np.float32([0.5, 1, 0.1, 3e-5]), np.array([0, 1, 127, 64], dtype)
    values = np.concatenate([hard_values("f4"), hard_values("f2").astype("f4")])
    x = np.repeat(values[:, None], 4, axis=1)
    wanted = in_onnxruntime("QuantizeLinear", x, scale, zero_point, dtype)
    quantize = cg.Quantize(scale, zero_point, dtype=dtype, axis=1)
    kernel = cg.transpose_kernel((1, 0), "f4", convert=quantize)
    assert_same(kernel(x).T, np.where(np.isnan(x), zero_point, wanted))

    q = np.repeat(hard_values(dtype)[:, None], 4, axis=1)
    wanted = in_onnxruntime("DequantizeLinear", q, scale, zero_point, "f4")
    kernel = cg.transpose_kernel((1, 0), dtype, convert=cg.Dequantize(scale, zero_point, axis=1))
    assert_same(kernel(q).T, wanted)


@each_host_target
@settings(max_examples=examples(25))
@given(data=st.data(), shape=shapes(20_000, 4))
def test_values_follow_their_axis_through_any_strides(target, data, shape):
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    convert, dtype = data.draw(conversions(shape))
    a, _ = data.draw(views(shape, dtype))
    a[...] = hard_array(shape, dtype)
    out, memory = data.draw(views(a.transpose(perm).shape, getattr(convert, "dtype", dtype)))
    before, saved = out.copy(), memory.copy()
    wanted = expected(convert, a, before.transpose(np.argsort(perm))).transpose(perm)
    fixed = data.draw(st.sampled_from([shape, shape, short_axes_only(shape)]))
    kernel = cg.transpose_kernel(perm, dtype, fixed, convert=convert, target=target)
    for run in (kernel, lambda a, out: cg.transpose(a, perm, out=out, convert=convert)):
        assert_bit_equal(run(a, out), wanted)
        out[...] = before
        assert_same(memory, saved)


@pytest.mark.slow
@settings(max_examples=examples(40))
@given(data=st.data(), shape=shapes(40_000, 4), threads=st.integers(1, 4))
def test_each_item_is_converted_once_in_stages_and_shares(data, shape, threads):
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    accumulating = st.sampled_from([(cg.Accumulate(2, 3), np.dtype(t)) for t in ("f4", "f8", "c8")])
    convert, dtype = data.draw(accumulating | conversions(shape))
    fixed = data.draw(st.sampled_from([shape, shape, short_axes_only(shape)]))
    request, converter = describe_transpose(perm, dtype, fixed, convert)
    a, old = hard_array(shape, dtype), hard_array(shape, converter.result)[::-1]
    out = old.transpose(perm).copy()
    program = Program(request, shrunken(TARGETS[HOST_TARGETS[0]]))
    program.bind(a, out, Sizes(shape), converter.tables, threads)()
    assert_bit_equal(out, expected(convert, a, old).transpose(perm))


def blocked(x, order, padding):
    """NCHW `x` in `order`. `padding` gives the array that the items are written over."""
    layout = cg.Layout(x.shape, x.dtype, axes="NCHW", order=order)
    blocks = [np.prod([int(n) for n in re.findall(rf"(\d+){c}", order)], dtype=int) for c in "nchw"]
    whole = padding([-(-n // block) * block for n, block in zip(x.shape, blocks)])
    whole[tuple(map(slice, x.shape))] = x
    return layout, cg.relayout(whole, "NCHW", order)


ORDERS = st.sampled_from(["NCHW", "NHWC", "NCHW16c", "NCHW4c", "NCHW32c", "NCHW12c4n", "CNHW2c8n"])


@pytest.mark.slow
@settings(max_examples=examples(60))
@given(data=st.data(), source=ORDERS, destination=ORDERS, target=st.sampled_from(HOST_TARGETS))
def test_values_follow_their_axis_through_blocks(data, source, destination, target):
    shape = tuple(data.draw(st.sampled_from(n)) for n in [(1, 5), (3, 19, 32), (1, 3), (7, 40)])
    convert, dtype = data.draw(conversions(shape))
    result = getattr(convert, "dtype", dtype)
    x, old = hard_array(shape, dtype), hard_array(shape, result)[::-1]

    def right_padding(padded):
        zero_point = np.array(convert.zero_point if isinstance(convert, cg.Quantize) else 0)
        if zero_point.ndim:
            zero_point = zero_point.take(range(padded[convert.axis]), mode="clip")
            zero_point = zero_point.reshape([-1] + [1] * (3 - convert.axis))
        return np.full(padded, zero_point, result)

    reads, a = blocked(x, source, lambda padded: hard_array(padded, dtype))
    writes, out = blocked(old, destination, lambda padded: hard_array(padded, result))
    _, wanted = blocked(expected(convert, x, old), destination, right_padding)
    kernel = cg.relayout_kernel(reads, writes, convert=convert, target=target)
    assert_bit_equal(kernel(a, out.copy()), wanted)
    sizes = dict(zip("NCHW", shape))
    if getattr(convert, "axis", None) is not None:
        axis = "NCHW"[convert.axis]
        convert = type(convert)(**convert._arguments() | {"axis": axis})
    assert_bit_equal(
        cg.relayout(a, source, destination, sizes=sizes, out=out, convert=convert), wanted
    )


@pytest.mark.parametrize("target", ["avx512vbmi", "avx512", "avx2", "neon"])
def test_common_conversions_stay_on_the_vector_path(target):
    normalize = cg.Normalize([1, 2, 3], [4, 5, 6], axis=2)
    request, _ = describe_transpose((2, 0, 1), "u1", convert=normalize)
    flipped = np.empty((48, 64, 3), "u1")[..., ::-1]
    request, inputs = with_strides(request, flipped.shape, flipped.strides, (48 * 256, 256, 4))
    strategy = chosen(choose_plans(request, TARGETS[target])[0], inputs)
    assert not strategy.tile.is_scalar

    pair = [
        cg.Layout((1, 3, 64, 64), "f4", axes="NCHW"),
        cg.Layout((1, 3, 64, 64), "i1", axes="NCHW", order="NCHW16c"),
    ]
    text = str(cg.relayout_kernel(*pair, convert=cg.Quantize(0.1, 5), target=target).plan)
    assert "over 1-byte lanes" in text
    assert "scalar" not in text


def test_accumulate_with_beta_0_never_reads_out():
    a, out = np.ones((40, 50), "f4"), np.full((50, 40), np.nan, "f4")
    kernel = cg.transpose_kernel((1, 0), "f4", a.shape, convert=cg.Accumulate(3))
    assert (kernel(a, out) == 3).all()
    assert (kernel(a) == 3).all()


def test_accumulate_may_symmetrise_in_place():
    a = np.arange(300.0 * 300).reshape(300, 300)
    for run in (
        cg.transpose_kernel((1, 0), "f8", convert=cg.Accumulate(1, 1)),
        lambda a, out: cg.transpose(a, out=out, convert=cg.Accumulate(1, 1)),
    ):
        b = a.copy()
        assert_same(run(b, out=b), a + a.T)


def test_new_values_share_a_library_and_exported_c_has_them_written_in():
    first, second = (
        cg.transpose_kernel((1, 0), "u1", (None, 2), convert=cg.Normalize(mean, 0.1, axis=-1))
        for mean in ([1, 2], [1e-7, 7e22])
    )
    assert first._program is second._program
    assert "float mean[] = {1e-07f, 7e+22f};" in second.source
    assert "void transpose(const void *src, void *dst, const int64_t *shape)" in second.source


@pytest.mark.parametrize(
    "convert",
    [
        cg.Cast(BFLOAT16),
        cg.Normalize([1, 2, 3], 2, axis=0, dtype=">f2"),
        cg.Quantize(0.5, [1, 2, 3], axis=0, rounding="away", dtype="u1"),
        cg.Accumulate(2.5),
        cg.Cast("float8_e5m2", saturate=True),
        cg.Affine([1, 2, 3], 0.5, axis=0, dtype="u1", clip=(None, 9), rounding="away"),
        cg.Affine([[1.5], [-2]], dtype="uint2", rounding="down", block_size=(2, 2), packed=True),
        cg.Quantize([[1.5], [-2]], dtype="int4", block_size=(2, 2), packed=True),
    ],
    ids=repr,
)
def test_conversions_pickle_as_their_arguments(convert):
    kernel = cg.transpose_kernel((1, 0), "f4", (3, 2), convert=convert)
    assert b"describe" not in pickle.dumps(kernel)
    assert pickle.loads(pickle.dumps(convert)) == convert
    assert pickle.loads(pickle.dumps(kernel)).source == kernel.source


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: cg.Quantize(0), ValueError, "scale is 0"),
        (lambda: cg.Quantize([1, -0.0], axis=0), ValueError, r"scale\[1\] is -0.0"),
        (lambda: cg.Dequantize(np.inf), ValueError, "scale is inf"),
        (lambda: cg.Dequantize(np.nan), ValueError, "scale is nan"),
        (lambda: cg.Normalize(0, [1, 0], axis=0), ValueError, r"std\[1\] is 0"),
        (lambda: cg.Normalize("1", 1), TypeError, "mean '1'"),
        (lambda: cg.Normalize([1, 2], 1), ValueError, "mean has 2 values; say with axis="),
        (lambda: cg.Normalize([1, 2], [1], axis=0), ValueError, "2 values and std has 1"),
        (lambda: cg.Normalize(np.ones((2, 2)), 1, axis=0), ValueError, r"shape \(2, 2\)"),
        (lambda: cg.Normalize([1, 2, 3], 1, axis=1), ValueError, "3 values for axis 1.* is 2"),
        (lambda: cg.Normalize([1], 1, axis=1), ValueError, "1 values for axis 1"),
        (lambda: cg.Normalize(1, 1, axis=2), ValueError, "axis 2"),
        (lambda: cg.Normalize(1, 1, axis="C"), ValueError, "axis 'C'"),
        (lambda: cg.Normalize(1, 1, dtype="i2"), TypeError, "not int16"),
        (lambda: cg.Quantize(1, 128), ValueError, "zero_point 128 is outside int8"),
        (lambda: cg.Quantize(1, 0.5), ValueError, "zero_point 0.5"),
        (lambda: cg.Quantize(1, rounding="up"), ValueError, "'up'"),
        (lambda: cg.Quantize(1), TypeError, "takes .* not uint8"),
        (lambda: cg.Dequantize(1, -1), ValueError, "zero_point -1 is outside uint8"),
        (lambda: cg.Cast("U1"), TypeError, "not <U1"),
        (lambda: cg.Cast("f4", saturate="yes"), TypeError, "saturate 'yes'"),
        (lambda: cg.Affine(np.nan), ValueError, "scale is nan"),
        (lambda: cg.Affine(1e39), ValueError, r"scale is 1e\+39, but as a float32"),
        (lambda: cg.Affine(clip=(2, 1)), ValueError, r"clip \(2, 1\)"),
        (lambda: cg.Affine(clip=5), TypeError, "clip 5 is not a pair"),
        (lambda: cg.Affine(dtype=bool), TypeError, "not bool"),
        (
            lambda: cg.Dequantize([[1]] * 2, axis=1, block_size=2),
            ValueError,
            r"\(2, 1\).* \(3, 1\)",
        ),
        (lambda: cg.Dequantize(1, block_size=(2, 2)), ValueError, r"shape \(\).* needs scale of"),
        (lambda: cg.Dequantize([[1]], block_size=2), ValueError, "block_size 2 needs axis="),
        (lambda: cg.Dequantize([[1]], block_size=(9,)), ValueError, "1 sizes, for an input of 2"),
        (lambda: cg.Dequantize([[1]], block_size=(9, 0)), ValueError, r"block_size \(9, 0\)"),
        (lambda: cg.Dequantize(1, 8, packed="int4"), ValueError, "8 is outside int4"),
        (lambda: cg.Dequantize(1, packed=True), TypeError, "name it"),
        (lambda: cg.Quantize(1, packed=True), TypeError, "packs .* not int8"),
        (lambda: cg.Quantize(1, rounding="down"), ValueError, "'down' is none of 'even', 'away'"),
        (lambda: cg.Dequantize(1, 15.5, packed="uint4"), ValueError, "15.5 is outside uint4"),
        (lambda: cg.Cast("f4", packed=True), TypeError, "Cast packs .* not float32"),
        (lambda: cg.Cast("f4", unpack=True), TypeError, "unpack True does not say"),
        (lambda: cg.Affine(unpack="int8"), TypeError, "unpack takes int4, .* not int8"),
        (lambda: cg.Affine(1, [[1]], block_size=(2, 2)), ValueError, r"offset of shape \(2, 1\)"),
        (lambda: cg.Cast("f2"), TypeError, "out has dtype float32"),
        (lambda: cg.Accumulate(), TypeError, "not uint8"),
        (lambda: cg.Accumulate(np.nan), ValueError, "alpha is nan"),
        (lambda: "float32", TypeError, "convert 'float32'"),
    ],
)
def test_a_bad_conversion_is_quoted_before_anything_is_written(make, error, message):
    a, out = np.ones((3, 2), "u1"), np.full((2, 3), 7, "f4")
    with pytest.raises(error, match=message):
        cg.transpose(a, out=out, convert=make())
    with pytest.raises(error, match=message):
        cg.transpose_kernel((1, 0), "u1", convert=make())(a, out)
    assert (out == 7).all()


def test_a_packed_array_of_the_wrong_dtype_or_length_is_refused():
    repack = cg.Cast("uint4", unpack="uint4", packed=True)
    with pytest.raises(TypeError, match="takes packed uint4 as uint8 or int8, not uint16"):
        repack(np.ones((4, 3), "u2"))
    with pytest.raises(ValueError, match=r"shape \(6, 4\), but the result has shape \(6, 2\)"):
        cg.transpose(np.ones((4, 3), "u1"), out=np.ones((6, 4), "u1"), convert=repack)


def test_a_conversion_can_be_called_on_any_kind_of_array():
    double, out = cg.Affine(2, dtype="i2"), np.empty(3, "i2")
    for a in [1, 2, 3], b"\1\2\3", np.float32([1, 9, 2, 9, 3])[::2]:
        assert_same(double(a), np.int16([2, 4, 6]))
    assert double([3, 2, 1], out, threads=1) is out
    assert_same(cg.Accumulate(2, 1)(np.ones(2), np.ones(2)), np.full(2, 3.0))
    assert (out.tolist(), double(4).tolist()) == ([6, 4, 2], 8)


def test_a_dropped_conversion_frees_its_tables_without_the_collector():
    convert = cg.Affine(np.ones(3000), axis=0)
    convert(np.ones(3000, "f4"))
    alive = weakref.ref(convert)
    del convert
    assert alive() is None


def test_a_scale_must_fit_the_precision_of_the_input():
    assert cg.transpose(np.float64([2e-60]), convert=cg.Quantize(1e-60)) == 2
    with pytest.raises(ValueError, match="scale is 1e-60, but as a float32"):
        cg.transpose(np.float32([1]), convert=cg.Quantize(1e-60))


def test_accumulate_says_what_it_lacks():
    with pytest.raises(ValueError, match="needs out"):
        cg.transpose(np.ones((2, 2)), convert=cg.Accumulate(1, 1))
    with pytest.raises(TypeError, match="alpha 1j is complex"):
        cg.transpose(np.ones((2, 2)), convert=cg.Accumulate(1j))


def test_layouts_must_agree_with_the_conversion():
    with pytest.raises(TypeError, match="Cast gives dtype float16, but the destination has int8"):
        cg.relayout_kernel(cg.Layout((2,), "f4"), cg.Layout((2,), "i1"), convert=cg.Cast("f2"))


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0)])
def test_scalars_and_empty_arrays_convert(shape):
    x = np.full(shape, 3, "f4")
    convert = cg.Quantize([2] * shape[0], axis=0) if shape else cg.Quantize(2)
    kernel = cg.transpose_kernel(range(x.ndim)[::-1], "f4", shape, convert=convert)
    for result in (kernel(x), cg.transpose(x, convert=convert)):
        assert_same(result, np.full(shape[::-1], 2, "i1"))
