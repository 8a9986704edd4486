"""The ways to write a destination that is past the cache.

Short destination rows need few source rows, which memory serves best. But it is slow to take part
of a line, so a short row must start on a line, or be joined to the row before it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from codegen.plan import crowding, strips, tuning
from codegen.plan.conditions import DST_ALIGNMENT, AtLeast, Option, is_multiple
from codegen.plan.geometry import Geometry
from codegen.plan.prefetch import Prefetch
from codegen.plan.schedule import Method, Stores, boxes_of, strip_of, strip_row_bytes
from codegen.plan.tile import Tile
from codegen.plan.tiling import choose_tiles
from codegen.symbolic import Size, if_less, product, total, typical
from codegen.targets import Target


def streamed_from(geometry: Geometry, target: Target, tile: Tile) -> Size:
    """Sooner where the cache is far, and a strip has too many rows to prefetch, or crowded ones."""
    usual, sooner = (
        target.shared_cache // n for n in (tuning.STREAMED_FROM, tuning.PREFETCHED_FROM)
    )
    if not (target.has_far_cache and geometry.src.is_in_memory and geometry.loops):
        return usual
    strip = strip_of(geometry, tile, Method(Stores.DIRECT))
    if prod(strips.rows(side, strip) for side in (geometry.src, geometry.dst)) > tuning.CROSSINGS:
        return sooner
    return crowding.if_crowded(geometry, strip, sooner, usual)


def streamed_options(geometry: Geometry, target: Target, tiles: Sequence[Tile]) -> Iterator[Option]:
    dst = geometry.dst
    if not (any(dst.padding) or geometry.formula):
        is_long = AtLeast(geometry.shared_run, tuning.LONG_RUN)
        yield tiles[-1], Method(Stores.ROWS, target.streams, Prefetch.RUNS), [is_long]
    dst_run = product((dst.lane, *(dst.padded_extents[loop] for loop in dst.chain)))
    for tile, method, conditions in _tiled_options(geometry, target, tiles[0]):
        if _is_gathered(geometry, target, tile, method):
            gathered = replace(method, gathers=tuning.GATHERED_FROM_MEMORY)
            yield tile.once, gathered, [AtLeast(dst_run, tuning.ROW), *conditions]
        yield tile, method, [AtLeast(dst_run, tuning.ROW), *conditions]


def _tiled_options(geometry: Geometry, target: Target, tile: Tile) -> Iterator[Option]:
    is_light = geometry.dst.lane >= tuning.LIGHT_SOURCE * geometry.src.lane
    staged = Method(Stores.STAGED, target.streams, Prefetch.TILES if is_light else Prefetch.RUNS)
    if not target.streams:
        yield tile, staged, []
        return
    if geometry.src.order and geometry.loops[1:]:
        yield from _register_options(geometry, target, tile)
    tile = _narrower(tile, geometry, target)
    if geometry.src.order and geometry.loops[1:]:
        yield from _whole_line_options(geometry, target, tile, staged)
    yield tile, _with_prefetch(geometry, target, tile, _ragged(geometry, tile, staged)), []


def _register_options(geometry: Geometry, target: Target, tile: Tile) -> Iterator[Option]:
    """Vectors that are whole lines need no stage."""
    dst = geometry.dst
    if tile.width != tuning.LINE or {len(pieces) for pieces in tile.stores} != {1}:
        return
    if geometry.formula or not isinstance(geometry.shared_run, int):
        return
    known = [stride if isinstance(stride, int) else 0 for stride in dst.strides]
    offsets = [total(n * at for n, at in zip(known, store)) for (store,) in tile.stores]
    steps = [known[n] * tile.counts[n] for n in geometry.loops if tile.counts[n] != dst.extents[n]]
    first_open = [stride for stride in dst.strides if not isinstance(stride, int)][:1]
    conditions = [is_multiple(n, tuning.LINE) for n in (*offsets, *steps, *first_open, dst.base)]
    row = tuning.SHORT_ROW if geometry.shared_run <= tuning.SHORT_ROW_LANE else tuning.ROW
    method = Method(Stores.DIRECT, True, Prefetch.RUNS, row=row)
    method, on_lines = _on_lines(geometry, target, tile, method, tuning.UNSTAGED_SKEWED_BLOCKS)
    if geometry.is_fixed:
        yield tile, _with_prefetch(geometry, target, tile, method), [*conditions, on_lines]
    elif followed := strips.are_followed(geometry.src, strip_of(geometry, tile, method)):
        yield tile, replace(method, src_prefetch=Prefetch.TILES), [*conditions, on_lines, followed]


def _whole_line_options(
    geometry: Geometry, target: Target, tile: Tile, staged: Method
) -> Iterator[Option]:
    """For strides that keep all rows at the same place in their lines."""
    dst = geometry.dst
    strides = (*dst.strides[1:], dst.base) if geometry.is_fixed else dst.strides[1:2]
    if geometry.is_fixed:
        staged = replace(staged, row=_short_row(geometry))
    elif strip_row_bytes(geometry, staged) > tuning.ROW:
        return
    method, on_lines = _on_lines(geometry, target, tile, staged, tuning.SKEWED_BLOCKS)
    conditions = [*(is_multiple(stride, tuning.LINE) for stride in strides), on_lines]
    yield tile, _with_prefetch(geometry, target, tile, method), conditions


def _on_lines(
    geometry: Geometry, target: Target, tile: Tile, method: Method, blocks: int
) -> tuple[Method, AtLeast]:
    """Rows start on lines if the destination does, or if it is skewed over so many blocks."""
    method = replace(method, follows_dst=_scatters(geometry, tile, method), is_skewed=True)
    boxes, extent = boxes_of(geometry, target, tile, method), geometry.extents[0]
    shortest = tuning.SKEWED_FROM // geometry.dst.lane
    least = if_less(blocks * boxes.block[0], shortest, shortest, blocks * boxes.block[0])
    if boxes.skew == 0 or if_less(extent, least, 1, 0) == 1:
        return replace(method, is_skewed=False), AtLeast(DST_ALIGNMENT, tuning.LINE)
    if not geometry.is_fixed:
        least = if_less(DST_ALIGNMENT, tuning.LINE, least, 0)
    return method, AtLeast(extent, least)


def _ragged(geometry: Geometry, tile: Tile, staged: Method) -> Method:
    """Rows that may start anywhere in a line."""
    method = replace(staged, keeps_runs=True)
    if geometry.is_fixed:
        method = replace(method, row=tuning.SHORT_ROW)
        if strips.row_bytes(geometry.dst, strip_of(geometry, tile, method)) >= tuning.UNJOINED_ROW:
            return method
    return replace(method, joins_rows=True, follows_dst=True)


def _with_prefetch(geometry: Geometry, target: Target, tile: Tile, method: Method) -> Method:
    """Where the hardware follows the source's rows, tiles only draw their next lines nearer."""
    if target.has_far_cache and geometry.is_fixed:
        followed = strips.are_followed(geometry.src, strip_of(geometry, tile, method))
        if followed and followed.holds:
            return replace(method, src_prefetch=Prefetch.TILES)
    return method


def _short_row(geometry: Geometry) -> int:
    src, run = geometry.src, typical(geometry.shared_run)
    row_stride = typical(geometry.dst.strides[geometry.next_run or src.order[0]])
    if not 4 <= run < tuning.SEGMENT or row_stride <= tuning.ROW:
        return tuning.ROW
    if row_stride % tuning.ALIASING_STRIDE:
        return tuning.SHORT_ROW
    has_few_rows = run == 8 or run * typical(src.extents[src.order[0]]) < tuning.LINE
    is_long = run * typical(geometry.extents[0]) >= tuning.ALIASED_ROW
    return tuning.ALIASED_ROW if has_few_rows and is_long else tuning.ROW


def _scatters(geometry: Geometry, tile: Tile, method: Method) -> bool:
    """Whether blocks in source order would write to very many pages before they return to one."""
    strip, extents = strip_of(geometry, tile, method), strips.counts(geometry.extents)
    if strips.row_bytes(geometry.dst, strip) > tuning.ROW:
        return False
    if not geometry.is_fixed and method.stores is Stores.STAGED:
        return False  # its rows are too long for a guess at the extents to pay
    cut = next((n for n in geometry.loops if strip[n] != geometry.extents[n]), 0)
    before = geometry.source_order[: geometry.source_order.index(cut)]
    return prod(extents[n] for n in before if n > cut) > tuning.SCATTERED_ROWS


def _narrower(tile: Tile, geometry: Geometry, target: Target) -> Tile:
    """A conversion needs its wide vectors. A plain copy waits for memory either way."""
    loads = (tile.width // len(pieces) for pieces in tile.loads if pieces)
    if geometry.formula or max(loads, default=0) <= tuning.STAGED_LOAD:
        return tile
    widths = tuple(width for width in target.widths if width <= tuning.STAGED_LOAD)
    return next(iter(choose_tiles(geometry, replace(target, widths=widths))), tile)


def _is_gathered(geometry: Geometry, target: Target, tile: Tile, method: Method) -> bool:
    return (
        geometry.is_fixed
        and geometry.src.lane <= tuning.GATHERED_LANE
        and not (target.has_far_cache or method.joins_rows)
        and crowding.can_gather(geometry, tile)
        and crowding.has_crowded_loads(geometry, tile, strip_row_bytes(geometry, method))
    )
