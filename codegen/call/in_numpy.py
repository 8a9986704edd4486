"""The same work as numpy does it, for tiny arrays and as the last resort."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import EllipsisType
from typing import Any

import numpy as np

from codegen.call.arrays import Array, checked_input, copy_bytes, opaque
from codegen.describe.converter import Converter
from codegen.describe.order import Orders, Stored, logical_order, padded_shape, storage_shape

SLAB_ITEMS = 65_536
"""A conversion takes several passes, whose temporaries stay in the cache at this size."""


def convert_into(dst: Array, src: Array, converter: Converter) -> None:
    """The two have one shape, and share no memory."""
    if converter.conversion is None or converter.formula is None:
        copy_bytes(src, dst)
    elif src.size:
        with np.errstate(all="ignore"):
            for out, x, *values in _slabs([dst, src, *converter.values_for(src.shape)]):
                if x.dtype.kind == "b":  # any byte but 0 is true, and ml_dtypes casts the byte
                    x = np.asarray(x.view(np.uint8) != 0)
                result = converter.conversion._in_numpy(x, out, *values)
                np.copyto(out, result, casting="unsafe")


def _slabs(arrays: list[Array]) -> Iterator[list[Array]]:
    """Matching pieces of arrays that broadcast to the first one's shape."""
    shape = arrays[0].shape
    if arrays[0].size <= SLAB_ITEMS:
        yield arrays
        return
    axis = shape.index(max(shape))
    for half in slice(shape[axis] // 2), slice(shape[axis] // 2, None):
        part = (slice(None),) * axis + (half,)
        yield from _slabs([a if a.shape[axis] == 1 else a[part] for a in arrays])


def copy_in_numpy(
    src: Array, dst: Array, converter: Converter, orders: Orders, shape: tuple[int, ...]
) -> None:
    """Each array has the shape of its storage, and `shape` is without padding."""
    items, formula = _logical_items(opaque(src), orders.source, shape), converter.formula
    digits = opaque(dst).transpose(logical_order(orders.destination))
    if digits.ndim == len(shape):
        convert_into(digits, items, converter)
        return
    if formula:
        given, items = items, np.empty(shape, dst.dtype)
        if formula.reads_dst:
            items[...] = _logical_items(dst, orders.destination, shape)
        convert_into(items, given, converter)
    if items.size != dst.size:
        whole = np.zeros(padded_shape(dst.shape, orders.destination), items.dtype)
        if formula and formula.converts_padding:
            _fill_with_converted_zeros(whole, src.dtype, converter)
        whole[_corner(shape)] = items
        items = whole
    np.copyto(digits, items.reshape(digits.shape))


def moved_by_methods(a: Array, orders: Orders, shape: tuple[int, ...]) -> Array:
    """For a subclass, whose own methods keep what it carries. It may be a view."""
    if orders.perm is not None:
        return a.transpose(orders.perm)
    checked_input(a)  # padding has no right mask, and no right reference
    stored, order = storage_shape(shape, orders.destination), logical_order(orders.destination)
    items = _logical_items(a, orders.source, shape)
    whole = np.empty_like(items, shape=padded_shape(stored, orders.destination))
    whole[...] = np.zeros((), whole.dtype)
    whole[_corner(shape)] = items
    return whole.reshape([stored[at] for at in order]).transpose(np.argsort(order))


def _logical_items(stored: Array, order: tuple[Stored, ...], shape: tuple[int, ...]) -> Array:
    digits = stored.transpose(logical_order(order))
    if digits.ndim == len(shape):
        return digits
    return digits.reshape(padded_shape(stored.shape, order))[_corner(shape)]


def _corner(shape: Iterable[int]) -> tuple[slice | EllipsisType, ...]:
    return (*map(slice, shape), ...)


def _fill_with_converted_zeros(whole: Array, dtype: np.dtype[Any], converter: Converter) -> None:
    """Padding along the axis that the values follow takes those of its last step."""
    axis, count = converter.axis or 0, len(converter.tables[0])
    zeros = np.zeros([count if other == axis else 1 for other in range(whole.ndim)], dtype)
    fill = np.empty(zeros.shape, whole.dtype)
    convert_into(fill, zeros, converter)
    whole, fill = np.moveaxis(whole, axis, 0), np.moveaxis(fill, axis, 0)
    whole[:count], whole[count:] = fill, fill[-1:]
