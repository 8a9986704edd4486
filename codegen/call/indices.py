"""Batches of indices and offsets, as the access functions take them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from codegen.call.arrays import Array, is_masked
from codegen.call.foreign import as_numpy
from codegen.call.warn import warn_caller
from codegen.describe.arguments import MAX_BYTES
from codegen.quoting import quoted

_BY_AXIS = "For one array to each axis, as np.nonzero gives, pass np.transpose(indices)"


def index_rows(indices: ArrayLike, ranks: Sequence[int]) -> Array:
    """Of shape (count, rank), for one of `ranks`."""
    rows, rank = int64_array(indices, "indices"), ranks[0]
    if rows.ndim == 1 and (rank == 1 or rows.size == 0):
        return rows.reshape(rows.size, rank)
    may_be_by_axis = (
        isinstance(indices, tuple)
        and len(indices) in ranks
        and all(getattr(entry, "ndim", None) == 1 for entry in indices)
    )
    if rows.ndim != 2 or rows.shape[1] not in ranks:
        hint = f". {_BY_AXIS}" if may_be_by_axis else ""
        raise ValueError(f"indices has shape {rows.shape}; it must be (count, {rank}){hint}")
    if may_be_by_axis and rank > 1:
        warn_caller(
            f"indices is a tuple of {len(rows)} arrays, which is ambiguous: each is taken as one "
            f"index. {_BY_AXIS}; for rows, np.array(indices)"
        )
    return rows


def int64_array(values: ArrayLike, what: str) -> Array:
    if is_masked(array := as_numpy(values, what)):
        raise TypeError(f"{what} is a masked array, whose mask would be ignored")
    if array.size and array.dtype.kind != "i":
        # numpy takes a list with a huge integer for objects or floats.
        exact = array if array.dtype.kind == "u" else np.asarray(values, object)
        if exact.dtype.hasobject and not all(type(value) is int for value in exact.flat):
            raise TypeError(f"{what} has dtype {array.dtype}; it must hold integers")
        if abs(furthest := max(int(exact.max()), int(exact.min()), key=abs)) > MAX_BYTES:
            raise IndexError(f"{what} holds {quoted(furthest)}, which is out of range")
    return np.require(array, np.int64, ["C", "A", "E"])
