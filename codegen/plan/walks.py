"""Spell out the loops that visit a set of boxes. This is bookkeeping; nothing is chosen here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from codegen.plan import tuning
from codegen.plan.blocking import Boxes
from codegen.plan.geometry import Geometry, Side, loop_name
from codegen.symbolic import (
    Size,
    Variable,
    if_less,
    maximum,
    minimum,
    named,
    product,
    symbols,
    total,
    typical,
)

Definition: TypeAlias = tuple[Variable, Size]


@dataclass(frozen=True)
class Walk:
    """`for index in range(start, stop, step)`, whose body opens with `definitions`."""

    index: Variable
    start: Size
    stop: Size
    step: Size
    definitions: tuple[Definition, ...] = ()


@dataclass(frozen=True)
class Piece:
    """The part of one loop that a box covers."""

    start: Size
    stop: Size
    step: Size
    """The step that cut it, which is the loop's extent if nothing did."""
    is_even: bool
    """Whether it is sure to be exactly `step` long."""


@dataclass(frozen=True)
class Box:
    pieces: tuple[Piece, ...]

    @property
    def corner(self) -> tuple[Size, ...]:
        return tuple(piece.start for piece in self.pieces)

    @property
    def lanes(self) -> Size:
        return product(piece.stop - piece.start for piece in self.pieces)


def block_counts(geometry: Geometry, boxes: Boxes) -> list[Size]:
    """How many blocks lie along each loop."""

    def count(loop: int, extent: Size, step: Size, tile: int) -> Size:
        if step == extent:
            return 1
        if loop == 0 and boxes.skew != 0:
            extent = maximum(extent - boxes.skew, tile)
        if step == 1:
            return extent
        return named(f"{loop_name(loop)}_blocks", (extent - tile) // step + 1)

    return list(map(count, geometry.loops, geometry.extents, boxes.block, boxes.tile))


def locate_block(
    geometry: Geometry, boxes: Boxes, number: Variable
) -> tuple[tuple[Definition, ...], Box]:
    """The block with this number."""
    counts = block_counts(geometry, boxes)
    pieces = [Piece(0, extent, extent, is_even=True) for extent in geometry.extents]
    cut_loops = [loop for loop in boxes.order if counts[loop] != 1]
    definitions: list[Definition] = []
    rest: Size = number
    for loop in cut_loops:
        start = Variable(f"{loop_name(loop)}_{number}")
        if len(symbols([rest])) > 2:  # or each loop repeats all the divisions before it
            definitions.append((Variable(f"{start}_rest"), rest))
            rest = definitions[-1][0]
        position = rest if loop == cut_loops[-1] else rest % counts[loop]
        step, tile = boxes.block[loop], boxes.tile[loop]
        if loop == 0 and boxes.skew != 0:
            on_line = Variable(f"{start}_on_line")
            piece, end = _cut(replace(pieces[loop], is_even=False), on_line, step, tile)
            pieces[loop] = replace(piece, start=start)
            first = if_less(boxes.skew, on_line, on_line, 0)
            definitions += [(on_line, position * step + boxes.skew), (start, first), *end]
        else:
            pieces[loop], end = _cut(pieces[loop], start, step, tile)
            definitions += [(start, position * step), *end]
        rest //= counts[loop]
    return tuple(definitions), Box(tuple(pieces))


def walk_strips(block: Box, boxes: Boxes, order: Sequence[int]) -> tuple[tuple[Walk, ...], Box]:
    """The loops over a block's strips, outermost first, and the strip that they are at."""
    walks, pieces = [], list(block.pieces)
    for loop in reversed(order):
        outer, step, tile = pieces[loop], boxes.strip[loop], boxes.tile[loop]
        if step != outer.step:
            index = Variable(f"{loop_name(loop)}_strip")
            pieces[loop], end = _cut(outer, index, step, tile)
            stop = outer.stop if pieces[loop].is_even else outer.stop - (tile - 1)
            walks.append(Walk(index, outer.start, stop, step, end))
    return tuple(walks), Box(tuple(pieces))


def walk_tiles(
    strip: Box, boxes: Boxes, order: Sequence[int]
) -> tuple[tuple[Walk, ...], tuple[Size, ...]]:
    """The loops over a strip's tiles, and the corner of the tile that they are at."""
    walks, corner = [], list(strip.corner)
    for loop in reversed(order):
        outer, step = strip.pieces[loop], boxes.tile[loop]
        if outer.stop - outer.start == step:
            continue
        corner[loop] = index = Variable(loop_name(loop))
        if _divides(step, outer):
            walks.append(Walk(index, outer.start, outer.stop, step))
        else:
            counter = Variable(f"{index}_tile")
            stepped_back = (index, minimum(counter, outer.stop - step))
            walks.append(Walk(counter, outer.start, outer.stop, step, (stepped_back,)))
    return tuple(walks), tuple(corner)


def walk_rows(
    geometry: Geometry, box: Box, side: Side, label: str, most_joined: int | None = None
) -> tuple[tuple[Walk, ...], tuple[Size, ...], Size]:
    """The loops over a box's unbroken runs on one side, a run's lowest corner, and its bytes."""
    walks: dict[int, Walk] = {}
    corner = list(box.corner)
    row_bytes: Size = side.lane
    joins: Size = 1  # 0 once a loop further in is cut, which may show only at run time
    for loop in side.order:
        piece, name = box.pieces[loop], f"{loop_name(loop)}_{label}"
        joins = named(f"{name}_joins", joins) if loop in side.chain[:most_joined] else 0
        stop = piece.stop + side.padding_with(loop, piece.step)
        length = stop - piece.start
        step = if_less(0, joins, length, 1)
        if step != length:
            corner[loop] = index = Variable(name)
            walks[loop] = Walk(index, piece.start, stop, step)
        if side.runs_backwards(loop):
            corner[loop] += step - 1
        row_bytes *= step
        joins = if_less(piece.step, geometry.extents[loop], 0, joins)
    # Nearest in the source goes innermost. A loop that joins at run time is then not in the way.
    outermost_first = (walks[loop] for loop in reversed(geometry.source_order) if loop in walks)
    return tuple(outermost_first), tuple(corner), row_bytes


def row_number(geometry: Geometry, boxes: Boxes, block: Box, row: Sequence[Size]) -> Size:
    """Numbers a block's rows. One that starts where an earlier one ended gets the same number."""
    is_along: dict[int, Size] = {}
    joins: Size = 1
    for loop in geometry.dst.chain:
        is_along[loop] = joins = named(f"{loop_name(loop)}_row_joins", joins)
        joins = if_less(boxes.strip[loop], geometry.extents[loop], 0, joins)
    strides: list[Size] = [0] * len(row)
    rows: Size = 1
    for loop in geometry.source_order:
        name, along = loop_name(loop), is_along.get(loop, 0)
        strides[loop] = named(f"{name}_seam_stride", if_less(0, along, 0, rows))
        rows = named(f"{name}_seams", rows * if_less(0, along, 1, boxes.block[loop]))
    return stage_offset(strides, block, row)


def stage_strides(
    side: Side,
    steps: Sequence[Size],
    boxes: Boxes,
    label: str,
    padded_after: int | None = None,
) -> tuple[tuple[Size, ...], Size]:
    """A dense layout, in this side's order, for the largest box of `steps`; and its size."""
    strides: list[Size] = [0] * len(steps)
    span: Size = side.lane
    for loop in side.order:
        extent, step, tile = side.extents[loop], steps[loop], boxes.tile[loop]
        strides[loop] = span = named(f"{loop_name(loop)}_{label}_stride", span)
        is_even = _divides(step, Piece(0, extent, extent, is_even=True))
        longest = step if is_even or tile == 1 else minimum(extent, step + tile)
        if loop == 0 and boxes.skew != 0:
            longest = minimum(extent, step + tile + tuning.LINE // side.lane)
        span *= longest + side.padding_with(loop, step)
        if loop == padded_after:
            span += tuning.LINE
    return tuple(strides), span


def stage_offset(strides: Sequence[Size], box: Box, index: Sequence[Size]) -> Size:
    steps = zip(strides, index, box.corner)
    return total(reversed([stride * (at - start) for stride, at, start in steps]))


def _cut(
    outer: Piece, start: Variable, step: Size, tile: int
) -> tuple[Piece, tuple[Definition, ...]]:
    if _divides(step, outer):
        return Piece(start, start + step, step, is_even=True), ()
    stop = Variable(f"{start}_end")
    end = if_less(outer.stop - start, step + tile, outer.stop, start + step)
    return Piece(start, stop, step, is_even=False), ((stop, end),)


def _divides(step: Size, piece: Piece) -> bool:
    if step == 1:
        return True
    both_known = isinstance(step, int) and isinstance(piece.step, int)
    return piece.is_even and both_known and typical(piece.step) % typical(step) == 0
