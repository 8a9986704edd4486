"""Hard inputs for conversions, and what each should give, worked out apart from the product."""

import math
from functools import cache

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import codegen as cg
from tests.support.arrays import random_array

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f4"), np.dtype("f2"), BFLOAT16]
QUANTISED = list(map(np.dtype, ["u1", "i1", "i2"]))
INTEGERS = [np.dtype(f"{sign}{size}") for size in (1, 2, 4, 8) for sign in "iu"]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS, np.dtype("f8")]


def native(array):
    return array if array.dtype.isnative else array.byteswap().view(array.dtype.newbyteorder())


def stored_as(array, dtype):
    items = array.astype(np.dtype(dtype).name)
    return items if items.dtype == dtype else items.byteswap().view(dtype)


@cache
def hard_values(dtype):
    """Every value of a narrow dtype. For others: limits, ties, their neighbours, random bits."""
    dtype = np.dtype(dtype)
    if not dtype.isnative:
        return stored_as(hard_values(dtype.newbyteorder()), dtype)
    if dtype.kind == "b":
        return (
            (np.arange(256) % 3 * np.arange(256) % 256).astype("u1").view(bool)
        )  # not only 0 and 1
    if dtype.itemsize <= 2:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    if dtype.kind == "c":
        parts = np.random.default_rng(0).permutation(hard_values(f"f{dtype.itemsize // 2}"))
        return parts[: len(parts) // 2 * 2].view(dtype)
    powers = [sign * 2**n for n in range(66) for sign in (1, -1)]
    ties = [p + p // 2**bits * odd for p in powers for bits in (8, 11, 24, 53) for odd in (1, 3)]
    bits = f"u{dtype.itemsize}"
    if dtype.kind in "iu":
        landmarks = np.array([n % 2**64 for n in [0, *powers, *ties]], "u8").astype(bits)
    else:
        halves = np.arange(0, 2**16, 7, dtype="u2")
        with np.errstate(all="ignore"):
            between = sum((halves + n).view("f2").astype("f8") for n in (0, 1)) / 2
            special = [0, -0.0, np.inf, -np.inf, np.nan, 65520, 1 + 2**-11 + 2**-30, 1e39, 1e-40]
            floats = [*special, *powers, *ties, *between, *np.arange(-300, 300, 0.25), 32767.5]
            landmarks = np.array(floats, "f8").astype(dtype).view(bits)
    near = [landmarks - 1, landmarks, landmarks + 1, random_array((3000,), bits)]
    return np.concatenate(near).view(dtype)


def hard_array(shape, dtype):
    pool = hard_values(np.dtype(dtype))
    return pool[np.random.default_rng(math.prod(shape)).integers(len(pool), size=(*shape, 1))][
        ..., 0
    ]


def expected(convert, x, old=None, axis=None):
    """`axis` is the conversion's, as a number."""

    def along(values):
        shape = (
            [-1 if other == axis % x.ndim else 1 for other in range(x.ndim)]
            if np.ndim(values)
            else ()
        )
        return np.array(values, "f4").reshape(shape)

    axis = getattr(convert, "axis", None) if axis is None else axis
    dtype, x = getattr(convert, "dtype", x.dtype), native(x)
    if x.dtype.kind == "b" and dtype.kind != "b":
        x = np.asarray(x.view("u1") != 0)
    with np.errstate(all="ignore"):
        match convert:
            case cg.Cast() if dtype.kind in "iu" and x.dtype.kind in "fV":
                result = _truncated(x, np.iinfo(dtype.name))
            case cg.Cast():
                result = x
            case cg.Normalize():
                result = (x.astype("f4") - along(convert.mean)) / along(convert.std)
            case cg.Dequantize():
                zero_point = along(convert.zero_point).astype("i4")
                result = (x.astype("i4") - zero_point).astype("f4") * along(convert.scale)
            case cg.Quantize():
                steps = (x.astype("f4") / along(convert.scale)).astype("f8")
                away = np.sign(steps) * np.floor(abs(steps) + 0.5)
                whole = np.where(
                    np.isnan(steps), 0, away if convert.rounding == "away" else np.rint(steps)
                )
                limits = np.iinfo(dtype.name)
                result = np.clip(whole + along(convert.zero_point), limits.min, limits.max)
            case cg.Accumulate():
                result = _times(convert.alpha, x)
                result = result + _times(convert.beta, native(old)) if convert.beta else result
        return stored_as(np.asarray(result), dtype)


def _truncated(x, limits):
    def one(value):
        return 0 if math.isnan(value) else int(max(min(value, limits.max), limits.min))

    return np.array(list(map(one, x.astype("f8").ravel().tolist())), limits.dtype).reshape(x.shape)


def _times(factor, x):
    factor = x.dtype.type(factor)
    if x.dtype.kind != "c":
        return factor * x
    parts = factor.real * x.real - factor.imag * x.imag, factor.real * x.imag + factor.imag * x.real
    return np.stack(parts, axis=-1).view(x.dtype)[..., 0]


def assert_bit_equal(result, wanted):
    """Any NaN matches any NaN."""
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
    part = result.real.dtype.name if result.dtype.kind == "c" else result.dtype.name
    got, want = (
        native(np.array(a, order="C", ndmin=1)).view(part).ravel() for a in (result, wanted)
    )
    with np.errstate(all="ignore"):
        wrong = (got.view(f"u{got.itemsize}") != want.view(f"u{got.itemsize}")) & ~(
            np.isnan(got) & np.isnan(want)
        )
    count, at = wrong.sum(), np.flatnonzero(wrong)[:4]
    assert not count, f"at {at}: {got[at]} for {want[at]}"


def in_either_order(dtypes):
    swapped = [dtype.newbyteorder() for dtype in dtypes if dtype != BFLOAT16]
    return st.sampled_from(3 * dtypes + swapped)


@st.composite
def conversions(draw, shape):
    """A conversion for an input of this shape, and that input's dtype."""
    axis = draw(st.sampled_from([*range(len(shape)), None]))
    random = np.random.default_rng(draw(st.integers(0, 9)))
    size = None if axis is None else shape[axis]
    scale = random.choice([0.5, 0.1, 3.0, 2**-6], size)
    zero_point = random.integers(0, 128, size)
    match draw(st.sampled_from(["cast", "normalize", "quantize", "dequantize", "accumulate"])):
        case "cast":
            return cg.Cast(draw(in_either_order(REALS))), draw(in_either_order(REALS))
        case "normalize":
            dtype = draw(in_either_order(FLOATS))
            convert = cg.Normalize(zero_point / 3, scale, axis=axis, dtype=dtype)
            return convert, draw(in_either_order(REALS + 6 * QUANTISED[:1]))
        case "quantize":
            dtype, rounding = (
                draw(in_either_order(QUANTISED)),
                draw(st.sampled_from(["even", "away"])),
            )
            convert = cg.Quantize(scale, zero_point, dtype=dtype, axis=axis, rounding=rounding)
            return convert, draw(in_either_order(FLOATS))
        case "dequantize":
            convert = cg.Dequantize(
                scale, zero_point, axis=axis, dtype=draw(in_either_order(FLOATS))
            )
            return convert, draw(in_either_order(QUANTISED))
    dtype = draw(in_either_order([*FLOATS, *map(np.dtype, ["f8", "c8", "c16"])]))
    turn = 0.7j if dtype.kind == "c" else 0
    return cg.Accumulate(1.1 + turn, draw(st.sampled_from([-0.3 + turn, 1, 0]))), dtype
