"""The copies that reorder a dense array within its own memory, over a small scratch buffer.

In general, each order's memory is cut into some tens of slabs, and a cell is what a source slab
and a destination slab have in common. The same memory also counts as slots of one cell each, and
the scratch buffer adds a few spare ones. Then:

1. Each source slab, first to last, moves its cells to the slots that earlier slabs have left free.
2. Each destination slab, last to first, moves the cells that lie in its way to free slots below it,
   and then takes its own.

No extent needs a divisor, since a short cell at an edge just leaves part of its slot empty. Each
copy writes only bytes that are no longer needed, and frees those that it reads. So the same copies,
made backwards and in reverse order, undo the whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from math import prod
from typing import TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from codegen.call.in_numpy import boxes
from codegen.call.operands import memory_order
from codegen.describe.arguments import Array
from codegen.targets import KIB

Move: TypeAlias = tuple[Array, Array]
"""The source and the destination of one copy."""

Box: TypeAlias = tuple[slice, ...]

CACHED_PART = 512 * KIB
"""Independent parts are reordered this much at a time, so the scratch stays in the cache."""

EVEN_WITHIN = 64
"""A short last piece of an axis wastes room in its slot. Axes are cut so that this waste is at most
one part in this many."""

CYCLED_RUN = 256
"""Contiguous runs of at least this many bytes are fast to read at random. Each is then moved once,
straight to its final place, by following the cycles of the permutation."""

STAGED_RUN = 64
"""If a cell's runs are shorter than a cache line, every cell would read all the lines of its slab.
Such a slab is first reordered as a whole in the scratch buffer."""


def reordering(
    src: Array, dst: Array, budget: int, can_cycle: bool
) -> ByCycles | ByParts | ByCells:
    """Choose the method whose scratch buffer fits the budget.

    `src` and `dst` are dense views of one memory, with one shape and no extent of 1. `dst` is in
    C's order.
    """
    if can_cycle and min(src.strides) > 0:
        cycles = ByCycles(src, dst)
        if cycles.run_bytes >= CYCLED_RUN and cycles.scratch_bytes <= budget:
            return cycles
    part = dst.nbytes
    for src_stride, dst_stride in zip(src.strides, dst.strides):
        if src_stride != dst_stride:
            break
        part = dst_stride
    if part <= budget:
        return ByParts(src, dst, max(part, CACHED_PART))
    slab = budget
    while (plan := ByCells(src, dst, slab)).scratch_bytes > budget and slab > src.itemsize:
        slab = slab * 7 // 8
    return plan


class ByCycles:
    """For orders that end with the same axes. C follows the permutation's cycles, run by run."""

    def __init__(self, src: Array, dst: Array) -> None:
        outer = 1 + max(n for n in range(src.ndim) if src.strides[n] != dst.strides[n])
        self._ends = src.reshape(*src.shape[:outer], -1), dst.reshape(*dst.shape[:outer], -1)
        self.run_bytes = dst.strides[outer - 1]
        self.scratch_bytes = self.run_bytes + dst.nbytes // self.run_bytes

    def moves(self, scratch: Array) -> Iterator[Move]:
        yield self._ends


class ByParts:
    """For orders that start with the same axes. Each part goes to the scratch buffer and back."""

    def __init__(self, src: Array, dst: Array, most_bytes: int) -> None:
        self._src, self._dst, self._steps = src, dst, _slab_steps(dst, most_bytes)
        self.scratch_bytes = prod(self._steps) * dst.itemsize

    def moves(self, scratch: Array) -> Iterator[Move]:
        for box in _slabs(self._dst, self._steps):
            held = _laid_out(scratch, self._src[box])  # memory is then read straight through
            yield self._src[box], held
            yield held, self._dst[box]


class ByCells:
    """The general method, which the top of this file describes."""

    def __init__(self, src: Array, dst: Array, slab_bytes: int) -> None:
        self._ends = src, dst
        steps = [_slab_steps(end, slab_bytes) for end in self._ends]
        self._cell = tuple(map(min, *steps))
        # Where both cut an axis into ranges, they must agree.
        steps = [
            tuple(c if 1 < c <= s < n else s for s, c, n in zip(own, self._cell, src.shape))
            for own in steps
        ]
        self._slabs = [_slabs(end, own) for end, own in zip(self._ends, steps)]
        self._slot_bytes = prod(self._cell) * src.itemsize
        self._spare = max(self._spare_slots(side) for side in (0, 1))
        self._is_staged = [self._run_bytes(end) < STAGED_RUN for end in self._ends]
        stages = [prod(own) * src.itemsize * wanted for own, wanted in zip(steps, self._is_staged)]
        self.scratch_bytes = self._spare * self._slot_bytes + max(stages)

    def moves(self, scratch: Array) -> Iterator[Move]:
        """Yield the copies of both phases. The scratch buffer's slots have negative numbers."""
        (src, dst), size = self._ends, self._slot_bytes
        memory = dst.reshape(-1).view(np.uint8)
        spare, stage = np.split(scratch, [self._spare * size])
        pattern = src if self._is_staged[1] else dst

        # Each cell is known by its address in `dst`. This has its slot's number, and a view of it.
        slots: dict[int, tuple[int, Array]] = {}

        def put(address: int, number: int, like: Array) -> Array:
            room = (spare if number < 0 else memory)[number * size :]
            slots[address] = number, (held := _laid_out(room, like))
            return held

        for box in self._slabs[0]:
            slab = _laid_out(stage, dst[box]) if self._is_staged[0] else src[box]
            if self._is_staged[0]:
                yield src[box], slab
            for cell in boxes(slab.shape, self._cell):
                number = len(slots) - self._spare
                yield slab[cell], put(dst[box][cell].ctypes.data, number, pattern[box][cell])

        free = list(range(len(slots) - self._spare, dst.nbytes // size))
        for box in reversed(self._slabs[1]):
            limit = self._slots_below(dst[box])
            free = [number for number in free if number < limit]
            for address, (number, held) in slots.items():
                if number >= limit:
                    yield held, put(address, free.pop(), held)
            slab = _laid_out(stage, src[box]) if self._is_staged[1] else dst[box]
            for cell in boxes(slab.shape, self._cell):
                number, held = slots.pop(dst[box][cell].ctypes.data)
                free.append(number)
                yield held, slab[cell]
            if self._is_staged[1]:
                yield slab, dst[box]

    def _spare_slots(self, side: int) -> int:
        """Return how many slots the scratch buffer must add for the slabs of this side.

        While a slab is read or written, its cells and those of all earlier slabs must fit in the
        slots at lower addresses, together with the spare ones.
        """
        cells = most = 0
        for box in self._slabs[side]:
            slab = self._ends[side][box]
            cells += len(list(boxes(slab.shape, self._cell)))
            most = max(most, cells - self._slots_below(slab))
        return most

    def _slots_below(self, slab: Array) -> int:
        return (byte_bounds(slab)[0] - byte_bounds(self._ends[1])[0]) // self._slot_bytes

    def _run_bytes(self, end: Array) -> int:
        run = end.itemsize
        for axis in reversed(memory_order(end)):
            run *= self._cell[axis]
            if self._cell[axis] < end.shape[axis]:
                break
        return run


def _slab_steps(array: Array, most_bytes: int) -> tuple[int, ...]:
    """Return the shape of a contiguous slab of at most this size.

    It takes the inner axes whole, a range of the next axis, and one step of any further out.
    """
    steps = list(array.shape)
    for axis in memory_order(array):
        extent, longest = steps[axis], most_bytes // abs(array.strides[axis])
        if longest:
            lengths = (-(-extent // pieces) for pieces in count(-(-extent // longest)))
            steps[axis] = next(n for n in lengths if -extent % n * EVEN_WITHIN <= extent)
            break
        steps[axis] = 1
    return tuple(steps)


def _slabs(array: Array, steps: Sequence[int]) -> list[Box]:
    """Cut the array into slabs of this shape, and list them from the lowest address up."""
    return sorted(boxes(array.shape, steps), key=lambda box: byte_bounds(array[box]))


def _laid_out(memory: Array, like: Array) -> Array:
    """A dense array at the start of `memory`, with its axes in the order that `like` has."""
    order = memory_order(like)
    dense: Array = np.ndarray([like.shape[axis] for axis in order], like.dtype, memory)
    return dense.transpose(sorted(range(like.ndim), key=order.__getitem__))
