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

from codegen.emit.tree import alignment, prefetch, walks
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
    Statement,
    Storage,
    Way,
    ZeroRow,
)
from codegen.emit.tree.tile import TileFunctions
from codegen.emit.tree.tile_body import LEFT, ROWS
from codegen.emit.tree.walks import Box, nested, offset_in
from codegen.lower.geometry import Geometry
from codegen.plan.alignment import TO_LINE
from codegen.plan.boxes import Steps
from codegen.plan.plan import Plan
from codegen.symbolic import Input, Operation, Size, Variable, if_less, named, product

PART, PARTS, PANEL, LAST = map(Variable, ("part", "parts", "panel", "last"))
COMBINER = Pointer("combiner")

COMBINER_ROWS = 768
"""The lines in the write-combining buffer. Further rows share the first, which is only slower."""


def schedule_body(plan: Plan, tiles: TileFunctions) -> Body:
    panels = named("panels", product(plan.panel_counts))
    located, panel = walks.locate_panel(plan, PANEL)
    strip_loops, strip = walks.walk_strips(plan, panel, _without_idle_strips(plan))
    lookahead = prefetch.Lookahead.of(plan, panel, PANEL, LAST)
    in_strip = _tiles(plan, panel, strip, lookahead, tiles) + _rows(plan, panel, strip, lookahead)
    work = (
        *located,
        *lookahead.listing,
        *alignment.filling_table(plan, panel),
        *_packing(plan, panel),
        *nested(strip_loops, in_strip),
        *alignment.slab_ends(plan, panel, tiles),
    )
    start: Body = (measuring_to_line(plan.geometry),) if plan.slab else ()
    if panels == 1:  # The last share does it all.
        start = If(Operation("!=", (PART + 1, PARTS)), (Return(),)), *start
    else:
        first, last = (_share(panels, part) for part in (PART, PART + 1))
        work = Let(LAST.name, last), For(PANEL.name, first, LAST, 1, work)
    stores = plan.schedule.stores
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


def _packing(plan: Plan, panel: Box) -> Body:
    if not plan.packed:
        return ()
    src = plan.geometry.src
    loops, corner, length = walks.walk_rows(plan.geometry, panel, src, "pack")
    packed = Pointer("packed", offset_in(panel, plan.packed.strides, corner))
    row = CopyRow(Way.VECTORS, Pointer("src", src.offset(corner)), packed, length)
    return nested(loops, (row,))


def _tiles(
    plan: Plan, panel: Box, strip: Box, lookahead: prefetch.Lookahead, tiles: TileFunctions
) -> Body:
    if plan.schedule.walk == "rows":
        return ()
    loops, corner = walks.walk_tiles(plan, strip)
    distances, requests = prefetch.next_strip(plan, panel, strip, corner)
    paced = lookahead.paced(product((plan.geometry.src.lane, *plan.tile.counts)))
    move = tiles.moving(plan, corner, panel, strip)
    return distances + nested(loops, (*paced, *requests, *move))


def _rows(plan: Plan, panel: Box, strip: Box, lookahead: prefetch.Lookahead) -> Body:
    """Return the loops that write a strip row by row, from the stage or from the source."""
    geometry, stage, stores = plan.geometry, plan.stage, plan.schedule.stores
    if plan.schedule.walk == "direct":
        return ()
    merged = 1 if geometry.src.is_in_memory and not stage else None  # The common run is one loop.
    loops, corner, length = walks.walk_rows(geometry, strip, geometry.dst, "row", merged)
    dst = Pointer("dst", geometry.dst.offset(corner))
    if not (stage or geometry.src.is_in_memory):
        return nested(loops, (ZeroRow(dst, length),))

    measured: Body = ()
    if plan.slab and plan.slab.last:
        measured = (Let(LEFT.name, plan.slab.bytes_left(corner)),)
        length = if_less(LEFT, length, LEFT, length)
    if isinstance(length, Operation):
        measured, length = (*measured, Let("row_bytes", length)), Variable("row_bytes")
    src, way = Pointer("src", geometry.src.offset(corner)), Way.MEMCPY
    if stage:
        src, way = Pointer("stage", offset_in(strip, stage.strides, corner)), Way.VECTORS
    more: tuple[Size | Pointer, ...] = ()
    if geometry.formula and geometry.updates:
        way, more = Way.CONVERTED, tuple(map(Pointer, geometry.formula.values))
    elif stores == "combined":
        way, more = Way.COMBINED, (COMBINER, walks.row_number(plan, panel, corner))
    elif stores == "nontemporal":
        way = Way.NONTEMPORAL
    return nested(
        loops, (*measured, *lookahead.paced(length), CopyRow(way, src, dst, length, more))
    )


def _buffers(plan: Plan) -> Iterator[Statement]:
    combines = plan.schedule.stores == "combined"
    if plan.stage:
        yield Buffer(("stage",), Storage.MARGINED if combines else Storage.BYTES, plan.stage.bytes)
    if combines:
        yield Buffer((COMBINER.name,), Storage.COMBINER, COMBINER_ROWS)
    if plan.packed:
        yield Buffer(("packed",), Storage.BYTES, plan.packed.bytes)
    if plan.table_entries:
        yield Buffer((ROWS,), Storage.OFFSETS, plan.table_entries)
