"""Check the numbers and dtypes that conversions are given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from codegen.describe.arguments import plain_dtype
from codegen.quoting import quoted

Values: TypeAlias = float | tuple[float, ...]
"""One for the whole array, or one for each step of an axis."""

FLOATS = ("float32", "float16", "bfloat16")
QUANTISED = ("uint8", "int8", "int16")
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
REALS = ("bool", *INTEGERS, *FLOATS, "float64")


def dtype_among(dtype: DTypeLike, names: Sequence[str], rule: str) -> np.dtype[Any]:
    plain = plain_dtype(dtype)
    if plain.names == ("bfloat16",):  # a tensor's items, which numpy has no name for
        plain = plain_dtype("bfloat16")
    if plain.name not in names:
        raise TypeError(f"{rule} {', '.join(names[:-1])} or {names[-1]}, not {plain}")
    return plain


def checked_values(
    given: ArrayLike, what: str, rule: str, is_fit: Callable[[NDArray[Any]], Any]
) -> Values:
    """`given` as plain numbers. Each must be finite and fit once it is a float32."""
    try:
        array = np.asarray(given.tolist() if hasattr(given, "tolist") else given)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.name not in REALS[1:]:
        raise TypeError(f"{what} {quoted(given)} is not a real number, or a list of them")
    if sum(extent != 1 for extent in array.shape) > 1:
        raise ValueError(f"{what} has shape {array.shape}; give one value, or a flat list")
    flat = array.reshape(-1) if array.dtype.kind in "iu" else array.reshape(-1).astype(float)
    with np.errstate(all="ignore"):
        single = flat.astype(np.float32)
    if (unfit := np.flatnonzero(~(np.isfinite(single) & is_fit(single)))).size:
        place = f"[{unfit[0]}]" if array.ndim else ""
        raise ValueError(f"{what}{place} is {flat[unfit[0]]}, but as a float32 it must be {rule}")
    return tuple(flat.tolist()) if array.ndim else flat.item()


def checked_scale(scale: ArrayLike) -> Values:
    return checked_values(scale, "scale", "finite and above 0", lambda value: value > 0)


def checked_zero_point(zero_point: ArrayLike) -> Values:
    values = checked_values(zero_point, "zero_point", "finite", np.isfinite)
    for value in listed(values):
        if value % 1:
            raise ValueError(f"zero_point {value} is not a whole number")
    return tuple(map(int, values)) if isinstance(values, tuple) else int(values)


def check_range(zero_point: Values, dtype: np.dtype[Any]) -> None:
    limits = np.iinfo(dtype.name)
    for value in listed(zero_point):
        if not limits.min <= value <= limits.max:
            raise ValueError(
                f"zero_point {value} is outside {dtype.name}'s range, {limits.min} to {limits.max}"
            )


def checked_factor(given: object, what: str) -> float | complex:
    array = np.asarray(given.tolist() if hasattr(given, "tolist") else given)
    if array.ndim or not (array.dtype.name in REALS or array.dtype.kind == "c"):
        raise TypeError(f"{what} {quoted(given)} is not a number")
    if not np.isfinite(factor := complex(array.astype(complex))):
        raise ValueError(f"{what} is {quoted(given)}, but it must be finite")
    return factor if factor.imag else factor.real


def listed(values: Values) -> tuple[float, ...]:
    return values if isinstance(values, tuple) else (values,)
