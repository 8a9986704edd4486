"""Dask arrays. Each chunk is converted alone, on the worker that has it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import isnan, lcm
from typing import Any

import numpy as np

from codegen.call.in_numpy import copied_by_methods, moved_by_methods
from codegen.call.operands import (
    array_operand,
    as_numpy,
    checked_input,
    has_own_rules,
    is_lazy,
    with_attributes_of,
)
from codegen.call.route import copy
from codegen.describe.arguments import Array
from codegen.describe.conversion import Conversion
from codegen.describe.converter import converter_for
from codegen.describe.digits import Order, block_of, padded_shape, with_fields
from codegen.describe.order import Orders, packed_axis, straight

_NO_OUT = (
    "a is a Dask array, so the result is lazy and there is no out to write or to add to; "
    "use the result's store method"
)

Span = np.dtype([("start", np.int64), ("stop", np.int64)])
"""The part of a logical axis that one chunk holds."""


def by_chunk(a: Any, function: Callable[..., Array], dtype: np.dtype[Any] | None) -> Any:
    """Apply `ascontiguousarray` or `asfortranarray` to each chunk. Both make rank 0 into rank 1."""
    a, call = a if a.ndim else a[np.newaxis], partial(function, dtype=dtype, threads=1)
    return a.map_blocks(call, meta=call(np.empty((0,) * a.ndim, a.dtype)))


def stacked(
    arrays: Sequence[Any], axis: int, out: Any, dtype: Any, casting: Any, convert: Conversion | None
) -> Any:
    items = _chunked(arrays, dtype, casting) if convert is None else list(map(_as_dask, arrays))
    if convert is not None or out is not None:
        rank = items[0].ndim
        if axis in (-1, rank) and converter_for(convert, items[0].dtype, rank).per_byte[1] > 1:
            raise ValueError(
                "a packed byte would hold items of several Dask arrays; stack them first"
            )
        shapes = (converter_for(convert, a.dtype, a.ndim).unpacked(a.shape) for a in items)
        items = [moved(a, straight(a.ndim), n, out, convert) for a, n in zip(items, shapes)]
    return sys.modules["dask.array"].stack(items, axis)


def concatenated(arrays: Sequence[Any], axis: Any, out: Any, dtype: Any, casting: Any) -> Any:
    refuse_out(out)
    return sys.modules["dask.array"].concatenate(_chunked(arrays, dtype, casting), axis)


def refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError(_NO_OUT)


def _as_dask(array: Any) -> Any:
    return array if is_lazy(array) else sys.modules["dask.array"].asarray(as_numpy(array))


def _chunked(arrays: Sequence[Any], dtype: Any, casting: Any) -> list[Any]:
    """Return the arrays as Dask arrays of one dtype."""
    items = list(map(_as_dask, arrays))
    dtype = np.result_type(*(one.dtype for one in items)) if dtype is None else dtype
    return [one.astype(dtype, casting=casting) for one in items]


def moved(
    a: Any, orders: Orders, shape: tuple[int, ...], out: Any, convert: Conversion | None
) -> Any:
    """Return the lazy transpose or relayout of `a`, with one task for each chunk."""
    is_plain = not (a.dtype.hasobject or has_own_rules(a._meta))
    if orders.perm is not None and convert is None and out is None and not is_plain:
        return a.transpose(orders.perm)
    checked_input(a._meta)
    converter = converter_for(convert, a.dtype, len(shape), orders.axes)
    if out is not None or (converter.formula and converter.formula.reads_dst):
        raise TypeError(_NO_OUT)
    converter.packed(shape)  # This refuses to pack rank 0.
    # A chunk must know where it lies along an axis that has blocks, values or packed items.
    blocks = {axis: block for axis, block in enumerate(converter.blocks) if block}
    reads, writes = converter.per_byte
    packed = packed_axis(orders, (reads, 1)), packed_axis(orders, (1, writes))
    uneven = (*orders.blocked, *blocks, *packed)
    placed = [axis for axis in range(len(shape)) if axis in uneven]
    if any(isnan(shape[axis]) for axis in placed):
        raise ValueError(f"a has shape {a.shape}; call its compute_chunk_sizes method first")
    converter.check_shape(shape)
    given = {part.axis: chunks for part, chunks in zip(orders.source, a.chunks) if not part.block}
    sides = list(map(with_fields, (orders.source, orders.destination), converter.per_byte))
    spans = {
        n: _spans(given[n], shape[n], *(block_of(side, n) for side in sides), blocks.get(n, 1))
        for n in placed
    }

    def chunks(order: Order, rank: int, side: str) -> dict[str, tuple[int, ...]]:
        """Return the chunk lengths along each axis of this storage, by Dask's label for it."""
        found = {}
        for at, (axis, block, *_) in enumerate(order[:rank]):
            lengths = (
                -((start - stop) // block_of(order, axis)) for start, stop in spans.get(axis, ())
            )
            found[f"{side}{at}" if block else str(axis)] = (
                (block,) if block else tuple(lengths) or given[axis]
            )
        return found

    dask = sys.modules["dask.array"]
    before = chunks(sides[0], len(orders.source), "given")
    after = chunks(sides[1], len(orders.destination), "made")
    places = [(dask.from_array(np.array(spans[n], Span), chunks=1), (str(n),)) for n in placed]
    return dask.blockwise(
        _MoveChunk(orders, tuple(placed), convert, converter.blocks),
        list(after),
        a.rechunk(tuple(before.values())) if placed else a,
        list(before),
        *(argument for place in places for argument in place),
        new_axes={label: lengths for label, lengths in after.items() if label not in before},
        adjust_chunks=after,
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(after), converter.result),
    )


def _spans(chunks: Sequence[int], size: int, given: int, *others: int) -> list[tuple[int, int]]:
    """Return the start and stop of each chunk along an axis, so that none ends inside a block.

    `chunks` counts the source's blocks, of `given` items each. `others` are the remaining block
    sizes along this axis. A chunk that would end inside a block ends at that block's start.
    """
    unit = lcm(given, *others)
    cuts = {end * given // unit * unit for end in accumulate(chunks) if end * given < size}
    return list(pairwise([0, *sorted(cuts - {0}), size]))


@dataclass(frozen=True)
class _MoveChunk:
    """The task that a worker runs on one chunk. It is a class so that it can be pickled."""

    __name__ = "relayout"  # Dask names its tasks by this.

    orders: Orders
    placed: tuple[int, ...]
    """The axes whose spans come with the chunk."""
    convert: Conversion | None
    blocks: tuple[int | None, ...]

    def __call__(self, chunk: Array, *spans: Array) -> Any:
        src, entries = array_operand(chunk), {}
        shape = padded_shape(src.shape, self.orders.source)
        for axis, (start, stop) in zip(self.placed, (span.item() for span in spans)):
            shape[axis] = stop - start
            if self.blocks and (block := self.blocks[axis]):
                entries[axis] = slice(start // block, -(-stop // block))
        convert = self.convert._for_part(entries) if self.convert and entries else self.convert
        if convert is None and has_own_rules(src):
            return copied_by_methods(moved_by_methods(src, self.orders, tuple(shape)), None)
        converter = converter_for(convert, src.dtype, len(shape), self.orders.axes)
        converter.check_shape(shape)
        how = converter.for_orders(self.orders), 1, self.orders, tuple(shape)
        result = copy(None, checked_input(src), *how)
        return with_attributes_of(src, result) if convert is None else result
