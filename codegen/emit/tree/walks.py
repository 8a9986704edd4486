"""Spell out the loops that visit a set of boxes. This is bookkeeping; nothing is chosen here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from codegen.emit.tree.nodes import Body, For, ForPieces, ForRuns, ForTiles, Let
from codegen.lower.geometry import Geometry, Side, loop_name
from codegen.plan.strategies.blocking import Boxes, divides
from codegen.symbolic import (
    Size,
    Variable,
    if_less,
    maximum,
    named,
    piece_end,
    product,
    symbols,
    total,
)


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

    def offset(self, strides: Sequence[Size], index: Sequence[Size]) -> Size:
        """In a buffer that holds just this box."""
        steps = zip(strides, index, self.corner)
        return total(reversed([stride * (at - start) for stride, at, start in steps]))


def nested(loops: Sequence[For], body: Body) -> Body:
    """`body` inside these loops, outermost first."""
    for loop in reversed(loops):
        body = (replace(loop, body=loop.body + body),)
    return body


def locate_panel(
    geometry: Geometry, boxes: Boxes, order: Sequence[int], number: Variable
) -> tuple[Body, Box]:
    """The panel with this number."""
    counts = boxes.panel_counts(geometry)
    pieces = [Piece(0, extent, extent, is_even=True) for extent in geometry.extents]
    cut_loops = [loop for loop in order if counts[loop] != 1]
    lets: list[Let] = []
    rest: Size = number
    for loop in cut_loops:
        start = Variable(f"{loop_name(loop)}_{number}")
        if len(symbols([rest])) > 4:  # or each loop repeats all the divisions before it
            lets.append(Let(f"{start}_rest", rest))
            rest = Variable(lets[-1].name)
        position = rest if loop == cut_loops[-1] else rest % counts[loop]
        step, tile = boxes.panel[loop], boxes.tile[loop]
        first = position * step
        if (peel := boxes.peels[loop]) != 0:
            lets.append(Let(f"{start}_on_line", first + peel))
            on_line = Variable(lets[-1].name)
            first, is_even = if_less(peel, on_line, on_line, 0), False
        else:
            on_line, is_even = start, _divides(step, pieces[loop])
        lets.append(Let(start.name, first))
        if not is_even:
            lets.append(Let(f"{start}_end", piece_end(on_line, step, tile, pieces[loop].stop)))
        pieces[loop] = _piece(start, step, is_even)
        rest //= counts[loop]
    return tuple(lets), Box(tuple(pieces))


def walk_strips(panel: Box, boxes: Boxes, order: Sequence[int]) -> tuple[tuple[For, ...], Box]:
    """The loops over a panel's strips, outermost first, and the strip that they are at."""
    walks, pieces = list[For](), list(panel.pieces)
    for loop in reversed(order):
        outer, step, tile = pieces[loop], boxes.strip[loop], boxes.tile[loop]
        index, peel = Variable(f"{loop_name(loop)}_strip"), boxes.peels[loop]
        if step == outer.step:
            continue
        pieces[loop], start = _piece(index, step, is_even := _divides(step, outer)), outer.start
        if peel != 0:  # the counter is on a line, and the first strip reaches back from there
            pieces[loop] = replace(_piece(index, step, False), start=if_less(peel, index, index, 0))
            start, is_even = maximum(start, peel), False
        bounds = index.name, start, outer.stop, step
        walks.append(For(*bounds) if is_even else ForPieces(*bounds, least=tile))
    return tuple(walks), Box(tuple(pieces))


def walk_tiles(
    geometry: Geometry, strip: Box, boxes: Boxes, order: Sequence[int]
) -> tuple[tuple[For, ...], tuple[Size, ...]]:
    """The loops over a strip's tiles, and the corner of the tile that they are at."""
    walks, corner = [], list(strip.corner)
    for loop in reversed(order):
        outer, step = strip.pieces[loop], boxes.tile[loop]
        if outer.stop - outer.start == step:
            continue
        corner[loop] = index = Variable(loop_name(loop))
        is_peeled = boxes.peels[loop] != 0
        fits = _divides(step, outer) or (divides(step, geometry.extents[loop]) and not is_peeled)
        walks.append((For if fits else ForTiles)(index.name, outer.start, outer.stop, step))
    return tuple(walks), tuple(corner)


def walk_rows(
    geometry: Geometry, box: Box, side: Side, label: str, most_merged: int | None = None
) -> tuple[tuple[For, ...], tuple[Size, ...], Size]:
    """The loops over a box's unbroken runs on one side, a run's lowest corner, and its bytes."""
    walks: dict[int, For] = {}
    corner = list(box.corner)
    row_bytes: Size = side.lane
    merges: Size = 1  # 0 once a loop further in is cut, which may show only at run time
    for loop in side.order:
        piece, name = box.pieces[loop], f"{loop_name(loop)}_{label}"
        merges = named(f"{name}_merges", merges) if loop in side.chain[:most_merged] else 0
        stop = piece.stop + side.padding_with(loop, piece.step)
        length = stop - piece.start
        step = if_less(0, merges, length, 1)
        if step != length:
            corner[loop] = Variable(name)
            if step == 1:
                walks[loop] = For(name, piece.start, stop, 1)
            else:
                walks[loop] = ForRuns(name, piece.start, stop, 1, merges=merges)
                step = Variable(f"{name}_steps")
        if side.runs_backwards(loop):
            corner[loop] += step - 1
        row_bytes *= step
        merges = if_less(piece.step, geometry.extents[loop], 0, merges)
    if gap := side.gap([piece.step for piece in box.pieces]):
        row_bytes -= gap * side.lane
        corner[side.order[0]] -= gap * side.runs_backwards(side.order[0])
    # Nearest in the source goes innermost. A loop that merges at run time is then not in the way.
    outermost_first = (walks[loop] for loop in reversed(geometry.source_order) if loop in walks)
    return tuple(outermost_first), tuple(corner), row_bytes


def row_number(geometry: Geometry, boxes: Boxes, panel: Box, row: Sequence[Size]) -> Size:
    """Numbers a panel's rows. One that starts where an earlier one ended gets the same number."""
    is_along: dict[int, Size] = {n: 1 for n in geometry.loops if n not in geometry.dst.order}
    merges: Size = 1
    for loop in geometry.dst.chain:
        is_along[loop] = merges = named(f"{loop_name(loop)}_row_merges", merges)
        merges = if_less(boxes.strip[loop], geometry.extents[loop], 0, merges)
    strides: list[Size] = [0] * len(row)
    rows: Size = 1
    for loop in geometry.source_order:
        name, along = loop_name(loop), is_along.get(loop, 0)
        strides[loop] = named(f"{name}_place_stride", if_less(0, along, 0, rows))
        rows = named(f"{name}_places", rows * if_less(0, along, 1, boxes.panel[loop]))
    return panel.offset(strides, row)


def _piece(start: Variable, step: Size, is_even: bool) -> Piece:
    return Piece(start, start + step if is_even else Variable(f"{start}_end"), step, is_even)


def _divides(step: Size, piece: Piece) -> bool:
    return step == 1 or (piece.is_even and divides(step, piece.step))
