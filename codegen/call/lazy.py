"""Dask arrays. Each chunk is converted alone, on the worker that has it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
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


def joined(
    arrays: Sequence[Any],
    axis: Any,
    out: Any,
    dtype: Any,
    casting: Any,
    convert: Conversion | None,
    stacks: bool,
) -> Any:
    """Stack or concatenate arrays, of which at least one is lazy."""
    refuse_out(out)
    dask = sys.modules["dask.array"]
    items = [one if is_lazy(one) else dask.asarray(as_numpy(one)) for one in arrays]
    if stacks and convert is not None:  # The conversion's axis is one of each array's.
        rank = items[0].ndim
        if axis in (-1, rank) and converter_for(convert, items[0].dtype, rank).per_byte[1] > 1:
            raise ValueError(
                "a packed byte would hold items of several Dask arrays; stack them first"
            )
        return dask.stack([_converted(one, convert) for one in items], axis)
    dtype = np.result_type(*(one.dtype for one in items)) if dtype is None else dtype
    items = [one.astype(dtype, casting="unsafe" if convert else casting) for one in items]
    whole = (dask.stack if stacks else dask.concatenate)(items, axis)
    return whole if convert is None else _converted(whole, convert)


def _converted(a: Any, convert: Conversion) -> Any:
    shape = converter_for(convert, a.dtype, a.ndim).unpacked(a.shape)
    return moved(a, straight(a.ndim), shape, None, convert)


def refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError(_NO_OUT)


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
        partial(_move_chunk, orders, placed, convert, blocks),
        list(after),
        a.rechunk(tuple(before.values())) if placed else a,
        list(before),
        *(argument for place in places for argument in place),
        token="relayout",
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


def _move_chunk(
    orders: Orders,
    placed: list[int],
    convert: Conversion | None,
    blocks: dict[int, int],
    chunk: Array,
    *spans: Array,
) -> Any:
    """The task that a worker runs on one chunk. It gets a span for each of the `placed` axes."""
    src, entries = array_operand(chunk), {}
    shape = padded_shape(src.shape, orders.source)
    for axis, (start, stop) in zip(placed, (span.item() for span in spans)):
        shape[axis] = stop - start
        if block := blocks.get(axis):
            entries[axis] = slice(start // block, -(-stop // block))
    convert = convert._for_part(entries) if convert and entries else convert
    if convert is None and has_own_rules(src):
        return copied_by_methods(moved_by_methods(src, orders, tuple(shape)), None)
    converter = converter_for(convert, src.dtype, len(shape), orders.axes)
    converter.check_shape(shape)
    result = copy(None, checked_input(src), converter.for_orders(orders), 1, orders, tuple(shape))
    return with_attributes_of(src, result) if convert is None else result
