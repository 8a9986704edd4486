"""Dask arrays. Each block is converted alone, by a kernel on the worker that has it."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import isnan, lcm
from typing import Any

import numpy as np

from codegen.call import in_memory
from codegen.call.arrays import Array, checked_input
from codegen.call.foreign import as_numpy
from codegen.call.subclasses import needs_numpy
from codegen.describe.conversions import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.order import Orders, Stored, block_of
from codegen.describe.relayout import logical_shape

Span = np.dtype([("start", np.int64), ("stop", np.int64)])
"""The part of a logical axis that one chunk holds."""


def is_lazy(value: object) -> bool:
    array = getattr(sys.modules.get("dask.array"), "Array", None)
    return array is not None and isinstance(value, array)


def transposed(a: Any, perm: tuple[int, ...], out: Any, convert: Conversion | None) -> Any:
    if _is_left_to_dask(a, out, convert):
        return a.transpose(perm)
    converter = _converter(a, a.ndim, None, out, convert)
    spans = {}
    if (axis := converter.axis) is not None:
        _require_known_chunks(a, [axis])
        converter.check_shape(a.shape)
        spans[axis] = list(pairwise(accumulate(a.chunks[axis], initial=0)))
    task = _TransposeBlock(convert, axis, perm)
    return _blockwise(task, a, range(a.ndim), perm, spans, converter)


def relaid(
    a: Any, orders: Orders, sizes: Mapping[str, int], out: Any, convert: Conversion | None
) -> Any:
    if orders.perm is not None and _is_left_to_dask(a, out, convert):
        logical_shape(a.shape, orders.axes, orders.source, sizes)
        return a.transpose(orders.perm)
    converter = _converter(a, len(orders.axes), orders.axes, out, convert)
    _require_known_chunks(a, range(a.ndim))
    shape = logical_shape(a.shape, orders.axes, orders.source, sizes)
    converter.check_shape(shape)
    spans = {
        part.axis: _spans(chunks, shape[part.axis], orders, part.axis)
        for part, chunks in zip(orders.source, a.chunks)
        if not part.block
    }

    def chunks(order: Sequence[Stored], part: Stored) -> tuple[int, ...]:
        if part.block:
            return (part.block,)
        return tuple(
            -((start - stop) // block_of(order, part.axis)) for start, stop in spans[part.axis]
        )

    def labels(order: Sequence[Stored], side: str) -> list[int | str]:
        return [f"{side}{at}" if part.block else part.axis for at, part in enumerate(order)]

    a = a.rechunk(tuple(chunks(orders.source, part) for part in orders.source))
    made = labels(orders.destination, "made")
    new_chunks = {
        label: chunks(orders.destination, part) for label, part in zip(made, orders.destination)
    }
    task = _RelayoutBlock(convert, converter.axis, orders)
    return _blockwise(task, a, labels(orders.source, "given"), made, spans, converter, new_chunks)


def _is_left_to_dask(a: Any, out: Any, convert: Conversion | None) -> bool:
    is_plain = isinstance(a._meta, np.ndarray) and not needs_numpy(a._meta, None)
    return convert is None and out is None and not is_plain


def _converter(
    a: Any, rank: int, names: str | None, out: Any, convert: Conversion | None
) -> Converter:
    checked_input(a._meta)
    converter = converter_for(convert, a.dtype, rank, names)
    if out is not None or (converter.formula and converter.formula.reads_dst):
        raise TypeError(
            "a is a Dask array, so the result is lazy and there is no out to write or to add to; "
            "use the result's store method"
        )
    return converter


def _require_known_chunks(a: Any, axes: Sequence[int]) -> None:
    if any(isnan(a.shape[axis]) for axis in axes):
        raise ValueError(f"a has shape {a.shape}; call its compute_chunk_sizes method first")


def _spans(chunks: Sequence[int], size: int, orders: Orders, axis: int) -> list[tuple[int, int]]:
    """Where a chunk ends inside a block of either order, it is cut at the block's start."""
    given = block_of(orders.source, axis)
    unit = lcm(given, block_of(orders.destination, axis))
    cuts = {end * given // unit * unit for end in accumulate(chunks) if end * given < size}
    return list(pairwise([0, *sorted(cuts - {0}), size]))


def _blockwise(
    task: _TransposeBlock | _RelayoutBlock,
    a: Any,
    given: Sequence[int | str],
    made: Sequence[int | str],
    spans: Mapping[int, Sequence[tuple[int, int]]],
    converter: Converter,
    chunks: Mapping[int | str, tuple[int, ...]] | None = None,
) -> Any:
    dask = sys.modules["dask.array"]
    extra = [
        (dask.from_array(np.array(spans[n], Span), chunks=1), (str(n),)) for n in sorted(spans)
    ]
    sides = dict(zip(map(str, given), a.chunks)) | {str(k): v for k, v in (chunks or {}).items()}
    labels = [str(label) for label in made]
    return dask.blockwise(
        task,
        labels,
        a,
        [str(label) for label in given],
        *(argument for pair in extra for argument in pair),
        new_axes={str(label): sides[str(label)] for label in made if label not in given},
        adjust_chunks={label: sides[label] for label in labels},
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(made), converter.result),
        token="transpose" if isinstance(task, _TransposeBlock) else "relayout",
    )


@dataclass(frozen=True)
class _TransposeBlock:
    convert: Conversion | None
    axis: int | None
    perm: tuple[int, ...]

    def __call__(self, block: Array, *spans: Array) -> Array:
        convert = (
            self.convert._for_span(*spans[0].item()) if self.convert and spans else self.convert
        )
        return in_memory.transposed(as_numpy(block), self.perm, None, convert, 1, is_part=True)


@dataclass(frozen=True)
class _RelayoutBlock:
    convert: Conversion | None
    axis: int | None
    orders: Orders

    def __call__(self, block: Array, *spans: Array) -> Array:
        bounds, convert = [span.item() for span in spans], self.convert
        if convert and self.axis is not None:
            convert = convert._for_span(*bounds[self.axis])
        sizes = {name: stop - start for name, (start, stop) in zip(self.orders.axes, bounds)}
        return in_memory.relaid(as_numpy(block), self.orders, sizes, None, convert, 1, is_part=True)
