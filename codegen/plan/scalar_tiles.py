"""Tiles that are plain moves, for plain C and for what no vector fits."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from codegen.plan import tuning
from codegen.plan.geometry import Geometry
from codegen.plan.tile import Tile
from codegen.symbolic import typical


def single_lane(geometry: Geometry) -> Tile:
    return _scalar_tile(geometry, 1)


def scalar_tiles(geometry: Geometry) -> Iterator[Tile]:
    if any(geometry.dst.padding):
        return
    yield single_lane(geometry)
    longest = tuning.SEGMENT if geometry.formula else tuning.MAX_SCALAR_COPY
    if (lanes := min(typical(geometry.shared_run), longest) // geometry.lane) > 1:
        # A conversion works on vectors, whose lengths are powers of two.
        yield _scalar_tile(geometry, 1 << lanes.bit_length() - 1 if geometry.formula else lanes)


def scalar_squares(geometry: Geometry) -> Iterator[Tile]:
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


def _scalar_tile(geometry: Geometry, lanes: int) -> Tile:
    cells = tuple(tuple(lane if n == 0 else 0 for n in geometry.loops) for lane in range(lanes))
    counts = tuple(at + 1 for at in cells[-1])
    return Tile(counts, lanes * geometry.lane, converted=(cells,) if geometry.formula else ())
