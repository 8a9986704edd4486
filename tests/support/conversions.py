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
FLOAT8S = [np.dtype(f"float8_{kind}") for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
BITS = {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2, "float4_e2m1fn": 4}
PACKABLE = list(map(np.dtype, BITS))
NARROW = FLOAT8S + PACKABLE


def is_integer(dtype):
    return "int" in dtype.name


def limits_of(dtype):
    found = (ml_dtypes.iinfo if is_integer(dtype) else ml_dtypes.finfo)(np.dtype(dtype.name))
    return (found.min, found.max) if is_integer(dtype) else (float(found.min), float(found.max))


def packed(items):
    """Along the last axis, low bits first."""
    bits = np.unpackbits(items.view("u1")[..., None], axis=-1, bitorder="little")
    used = bits[..., : BITS[items.dtype.name]]
    rows = used.reshape(*items.shape[:-1], items.shape[-1] * used.shape[-1])
    return np.packbits(rows, axis=-1, bitorder="little")


def unpacked(stored, name):
    bits = np.unpackbits(stored, axis=-1, bitorder="little")
    items = bits.reshape(*stored.shape[:-1], bits.shape[-1] // BITS[name], BITS[name])
    return np.packbits(items, axis=-1, bitorder="little")[..., 0].view(name)


def items_of(a, convert):
    name = (
        convert.packed if isinstance(convert, cg.Dequantize) else getattr(convert, "unpack", None)
    )
    return unpacked(a, name) if name else a


def packs(convert):
    return getattr(convert, "packed", None) is True


def as_given(items, convert):
    """The array that holds a conversion's results."""
    return packed(items) if packs(convert) else items


def transposed(a, perm, convert):
    return as_given(expected(convert, items_of(a, convert)).transpose(perm), convert)


def native(array):
    return array if array.dtype.isnative else array.byteswap().view(array.dtype.newbyteorder())


def stored_as(array, dtype):
    items = array.astype(np.dtype(dtype).name)
    return items if items.dtype == dtype else items.byteswap().view(dtype)


def ties_between(dtypes):
    """Every finite value of these, those halfway between, and the tie past each end."""
    found = set()
    for dtype in dtypes:
        values = np.unique(hard_values(dtype).astype("f8"))
        values = values[np.isfinite(values)]
        values = np.array([2 * values[0] - values[1], *values, 2 * values[-1] - values[-2]])
        found |= {*values, *(values[1:] + values[:-1]) / 2}
    return sorted(found)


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
    if dtype.name in BITS:
        return np.resize(np.arange(2 ** BITS[dtype.name], dtype="u1"), 256).view(dtype)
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
            special += ties_between(NARROW)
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
        table = np.array(values, work)
        if table.ndim and (sizes := getattr(convert, "block_size", None)):
            for n, size in enumerate(sizes) if axis is None else [(axis, sizes)]:
                table = table.take(np.arange(x.shape[n]) // size, n)
            return table
        return table.reshape([-1] + [1] * (x.ndim - 1 - axis % x.ndim)) if table.ndim else table

    def whole(steps):
        steps = steps.astype("f8")
        size = np.floor(abs(steps))
        away = np.sign(steps) * (size + (abs(steps) - size >= 0.5))
        ways = {"even": np.rint(steps), "away": away, "down": np.floor(steps)}
        return np.where(np.isnan(steps), 0, ways[convert.rounding])

    axis = getattr(convert, "axis", None) if axis is None else axis
    dtype, x = getattr(convert, "dtype", x.dtype), native(x)
    sides = [dtype.name] if isinstance(convert, cg.Normalize) else [dtype.name, x.dtype.name]
    work = "f8" if "float64" in sides else "f4"
    if x.dtype.kind == "b" and dtype.kind != "b":
        x = np.asarray(x.view("u1") != 0)
    if x.dtype in NARROW and x.dtype != dtype:
        x = x.astype("i1" if is_integer(x.dtype) else "f4")
    with np.errstate(all="ignore"):
        match convert:
            case cg.Cast() if is_integer(dtype) and (convert.saturate or "float" in x.dtype.name):
                result = _truncated(x, dtype)
            case cg.Cast() if convert.saturate and dtype.kind != "b":
                result = np.clip(x.astype("f8"), *limits_of(dtype))
            case cg.Cast():
                result = x
            case cg.Normalize():
                result = (x.astype(work) - along(convert.mean)) / along(convert.std)
            case cg.Affine():
                result = np.asarray(x.astype(work) * along(convert.scale) + along(convert.offset))
                if convert.clip:
                    low, high = np.array(convert.clip, work)
                    result = np.where(result < low, low, np.where(result > high, high, result))
                result = _truncated(whole(result), dtype) if is_integer(dtype) else result
            case cg.Dequantize():
                result = (x.astype(work) - along(convert.zero_point)) * along(convert.scale)
            case cg.Quantize():
                steps, zero_point = x.astype(work) / along(convert.scale), along(convert.zero_point)
                if is_integer(dtype):
                    steps = whole(steps)
                is_kept = (zero_point == 0) & (dtype in FLOAT8S)  # as ONNX keeps -0
                result = np.clip(np.where(is_kept, steps, steps + zero_point), *limits_of(dtype))
            case cg.Accumulate():
                result = _times(convert.alpha, x)
                result = result + _times(convert.beta, native(old)) if convert.beta else result
        if dtype in NARROW and result.dtype != dtype:
            result = result.astype("i8" if is_integer(dtype) else "f8")
        return stored_as(np.asarray(result), dtype)


def _truncated(x, dtype):
    def one(value):
        return 0 if math.isnan(value) else int(max(min(value, most), least))

    (least, most), exact = limits_of(dtype), x if is_integer(x.dtype) else x.astype("f8")
    kind = "i1" if dtype in NARROW else dtype.name
    return np.array(list(map(one, exact.ravel().tolist())), kind).reshape(x.shape)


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
    kinds = ["cast", "normalize", "quantize", "dequantize", "accumulate", "affine", "narrow"]
    match draw(st.sampled_from(kinds)):
        case "narrow":
            pair = draw(st.sampled_from(NARROW)), draw(st.sampled_from(REALS + NARROW))
            dst, src = draw(st.permutations(pair))
            return cg.Cast(dst), src
        case "affine":
            dtype, clip = (
                draw(in_either_order(REALS[1:])),
                draw(st.sampled_from([None, (-3, 99.5)])),
            )
            how = {
                "dtype": dtype,
                "clip": clip,
                "rounding": draw(st.sampled_from(["even", "away", "down"])),
            }
            return cg.Affine(scale, zero_point / 2, axis=axis, **how), draw(in_either_order(REALS))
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


@st.composite
def in_blocks(draw, shape):
    """A conversion with block scales or packed items, and an input that holds so many items.

    A packed input has whole bytes, so its last extent may grow.
    """
    kind = draw(st.sampled_from([cg.Quantize, cg.Dequantize, cg.Affine, cg.Cast]))
    narrow = st.sampled_from(3 * PACKABLE + FLOAT8S + QUANTISED + [np.dtype("u2")])
    wide = st.sampled_from([*FLOATS, np.dtype("f8")])
    sides = {cg.Quantize: (wide, narrow), cg.Dequantize: (narrow, wide)}
    src, dst = map(draw, sides.get(kind, [st.one_of(narrow, st.sampled_from(PACKABLE), wide)] * 2))
    unpacks, is_packed = (one in PACKABLE and draw(st.integers(0, 4)) > 0 for one in (src, dst))
    per_byte = 8 // BITS[src.name] if unpacks else 1
    shape = (*shape[:-1], shape[-1] + -shape[-1] % per_byte)
    sizes = [draw(st.sampled_from([1, 2, 3, 8, 32, 128])) for _ in shape]
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    where = draw(
        st.sampled_from([{"block_size": tuple(sizes)}, {"block_size": sizes[axis]}] * 2 + [{}])
    )
    if isinstance(where.get("block_size"), int):
        where["axis"], sizes = (
            axis,
            [where["block_size"] if n == axis % len(shape) else 1 for n in range(len(shape))],
        )
    counts = [-(-n // size) for n, size in zip(shape, sizes)] if where else ()
    random = np.random.default_rng(draw(st.integers(0, 9)))
    scale = random.choice([0.5, -0.1, 3.0, 2**-6, 7.25], counts)
    zero_point = random.integers(0, 2, counts) if draw(st.booleans()) else 0
    x, name = hard_array(shape, src), src.name if unpacks else None
    if src not in NARROW and not is_integer(src):
        x = np.where(random.random(shape) < 0.1, x, (3 * random.standard_normal(shape)).astype(src))
    how = {"dtype": dst, "packed": is_packed}
    if kind is cg.Quantize:
        convert = kind(scale, zero_point * is_integer(dst), **how, **where)
    elif kind is cg.Dequantize:
        convert = kind(scale, zero_point * 0.75, dtype=dst, packed=name, **where)
    elif kind is cg.Affine:
        rounding = draw(st.sampled_from(["even", "away", "down"]))
        convert = kind(scale, zero_point + 0.5, rounding=rounding, unpack=name, **how, **where)
    else:
        convert = kind(saturate=draw(st.booleans()), unpack=name, **how)
    return convert, packed(x) if unpacks else x
