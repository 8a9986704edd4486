"""Check the numbers, dtypes and options that conversions are given."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from codegen.describe.arguments import integers, plain_dtype
from codegen.describe.numbers import FLOAT4, INTEGERS, NARROW, PACKABLE, REALS, Number, name_of
from codegen.quoting import quoted

Table: TypeAlias = NDArray[Any]
"""One value for the whole array, one for each step of an axis, or one for each block."""

Axis: TypeAlias = SupportsIndex | str | None
BlockSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None

Along: TypeAlias = int | str | None
Blocks: TypeAlias = int | tuple[int, ...] | None
"""An `Axis` and a `BlockSize`, once they are checked."""

_KEPT = {*INTEGERS, "float32", "float64"}
"""A table keeps any of these dtypes."""

_WIDENED = ("float16", "bfloat16", *NARROW, "float8_e8m0fnu")
"""A table of these becomes float32. Microscaling formats have the last for their scales."""

FEW_VALUES = 32
"""A Python loop checks this many values before numpy's functions would have started."""

_dtype_named = lru_cache(maxsize=64)(plain_dtype)


def dtype_among(dtype: DTypeLike, names: Sequence[str], rule: str) -> np.dtype[Any]:
    """Return the dtype if it has one of these names. `rule` starts the error's message."""
    plain = _dtype_named(dtype) if type(dtype) is str else plain_dtype(dtype)
    if name_of(plain) not in names:
        if plain.names and plain.names[0] in _WIDENED:
            plain_dtype(plain.names[0])  # A tensor has this dtype if ml_dtypes is missing. Say so.
        raise TypeError(f"{rule} {', '.join(names[:-1])} or {names[-1]}, not {plain}")
    return plain


def is_torch_pairs(dtype: DTypeLike) -> bool:
    """Return whether this is torch's dtype of packed float4, or the record that stands for it."""
    is_pairs = type(dtype) is not str and plain_dtype(dtype).names == ("float4_e2m1fn_x2",)
    return is_pairs and plain_dtype(FLOAT4) is not None  # This raises if ml_dtypes is missing.


def checked_items(items: Any, option: str) -> dict[str, Any]:
    """Check the option that names a packed input's items. An integer's name needs no ml_dtypes."""
    if items is True:
        raise TypeError(f"{option} True does not say what the bytes hold; name it, as in 'int4'")
    if items is None or items is False:
        items = None
    elif is_torch_pairs(items):
        items = FLOAT4
    elif not (isinstance(items, str) and items in PACKABLE[:4]):
        items = dtype_among(items, PACKABLE, f"{option} takes").name
    return {option: items, "_unpacks": items}


def checked_table(given: Any, what: str, has_blocks: object = False) -> Table:
    """Return a copy of `given`, in a dtype of numpy's own that holds it exactly."""
    try:
        table = np.array(given if type(given) is list else _unwrapped(given), order="C")
        if table.dtype.hasobject:  # It may hold Python's own numbers.
            table = np.array(table.tolist(), order="C")
    except ValueError:
        table = np.array("")
    if name_of(table.dtype) not in _KEPT:
        if table.dtype.name not in _WIDENED:
            raise TypeError(f"{what} {quoted(given)} is not a real number, or a list of them")
        table = table.astype(np.float32)
    if table.ndim > 1 and not has_blocks:
        if table.squeeze().ndim > 1:
            raise ValueError(f"{what} has shape {table.shape}; give one value, or a flat list")
        table = table.ravel()
    return table


def _unwrapped(given: Any) -> ArrayLike:
    if hasattr(given, "detach") and type(given).__module__.startswith("torch"):
        given = given.detach().cpu()  # numpy takes none of torch's floats but the usual three.
        given = given.float() if given.is_floating_point() and given.itemsize < 4 else given
    if hasattr(given, "mask") and np.ndim(given.mask) and given.mask.any():
        raise ValueError("a masked entry has no value")
    return np.asarray(given)


def is_moderate(table: Table, is_divisor: bool) -> bool:
    """Return True if a quick look shows that the values are valid in any working precision."""
    if table.size > FEW_VALUES:
        return False
    for value in table.ravel().tolist():
        if not 1e-30 < abs(value) < 1e30 and (value or is_divisor):
            return False
    return True


def in_precision(table: Table, what: str, work: Number | None, is_divisor: bool) -> Table:
    """Return `table` rounded to `work`, if that is given. Each value must then be finite."""
    with np.errstate(all="ignore"):
        rounded = table.astype(work.name, copy=False) if work else table
        is_fit = np.isfinite(rounded) & (rounded != 0) if is_divisor else np.isfinite(rounded)
    rule = f"it must be finite{' and not 0' * is_divisor}"
    if not is_fit.all():
        index = tuple(map(int, np.unravel_index(np.argmin(is_fit), table.shape)))
        where = f"as a {work} " if work else ""
        raise ValueError(f"{what}{list(index) or ''} is {table[index]}, but {where}{rule}")
    return rounded


def check_zero_points(table: Table, number: Number, must_be_whole: bool = False) -> None:
    least, most = number.limits
    for value in (table.min().item(), table.max().item()) if table.size > 1 else table.flat:
        if not least <= value <= most:
            raise ValueError(
                f"zero_point {value} is outside {number.name}'s range, {least} to {most}"
            )
    if must_be_whole and table.dtype.kind == "f" and (is_broken := np.rint(table) != table).any():
        raise ValueError(f"zero_point {table[is_broken][0]} is not a whole number")


def checked_factor(given: object, what: str) -> float | complex:
    array = np.asarray(given.tolist() if hasattr(given, "tolist") else given)
    if array.ndim or not (array.dtype.name in REALS or array.dtype.kind == "c"):
        raise TypeError(f"{what} {quoted(given)} is not a number")
    if not np.isfinite(factor := complex(array.astype(complex))):
        raise ValueError(f"{what} is {quoted(given)}, but it must be finite")
    return factor if factor.imag else factor.real


def checked_clip(clip: Any) -> tuple[float, float] | None:
    """Return the bounds as floats. `None` for a bound leaves that side open."""
    if clip is None:
        return None
    if isinstance(clip, str | set | dict) or not np.iterable(clip) or len(ends := [*clip]) != 2:
        raise TypeError(f"clip {quoted(clip)} is not a pair, (low, high)")
    bounds = [limit if end is None else end for end, limit in zip(ends, (-np.inf, np.inf))]
    low, high = map(float, checked_table(bounds, "clip"))
    if not (low <= high and low < np.inf and high > -np.inf):
        raise ValueError(f"clip {quoted(clip)} holds no number from its low to its high")
    return low, high


def checked_flag(flag: object, what: str) -> bool:
    """0 and 1 are taken too, because ONNX writes its flags so."""
    if not isinstance(flag, int | np.integer | np.bool_) or flag not in (0, 1):
        raise TypeError(f"{what} {quoted(flag)} is neither True nor False")
    return bool(flag)


def checked_axis(axis: Axis) -> Along:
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


def checked_block_size(given: BlockSize, axis: Axis) -> Blocks:
    """Return one size for `axis`, a size for every axis, or `None`. As in ONNX, 0 is no blocks."""
    if given is None:
        return None
    sizes, is_one = integers(given, "block_size"), not np.iterable(given)
    if is_one and sizes == (0,):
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
