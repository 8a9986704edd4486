"""The ways to use memory that suit a nest, and when each pays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TypeAlias

from codegen.lower.nest import Nest
from codegen.plan import crowding, tuning
from codegen.plan.blocking import strip_steps
from codegen.plan.geometry import Geometry
from codegen.plan.prefetch import Prefetch
from codegen.plan.scalar_tiles import single_lane
from codegen.plan.schedule import Method, Stores, strip_row_bytes
from codegen.plan.tile import Tile
from codegen.symbolic import Size, Variable, if_less, magnitude, product, typical
from codegen.targets import Target

DST_ALIGNMENT = Variable("dst_alignment", typical=tuning.LINE)
"""The largest power of two that divides the destination's address."""

PREFETCHING = Method(Stores.DIRECT, src_prefetch=Prefetch.TILES, dst_prefetch=Prefetch.TILES)


@dataclass(frozen=True)
class AtLeast:
    value: Size
    least: Size

    def implies(self, other: AtLeast) -> bool:
        margin = self.least - other.least
        return self.value == other.value and isinstance(margin, int) and margin >= 0

    def __str__(self) -> str:
        if isinstance(self.value, int):
            return f"{self.least} <= {self.value}"
        return f"{self.value} >= {self.least}"


Option: TypeAlias = tuple[Tile, Method, list[AtLeast]]


def options(
    nest: Nest, geometry: Geometry, target: Target, tiles: Sequence[Tile], all_bytes: Size
) -> Iterator[Option]:
    """Ways to run the nest and when each pays, in order of preference."""
    past_cache = AtLeast(all_bytes, target.shared_cache // tuning.STREAMED_FROM)
    fills_cache = AtLeast(all_bytes, target.shared_cache // tuning.PREFETCHED_FROM)
    if nest.is_zeros and not nest.formula:
        yield tiles[-1], Method(Stores.ZEROS), []
    if geometry.updates:
        yield from _update_options(geometry, target, tiles, fills_cache)
    if target.widths and not nest.is_zeros:
        for tile, method, conditions in _streamed_options(geometry, target, tiles):
            if _gathered_from_memory(geometry, tile, method):
                gathered = replace(method, gathers=tuning.GATHERED_FROM_MEMORY)
                yield tile.once, gathered, [past_cache, *conditions]
            yield tile, method, [past_cache, *conditions]
        is_cached = AtLeast(target.shared_cache // tuning.GATHERED_UP_TO, all_bytes)
        yield from _crowded_options(geometry, tiles[0], is_cached)
        yield tiles[0], PREFETCHING, [fills_cache]
    direct = Method(Stores.DIRECT, row=tuning.ROW if target.widths else tuning.SCALAR_ROW)
    if not (target.widths or geometry.formula or nest.is_zeros):
        yield tiles[-1], Method(Stores.ROWS), [AtLeast(geometry.shared_run, tuning.SHORT_ROW)]
        if geometry.src.lane >= tuning.SCALAR_PREFETCHED_LANE:
            yield tiles[0], replace(PREFETCHING, row=direct.row), [past_cache]
    for tile in tiles:
        yield tile, direct, []


def _streamed_options(
    geometry: Geometry, target: Target, tiles: Sequence[Tile]
) -> Iterator[Option]:
    dst = geometry.dst
    if not (any(dst.padding) or geometry.formula):
        is_long = AtLeast(geometry.shared_run, tuning.LONG_RUN)
        yield tiles[-1], Method(Stores.ROWS, target.streams, Prefetch.RUNS), [is_long]
    is_light = dst.lane >= tuning.LIGHT_SOURCE * geometry.src.lane
    staged = Method(Stores.STAGED, target.streams, Prefetch.TILES if is_light else Prefetch.RUNS)
    dst_run = product((dst.lane, *(dst.padded_extents[loop] for loop in dst.chain)))
    has_rows = AtLeast(dst_run, tuning.ROW)
    if target.streams:
        for method, conditions in _whole_line_options(geometry, staged):
            yield tiles[0], method, [has_rows, *conditions]
        staged = replace(staged, row=_ragged_row(geometry, tiles[0]))
    if target.streams and dst.lane < tuning.STREAMED_WORD:
        staged = replace(staged, dst_prefetch=Prefetch.ENDS)
    yield tiles[0], staged, [has_rows]


def _crowded_options(geometry: Geometry, tile: Tile, is_cached: AtLeast) -> Iterator[Option]:
    """A side whose rows evict each other goes through the stack, a whole row at a time."""
    gathered = Method(Stores.DIRECT, gathers=tuning.GATHERED)
    row, can_gather = strip_row_bytes(geometry, gathered), _can_gather(geometry, tile)
    if not geometry.is_fixed:
        if can_gather and (stride := crowding.crowding_stride(geometry, row)):
            is_crowded = AtLeast(0, magnitude(geometry.src.strides[0]) % stride)
            yield tile.once, gathered, [is_cached, is_crowded]
    elif can_gather and crowding.has_crowded_loads(geometry, tile, row):
        yield tile.once, gathered, [is_cached]
        prefetching = replace(gathered, src_prefetch=Prefetch.RUNS, dst_prefetch=Prefetch.TILES)
        yield tile.once, prefetching, []
    elif not tile.is_scalar and crowding.has_crowded_stores(geometry, tile, row):
        # A tile of bytes has too many rows to ask for each time that it passes their lines.
        ahead = Prefetch.TILES if geometry.src.lane > 1 else Prefetch.NOTHING
        yield tile, Method(Stores.STAGED, src_prefetch=ahead), [is_cached]


def _gathered_from_memory(geometry: Geometry, tile: Tile, method: Method) -> bool:
    return (
        geometry.is_fixed
        and geometry.src.lane <= tuning.GATHERED_LANE
        and method.stores is Stores.STAGED
        and _can_gather(geometry, tile)
        and crowding.has_crowded_loads(geometry, tile, strip_row_bytes(geometry, method))
    )


def _can_gather(geometry: Geometry, tile: Tile) -> bool:
    src = geometry.src
    has_rows = src.is_in_memory and bool(src.chain) and not any(map(src.runs_backwards, src.chain))
    return has_rows and not tile.is_scalar


def _update_options(
    geometry: Geometry, target: Target, tiles: Sequence[Tile], is_large: AtLeast
) -> Iterator[Option]:
    """Tiles overlap at the edges, and rows never do, so here it is the rows that convert."""
    single = single_lane(geometry)
    if target.widths:
        yield single, Method(Stores.ROWS), [AtLeast(geometry.shared_run, tuning.ROW)]
        both = Method(Stores.STAGED, False, Prefetch.RUNS, Prefetch.RUNS, tuning.UPDATED_ROW)
        yield tiles[0], both, [is_large]
        yield from ((tile, Method(Stores.STAGED), []) for tile in tiles if tile != single)
    yield single, Method(Stores.DIRECT), []


def _whole_line_options(
    geometry: Geometry, staged: Method
) -> Iterator[tuple[Method, list[AtLeast]]]:
    """Rows may be short where none starts inside a line, and short rows need few source rows."""
    dst = geometry.dst
    if not (geometry.src.order and dst.strides[1:]):
        return
    innermost = dst.lane * geometry.extents[0]
    if not geometry.is_fixed:
        if strip_row_bytes(geometry, staged) <= tuning.ROW:
            is_even = AtLeast(0, magnitude(dst.strides[1]) % tuning.LINE)
            run = if_less(DST_ALIGNMENT, tuning.LINE, innermost, tuning.SKEWED_FROM)
            yield replace(staged, is_skewed=True), [is_even, AtLeast(run, tuning.SKEWED_FROM)]
    elif not any(typical(n) % tuning.LINE for n in (*dst.strides[1:], dst.base)):
        short = replace(staged, row=_short_row(geometry))
        yield short, [AtLeast(DST_ALIGNMENT, tuning.LINE)]
        yield replace(short, is_skewed=True), [AtLeast(innermost, tuning.SKEWED_FROM)]


def _ragged_row(geometry: Geometry, tile: Tile) -> int:
    """Twice as long where that still reads few source rows."""
    longer = Method(Stores.STAGED, row=2 * tuning.RAGGED_ROW)
    strip = list(
        map(typical, strip_steps(geometry, tile.counts, strip_row_bytes(geometry, longer)))
    )
    source_rows = prod(strip) // geometry.src.run(strip)
    return longer.row if source_rows <= tuning.FEW_SOURCE_ROWS else tuning.RAGGED_ROW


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
