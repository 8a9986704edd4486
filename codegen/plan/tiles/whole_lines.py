"""Lengthen a tile until it stores whole cache lines, as non-temporal stores must to be fast."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import product
from math import gcd

from codegen.lower.geometry import Geometry
from codegen.plan.tiles.shuffles import Network, Shuffle
from codegen.plan.tiles.tile import Pieces, Tile, moved
from codegen.targets import LINE


@lru_cache(maxsize=64)
def filling_lines(tile: Tile, geometry: Geometry) -> Tile:
    """Join copies of the tile along the destination's rows, with each line's stores together."""
    once, dst = tile.once, geometry.dst
    loop = next((n for n in dst.chain if once.counts[n] != dst.extents[n]), None)
    copies = LINE // gcd(dst.run(once.counts) * dst.lane, LINE)
    if loop is None or copies == 1 or tile.is_scalar or geometry.formula:
        return tile
    return joined(tile, geometry, loop, copies)


def joined(tile: Tile, geometry: Geometry, loop: int, copies: int) -> Tile:
    """Make one tile of several along a loop. It stores in the destination's order."""
    once, dst = tile.once, geometry.dst
    step, loads, shuffles = once.counts[loop], len(tile.loads), tile.network.shuffles

    def shifted(copy: int, pieces: Pieces) -> Pieces:
        return tuple(moved(piece, loop, copy * step) for piece in pieces)

    def renumbered(copy: int, vector: int) -> int:
        """The loads of all copies are numbered first, and then the shuffles of all."""
        if vector < loads:
            return copy * loads + vector
        return (copies - 1) * loads + copy * len(shuffles) + vector

    stores = [
        (shifted(copy, pieces), renumbered(copy, vector))
        for copy, (pieces, vector) in product(range(copies), zip(tile.stores, tile.network.results))
    ]
    stores.sort(key=lambda store: [store[0][0][n] for n in reversed(dst.order)])
    steps = (
        Shuffle(renumbered(copy, one.left), renumbered(copy, one.right), one.picks)
        for copy, one in product(range(copies), shuffles)
    )
    kept = once if tile.repeated_loop == loop else tile
    return replace(
        kept,
        counts=moved(kept.counts, loop, (copies - 1) * step),
        loads=tuple(shifted(copy, pieces) for copy, pieces in product(range(copies), tile.loads)),
        network=Network(tuple(steps), tuple(vector for _, vector in stores)),
        stores=tuple(pieces for pieces, _ in stores),
    )
