"""A plan as the statements of one function. In full, for a staged schedule:

for each panel in this thread's share:
    list the next panel's runs, to be prefetched during this one
    pack the panel
    for each strip:
        for each tile: prefetch a little, then move the tile to the stage
        for each row: prefetch a little, then copy the row to the destination
    move the ends of the slabs that end here
fence
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from codegen.emit.tree import walks
from codegen.emit.tree.analysis import constants, defining
from codegen.emit.tree.nodes import (
    Body,
    Buffer,
    CopyRow,
    Fence,
    For,
    If,
    Let,
    Pointer,
    Return,
    SetEntry,
    Statement,
    Way,
    ZeroRow,
)
from codegen.emit.tree.prefetch import Lookahead, next_strip
from codegen.emit.tree.tile import TileFunctions
from codegen.emit.tree.tile_body import LEFT, ROWS
from codegen.emit.tree.walks import Box, Span, nested, pointer_to
from codegen.lower.geometry import Geometry, Side
from codegen.plan.alignment import TO_LINE
from codegen.plan.boxes import Scratch, Steps
from codegen.plan.plan import Plan
from codegen.plan.schedule import Schedule
from codegen.symbolic import Input, Operation, Size, Variable, if_less, named, product
from codegen.targets import LINE

PART, PARTS, PANEL, LAST, LANE = map(Variable, ("part", "parts", "panel", "last", "lane"))
COMBINER = Pointer("combiner")

COMBINER_ROWS = 768
"""The lines in the write-combining buffer. Further rows share the first, which is only slower."""


def schedule_body(plan: Plan, tiles: TileFunctions) -> Body:
    geometry, walk, stores = plan.geometry, plan.schedule.walk, plan.schedule.stores
    panels = named("panels", product(plan.panel_counts))
    located, panel = walks.locate_panel(plan, PANEL)
    strip_loops, strip = walks.walk_strips(plan, panel, _without_idle_strips(plan))
    lookahead = Lookahead.of(plan, panel, PANEL, LAST)
    # What the tiles read and write: the arrays themselves, or the buffers that stand in for them.
    src = _held_in(plan.packed, "packed", geometry.src, panel)
    dst = _held_in(plan.stage, "stage", geometry.dst, strip)

    in_strip: Body = ()
    if walk != "rows":
        loops, corner = walks.walk_tiles(plan, strip, plan.tile_order)
        distances, requests = next_strip(plan, panel, strip, corner)
        paced = lookahead.paced(product((src.lane, *plan.tile.counts)))
        move = tiles.moving(plan, corner, src, dst, panel)
        in_strip += distances + nested(loops, paced + requests + move)
    if walk != "direct":
        rows = dst if plan.stage else src
        in_strip += writing_rows(plan, panel, strip, rows, geometry.dst, lookahead)
    work = (
        *located,
        *lookahead.listing,
        *_preparing_source(plan, panel, src),
        *nested(strip_loops, in_strip),
        *_slab_ends(plan, panel, tiles),
    )
    start: Body = (measuring_to_line(plan.geometry),) if plan.slab else ()
    if panels == 1:  # The last share does it all.
        start = If(Operation("!=", (PART + 1, PARTS)), (Return(),)), *start
    else:
        first, last = (_share(panels, part) for part in (PART, PART + 1))
        work = Let(LAST.name, last), For(PANEL.name, first, LAST, 1, work)
    fence = () if stores == "cached" else (Fence(COMBINER if stores == "combined" else None),)
    sizes = defining(size for size in constants(work) if not isinstance(size, Input))
    return *start, *sizes, *_buffers(plan), *lookahead.buffers, *work, *fence


def measuring_to_line(geometry: Geometry) -> Let:
    base = geometry.dst.base
    return Let(TO_LINE.name, Pointer("dst", base if isinstance(base, int) else 0), "to_line")


def _share(panels: Size, part: Size) -> Size:
    """Return the first panel of this share. The product is not multiplied out, to read better."""
    return Operation("/", (Operation("*", (panels, part)), PARTS))


def _without_idle_strips(plan: Plan) -> Steps:
    """Return the strip's size, widened to the panel's along a loop where strips serve no purpose.

    That is so if the innermost loop over strips and the outermost loop over tiles walk the same
    axis, with nothing to do between them. The C then has one `for` in place of two.
    """
    schedule, strip = plan.schedule, plan.strip
    if schedule.walk != "direct" or "strip" in (schedule.src_prefetch, schedule.dst_prefetch):
        return strip
    strips = [n for n in plan.geometry.source_order if strip[n] != plan.panel[n]]
    tiles = [n for n in plan.tile_order if plan.tile.counts[n] != strip[n]]
    if strips[:1] != tiles[-1:]:
        return strip
    return tuple(plan.panel[n] if n in strips[:1] else step for n, step in enumerate(strip))


def _held_in(scratch: Scratch | None, name: str, side: Side, box: Box) -> Side:
    """Return the side as it lies in a buffer that holds just this box, if it has such a buffer."""
    if not scratch:
        return side
    dense = replace(side, strides=scratch.strides, listed=None)
    return walks.rebased(dense, name, walks.corner_of(box))


def _preparing_source(plan: Plan, panel: Box, packed: Side) -> Body:
    """Pack the panel. Or else list the source offsets along its row, if that is fused."""
    src, at = plan.geometry.src, Variable("listed")
    if plan.packed:
        loops, corner, length = walks.walk_rows(plan.geometry, panel, src, "pack")
        row = CopyRow("copy_row", pointer_to(src, corner), pointer_to(packed, corner), length)
        return nested(loops, (row,))
    if plan.table_entries:
        entry = SetEntry(Variable(ROWS), at - panel[0].start, src.listed_offset(at))
        return (For(at.name, *panel[0], 1, (entry,)),)
    return ()


def writing_rows(
    plan: Plan, panel: Box, strip: Box, src: Side, dst: Side, lookahead: Lookahead
) -> Body:
    """Return the loops that write a strip row by row. `src` is the stage or the source."""
    formula, stores = plan.geometry.formula, plan.schedule.stores
    merged = 1 if src.is_in_memory and not plan.stage else None  # The common run is one loop.
    loops, corner, length = walks.walk_rows(plan.geometry, strip, dst, "row", merged)
    if not src.is_in_memory:
        return nested(loops, (ZeroRow(pointer_to(dst, corner), length),))

    measured: Body = ()
    if plan.slab and plan.slab.last:
        measured = (Let(LEFT.name, plan.slab.bytes_left(corner)),)
        length = if_less(LEFT, length, LEFT, length)
    if isinstance(length, Operation):
        measured, length = (*measured, Let("row_bytes", length)), Variable("row_bytes")
    way: Way = "copy_row" if plan.stage else "memcpy"
    more: tuple[Size | Pointer, ...] = ()
    if formula and formula.reads_dst:
        way, more = "convert_row", tuple(map(Pointer, formula.values))
    elif stores == "combined":
        way, more = "copy_combined", (COMBINER, walks.row_number(plan, panel, corner))
    elif stores == "nontemporal":
        way = "copy_nontemporal"
    row = CopyRow(way, pointer_to(src, corner), pointer_to(dst, corner), length, more)
    return nested(loops, (*measured, *lookahead.paced(length), row))


def _slab_ends(plan: Plan, panel: Box, tiles: TileFunctions) -> Body:
    """Move the partial lines at both ends of each slab whose last lines are in this panel.

    plan/alignment.py explains slabs.
    """
    if not (slab := plan.slab):
        return ()
    geometry, inner = plan.geometry, slab.last + 1
    single = Plan(geometry, plan.target, Schedule(tile="one lane"))
    one_lane_of_each = Span(LANE, LANE + 1), *[Span(0, 1)] * slab.last, *panel[inner:]
    loops, corner = walks.walk_tiles(single, one_lane_of_each, geometry.loops)
    move = tiles.moving(single, corner, geometry.src, geometry.dst)
    head = For(LANE.name, 0, slab.skew, 1, move)
    tail = For(LANE.name, slab.skew + slab.covered, slab.lanes, 1, move)
    stops = ((own.stop, whole.stop) for own, whole in zip(panel[:inner], walks.whole_box(plan)))
    tests = tuple(Operation("==", pair) for pair in stops if pair[0] != pair[1])
    ends = nested(loops, (head, tail))
    return (If(Operation("&&", tests), ends),) if tests else ends


def _buffers(plan: Plan) -> Iterator[Statement]:
    if plan.stage:
        # Write-combining loads whole lines, so the stage has a line to spare at either end.
        yield Buffer("margined", "bytes", plan.stage.bytes + 2 * LINE)
        yield Let("stage", Pointer("margined", LINE), "writes")
    if plan.schedule.stores == "combined":
        yield Buffer(COMBINER.name, "combiner", COMBINER_ROWS)
    if plan.packed:
        yield Buffer("packed", "bytes", plan.packed.bytes)
    if plan.table_entries:
        yield Buffer(ROWS, "offsets", plan.table_entries)
