"""View any buffer as the raw bytes of a `Layout`, without copying."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from codegen.call.memory import new_result
from codegen.call.operands import checked_input, shared
from codegen.describe.arguments import Array
from codegen.describe.digits import logical_order
from codegen.describe.layout import Layout, fixed_addressing, order_of


def as_array(buffer: Any, what: str) -> Array:
    """An array over the buffer's own memory."""
    if not isinstance(array := shared(buffer, what), np.ndarray):
        raise TypeError(
            f"{what} is of type {type(buffer).__name__}; it must be a numpy array or a buffer"
        )
    return checked_input(array, what)


def bytes_of(
    buffer: Any, layout: Layout, what: str, *, writable: bool = False, has_pitch: bool = False
) -> Array:
    """Return the buffer as `layout.nbytes` flat bytes, to which the layout's offsets refer.

    The buffer of a dense layout must have exactly that size, unless `has_pitch` says that another
    call's strides may need more.
    """
    addressing, array = fixed_addressing(layout), as_array(buffer, what)
    if writable and not array.flags.writeable:
        raise ValueError(f"{what} ({type(buffer).__name__} of {array.nbytes} bytes) is read-only")
    if not array.flags.c_contiguous:
        return _behind_strides(array, layout, what)
    needed, is_dense = addressing.nbytes, addressing.is_dense and not has_pitch
    if array.nbytes < needed or (is_dense and array.nbytes > needed):
        raise ValueError(
            f"{what} has {array.nbytes} bytes, but {layout!r} needs "
            f"{'exactly' if is_dense else 'at least'} {needed}"
        )
    return _flat(array)[:needed]


def as_stored(memory: Array, layout: Layout) -> Array:
    """View the result of `bytes_of` as an array of the layout's storage shape and strides."""
    own = fixed_addressing(layout)
    start, strides = (layout.base, own.storage_strides) if memory.size else (0, None)
    return np.ndarray(own.storage_shape, layout.dtype, memory, start, strides)


def new_storage(layout: Layout) -> Array:
    """Allocate a result. A layout with gaps gets flat bytes, with zeros in the gaps."""
    addressing = fixed_addressing(layout)
    if not addressing.is_dense:
        return np.zeros(layout.nbytes, np.uint8)
    shape, strides = addressing.storage_shape, addressing.storage_strides
    if layout.strides:
        outermost_first = sorted(range(layout.rank), key=lambda axis: -abs(strides[axis]))
        shape = tuple(shape[axis] for axis in outermost_first)
    return new_result(shape, layout.dtype)


def _behind_strides(array: Array, layout: Layout, what: str) -> Array:
    """Return the bytes that a strided array spans, if the layout touches only the array's items.

    The gaps between those items may belong to another array.
    """
    if _placement(layout) != _placement(Layout.of(array)):
        raise ValueError(
            f"{what} has shape {array.shape} and strides {array.strides}, so it is neither "
            f"C-contiguous nor laid out as {layout!r}; Layout.of gives its own layout"
        )
    lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in array.strides)]
    return as_strided(_flat(lowest), (layout.nbytes,), (1,))


def _placement(layout: Layout) -> tuple[object, ...]:
    addressing = fixed_addressing(layout)
    digits = (addressing.digits[position] for position in logical_order(order_of(layout)))
    steps = [(digit.extent, digit.stride) for digit in digits if digit.extent != 1]
    return addressing.item_bytes, addressing.base, steps


def _flat(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
