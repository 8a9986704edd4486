"""The ways to use memory that suit a nest, and when each pays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from codegen.lower.nest import Nest
from codegen.plan import crowding, tuning
from codegen.plan.conditions import AtLeast, Option, is_multiple, undecided
from codegen.plan.geometry import Geometry
from codegen.plan.prefetch import Prefetch
from codegen.plan.scalar_tiles import single_lane
from codegen.plan.schedule import Method, Stores, strip_row_bytes
from codegen.plan.streaming import streamed_from, streamed_options
from codegen.plan.tile import Tile
from codegen.symbolic import Size
from codegen.targets import Target

PREFETCHING = Method(Stores.DIRECT, src_prefetch=Prefetch.TILES, dst_prefetch=Prefetch.TILES)


def options(
    nest: Nest, geometry: Geometry, target: Target, tiles: Sequence[Tile], all_bytes: Size
) -> Iterator[Option]:
    """Ways to run the nest and when each pays, in order of preference."""
    past_cache = AtLeast(all_bytes, streamed_from(geometry, target, tiles[0]))
    fills_cache = AtLeast(all_bytes, target.shared_cache // tuning.PREFETCHED_FROM)
    leaves_core = AtLeast(all_bytes, int(target.private_cache * tuning.FAR_PREFETCHED_FROM))
    if nest.is_zeros and not nest.formula:
        yield tiles[-1], Method(Stores.ZEROS), []
    if geometry.updates:
        yield from _update_options(geometry, target, tiles, fills_cache)
    if target.widths and not nest.is_zeros:
        if undecided([past_cache]) is not None:  # these may search for a second tile
            for tile, method, conditions in streamed_options(geometry, target, tiles):
                yield tile, method, [past_cache, *conditions]
        is_cached = AtLeast(target.shared_cache // tuning.GATHERED_UP_TO, all_bytes)
        yield from _crowded_options(geometry, tiles[0], is_cached)
        prefetching = replace(PREFETCHING, is_skewed=geometry.dst.has_even_rows)
        # A conversion takes long enough over each line for a far cache to keep up.
        waits = target.has_far_cache and not geometry.formula
        yield tiles[0], prefetching, [leaves_core if waits else fills_cache]
    direct = Method(Stores.DIRECT, row=tuning.ROW if target.widths else tuning.SCALAR_ROW)
    if not (target.widths or geometry.formula or nest.is_zeros):
        yield tiles[-1], Method(Stores.ROWS), [AtLeast(geometry.shared_run, tuning.SHORT_ROW)]
        if geometry.src.lane >= tuning.SCALAR_PREFETCHED_LANE:
            yield tiles[0], replace(PREFETCHING, row=direct.row), [past_cache]
    for tile in tiles:
        yield tile, direct, []


def _crowded_options(geometry: Geometry, tile: Tile, is_cached: AtLeast) -> Iterator[Option]:
    """A side whose rows evict each other goes through the stack, a whole row at a time."""
    gathered = Method(Stores.DIRECT, gathers=tuning.GATHERED, is_skewed=geometry.dst.has_even_rows)
    row, can_gather = strip_row_bytes(geometry, gathered), crowding.can_gather(geometry, tile)
    if not geometry.is_fixed:
        if can_gather and (stride := crowding.crowding_stride(geometry, row)):
            is_crowded = is_multiple(geometry.src.strides[0], stride)
            yield tile.once, gathered, [is_cached, is_crowded]
    elif can_gather and crowding.has_crowded_loads(geometry, tile, row):
        yield tile.once, gathered, [is_cached]
        prefetching = replace(gathered, src_prefetch=Prefetch.RUNS, dst_prefetch=Prefetch.TILES)
        yield tile.once, prefetching, []
    elif not tile.is_scalar and crowding.has_crowded_stores(geometry, tile, row):
        # A tile of bytes has too many rows to ask for each time that it passes their lines.
        ahead = Prefetch.TILES if geometry.src.lane > 1 else Prefetch.NOTHING
        yield tile, Method(Stores.STAGED, src_prefetch=ahead), [is_cached]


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
