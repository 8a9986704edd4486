"""The tiles that a nest could be cut into on a target with vectors.

Take loops in source order until they fill a vector, and the same in destination order. Their
union is a tile. Short loops are taken whole, so 3 channels or a 3 x 3 filter are nothing special,
and a run that is not a whole number of vectors ends with one that overlaps its neighbour.

Most shuffles cannot cross a 16-byte segment. A wider vector then holds several tiles side by
side, one in each segment, and is loaded or stored in pieces where they are not adjacent.

Block padding counts towards filling a vector. In the source it is loaded and dropped; in the
destination it is shuffled in from vectors of zeros. A view's gaps are dropped likewise, but a run's
loads stay between its first item and its last.

NEON's structure loads unzip 2 to 4 channels as they go, and its stores zip them. The shuffles then
start from the unzipped vectors or end at them, and mostly none is left.

Packed bytes are loaded once for each of their fields, as if broadcast, and stored likewise. So the
shuffles see one item to a lane, and only the first or the last step knows of the packing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import gcd, inf, prod

from codegen.lower.geometry import Geometry, Side
from codegen.plan.tiles.shuffles import derive_network, zip_network
from codegen.plan.tiles.tile import Index, Pieces, Tile, may_reach, moved
from codegen.symbolic import Size, typical
from codegen.targets import SEGMENT, InstructionSet

MAX_TILE_VECTORS = 32
"""A larger tile spills more than it saves, and is slow to compile."""

STRUCTURE_CHANNELS = range(2, 5)

WIDEST_STRUCTURE_LANE = 4
"""32-bit Arm has no structure loads of wider lanes."""


def vector_tiles(geometry: Geometry, instructions: InstructionSet) -> Iterator[Tile]:
    fields = prod(typical(geometry.extents[loop]) for loop in geometry.field_loops)
    for segment in instructions.widths:
        lanes = segment // geometry.lane
        # A wider segment needs an instruction that permutes all of it, or else nothing to shuffle.
        permutes = segment == SEGMENT or geometry.lane >= (instructions.permutes_from or inf)
        if not permutes and typical(geometry.common_run) < segment:
            continue
        sides = geometry.src, geometry.dst
        boxes = product(*(_filling_boxes(side, lanes) for side in sides))
        for counts in dict.fromkeys(_union(geometry, src, dst) for src, dst in boxes):
            if max(prod(side.padded(counts)) for side in sides) > MAX_TILE_VECTORS * lanes * fields:
                continue
            if geometry.src.run(counts) - geometry.src.gap(counts) < lanes:
                continue
            tile = _shuffled(geometry, counts, segment)
            yield tile
            if instructions.has_structures:
                yield from _structured(geometry, counts)
            if segment == SEGMENT:
                yield from _side_by_side(tile, geometry, instructions)
            if not (instructions.shuffles_bytes or any(geometry.dst.padding)):
                yield from _zipped(geometry, counts, segment)


def one_byte(geometry: Geometry) -> Tile:
    """Return the smallest tile that packs or unpacks: one byte, as vectors of one lane."""
    counts = (
        typical(n) if at in geometry.field_loops else 1 for at, n in enumerate(geometry.extents)
    )
    return _shuffled(geometry, tuple(counts), 1)


def _zipped(geometry: Geometry, counts: Index, segment: int) -> Iterator[Tile]:
    """Yield tiles that use only zips or unzips, for a target with no byte shuffle, such as SSE2.

    Those need an even number of vectors, so the box is also tried at twice its size.
    """
    lanes = segment // geometry.lane
    roomy = (n for n in geometry.loops if may_reach(geometry.extents[n], 2 * counts[n]))
    for sides in (counts, *(moved(counts, loop, counts[loop]) for loop in roomy)):
        if prod(sides) <= MAX_TILE_VECTORS * lanes:
            loaded, stored = (_vectors(side, sides, lanes) for side in (geometry.src, geometry.dst))
            if network := zip_network(loaded, stored):
                tile = _shuffled(geometry, sides, segment)
                if len(tile.loads) == len(loaded):
                    yield replace(tile, network=network)


def _structured(geometry: Geometry, counts: Index) -> Iterator[Tile]:
    """Yield the tiles that use NEON's structure loads, or its structure stores."""

    def channels(side: Side) -> int:
        is_converted = geometry.formula and side is geometry.wide_side
        if is_converted or side.has_gaps or not (side.chain and side.is_in_memory):
            return 1
        count = side.padded(counts)[side.chain[0]]
        is_whole = count == side.padded_extents[side.chain[0]]
        fills_vectors = side.run(counts) * geometry.lane % (count * SEGMENT) == 0
        return count if count in STRUCTURE_CHANNELS and is_whole and fills_vectors else 1

    if geometry.lane <= WIDEST_STRUCTURE_LANE and not geometry.is_packed:
        if (unzips := channels(geometry.src)) > 1:
            yield _shuffled(geometry, counts, SEGMENT, unzips=unzips)
        if (zips := channels(geometry.dst)) > 1:
            yield _shuffled(geometry, counts, SEGMENT, zips=zips)


def _unzipped(vectors: list[Pieces], ways: int) -> list[Pieces]:
    """Deal the lanes of every `ways` vectors out among them in turn, as a structure load does."""
    runs = (sum(vectors[at : at + ways], ()) for at in range(0, len(vectors), ways))
    return [run[way::ways] for run in runs for way in range(ways)]


def _union(geometry: Geometry, src: dict[int, int], dst: dict[int, int]) -> Index:
    """Return the smallest box around both. It takes whole any loop with padding or fields."""

    def count(loop: int, extent: Size) -> int:
        wanted = max(src.get(loop, 1), dst.get(loop, 1))
        is_whole = geometry.dst.padding[loop] or loop in geometry.field_loops
        if isinstance(extent, int) and (wanted > extent or is_whole):
            return extent
        return wanted

    return tuple(map(count, geometry.loops, geometry.extents))


def _shuffled(
    geometry: Geometry, counts: Index, segment: int, unzips: int = 1, zips: int = 1
) -> Tile:
    """Return the tile for this box, with the shuffles that turn its loads into its stores."""

    def is_data(cell: Index) -> bool:
        return all(at < count for at, count in zip(cell, counts))

    def as_loaded(cell: Index) -> Index:
        """All steps of a broadcast loop share the first one's load, unless they are converted."""
        strides = geometry.src.strides
        return cell if geometry.formula else tuple(n if s else 0 for n, s in zip(cell, strides))

    lanes = segment // geometry.lane
    loaded: list[Pieces] = []
    for vector in _unzipped(_vectors(geometry.src, counts, lanes), unzips):
        # A run's last vector overlaps the one before. Skip it if all that it adds is padding.
        adds_data = unzips > 1 or set(filter(is_data, vector)).difference(*loaded[-1:])
        if adds_data and as_loaded(vector[0]) == vector[0]:
            loaded.append(vector)
    stored = _unzipped(_vectors(geometry.dst, counts, lanes), zips)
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
        tuple(as_loaded(cell) if is_data(cell) else ("zero", cell) for cell in vector)
        if vector in mixed
        else zeros[0]
        for vector in stored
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
        unzips=unzips,
        zips=zips,
    )


def _filling_boxes(side: Side, lanes: int) -> Iterator[dict[int, int]]:
    """Yield the boxes whose runs on this side fill a vector, as steps for each loop.

    A run may not load the gap after its last item, so with gaps two vectors' worth is tried too.
    """
    for vectors in range(1, 2 + side.has_gaps):
        yield from _boxes(side.padded_extents, side.chain, vectors * lanes)


def _boxes(
    extents: Sequence[Size], chain: Sequence[int], lanes: int, run: int = 1
) -> Iterator[dict[int, int]]:
    """Yield the ways to take steps of the loops in `chain` so that `run` grows to fill a vector."""
    if run >= lanes:
        yield {}
    if not chain or run % lanes == 0 or run > MAX_TILE_VECTORS * lanes:
        return
    loop, extent = chain[0], extents[chain[0]]
    fewest, without_overlap = -(-lanes // run), lanes // gcd(run, lanes)
    for count in {fewest, without_overlap} - {1}:
        if may_reach(extent, count + 1):
            yield {loop: count}
    if isinstance(extent, int):
        for rest in _boxes(extents, chain[1:], lanes, run * extent):
            yield {loop: extent, **rest}


def _vectors(side: Side, counts: Index, lanes: int) -> list[Pieces]:
    """Cut the box into this side's vectors. Each is a tuple of the indices that its lanes hold."""
    run, gap, counts = side.run(counts), side.gap(counts), side.padded(counts)
    order = [*side.order, *(loop for loop in range(len(counts)) if loop not in side.order)]
    cells = [(0,) * len(counts)]
    for loop in (loop for loop in order if counts[loop] > 1):
        steps = range(counts[loop])[:: -1 if side.runs_backwards(loop) else 1]
        cells = [moved(cell, loop, step) for step in steps for cell in cells]
    lead = gap if gap and side.runs_backwards(side.order[0]) else 0
    starts = [lead + min(start, run - gap - lanes) for start in range(0, run - gap, lanes)]
    return [
        tuple(cells[first + start : first + start + lanes])
        for first in range(0, len(cells), run)
        for start in starts
    ]


def _side_by_side(tile: Tile, geometry: Geometry, instructions: InstructionSet) -> Iterator[Tile]:
    """Yield tiles of wider vectors, by doubling this one along either side's first roomy loop."""

    def is_adjacent(side: Side, loop: int) -> bool:
        return side.strides[loop] * tile.counts[loop] == tile.width // geometry.lane * side.lane

    if 2 * tile.width not in instructions.widths:
        return
    for side in (geometry.dst, geometry.src):
        roomy = (n for n in side.order if may_reach(geometry.extents[n], 2 * tile.counts[n]))
        if (loop := next(roomy, None)) is not None:
            wider = replace(
                tile,
                counts=moved(tile.counts, loop, tile.counts[loop]),
                width=2 * tile.width,
                loads=_doubled(tile.loads, tile, loop, is_adjacent(geometry.src, loop)),
                stores=_doubled(tile.stores, tile, loop, is_adjacent(geometry.dst, loop)),
                converted=_doubled(tile.converted, tile, loop),
            )
            yield wider
            yield from _side_by_side(wider, geometry, instructions)


def _doubled(
    vectors: Sequence[Pieces], tile: Tile, loop: int, is_adjacent: bool = False
) -> tuple[Pieces, ...]:
    return tuple(
        pieces
        if is_adjacent and len(pieces) == 1
        else (*pieces, *(moved(piece, loop, tile.counts[loop]) for piece in pieces))
        for pieces in vectors
    )
