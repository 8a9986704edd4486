"""Choose the tile: the box of lanes that is loaded, shuffled in registers and stored.

Take loops in source order until they fill a vector, and the same in destination order. Their
union is a tile. Short loops are taken whole, so 3 channels or a 3 x 3 filter are nothing special,
and a run that is not a whole number of vectors ends with one that overlaps its neighbour. Every
such tile is priced, and the cheapest wins.

Most shuffles cannot cross a 16-byte segment. A wider vector then holds several tiles side by
side, one in each segment, and is loaded or stored in pieces where they are not adjacent.

Block padding counts towards filling a vector. In the source it is loaded and dropped; in the
destination it is shuffled in from vectors of zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import gcd, inf, prod
from typing import TypeAlias

from codegen.plan import tuning
from codegen.plan.casts import lanes_at_once
from codegen.plan.geometry import Geometry, Side
from codegen.plan.shuffles import Network, Shuffle, derive_network, riffle_network
from codegen.symbolic import Size, ceil_divide, typical
from codegen.targets import Target

Index: TypeAlias = tuple[int, ...]
Pieces: TypeAlias = tuple[Index, ...]
"""Where each equal part of a vector starts in memory. A vector of zeros has none."""


@dataclass(frozen=True)
class Tile:
    counts: Index
    """How many steps of each loop it covers, repeats included."""
    width: int
    """The bytes in a vector, or in the one `memcpy` of a scalar tile."""
    segment: int = 0
    """The bytes within which a shuffle moves lanes."""
    loads: tuple[Pieces, ...] = ()
    network: Network = field(default_factory=Network)
    stores: tuple[Pieces, ...] = ()
    converted: tuple[Pieces, ...] = ()
    """The index of every lane, in the loads or the stores that a conversion is applied to."""
    repeats: int = 1
    repeat_step: Index = ()
    moves: Pieces = ()
    """Where each `memcpy` starts, in a scalar tile that has several."""

    @property
    def is_scalar(self) -> bool:
        return not self.loads

    @property
    def once(self) -> Tile:
        """Without its repeats, which use up source lines and so spread over destination rows."""
        steps = self.repeat_step or (0,) * len(self.counts)
        counts = tuple(n - (self.repeats - 1) * step for n, step in zip(self.counts, steps))
        return replace(self, counts=counts, repeats=1, repeat_step=())


def choose_tiles(geometry: Geometry, target: Target) -> list[Tile]:
    """The best tile, then smaller ones for run-time extents that are too short for it.

    There is none where the destination's padding is too large for a tile, or vectors are no use.
    """

    def cost(tile: Tile) -> float:
        cycles = _cycles(tile, target) + _conversion_cycles(tile, geometry, target)
        return cycles / prod(tile.counts) * _waste(tile.counts, geometry.extents)

    def fits_more_than(tile: Tile, other: Tile) -> bool:
        return any(tile.counts[loop] < other.counts[loop] for loop in open_loops)

    if geometry.updates and any(geometry.dst.padding):
        return []
    open_loops = [loop for loop in geometry.loops if not isinstance(geometry.extents[loop], int)]
    candidates = [*_scalar_tiles(geometry), *_vector_tiles(geometry, target)]
    if not (target.widths or geometry.formula or any(geometry.dst.padding)):
        candidates += _scalar_squares(geometry)
    tiles: list[Tile] = []
    for tile in sorted(candidates, key=cost):
        if all(fits_more_than(tile, better) for better in tiles):
            tiles.append(tile)
    if open_loops and any(geometry.dst.padding):
        # With no scalar tile to fall back on, the last must fit the shortest extents that may come.
        fitting = [
            t for t in tiles if all(t.counts[n] <= typical(geometry.extents[n]) for n in open_loops)
        ]
        tiles = tiles[: tiles.index(fitting[0]) + 1] if fitting else []
    del tiles[1:-2]  # each costs compile time, and the smallest vector tile fits wherever they do
    return [_repeated(tile, geometry, tile is tiles[0] and tile is not tiles[-1]) for tile in tiles]


def single_lane(geometry: Geometry) -> Tile:
    return _scalar_tile(geometry, 1)


def _scalar_tile(geometry: Geometry, lanes: int) -> Tile:
    cells = tuple(tuple(lane if n == 0 else 0 for n in geometry.loops) for lane in range(lanes))
    counts = tuple(at + 1 for at in cells[-1])
    return Tile(counts, lanes * geometry.lane, converted=(cells,) if geometry.formula else ())


def _scalar_tiles(geometry: Geometry) -> Iterator[Tile]:
    if any(geometry.dst.padding):
        return
    yield single_lane(geometry)
    longest = tuning.SEGMENT if geometry.formula else tuning.MAX_SCALAR_COPY
    if (lanes := min(typical(geometry.shared_run), longest) // geometry.lane) > 1:
        # A conversion works on vectors, whose lengths are powers of two.
        yield _scalar_tile(geometry, 1 << lanes.bit_length() - 1 if geometry.formula else lanes)


def _scalar_squares(geometry: Geometry) -> Iterator[Tile]:
    def side(loop: int) -> int:
        if loop not in (0, *geometry.src.order[:1]):
            return 1
        extent = geometry.extents[loop]
        is_short = isinstance(extent, int) and extent <= tuning.WHOLE_SCALAR_SIDE
        return typical(extent) if is_short else tuning.SCALAR_SIDE

    if geometry.loops and geometry.shared_run == geometry.lane:
        counts = tuple(map(side, geometry.loops))
        cells = tuple(cell[::-1] for cell in product(*map(range, reversed(counts))))
        yield Tile(counts, geometry.lane, moves=cells)


def _vector_tiles(geometry: Geometry, target: Target) -> Iterator[Tile]:
    for segment in target.widths:
        lanes = segment // geometry.lane
        if not _reaches(target, geometry.lane, segment) and typical(geometry.shared_run) < segment:
            continue
        sides = geometry.src, geometry.dst
        boxes = product(*(_boxes(side.padded_extents, side.chain, lanes) for side in sides))
        for counts in dict.fromkeys(_union(geometry, src, dst) for src, dst in boxes):
            if any(prod(side.padded(counts)) > tuning.MAX_TILE_VECTORS * lanes for side in sides):
                continue
            tile = _shuffled(geometry, counts, segment)
            yield tile
            if segment == tuning.SEGMENT:
                yield from _side_by_side(tile, geometry, target)
            if not target.shuffles_bytes:
                yield from _riffled(geometry, counts, segment)


def _riffled(geometry: Geometry, counts: Index, segment: int) -> Iterator[Tile]:
    """For targets with no byte shuffle. Taking two tiles makes the number of vectors even."""
    lanes = segment // geometry.lane
    roomy = (n for n in geometry.loops if _has_room(geometry.extents[n], 2 * counts[n]))
    for sides in (counts, *(_moved(counts, loop, counts[loop]) for loop in roomy)):
        if prod(sides) <= tuning.MAX_TILE_VECTORS * lanes:
            loaded, stored = (_vectors(side, sides, lanes) for side in (geometry.src, geometry.dst))
            if not any(geometry.dst.padding) and (network := riffle_network(loaded, stored)):
                tile = _shuffled(geometry, sides, segment)
                if len(tile.loads) == len(loaded):
                    yield replace(tile, network=network)


def _union(geometry: Geometry, src: dict[int, int], dst: dict[int, int]) -> Index:
    def count(loop: int, extent: Size) -> int:
        wanted = max(src.get(loop, 1), dst.get(loop, 1))
        if isinstance(extent, int) and (wanted > extent or geometry.dst.padding[loop]):
            return extent
        return wanted

    return tuple(map(count, geometry.loops, geometry.extents))


def _shuffled(geometry: Geometry, counts: Index, segment: int) -> Tile:
    def is_data(cell: Index) -> bool:
        return all(at < count for at, count in zip(cell, counts))

    lanes = segment // geometry.lane
    loaded: list[Pieces] = []
    for vector in _vectors(geometry.src, counts, lanes):
        # One that steps back over padding may hold no data that its neighbour lacks.
        if set(filter(is_data, vector)).difference(*loaded[-1:]):
            loaded.append(vector)
    stored = _vectors(geometry.dst, counts, lanes)
    # Zeros get labels of their own, since the source's padding may hold anything. Packed in source
    # order, they are the rows that would make the tile a plain transpose.
    is_padding_alike = not (
        geometry.formula and geometry.formula.converts_padding and any(geometry.values.strides)
    )
    mixed = [vector for vector in stored if any(map(is_data, vector)) or not is_padding_alike]
    padding = sorted(
        {cell for vector in mixed for cell in vector if not is_data(cell)},
        key=lambda cell: [cell[loop] for loop in reversed(geometry.source_order)],
    )
    labels = [("zero", cell) for cell in padding]
    unused = -len(labels) % lanes if labels or mixed == stored else lanes
    labels += [(f"unused {lane}", (0,) * len(counts)) for lane in range(unused)]
    zeros = [tuple(labels[start : start + lanes]) for start in range(0, len(labels), lanes)]
    wanted = [
        tuple(cell if is_data(cell) else ("zero", cell) for cell in v) if v in mixed else zeros[0]
        for v in stored
    ]
    sources = [*loaded, *(tuple(cell for _, cell in vector) for vector in zeros)]
    converted = stored if geometry.wide_side is geometry.dst else sources
    return Tile(
        counts,
        width=segment,
        segment=segment,
        loads=(*((vector[0],) for vector in loaded), *(() for _ in zeros)),
        network=derive_network([*loaded, *zeros], wanted),
        stores=tuple((vector[0],) for vector in stored),
        converted=tuple(converted) if geometry.formula else (),
    )


def _boxes(
    extents: Sequence[Size], chain: Sequence[int], lanes: int, run: int = 1
) -> Iterator[dict[int, int]]:
    """The ways to take steps of the loops in `chain` so that `run` grows to fill a vector."""
    if run >= lanes:
        yield {}
    if not chain or run % lanes == 0 or run > tuning.MAX_TILE_VECTORS * lanes:
        return
    loop, extent = chain[0], extents[chain[0]]
    fewest, without_overlap = -(-lanes // run), lanes // gcd(run, lanes)
    for count in {fewest, without_overlap} - {1}:
        if not isinstance(extent, int) or count < extent:
            yield {loop: count}
    if isinstance(extent, int):
        for rest in _boxes(extents, chain[1:], lanes, run * extent):
            yield {loop: extent, **rest}


def _vectors(side: Side, counts: Index, lanes: int) -> list[Pieces]:
    """The tile as this side's vectors, each a tuple of the indices that its lanes hold."""
    run, counts = side.run(counts), side.padded(counts)
    order = [*side.order, *(loop for loop in range(len(counts)) if loop not in side.order)]
    cells = [(0,) * len(counts)]
    for loop in (loop for loop in order if counts[loop] > 1):
        steps = range(counts[loop])[:: -1 if side.runs_backwards(loop) else 1]
        cells = [_moved(cell, loop, step) for step in steps for cell in cells]
    starts = [min(start, run - lanes) for start in range(0, run, lanes)]
    return [
        tuple(cells[first + start : first + start + lanes])
        for first in range(0, len(cells), run)
        for start in starts
    ]


def _side_by_side(tile: Tile, geometry: Geometry, target: Target) -> Iterator[Tile]:
    """Wider tiles, made by doubling this one along either side's first loop with room for it."""

    def is_adjacent(side: Side, loop: int) -> bool:
        return side.strides[loop] * tile.counts[loop] == tile.width // geometry.lane * side.lane

    if 2 * tile.width not in target.widths:
        return
    for side in (geometry.dst, geometry.src):
        roomy = (n for n in side.order if _has_room(geometry.extents[n], 2 * tile.counts[n]))
        if (loop := next(roomy, None)) is not None:
            wider = replace(
                tile,
                counts=_moved(tile.counts, loop, tile.counts[loop]),
                width=2 * tile.width,
                loads=_doubled(tile.loads, tile, loop, is_adjacent(geometry.src, loop)),
                stores=_doubled(tile.stores, tile, loop, is_adjacent(geometry.dst, loop)),
                converted=_doubled(tile.converted, tile, loop),
            )
            yield wider
            yield from _side_by_side(wider, geometry, target)


def _doubled(
    vectors: Sequence[Pieces], tile: Tile, loop: int, is_adjacent: bool = False
) -> tuple[Pieces, ...]:
    return tuple(
        pieces
        if is_adjacent and len(pieces) == 1
        else (*pieces, *(_moved(piece, loop, tile.counts[loop]) for piece in pieces))
        for pieces in vectors
    )


def _repeated(tile: Tile, geometry: Geometry, has_fallback: bool) -> Tile:
    """Unroll a small tile along the source's first loop that it does not finish."""
    unfinished = (n for n in geometry.source_order if tile.counts[n] != geometry.extents[n])
    if (loop := next(unfinished, None)) is None:
        return tile
    extent = geometry.extents[loop]
    if tile.moves or not (isinstance(extent, int) or has_fallback):
        return tile
    allowed_waste = tuning.REPEAT_WASTE * _waste(tile.counts, geometry.extents)
    tile_bytes = geometry.wide_side.lane * prod(tile.counts)
    most = min(tuning.UNROLLED_BYTES // tile_bytes, tuning.MAX_REPEATS)
    for repeats in range(most, 1, -1):
        counts = _moved(tile.counts, loop, (repeats - 1) * tile.counts[loop])
        if counts[loop] <= typical(extent) and _waste(counts, geometry.extents) <= allowed_waste:
            step = _moved((0,) * len(counts), loop, tile.counts[loop])
            return replace(tile, counts=counts, repeats=repeats, repeat_step=step)
    return tile


def _cycles(tile: Tile, target: Target) -> float:
    if tile.is_scalar:
        whole, rest = divmod(tile.width, tuning.SEGMENT)
        moves = whole + min(rest.bit_count(), 1 if whole else 2)
        return tuning.LOOP_COST + moves * (len(tile.moves) or 1) * (
            tuning.LOAD_COST + tuning.STORE_COST
        )
    shuffles = sum(_instructions(step, tile.segment, target) for step in tile.network.shuffles)
    return (
        tuning.LOOP_COST
        + tuning.LOAD_COST * sum(map(len, tile.loads))
        + tuning.STORE_COST * sum(map(len, tile.stores))
        + tuning.SHUFFLE_COST * shuffles
        + tuning.SPILL_COST * max(sum(map(bool, tile.loads)) - target.registers, 0)
    )


def _conversion_cycles(tile: Tile, geometry: Geometry, target: Target) -> float:
    """A vector in pieces may leave the conversion less than a register's worth at a time."""
    if geometry.formula is None or geometry.updates:
        return 0
    vectors = tile.stores if geometry.wide_side is geometry.dst else tile.loads
    lanes = tile.width // geometry.lane
    pieces = [len(pieces) for pieces in vectors if pieces] or [1]
    widths = (lanes_at_once(geometry.formula, target, lanes // count) for count in pieces)
    return tuning.CONVERSION_COST * sum(lanes * geometry.formula.src.parts / n for n in widths)


def _instructions(shuffle: Shuffle, segment: int, target: Target) -> float:
    """About how many instructions a compiler needs for it."""
    lane = segment // len(shuffle.picks)
    if segment == tuning.SEGMENT and shuffle.is_interleave:
        return 1
    if target.permutes_from is not None and lane >= target.permutes_from:
        return 1.5 if lane >= 4 else 2
    if segment > tuning.SEGMENT:
        return inf
    if lane >= 4:
        return 2
    if target.shuffles_bytes:
        return 1 if shuffle.left == shuffle.right else 3
    return 3 if shuffle.is_deal else 3 * len(shuffle.picks)


def _reaches(target: Target, lane: int, segment: int) -> bool:
    """Whether the target moves such lanes anywhere within such a segment."""
    return segment == tuning.SEGMENT or lane >= (target.permutes_from or inf)


def _waste(counts: Index, extents: Sequence[Size]) -> float:
    """The work done for each unit needed, as the last tile of a loop steps back over others."""
    return prod(
        typical(ceil_divide(extent, count)) * count / extent
        for count, extent in zip(counts, extents)
        if isinstance(extent, int)
    )


def _has_room(extent: Size, count: int) -> bool:
    return not isinstance(extent, int) or count <= extent


def _moved(index: Index, loop: int, steps: int) -> Index:
    return (*index[:loop], index[loop] + steps, *index[loop + 1 :])
