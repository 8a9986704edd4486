"""The same work as numpy does it, for when a compile would not pay or cannot be had."""

from __future__ import annotations

from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np

from codegen.call.arrays import Array, copy_bytes, opaque
from codegen.describe.addressing import Addressing
from codegen.describe.converter import Converter
from codegen.describe.relayout import Relayout
from codegen.symbolic import typical
from codegen.targets import MIB

SAMPLED_FROM_BYTES = 32 * MIB
"""No smaller array keeps numpy busy for long enough to pay for a compile."""

CONVERTED_BYTES = 16
"""A converted item takes about as long as moving this many bytes."""

SLAB_ITEMS = 65_536
"""A conversion takes several passes, whose temporaries stay in the cache at this size."""


def numpy_seconds(src: Array, perm: tuple[int, ...], converter: Converter) -> float:
    """How long numpy would take over a large array, judging by the start of the result."""
    if (src.size * CONVERTED_BYTES if converter.formula else src.nbytes) < SAMPLED_FROM_BYTES:
        return 0
    sample = src.transpose(perm)
    for axis, extent in enumerate(sample.shape):
        steps = max(SLAB_ITEMS * extent // sample.size, 1)
        sample = sample[(slice(None),) * axis + (slice(steps),)]
    scratch = np.zeros(sample.shape, converter.result).copy()
    start = perf_counter()
    convert_into(scratch, sample, converter._replace(steps=()))
    return (perf_counter() - start) * src.size / sample.size


def convert_into(dst: Array, src: Array, converter: Converter) -> None:
    """The two have one shape, and share no memory."""
    if converter.conversion is None or converter.formula is None:
        copy_bytes(src, dst)
    elif src.size:
        with np.errstate(all="ignore"):
            for out, x, *values in _slabs([dst, src, *converter.values_for(src.shape)]):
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


def transpose_in_numpy(src: Array, dst: Array, converter: Converter, perm: tuple[int, ...]) -> None:
    inverse = sorted(range(len(perm)), key=perm.__getitem__)
    convert_into(np.asarray(dst).transpose(inverse), src, converter)


def relayout_in_numpy(src: Array, dst: Array, converter: Converter, request: Relayout) -> None:
    """Each array has the shape of its storage."""
    source, destination, dst = request.src, request.dst, np.asarray(dst)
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

    def converted(items: Array) -> Array:
        if formula is None:
            return items
        result = np.empty(items.shape, dst.dtype)
        if formula.reads_dst:
            result[...] = logical(dst, destination)
        convert_into(result, items, converter)
        return result

    items, formula = logical(opaque(src), source), converter.formula
    converts_padding = formula and formula.converts_padding
    items = converted(padded(items)) if converts_padding else padded(converted(items))
    digits = opaque(dst).transpose(destination.logical_order)
    np.copyto(digits, items.reshape(digits.shape))
