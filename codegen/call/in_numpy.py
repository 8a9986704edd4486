"""The same work as numpy does it, for when a compile would not pay or cannot be had."""

from __future__ import annotations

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

SAMPLE_ITEMS = 100_000

CONVERSION_SECONDS = 1e-9
"""For an item, at the least."""


def numpy_seconds(src: Array, perm: tuple[int, ...], converter: Converter) -> float:
    """How long numpy would take over a large array, judging by the start of the result."""
    if src.nbytes < SAMPLED_FROM_BYTES:
        return 0
    sample = src.transpose(perm)
    for axis, extent in enumerate(sample.shape):
        steps = max(SAMPLE_ITEMS * extent // sample.size, 1)
        sample = sample[(slice(None),) * axis + (slice(steps),)]
    scratch = np.zeros(sample.shape, sample.dtype).copy()
    start = perf_counter()
    copy_bytes(sample, scratch)
    each = (perf_counter() - start) / sample.size
    return src.size * (each + CONVERSION_SECONDS * bool(converter.formula))


def transpose_in_numpy(src: Array, dst: Array, converter: Converter, perm: tuple[int, ...]) -> None:
    dst = np.asarray(dst)
    if converter.formula:
        src = converter.in_numpy(src, old=dst.transpose(np.argsort(perm).tolist()))
    copy_bytes(src.transpose(perm), dst)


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

    items, formula = logical(opaque(src), source), converter.formula
    old = logical(dst, destination) if formula and formula.reads_dst else dst
    if formula and formula.converts_padding:
        items = converter.in_numpy(padded(items), old)
    else:
        items = padded(converter.in_numpy(items, old))
    digits = opaque(dst).transpose(destination.logical_order)
    np.copyto(digits, items.reshape(digits.shape))
