"""Check and allocate the arrays that generated C is given."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from codegen.call.results import new_result
from codegen.describe.arguments import plain_dtype
from codegen.describe.overlap import items_overlap

Array: TypeAlias = NDArray[Any]

PACKED = [(name,) for name in ("float4_e2m1fn_x2", "bits1x8", "bits2x4", "bits4x2")]


def is_masked(value: object) -> bool:
    # Slow to import, and needless if nobody has. Another thread may be halfway through it.
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def checked_input(a: ArrayLike, what: str = "a") -> Array:
    if is_masked(a):
        raise TypeError(
            f"{what} is a masked array, whose mask would be dropped; pass its data and mask in turn"
        )
    array = np.asarray(a)
    if array.dtype.hasobject:
        plain_dtype(array.dtype)
    return array


def check_packed_axis(src: Array, perm: Sequence[int]) -> None:
    """torch packs neighbours along the last axis into one item, which then moves only whole."""
    if src.dtype.names in PACKED and src.ndim:
        is_innermost = src.shape[-1] == 1 or src.strides[-1] == src.itemsize
        if perm[-1] != src.ndim - 1 or not is_innermost:
            raise TypeError(
                f"dtype torch.{src.dtype.names[0]} packs several values of the last axis into a "
                "byte, so that axis must be innermost and stay last; unpack it first"
            )


def check_output(
    out: Array, shape: tuple[int, ...], dtype: np.dtype[Any], what: str = "out"
) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"{what} is of type {type(out).__name__}; it must be a numpy array")
    if out.dtype != dtype:
        raise TypeError(f"{what} has dtype {out.dtype}, but the result has dtype {dtype}")
    if out.shape != shape:
        raise ValueError(f"{what} has shape {out.shape}, but the result has shape {shape}")
    if _has_overlap(out):
        raise ValueError(
            f"{what} has strides {out.strides} for shape {out.shape}, so its items overlap; "
            "is it a broadcast view?"
        )
    if not out.flags.writeable:
        raise ValueError(f"{what} (shape {out.shape}, dtype {out.dtype}) is read-only")


def is_writable(out: Array) -> bool:
    """Whether each item has bytes of its own that may be written."""
    return not _has_overlap(out) and out.flags.writeable


def _has_overlap(array: Array) -> bool:
    return not array.flags.forc and items_overlap(array.shape, array.strides, array.itemsize)


def is_plain_output(out: object, view: Array) -> bool:
    """Whether `view` can be copied to it with no more checks."""
    return (
        type(out) is np.ndarray
        and (out.shape, out.dtype) == (view.shape, view.dtype)
        and out.flags.carray
        and not np.may_share_memory(view, out)
    )


def plain_output(
    out: Array | None, shape: tuple[int, ...], dtype: np.dtype[Any], what: str = "out"
) -> Array:
    """The stored numbers of `out` once it is checked, or a new array."""
    if out is None:
        return new_result(shape, dtype)
    if is_masked(out):
        raise TypeError(
            f"{what} is a masked array, whose mask would be left stale; pass {what}.data"
        )
    check_output(out, shape, dtype, what)
    return np.asarray(out)


def apart_from(array: Array, written: Array) -> Array:
    """`array`, or a copy of it if writing to `written` might change it."""
    if not np.may_share_memory(array, written):
        return array
    saved = new_result(array.shape, array.dtype)
    copy_bytes(array, saved)
    return saved


def copy_bytes(src: Array, dst: Array) -> None:
    np.copyto(opaque(dst), opaque(src))


def opaque(array: Array) -> Array:
    """A view that numpy copies whole, with the padding between a record's fields."""
    return array if array.dtype.names is None else array.view((np.void, array.itemsize))
