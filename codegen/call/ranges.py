"""`block_range`, which finds what block scales are made from. Its C is stock/ranges.c.j2."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from codegen.call.memory import new_result
from codegen.call.operands import as_numpy, handed_back, memory_order, stored_numbers
from codegen.call.stock import stock
from codegen.call.tensors import untraced
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array
from codegen.describe.converter import block_sizes
from codegen.describe.numbers import ANY_REAL, FLOATS, INTEGERS, name_of
from codegen.describe.values import Axis, BlockSize, checked_axis, checked_block_size, dtype_among


@untraced
def block_range(
    a: Any, *, axis: Axis = None, block_size: BlockSize = None, threads: int | None = None
) -> tuple[Any, Any]:
    """Return the least and the greatest item of each block of `a`, from one pass over it.

    Both have `a`'s dtype, and the shape that `Quantize` wants for its scales with the same `axis`
    and `block_size`. A block that holds a NaN gives NaN for both.

    >>> low, high = block_range([[1, -2, 3], [4, 5, -6]], axis=1, block_size=2)
    >>> low.tolist(), high.tolist()
    ([[-2, 3], [4, -6]], [[1, 3], [5, -6]])
    """
    src, along = stored_numbers(as_numpy(a)), checked_axis(axis)
    dtype_among(src.dtype, ANY_REAL, "block_range takes")
    sizes = block_sizes(along, checked_block_size(block_size, along), src.ndim)
    shape = [-(-extent // size) for extent, size in zip(src.shape, sizes) if size]
    count = thread_count(threads, src.nbytes)
    if src.size:
        # Dropping the axes of extent 1 leaves room for the one that stacks the two results.
        blocks = [min(size or n, n) for n, size in zip(src.shape, sizes or src.shape) if n > 1]
        both = _ranges(src.squeeze(), blocks, count)
    elif prod(shape):
        raise ValueError(f"a has shape {src.shape}, so its blocks are empty and have no range")
    else:
        both = np.empty(0, src.dtype)
    low, high = np.ascontiguousarray(both).reshape(2, prod(shape))
    return handed_back(low.reshape(shape), a, None), handed_back(high.reshape(shape), a, None)


def _ranges(src: Array, blocks: Sequence[int], threads: int) -> Array:
    """Return the least items and the greatest items, stacked along a new first axis."""
    if not ((keys := _keys(src.dtype)) and src.dtype.isnative and (kernels := stock())):
        return _in_numpy(src, blocks)
    order = memory_order(src)
    counts = [-(-src.shape[n] // blocks[n]) for n in order]
    if threads > 1 and prod(counts) == 1:
        # Threads share out whole blocks. So cut the only one up, and take the range of the ranges.
        outermost = next(n for n in order if src.shape[n] > 1)
        parts = [
            max(size // threads, 1) if n == outermost else size for n, size in enumerate(blocks)
        ]
        both = _ranges(src, parts, threads)
        return _ranges(both, both.shape, 1)
    axes = _merged([(src.shape[n], src.strides[n], blocks[n]) for n in reversed(order)])
    both = new_result([2, *counts], src.dtype)
    request = kernels.library.new(
        "struct ranges *", (src.itemsize, prod(counts), len(axes), *keys, axes)
    )
    kernels.run("block_range", request, (src, both), threads, src.nbytes)
    return both.transpose(0, *(1 + order.index(n) for n in range(src.ndim)))


def _merged(axes: Sequence[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """Join neighbouring axes where the blocks then follow each other along one longer axis.

    Each axis is its extent, stride and block size, and the innermost comes first.
    """
    merged = [(1, 0, 1)]
    for extent, stride, block in axes:
        inner_extent, inner_stride, inner_block = merged[-1]
        are_in_line = inner_block == inner_extent or (
            block == 1 and inner_extent % inner_block == 0
        )
        if inner_extent == 1:
            merged[-1] = extent, stride, block
        elif are_in_line and stride == inner_extent * inner_stride:
            merged[-1] = extent * inner_extent, inner_stride, block * inner_block
        elif extent > 1:
            merged.append((extent, stride, block))
    return merged


@cache
def _keys(dtype: np.dtype[Any]) -> tuple[int, int, int] | None:
    """Return how the C turns this dtype's items into signed integers that sort in the same order.

    The three are the bits to flip in every item, those to flip in a negative one, and the greatest
    result that is not a NaN. It is `None` for a dtype that the C does not take.
    """
    most = 2 ** (8 * dtype.itemsize - 1) - 1
    if name_of(dtype) in FLOATS:
        return 0, most, np.array(np.inf, dtype.name).view(f"i{dtype.itemsize}").item()
    return (~most * (dtype.kind == "u"), 0, most) if name_of(dtype) in INTEGERS else None


@np.errstate(invalid="ignore")
def _in_numpy(src: Array, blocks: Sequence[int]) -> Array:
    def reduced(extreme: np.ufunc, items: Array) -> Array:
        # Long blocks go first, which keeps the temporary arrays small.
        for axis in np.argsort(blocks)[::-1]:
            if blocks[axis] > 1:
                items = extreme.reduceat(items, np.arange(0, items.shape[axis], blocks[axis]), axis)
        return items

    both = np.array([reduced(np.minimum, src), reduced(np.maximum, src)], src.dtype)
    if name_of(src.dtype) in FLOATS and not both.all():
        # numpy gives either of the two zeros, and the C takes -0 to be the lesser. The least item
        # is then negative if any has a sign bit, and the greatest if all have one.
        bits = src.view(np.dtype(f"i{src.itemsize}").newbyteorder(src.dtype.byteorder))
        np.copysign(both, np.sign(_in_numpy(bits, blocks)).astype(both.dtype), out=both)
    return both
