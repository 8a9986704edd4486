"""Build the loops that visit a plan's panels, strips, tiles and rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from codegen.emit.tree.nodes import Body, For, ForPieces, ForTiles, Let, Pointer
from codegen.lower.geometry import Geometry, Side
from codegen.plan.boxes import Steps, divides
from codegen.plan.plan import Plan
from codegen.symbolic import Size, Variable, if_less, symbols

Index: TypeAlias = tuple[Size, ...]


class Span(NamedTuple):
    """The part of one loop that a box covers."""

    start: Size
    stop: Size

    @property
    def length(self) -> Size:
        return self.stop - self.start


Box: TypeAlias = tuple[Span, ...]


def corner_of(box: Box) -> Index:
    return tuple(span.start for span in box)


def pointer_to(side: Side, index: Index) -> Pointer:
    return Pointer(side.name, side.offset(index))


def rebased(side: Side, name: str, corner: Index) -> Side:
    """Return the same buffer as seen from another pointer, which points at `corner`."""
    return replace(side, name=name, base=side.base - side.offset(corner))


def nested(loops: Sequence[For], body: Body) -> Body:
    """Put `body` inside these loops, which go outermost first."""
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def whole_box(plan: Plan) -> Box:
    """Return what all panels cover together. An aligned walk starts where the first line does."""
    starts = [plan.slab.skew if plan.slab and not n else 0 for n in plan.geometry.loops]
    return tuple(Span(start, start + length) for start, length in zip(starts, plan.lengths))


def locate_panel(plan: Plan, number: Variable) -> tuple[Body, Box]:
    """Return the statements that find the panel with this number, and that panel."""
    spans, counts = list(whole_box(plan)), plan.panel_counts
    cut_loops = [loop for loop in plan.panel_order if counts[loop] != 1]
    lets: list[Let] = []
    rest: Size = number
    for loop in cut_loops:
        start, whole = Variable(f"{plan.geometry.names[loop]}_{number}"), spans[loop]
        if len(symbols([rest])) > 4:  # Otherwise each loop would repeat all divisions before it.
            lets.append(Let(f"{start}_rest", rest))
            rest = Variable(lets[-1].name)
        position, step = rest if loop == cut_loops[-1] else rest % counts[loop], plan.panel[loop]
        lets.append(Let(start.name, position * step + whole.start))
        spans[loop] = Span(start, start + step)
        if not divides(step, whole.length):
            least = step + plan.tile.counts[loop]
            stop = if_less(whole.stop - start, least, whole.stop, start + step)
            lets.append(Let(f"{start}_end", stop))
            spans[loop] = Span(start, Variable(lets[-1].name))
        rest //= counts[loop]
    return tuple(lets), tuple(spans)


def walk_strips(plan: Plan, panel: Box, strip: Steps) -> tuple[list[For], Box]:
    """Return the loops over a panel's strips, outermost first, and the strip that they are at."""
    loops, spans = list[For](), list(panel)
    for loop in reversed(plan.geometry.source_order):
        outer, step = panel[loop], strip[loop]
        if step == plan.panel[loop]:
            continue
        start = Variable(f"{plan.geometry.names[loop]}_strip")
        if divides(step, outer.length):
            loops.append(For(start.name, *outer, step))
            spans[loop] = Span(start, start + step)
        else:
            loops.append(ForPieces(start.name, *outer, step, least=plan.tile.counts[loop]))
            spans[loop] = Span(start, Variable(f"{start}_end"))
    return loops, tuple(spans)


def walk_tiles(plan: Plan, box: Box, order: Sequence[int]) -> tuple[list[For], Index]:
    """Return the loops over a box's tiles, and the corner that they are at.

    `order` has the innermost loop first.
    """
    loops, corner = [], list(corner_of(box))
    for loop in reversed(order):
        outer, step, name = box[loop], plan.tile.counts[loop], plan.geometry.names[loop]
        if outer.length != step:
            corner[loop] = Variable(name)
            fits = divides(step, outer.length) or divides(step, plan.lengths[loop])
            loops.append((For if fits else ForTiles)(name, *outer, step))
    return loops, tuple(corner)


def walk_rows(
    geometry: Geometry, box: Box, side: Side, label: str, most_merged: int | None = None
) -> tuple[list[For], Index, Size]:
    """Return the loops over a box's unbroken runs on one side, and a run's corner and bytes."""
    loops: dict[int, For] = {}
    corner, merges = list(corner_of(box)), True
    row_bytes: Size = side.lane
    for loop in side.order:
        span, name = box[loop], f"{geometry.names[loop]}_{label}"
        length = span.length + side.padding_with(loop, span.length)
        merges = merges and loop in side.chain[:most_merged]
        if merges:
            row_bytes *= length
            corner[loop] += (length - 1) * side.runs_backwards(loop)
        elif length != 1:
            loops[loop] = For(name, span.start, span.start + length, 1)
            corner[loop] = Variable(name)
        merges = merges and span.length == side.extents[loop]
    if gap := side.gap([span.length for span in box]):
        row_bytes -= gap * side.lane
        corner[side.order[0]] -= gap * side.runs_backwards(side.order[0])
    outermost_first = [loops[loop] for loop in reversed(geometry.source_order) if loop in loops]
    return outermost_first, tuple(corner), row_bytes


def row_number(plan: Plan, panel: Box, row: Index) -> Size:
    """Number a panel's rows, so that one which starts where another ended gets the same number."""
    geometry, dst = plan.geometry, plan.geometry.dst
    number: Size = 0
    rows = 1
    for loop in (n for n in geometry.source_order if n in dst.order):
        stride: Size = rows
        # A step of this loop continues the row if the loops inside it are in the panel whole.
        if loop in dst.chain:
            stride = 0
            for inner in dst.chain[: dst.chain.index(loop)]:
                stride = if_less(plan.strip[inner], dst.extents[inner], rows, stride)
        number = stride * (row[loop] - panel[loop].start) + number
        rows *= plan.panel[loop] if stride != 0 else 1
    return number
