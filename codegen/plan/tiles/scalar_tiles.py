"""Tiles that are plain moves, for plain C and for what no vector fits."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from codegen.lower.geometry import Geometry
from codegen.plan.tiles.tile import Tile
from codegen.plan.tiles.vector_tiles import one_byte
from codegen.symbolic import typical
from codegen.targets import SEGMENT

MAX_SCALAR_COPY = 64
"""The longest `memcpy` that compilers reliably turn into a few moves."""

SCALAR_SIDE = 4
"""With no vectors, a tile is a square of this many moves a side, which spreads its loops' cost."""

WHOLE_SCALAR_SIDE = 9
"""A square takes a loop of up to this many steps whole, such as the channels or a 3 x 3 filter."""


def scalar_tiles(geometry: Geometry) -> Iterator[Tile]:
    """Yield the tile of a single lane, and then one for a whole short run."""
    if not any(geometry.dst.padding[n] for n in geometry.loops if n not in geometry.field_loops):
        yield one_byte(geometry) if geometry.is_packed else _scalar_tile(geometry, 1)
    if geometry.is_packed or any(geometry.dst.padding):
        return
    longest = SEGMENT if geometry.formula else MAX_SCALAR_COPY
    if (lanes := min(typical(geometry.common_run), longest) // geometry.lane) > 1:
        # A conversion works on vectors, whose lengths are powers of two.
        yield _scalar_tile(geometry, 1 << lanes.bit_length() - 1 if geometry.formula else lanes)


def scalar_squares(geometry: Geometry) -> Iterator[Tile]:
    """Yield a square of single moves, along the innermost loop of each buffer."""

    def side(loop: int) -> int:
        if loop not in (0, *[n for n in geometry.src.order if geometry.extents[n] != 1][:1]):
            return 1
        extent = geometry.extents[loop]
        is_short = isinstance(extent, int) and extent <= WHOLE_SCALAR_SIDE
        return typical(extent) if is_short else SCALAR_SIDE

    if geometry.loops and geometry.common_run == geometry.lane:
        counts = tuple(map(side, geometry.loops))
        cells = tuple(cell[::-1] for cell in product(*map(range, reversed(counts))))
        yield Tile(counts, geometry.lane, moves=cells)


def _scalar_tile(geometry: Geometry, lanes: int) -> Tile:
    cells = tuple(tuple(lane if n == 0 else 0 for n in geometry.loops) for lane in range(lanes))
    counts = tuple(at + 1 for at in cells[-1])
    return Tile(counts, lanes * geometry.lane, converted=(cells,) if geometry.formula else ())
