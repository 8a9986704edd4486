"""The same work as numpy does it, for when a compile would not pay or cannot be had."""

from __future__ import annotations

from typing import Any

import numpy as np

from codegen.call.arrays import Array, copy_bytes, opaque
from codegen.describe.addressing import Addressing
from codegen.describe.converter import Converter
from codegen.symbolic import typical


def transpose_in_numpy(src: Array, perm: tuple[int, ...], dst: Array, converter: Converter) -> None:
    if converter.formula:
        src = converter.in_numpy(src, old=dst.transpose(np.argsort(perm).tolist()))
    copy_bytes(src.transpose(perm), dst)


def relayout_in_numpy(
    src: Array, source: Addressing, dst: Array, destination: Addressing, converter: Converter
) -> None:
    """Each array has the shape of its storage."""
    data: Any = (*(slice(typical(size)) for size in source.shape), ...)

    def logical(array: Array, addressing: Addressing) -> Array:
        digits = array.transpose(addressing.logical_order)
        return np.asarray(digits.reshape(addressing.padded_shape)[data])

    def padded(items: Array) -> Array:
        if items.shape == destination.padded_shape:
            return items
        whole = np.zeros(destination.padded_shape, items.dtype)
        whole[data] = items
        return whole

    items, formula = logical(opaque(src), source), converter.formula
    old = logical(dst, destination) if formula and formula.reads_dst else dst
    if formula and formula.converts_padding:
        items = converter.in_numpy(padded(items), old)
    else:
        items = padded(converter.in_numpy(items, old))
    digits = opaque(dst).transpose(destination.logical_order)
    np.copyto(digits, items.reshape(digits.shape))
