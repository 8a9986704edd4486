"""Check the numbers, dtypes and options that conversions are given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from codegen.describe.arguments import integers, plain_dtype
from codegen.describe.numbers import FLOATS, INTEGERS, NARROW, REALS, Number, name_of
from codegen.quoting import quoted

Table: TypeAlias = NDArray[Any]
"""One value for the whole array, one for each step of an axis, or one for each block."""

Axis: TypeAlias = SupportsIndex | str | None
BlockSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None

_NUMBERS = (*INTEGERS, *FLOATS, *NARROW, "float8_e8m0fnu")
"""The last is the powers of two, which microscaling formats have for scales."""

FEW_VALUES = 32
"""A Python loop checks so many values before numpy's functions would have started."""


def dtype_among(dtype: DTypeLike, names: Sequence[str], rule: str) -> np.dtype[Any]:
    plain = plain_dtype(dtype)
    if plain.names and len(plain.names) == 1 and plain.names[0] in ("bfloat16", *NARROW):
        plain_dtype(plain.names[0])  # a tensor's items have no name in numpy: say what is missing
    if name_of(plain) not in names:
        raise TypeError(f"{rule} {', '.join(names[:-1])} or {names[-1]}, not {plain}")
    return plain


def checked_table(given: ArrayLike, what: str, has_blocks: bool = False) -> Table:
    """A copy of `given`, in a dtype of numpy's own that holds it exactly."""
    try:
        array = _as_array(given)
    except ValueError:
        array = np.asarray(None)
    if (name := name_of(array.dtype)) not in _NUMBERS:
        raise TypeError(f"{what} {quoted(given)} is not a real number, or a list of them")
    if not has_blocks and array.ndim > 1:
        if sum(extent != 1 for extent in array.shape) > 1:
            raise ValueError(f"{what} has shape {array.shape}; give one value, or a flat list")
        array = array.reshape(-1)
    table = array.astype(name if name == "float64" or name in INTEGERS else np.float32, order="C")
    table.setflags(write=False)
    return table


def _as_array(given: Any) -> NDArray[Any]:
    if type(given).__module__.startswith("torch") and hasattr(given, "detach"):
        given = given.detach().cpu()  # numpy takes none of its floats but the usual three
        given = given.float() if given.is_floating_point() and given.itemsize < 4 else given
    if hasattr(given, "mask") and np.ndim(given.mask) and given.mask.any():
        raise ValueError("what lies under a mask is no value")
    array = np.asarray(given)
    return np.asarray(array.tolist()) if array.dtype.hasobject else array


def in_precision(
    table: Table, what: str, work: Number | None = None, may_be_zero: bool = True
) -> Table:
    """`table` as the arithmetic takes it, where each value must still be finite."""
    if table.size <= FEW_VALUES:
        for value in table.ravel().tolist():
            if not (1e-30 < abs(value) < 1e30 or (value == 0 and may_be_zero)):
                break
        else:  # Each is far inside the range of any precision.
            return table.astype(work.name) if work else table
    with np.errstate(all="ignore"):
        rounded = table.astype(work.name, copy=False) if work else table
        is_fit = np.isfinite(rounded) if may_be_zero else np.isfinite(rounded) & (rounded != 0)
    rule = f"it must be finite{'' if may_be_zero else ' and not 0'}"
    _refuse_unless(is_fit, table, what, f"but as a {work} {rule}" if work else f"but {rule}")
    return rounded


def _refuse_unless(is_fit: Any, table: Table, what: str, rule: str) -> None:
    if not is_fit.all():
        index = tuple(map(int, np.unravel_index(np.argmin(is_fit), table.shape)))
        raise ValueError(f"{what}{list(index) or ''} is {table[index]}, {rule}")


def checked_zero_point(given: ArrayLike, has_blocks: bool) -> Table:
    table = checked_table(given, "zero_point", has_blocks)
    if table.dtype.kind != "f":
        return table
    _refuse_unless(abs(table) < 2**63, table, "zero_point", "but it must be finite, in any dtype")
    whole = table.astype(np.int64)
    if (whole != table).any():
        raise ValueError(f"zero_point {table[whole != table][0]} is not a whole number")
    whole.flags.writeable = False
    return whole


def check_range(zero_point: Table, number: Number) -> None:
    least, most = number.limits
    for value in (int(zero_point.min()), int(zero_point.max())) if zero_point.size else ():
        if not least <= value <= most:
            raise ValueError(
                f"zero_point {value} is outside {number.name}'s range, {least} to {most}"
            )


def checked_factor(given: object, what: str) -> float | complex:
    array = np.asarray(given.tolist() if hasattr(given, "tolist") else given)
    if array.ndim or not (array.dtype.name in REALS or array.dtype.kind == "c"):
        raise TypeError(f"{what} {quoted(given)} is not a number")
    if not np.isfinite(factor := complex(array.astype(complex))):
        raise ValueError(f"{what} is {quoted(given)}, but it must be finite")
    return factor if factor.imag else factor.real


def checked_clip(clip: Any) -> tuple[float, float] | None:
    """`None` for a bound leaves that side open."""
    if clip is None:
        return None
    if isinstance(clip, str | set | dict) or not np.iterable(clip) or len(ends := [*clip]) != 2:
        raise TypeError(f"clip {quoted(clip)} is not a pair, (low, high)")
    bounds = [
        checked_table(open_end if end is None else end, "clip")
        for end, open_end in zip(ends, (-np.inf, np.inf))
    ]
    if any(bound.ndim for bound in bounds):
        raise TypeError(f"clip {quoted(clip)} is not a pair of numbers, (low, high)")
    low, high = map(float, bounds)
    if not (low <= high and low < np.inf and high > -np.inf):
        raise ValueError(f"clip {quoted(clip)} holds no number from its low to its high")
    return low, high


def checked_rounding(rounding: str) -> str:
    if not isinstance(rounding, str) or rounding.strip().lower() not in ("even", "away"):
        raise ValueError(f"rounding {quoted(rounding)} is neither 'even' nor 'away'")
    return rounding.strip().lower()


def checked_flag(flag: object, what: str) -> bool:
    """ONNX writes its flags as 0 and 1."""
    if not isinstance(flag, int | np.integer | np.bool_) or flag not in (0, 1):
        raise TypeError(f"{what} {quoted(flag)} is neither True nor False")
    return bool(flag)


def checked_axis(axis: Axis) -> int | str | None:
    if axis is None or type(axis) is int:
        return axis
    if isinstance(axis, str):
        if not axis.strip().isidentifier():
            raise ValueError(
                f"axis {quoted(axis)} is not a name, such as 'C'; a number needs no quotes"
            )
        return axis.strip()
    if isinstance(axis, bool | np.bool_) or not hasattr(axis, "__index__"):
        raise TypeError(f"axis {quoted(axis)} is neither an integer nor a name")
    return axis.__index__()


def checked_block_size(given: BlockSize, axis: Axis) -> int | tuple[int, ...] | None:
    """As in ONNX, 0 is no blocks."""
    sizes, is_one = () if given is None else integers(given, "block_size"), not np.iterable(given)
    if given is None or (is_one and sizes == (0,)):
        return None
    if not sizes or min(sizes) < 1 or max(sizes) >= 2**62:
        raise ValueError(f"block_size {quoted(given)} must be from 1 to 2**62, on each axis")
    if is_one and axis is None:
        raise ValueError(
            f"block_size {sizes[0]} needs axis=, or else a size for every axis: (1, {sizes[0]})"
        )
    if not is_one and axis is not None:
        raise ValueError(f"block_size {sizes} has a size for every axis, so it takes no axis")
    return sizes[0] if is_one else sizes
