"""Choose the tile. Every candidate is priced, and the cheapest wins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from math import inf, prod

from codegen.lower.geometry import Geometry
from codegen.plan.tiles.casts import lanes_at_once
from codegen.plan.tiles.scalar_tiles import scalar_squares, scalar_tiles, single_lane
from codegen.plan.tiles.shuffles import Shuffle
from codegen.plan.tiles.tile import Index, Tile, moved
from codegen.plan.tiles.vector_tiles import vector_tiles
from codegen.symbolic import Size, ceil_divide, typical
from codegen.targets import SEGMENT, InstructionSet

UNROLLED_BYTES = 512
"""A small tile is repeated up to this size, to spread the cost of its loop."""

MAX_REPEATS = 8
"""Further copies of a tile only lengthen the compile."""

REPEAT_WASTE = 1.07
"""Repeating a tile may add this much to the work that is done twice at the edges."""

# Rough cycles. They only rank tiles against each other.
LOAD_COST = 0.5
STORE_COST = 1.0
SHUFFLE_COST = 0.5
SPILL_COST = 1.5
LOOP_COST = 1.0
CONVERSION_COST = 2.0


def choose_tiles(geometry: Geometry, instructions: InstructionSet) -> list[Tile]:
    """The best tile, then smaller ones for run-time extents that are too short for it.

    There is none where the destination's padding is too large for a tile, or vectors are no use.
    """

    def fits_more_than(tile: Tile, other: Tile) -> bool:
        return any(tile.counts[loop] < other.counts[loop] for loop in run_time_loops)

    if geometry.updates and any(geometry.dst.padding):
        return []
    run_time_loops = [
        loop for loop in geometry.loops if not isinstance(geometry.extents[loop], int)
    ]
    candidates = [*scalar_tiles(geometry), *vector_tiles(geometry, instructions)]
    if not (instructions.widths or geometry.formula or any(geometry.dst.padding)):
        candidates += scalar_squares(geometry)
    tiles: list[Tile] = []
    for tile in sorted(candidates, key=partial(_cost, geometry, instructions)):
        if all(fits_more_than(tile, better) for better in tiles):
            tiles.append(tile)
    if run_time_loops and any(geometry.dst.padding):
        # With no scalar tile to fall back on, the last must fit the shortest extents that may come.
        fitting = [
            t
            for t in tiles
            if all(t.counts[n] <= typical(geometry.extents[n]) for n in run_time_loops)
        ]
        tiles = tiles[: tiles.index(fitting[0]) + 1] if fitting else []
    del tiles[1:-2]  # each costs compile time, and the smallest vector tile fits wherever they do
    return [_repeated(tile, geometry, tile is tiles[0] and tile is not tiles[-1]) for tile in tiles]


def narrowed(geometry: Geometry, instructions: InstructionSet, widest: int) -> Tile | None:
    """The best tile in vectors of at most so many bytes."""
    widths = tuple(width for width in instructions.widths if width <= widest)
    return next(iter(choose_tiles(geometry, replace(instructions, widths=widths))), None)


def loading_whole(geometry: Geometry, instructions: InstructionSet) -> Tile | None:
    """The best of those that load the widest vectors, each in one piece."""
    tiles = vector_tiles(geometry, instructions)
    whole = [t for t in tiles if t.width == instructions.widths[0] and len(t.loads[0]) == 1]
    return min(whole, key=partial(_cost, geometry, instructions), default=None)


@lru_cache(maxsize=16)
def other_tiles(geometry: Geometry, instructions: InstructionSet) -> list[Tile]:
    """For a search: the likeliest first, and then all that the estimate may choose."""
    widths = instructions.widths
    narrower = (replace(instructions, widths=widths[at:]) for at in range(max(len(widths), 1)))
    chosen = [choose_tiles(geometry, some) for some in narrower]
    best = [tiles[0] for tiles in chosen if tiles]
    rest = [tile for tiles in chosen for tile in tiles]
    everything = [*best[:2], loading_whole(geometry, instructions), best[0].once, *best, *rest]
    everything += [*(tile.once for tile in rest), single_lane(geometry)]
    return list(dict.fromkeys(filter(None, everything)))


def _cost(geometry: Geometry, instructions: InstructionSet, tile: Tile) -> float:
    cycles = cycles_of(tile, instructions) + _conversion_cycles(tile, geometry, instructions)
    return cycles / prod(tile.counts) * _waste(tile.counts, geometry.extents)


def _repeated(tile: Tile, geometry: Geometry, has_fallback: bool) -> Tile:
    """Unroll a small tile along the source's first loop that it does not finish."""
    unfinished = (n for n in geometry.source_order if tile.counts[n] != geometry.extents[n])
    if (loop := next(unfinished, None)) is None or loop == geometry.src.listed:
        return tile
    extent = geometry.extents[loop]
    if tile.moves or not (isinstance(extent, int) or has_fallback):
        return tile
    allowed_waste = REPEAT_WASTE * _waste(tile.counts, geometry.extents)
    tile_bytes = geometry.wide_side.lane * prod(tile.counts)
    most = min(UNROLLED_BYTES // tile_bytes, MAX_REPEATS)
    for repeats in range(most, 1, -1):
        counts = moved(tile.counts, loop, (repeats - 1) * tile.counts[loop])
        if counts[loop] <= typical(extent) and _waste(counts, geometry.extents) <= allowed_waste:
            step = moved((0,) * len(counts), loop, tile.counts[loop])
            return replace(tile, counts=counts, repeats=repeats, repeat_step=step)
    return tile


def cycles_of(tile: Tile, instructions: InstructionSet) -> float:
    if tile.is_scalar:
        whole, rest = divmod(tile.width, SEGMENT)
        moves = whole + min(rest.bit_count(), 1 if whole else 2)
        return LOOP_COST + moves * (len(tile.moves) or 1) * (LOAD_COST + STORE_COST)
    shuffles = sum(
        _instruction_count(step, tile.segment, instructions) for step in tile.network.shuffles
    )
    # A structure load or store shuffles too, about once for each vector.
    shuffles += len(tile.stores) * (tile.zips > 1) + len(tile.loads) * (tile.unzips > 1)
    return (
        LOOP_COST
        + LOAD_COST * sum(map(len, tile.loads))
        + STORE_COST * sum(map(len, tile.stores))
        + SHUFFLE_COST * shuffles
        + SPILL_COST * max(sum(map(bool, tile.loads)) - instructions.registers, 0)
    )


def _conversion_cycles(tile: Tile, geometry: Geometry, instructions: InstructionSet) -> float:
    """A vector in pieces may leave the conversion less than a register's worth at a time."""
    if geometry.formula is None or geometry.updates:
        return 0
    vectors = tile.stores if geometry.wide_side is geometry.dst else tile.loads
    lanes = tile.width // geometry.lane
    pieces = [len(pieces) for pieces in vectors if pieces] or [1]
    widths = (lanes_at_once(geometry.formula, instructions, lanes // count) for count in pieces)
    return CONVERSION_COST * sum(lanes * geometry.formula.src.parts / n for n in widths)


def _instruction_count(shuffle: Shuffle, segment: int, instructions: InstructionSet) -> float:
    """About how many instructions a compiler needs for it."""
    lane = segment // len(shuffle.picks)
    if segment == SEGMENT and shuffle.is_interleave:
        return 1
    if instructions.permutes_from is not None and lane >= instructions.permutes_from:
        return 1.5 if lane >= 4 else 2
    if segment > SEGMENT:
        return inf
    if lane >= 4:
        return 2
    if instructions.shuffles_bytes:
        return 1 if shuffle.left == shuffle.right else 3
    return 3 if shuffle.is_unzip else 3 * len(shuffle.picks)


def _waste(counts: Index, extents: Sequence[Size]) -> float:
    """The work done for each unit needed, as the last tile of a loop steps back over others."""
    return prod(
        typical(ceil_divide(extent, count)) * count / extent
        for count, extent in zip(counts, extents)
        if isinstance(extent, int)
    )
