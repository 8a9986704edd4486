"""Choose the tile. Every candidate is priced, and the cheapest wins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from math import inf, prod

from codegen.lower.geometry import Geometry
from codegen.plan.tiles.casts import lanes_at_once
from codegen.plan.tiles.scalar_tiles import scalar_squares, scalar_tiles
from codegen.plan.tiles.shuffles import Shuffle
from codegen.plan.tiles.tile import Index, Tile, moved
from codegen.plan.tiles.vector_tiles import vector_tiles
from codegen.symbolic import Size, typical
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


NARROW_VECTOR = 32
"""A wider access to unaligned memory always spans two cache lines, and is slow if both miss."""


@lru_cache(maxsize=256)
def cheapest_tile(
    geometry: Geometry, instructions: InstructionSet, fits_any_extent: bool = False
) -> Tile | None:
    """Return the cheapest tile, or `None` if no tile can write the destination's padding too.

    With `fits_any_extent`, it takes a single step of each loop whose extent is left to run time.
    """

    def fits(tile: Tile) -> bool:
        sides = zip(tile.counts, geometry.extents)
        unknown = ((count, typical(n)) for count, n in sides if not isinstance(n, int))
        return all(count <= (1 if fits_any_extent else 2 * usual) for count, usual in unknown)

    if geometry.updates and any(geometry.dst.padding):
        return None
    candidates = [*scalar_tiles(geometry), *_vector_tiles(geometry, instructions)]
    if not (instructions.widths or geometry.formula or any(geometry.dst.padding)):
        candidates += scalar_squares(geometry)
    tile = min(filter(fits, candidates), key=partial(_cost, geometry, instructions), default=None)
    return tile and _repeated(tile, geometry)


def _narrow(geometry: Geometry, instructions: InstructionSet) -> Tile | None:
    widths = tuple(width for width in instructions.widths if width <= NARROW_VECTOR)
    narrow = cheapest_tile(geometry, replace(instructions, widths=widths))
    return narrow or cheapest_tile(geometry, instructions)


def _unrepeated(geometry: Geometry, instructions: InstructionSet) -> Tile | None:
    return tile.once if (tile := cheapest_tile(geometry, instructions)) else None


def _loading_whole(geometry: Geometry, instructions: InstructionSet) -> Tile | None:
    """Return the cheapest of the tiles that load the widest vectors, each in one piece."""
    tiles = _vector_tiles(geometry, instructions)
    whole = [t for t in tiles if t.width == instructions.widths[0] and len(t.loads[0]) == 1]
    return min(whole, key=partial(_cost, geometry, instructions), default=None)


TILES: dict[str, Callable[[Geometry, InstructionSet], Tile | None]] = {
    "cheapest": cheapest_tile,
    "narrow": _narrow,
    "whole loads": _loading_whole,
    "unrepeated": _unrepeated,
    "any extent": partial(cheapest_tile, fits_any_extent=True),
    "one lane": lambda geometry, _: next(scalar_tiles(geometry), None),
}
"""The kinds of tile that a schedule may name."""


@lru_cache(maxsize=16)
def _vector_tiles(geometry: Geometry, instructions: InstructionSet) -> list[Tile]:
    return list(vector_tiles(geometry, instructions))


def _cost(geometry: Geometry, instructions: InstructionSet, tile: Tile) -> float:
    cycles = cycles_of(tile, instructions) + _conversion_cycles(tile, geometry, instructions)
    return cycles / prod(tile.counts) * _waste(tile.counts, geometry.extents)


def _repeated(tile: Tile, geometry: Geometry) -> Tile:
    """Unroll a small tile along the source's first loop that it does not finish."""
    unfinished = (n for n in geometry.source_order if tile.counts[n] != geometry.extents[n])
    loop = next(unfinished, None)
    if loop is None or tile.moves or not isinstance(extent := geometry.extents[loop], int):
        return tile
    allowed_waste = REPEAT_WASTE * _waste(tile.counts, geometry.extents)
    tile_bytes = geometry.wide_side.lane * prod(tile.counts)
    most = min(UNROLLED_BYTES // tile_bytes, MAX_REPEATS)
    for repeats in range(most, 1, -1):
        counts = moved(tile.counts, loop, (repeats - 1) * tile.counts[loop])
        if counts[loop] <= extent and _waste(counts, geometry.extents) <= allowed_waste:
            return replace(tile, counts=counts, repeats=repeats, repeated_loop=loop)
    return tile


def cycles_of(tile: Tile, instructions: InstructionSet) -> float:
    """Estimate the cycles that the tile takes when its lines are in the first-level cache."""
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
    """Each piece of a vector is converted by itself, so short pieces leave registers half used."""
    if geometry.formula is None or geometry.updates:
        return 0
    vectors = tile.stores if geometry.wide_side is geometry.dst else tile.loads
    lanes = tile.width // geometry.lane
    pieces = [len(pieces) for pieces in vectors if pieces] or [1]
    widths = (lanes_at_once(geometry.formula, instructions, lanes // count) for count in pieces)
    return CONVERSION_COST * sum(lanes * geometry.formula.src.parts / n for n in widths)


def _instruction_count(shuffle: Shuffle, segment: int, instructions: InstructionSet) -> float:
    """Return about how many instructions a compiler needs for this shuffle."""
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
    """Return the lanes moved for each lane needed. A loop's last tile overlaps the one before."""
    return prod(
        (extent + -extent % count) / extent
        for count, extent in zip(counts, extents)
        if isinstance(extent, int)
    )
