"""A strategy as statements. In full, for a staged one:

for each panel in this thread's share:
    list the next panel's runs, to be prefetched during this one
    pack the panel
    for each strip:
        for each tile: prefetch a little, then move the tile to the stage
        for each row: prefetch a little, then copy the row to the destination
fence
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from codegen.emit.tree import prefetch, skew, walks
from codegen.emit.tree.analysis import constants, defining
from codegen.emit.tree.nodes import (
    Body,
    Buffer,
    CopyRow,
    Fence,
    For,
    Function,
    If,
    Ignore,
    Let,
    Parameter,
    Pointer,
    Return,
    Statement,
    Storage,
    Way,
    ZeroRow,
)
from codegen.emit.tree.tile import TileFunctions
from codegen.emit.tree.walks import Box, nested
from codegen.plan.strategies.blocking import SRC_TO_LINE, TO_LINE, Boxes, Scratch
from codegen.plan.strategies.conditions import DST_ALIGNMENT, AtLeast
from codegen.plan.strategies.kinds import (
    MAX_STAGE,
    Direct,
    Prefetch,
    Rows,
    Strategy,
    Tiled,
    Writes,
    Zeros,
)
from codegen.symbolic import Input, Operation, Size, Variable, minimum, named, product, symbols

PART, PARTS, PANEL, LAST = map(Variable, ("part", "parts", "panel", "last"))
COMBINER = Pointer("combiner")

COMBINER_ROWS = 768
"""Each keeps a line. Further rows share the first place, which costs time and never a byte."""


def strategy_function(
    strategy: Strategy,
    tests: Sequence[AtLeast],
    suffix: str,
    parameters: tuple[Parameter, ...],
    tile_functions: TileFunctions,
) -> Function:
    """It declines the work unless `tests` hold."""
    geometry, boxes, order = strategy.geometry, strategy.boxes, strategy.blocking.panel_order
    tables = tuple(name for name, kind in parameters if kind == "table")
    panels = named("panels", product(boxes.panel_counts(geometry)))
    located, panel = walks.locate_panel(geometry, boxes, order, PANEL)
    ends: Body = ()
    if isinstance(strategy, Tiled) and strategy.skews:
        ends, strategy = (skew.slab_ends(strategy, panel),), skew.skewed(strategy)
    strip_loops, strip = walks.walk_strips(
        panel, _without_idle_strips(strategy), geometry.source_order
    )
    lookahead = prefetch.Lookahead.of(strategy, panel, PANEL, LAST)

    packing: Body = ()
    tiles: Body = ()
    if isinstance(strategy, Tiled):
        packing = _packing(strategy, panel)
        loops, corner = walks.walk_tiles(geometry, strip, boxes, strategy.tile_order)
        pointers = _tile_pointers(strategy, panel, strip, corner, tables)
        distances, requests = prefetch.by_tile(strategy, strip, corner)
        moved = lookahead.paced(product((geometry.src.lane, *boxes.tile)))
        call = tile_functions.call(strategy, f"tile{suffix}", pointers, corner)
        tiles = distances + nested(loops, (*moved, *requests, call))
    rows = () if isinstance(strategy, Direct) else _rows(strategy, panel, strip, tables, lookahead)

    work = (*located, *lookahead.listing, *packing, *nested(strip_loops, tiles + rows), *ends)
    done = Return(1 if tests else None)
    others_done: Body = ()
    if panels == 1:
        others_done = (If(Operation("!=", (PART + 1, PARTS)), (done,)),)
    else:
        first, last = (_share(panels, part) for part in (PART, PART + 1))
        work = Let(LAST.name, last), For(PANEL.name, first, LAST, 1, work)
    needed = constants(panels, work, [(test.value, test.least) for test in tests])
    for_tests = constants([(test.value, test.least) for test in tests])
    tested = [n for n in needed if isinstance(n, Input) or n in for_tests]
    failure = Operation("||", tuple(test.failure for test in tests))
    body = (
        *_measuring_lines([*boxes.peels, TO_LINE if ends else 0]),
        *defining(tested),
        *measuring_alignment(tests),
        *([If(failure, (Return(0),))] if tests else []),
        *others_done,
        *defining(n for n in needed if n not in tested),
        *_buffers(strategy),
        *lookahead.buffers,
        *work,
        *_ending(strategy),
        *([done] if tests else []),
    )
    return Function(f"for_each_panel{suffix}", "strategy", parameters, body)


def measuring_alignment(tests: Sequence[AtLeast]) -> Body:
    is_tested = DST_ALIGNMENT in symbols(test.as_size for test in tests)
    return (Let(DST_ALIGNMENT.name, Pointer("dst"), "alignment"),) * is_tested


def _measuring_lines(shifts: Sequence[Size]) -> Body:
    used, buffers = symbols(shifts, expand=True), {TO_LINE: "dst", SRC_TO_LINE: "src"}
    return tuple(Let(n.name, Pointer(of), "to_line") for n, of in buffers.items() if n in used)


def _without_idle_strips(strategy: Strategy) -> Boxes:
    """Where a loop over strips would hold only the same loop's over tiles, the two are one."""
    boxes = strategy.boxes
    if not isinstance(strategy, Direct):
        return boxes
    if Prefetch.TILES in (strategy.src_prefetch, strategy.dst_prefetch):
        return boxes
    strips = [n for n in strategy.geometry.source_order if boxes.strip[n] != boxes.panel[n]]
    tiles = [n for n in strategy.tile_order if boxes.tile[n] != boxes.strip[n]]
    if strategy.blocking.strip.row_bytes == product((strategy.geometry.dst.lane, *boxes.tile[:1])):
        # One tile fills a row, so a run-time step is more than a tile only for tiny extents.
        tiles = [n for n in tiles if isinstance(boxes.strip[n], int) or n in strips[:1]]
    if not strips or strips[:1] != tiles[-1:] or boxes.peels[strips[0]] != 0:
        return boxes
    steps = (boxes.panel[n] if n == strips[0] else step for n, step in enumerate(boxes.strip))
    return replace(boxes, strip=tuple(steps))


def _share(panels: Size, part: Size) -> Size:
    return Operation("/", (Operation("*", (panels, part)), PARTS))


def _packing(strategy: Tiled, panel: Box) -> Body:
    if not strategy.packed:
        return ()
    src = strategy.geometry.src
    loops, corner, length = walks.walk_rows(strategy.geometry, panel, src, "pack")
    packed = Pointer("packed", panel.offset(strategy.packed.strides, corner))
    return nested(
        loops, (CopyRow(Way.VECTORS, Pointer("src", src.offset(corner)), packed, length),)
    )


def _tile_pointers(
    strategy: Tiled, panel: Box, strip: Box, corner: tuple[Size, ...], tables: tuple[str, ...]
) -> tuple[Pointer, ...]:
    geometry, packed, stage = strategy.geometry, strategy.packed, strategy.stage
    src, dst = (
        Pointer(f"tile_{side.name}")
        if ahead is Prefetch.TILES
        else Pointer(side.name, side.offset(corner))
        for side, ahead in (
            (geometry.src, strategy.src_prefetch),
            (geometry.dst, strategy.dst_prefetch),
        )
    )
    values = geometry.values.offset(corner)
    varying = geometry.formula.varying if geometry.formula else ()
    return (
        Pointer("packed", panel.offset(packed.strides, corner)) if packed else src,
        Pointer("stage", strip.offset(stage.strides, corner)) if stage else dst,
        *(Pointer(table, values if table in varying else 0) for table in tables),
    )


def _rows(
    strategy: Strategy,
    panel: Box,
    strip: Box,
    tables: tuple[str, ...],
    lookahead: prefetch.Lookahead,
) -> Body:
    geometry, stage = strategy.geometry, strategy.stage if isinstance(strategy, Tiled) else None
    merged = 1 if isinstance(strategy, Rows) else None  # the common run is one loop
    loops, corner, length = walks.walk_rows(geometry, strip, geometry.dst, "row", merged)
    dst = Pointer("dst", geometry.dst.offset(corner))
    if isinstance(strategy, Tiled) and strategy.skews:
        length = minimum(length, skew.bytes_left(strategy, corner))
    measured: Body = ()
    if lookahead.cursors and isinstance(length, Operation):
        measured, length = (Let("row_bytes", length),), Variable("row_bytes")
    if isinstance(strategy, Zeros):
        return nested(loops, (ZeroRow(dst, length),))
    src = Pointer("src", geometry.src.offset(corner))
    row = CopyRow(Way.MEMCPY, src, dst, length)
    if stage:
        row = CopyRow(
            Way.VECTORS, Pointer("stage", strip.offset(stage.strides, corner)), dst, length
        )
    if geometry.updates:
        row = replace(row, way=Way.CONVERTED, more=tuple(map(Pointer, tables)))
    elif _writes(strategy) is Writes.NONTEMPORAL:
        row = replace(row, way=Way.NONTEMPORAL)
    elif _writes(strategy) is Writes.COMBINED:
        place = walks.row_number(geometry, strategy.boxes, panel, corner)
        row = replace(row, way=Way.COMBINED, more=(COMBINER, place))
    return nested(loops, (*measured, *lookahead.paced(length), row))


def _buffers(strategy: Strategy) -> Iterator[Statement]:
    def room(scratch: Scratch) -> int:
        return scratch.bytes if isinstance(scratch.bytes, int) else MAX_STAGE

    if isinstance(strategy, Zeros):
        yield Ignore((Variable("src"),))
    if not isinstance(strategy, Tiled):
        return
    combines = strategy.writes is Writes.COMBINED
    if strategy.stage:
        yield Buffer(
            ("stage",), Storage.MARGINED if combines else Storage.BYTES, room(strategy.stage)
        )
    if combines:
        yield Buffer((COMBINER.name,), Storage.COMBINER, COMBINER_ROWS)
    if strategy.packed:
        yield Buffer(("packed",), Storage.BYTES, room(strategy.packed))


def _ending(strategy: Strategy) -> Body:
    writes = _writes(strategy)
    return (
        () if writes is Writes.CACHED else (Fence(COMBINER if writes is Writes.COMBINED else None),)
    )


def _writes(strategy: Strategy) -> Writes:
    return strategy.writes if isinstance(strategy, Tiled | Rows) else Writes.CACHED
