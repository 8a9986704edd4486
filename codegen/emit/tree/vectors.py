"""A tile's shuffles and structure accesses as statements, for specialised and stock kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from codegen.emit.tree import nodes
from codegen.emit.tree.nodes import Pointer, Statement
from codegen.plan.tiles.shuffles import Shuffle
from codegen.plan.tiles.tile import Index, Tile
from codegen.symbolic import Variable
from codegen.targets import SEGMENT

WIDEST_LANE = 8
"""C has no vectors of wider items."""


def is_kept(tile: Tile, load: int) -> bool:
    """Return whether a load must be volatile. gcc would repeat it for each use, which is slow
    when it spans two cache lines."""
    uses = sum(load in (step.left, step.right) for step in tile.network.shuffles)
    return tile.width > SEGMENT and len(tile.loads[load]) == 1 and uses > 1


def shuffles_of(tile: Tile) -> Iterator[Statement]:
    for number, step in enumerate(tile.network.shuffles, len(tile.loads)):
        inputs = Variable(f"v{step.left}"), Variable(f"v{step.right}")
        yield nodes.Shuffle(f"v{number}", tile.width, *inputs, _in_every_segment(step, tile))


def structure_loads(
    tile: Tile, lane: int, place: Callable[[Index], Pointer]
) -> Iterator[Statement]:
    for first in range(0, sum(map(bool, tile.loads)), tile.unzips) if tile.unzips > 1 else ():
        names = tuple(f"v{first + way}" for way in range(tile.unzips))
        yield nodes.LoadUnzipped(names, lane, place(tile.loads[first][0]))


def structure_stores(
    tile: Tile, lane: int, place: Callable[[Index], Pointer]
) -> Iterator[Statement]:
    for first in range(0, len(tile.stores), tile.zips) if tile.zips > 1 else ():
        vectors = (Variable(f"v{n}") for n in tile.network.results[first : first + tile.zips])
        yield nodes.StoreZipped(tuple(vectors), lane, place(tile.stores[first][0]))


def _in_every_segment(shuffle: Shuffle, tile: Tile) -> tuple[int, ...]:
    """Spread the picks for one segment over the whole vector."""
    parts = max(tile.segment // len(shuffle.picks) // WIDEST_LANE, 1)
    narrow = [pick * parts + part for pick in shuffle.picks for part in range(parts)]
    lanes, segments = len(narrow), tile.width // tile.segment
    picks = (
        (pick // lanes * segments + segment) * lanes + pick % lanes
        for segment in range(segments)
        for pick in narrow
    )
    return tuple(picks)
