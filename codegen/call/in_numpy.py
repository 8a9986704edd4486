"""The route through numpy.

It is taken where numpy is the fastest, for arrays that are more than their bytes (such as masked
ones), and for any copy if the stock kernels cannot be loaded.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod
from types import EllipsisType
from typing import Any

import numpy as np
from numpy import copyto

from codegen.call.operands import (
    check_output,
    checked_input,
    is_masked,
    may_overlap,
    opaque,
    stored_numbers,
)
from codegen.describe import reference
from codegen.describe.arguments import Array
from codegen.describe.converter import Converter
from codegen.describe.digits import Digit, logical_order, padded_shape, storage_shape
from codegen.describe.order import Orders

SLAB_ITEMS = 65_536
"""A conversion takes several passes, whose temporaries stay in the cache at this size."""


def assign(dst: Array, src: Array, *_: object) -> None:
    """Copy by assignment, which uses numpy's own cast if the dtypes differ."""
    dst[...] = src


def assign_records(dst: Array, src: Array, *_: object) -> None:
    """Copy records together with the padding between their fields, unless they hold references."""
    opaque(dst)[...] = opaque(src)


def move_if_shifted(dst: Array, src: Array) -> bool:
    """If `dst` is `src` shifted, and numpy can move it with no temporary, do so and return True."""
    if (dst.shape, dst.strides) != (src.shape, src.strides) or not np.may_share_memory(dst, src):
        return False
    distance = abs(dst.ctypes.data - src.ctypes.data)
    if distance and (distance < dst.itemsize or not (dst.ndim == 1 or dst.flags.forc)):
        return False
    if distance:
        assign_records(dst.reshape(-1, order="A"), src.reshape(-1, order="A"))
    return True


def report_overflow(dst: Array, src: Array) -> None:
    """After C has cast `src` to the floats in `dst`, warn or raise as numpy's own cast would.

    numpy casts again those items that became infinite or NaN. They are found by their bits, since
    `np.isfinite` takes 16-bit floats one at a time.
    """
    for cast, given in (
        [(dst.real, src.real), (dst.imag, src.imag)] if src.dtype.kind == "c" else [(dst.real, src)]
    ):
        bits = np.dtype(f"u{cast.itemsize}").newbyteorder(cast.dtype.byteorder)
        exponent = np.array(np.inf, cast.dtype).view(bits)
        slabs = np.nditer(cast.view(bits), ["external_loop", "buffered"], buffersize=SLAB_ITEMS)
        if any((slab & exponent).max() == exponent for slab in slabs):
            np.broadcast_to(given, cast.shape)[~np.isfinite(cast)].astype(cast.dtype)


def convert_into(
    dst: Array, src: Array, converter: Converter, unpadded: tuple[int, ...] | None = None
) -> None:
    """Broadcast `src` and convert it into `dst`, which shares no memory with it.

    Items outside the shape `unpadded` are block padding, and take the values of the last real step.
    """
    if converter.formula is None:
        assign_records(dst, src)
    elif dst.size:
        dst, src = np.atleast_1d(dst, np.broadcast_to(src, dst.shape))
        slab = list(dst.shape)
        while prod(slab) > SLAB_ITEMS:  # Halving the longest axis suits both sides of a transpose.
            slab[slab.index(max(slab))] -= max(slab) // 2
        with np.errstate(all="ignore"):
            for box in boxes(dst.shape, slab):
                steps = zip(np.ogrid[box], unpadded or src.shape) if converter.follows else ()
                values = converter.values_at([np.minimum(at, n - 1) for at, n in steps])
                reference.evaluate(converter.formula, dst[box], src[box], values)


def boxes(shape: Sequence[int], steps: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Cut an array of this shape into boxes of shape `steps`. Those at the far edges are short."""
    pieces = (
        [slice(start, min(start + step, extent)) for start in range(0, extent, step)]
        for extent, step in zip(shape, steps)
    )
    return product(*pieces)


def copy_in_numpy(
    src: Array, dst: Array, converter: Converter, orders: Orders, shape: tuple[int, ...]
) -> None:
    """Do any copy. Each array has the shape of its storage, and `shape` leaves out padding."""
    formula = converter.formula
    if formula and formula.dst.is_packed:
        loose = np.empty(storage_shape(shape, orders.destination), np.uint8)
        copy_in_numpy(src, loose, converter.packing_apart()[0], orders, shape)
        return reference.pack(dst, loose, formula.dst)
    if formula and formula.src.is_packed:
        src = reference.unpacked(src, formula.src)
    items = _logical_items(opaque(src), orders.source, shape)
    digits = opaque(dst).transpose(logical_order(orders.destination))
    if digits.ndim == len(shape):
        return convert_into(digits, items, converter)
    if formula:
        given, items = items, np.empty(shape, dst.dtype)
        if formula.reads_dst:
            items[...] = _logical_items(dst, orders.destination, shape)
        convert_into(items, given, converter)
    if items.size != dst.size:
        whole = np.zeros(padded_shape(dst.shape, orders.destination), items.dtype)
        if formula and formula.converts_padding:
            zeros = np.broadcast_to(np.zeros((), src.dtype), whole.shape)
            convert_into(whole, zeros, converter, shape)
        whole[_corner(shape)] = items
        items = whole
    digits[...] = items.reshape(digits.shape)


def moved_by_methods(a: Any, orders: Orders, shape: tuple[int, ...]) -> Any:
    """Change the layout through the array's own methods, which keep its mask or its unit.

    The result may be a view.
    """
    if orders.perm is not None:
        return a.transpose(orders.perm)
    stored, order = storage_shape(shape, orders.destination), logical_order(orders.destination)
    items, padded = (
        _logical_items(a, orders.source, shape),
        padded_shape(stored, orders.destination),
    )
    if isinstance(a, np.ndarray):  # `np.pad` would drop a subclass.
        checked_input(a)  # This refuses masks and objects, which padding could not hold.
        whole = np.empty_like(items, shape=padded)
        whole[...] = np.zeros((), whole.dtype)
        whole[_corner(shape)] = items
    else:
        whole = np.pad(items, [(0, room - n) for room, n in zip(padded, shape)])
    return whole.reshape([stored[at] for at in order]).transpose(np.argsort(order).tolist())


def copied_by_methods(moved: Any, out: Any) -> Any:
    """Copy through the arrays' own methods, to `out` or else to a new array."""
    if out is None:
        return moved.copy()
    if is_masked(moved) != is_masked(out):
        raise TypeError("only one of a and out is a masked array, so a mask would be lost or stale")
    if not hasattr(out, "__array_function__"):
        stored_numbers(out, "out")  # which refuses it
    check_output(out, moved.shape, moved.dtype)
    are_numpys = isinstance(moved, np.ndarray) and isinstance(out, np.ndarray)
    if not are_numpys or may_overlap(np.asarray(moved), np.asarray(out)):
        moved = moved.copy()
    if is_masked(out):
        out[...] = moved
    else:
        copyto(out, moved)
    return out


def _logical_items(stored: Array, order: tuple[Digit, ...], shape: tuple[int, ...]) -> Array:
    """Return the stored items as an array of this shape, without blocks and without padding."""
    digits = stored.transpose(logical_order(order))
    if digits.ndim == len(shape):
        return digits if digits.shape == shape else digits[_corner(shape)]
    return digits.reshape(padded_shape(stored.shape, order))[_corner(shape)]


def _corner(shape: Iterable[int]) -> tuple[slice | EllipsisType, ...]:
    return (*map(slice, shape), ...)
