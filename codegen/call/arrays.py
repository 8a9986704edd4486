"""Check and allocate the arrays that generated C is given."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from codegen.describe import plain_dtype
from codegen.plan.tuning import LINE

Array: TypeAlias = NDArray[Any]

OVERLAP_EFFORT: Any = 100_000  # numpy takes any count, though its annotations say otherwise
"""Whether strides overlap is a knapsack problem. Past this many steps numpy stops looking."""


def is_masked(value: object) -> bool:
    masked = sys.modules.get("numpy.ma")  # slow to import, and needless if nobody has
    return masked is not None and isinstance(value, masked.MaskedArray)


def checked_input(a: ArrayLike) -> Array:
    if is_masked(a):
        raise TypeError(
            "a is a masked array, whose mask a kernel would drop; pass its data and mask in turn"
        )
    array = np.asarray(a)
    if array.dtype.hasobject:
        plain_dtype(array.dtype)
    return array


def check_output(out: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is of type {type(out).__name__}; it must be a numpy array")
    if out.dtype != dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {dtype}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    flags = out.flags
    if not flags.forc and _overlaps_itself(np.asarray(out)):
        raise ValueError(
            f"out has strides {out.strides} for shape {out.shape}, so its items overlap; "
            "is it a broadcast view?"
        )
    if not flags.writeable:
        raise ValueError(f"out (shape {out.shape}, dtype {out.dtype}) is read-only")


def plain_output(out: Array | None, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """`out` once it is checked, or a new array."""
    if out is None:
        return aligned_empty(shape, dtype)
    if is_masked(out):
        raise TypeError("out is a masked array, whose mask would be left stale; pass out.data")
    check_output(out, shape, dtype)
    return out


def aligned_empty(shape: Sequence[int], dtype: np.dtype[Any], alignment: int = LINE) -> Array:
    """Like `np.empty`, whose 16-byte alignment would split every streamed row's end lines."""
    memory = np.empty(prod(shape) * dtype.itemsize + alignment, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % alignment)


def copy_bytes(src: Array, dst: Array) -> None:
    """`np.copyto`, with the padding between a record's fields too."""
    if src.dtype.names is not None:
        raw = np.dtype((np.void, src.itemsize))
        src, dst = src.view(raw), dst.view(raw)
    np.copyto(dst, src)


def _overlaps_itself(array: Array) -> bool:
    span = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape)):
        if extent > 1 and stride < span:
            break
        span += stride * (extent - 1)
    else:
        return False
    # The axes interleave. Two items that clash first differ at some axis; try each.
    for axis in range(array.ndim):
        rest = array[(0,) * axis]
        try:
            if np.shares_memory(rest[:1], rest[1:], max_work=OVERLAP_EFFORT):
                return True
        except np.exceptions.TooHardError:
            return True
    return False
