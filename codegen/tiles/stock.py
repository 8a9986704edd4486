"""The stock kernels' tiles: matrices of each item size, and gathers by picks that are data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.lower.geometry import Geometry
from codegen.lower.nest import Loop, Nest
from codegen.symbolic import Variable
from codegen.targets import SEGMENT, InstructionSet
from codegen.tiles.choose import LOAD_COST, SHUFFLE_COST, cycles_of
from codegen.tiles.tile import Tile
from codegen.tiles.vector_tiles import vector_tiles


class GatherKind(NamedTuple):
    """One instruction picks lanes of `lane` bytes from within each segment of a vector."""

    width: int
    segment: int
    lane: int

    @property
    def name(self) -> str:
        return f"{self.width // self.lane}x{self.lane}"

    @property
    def cycles(self) -> float:
        """For each load. A wide one mostly spans two lines, and a wide lookup needs a mask."""
        return (LOAD_COST + SHUFFLE_COST) * (1 if self.width == SEGMENT else 1.5)


def gather_kinds(instructions: InstructionSet) -> Iterator[GatherKind]:
    if not (instructions.widths and instructions.shuffles_bytes):
        return
    if (widest := instructions.widths[0]) > SEGMENT:
        yield GatherKind(widest, widest, instructions.permutes_from or 4)
        yield GatherKind(2 * SEGMENT, SEGMENT, 1)
    yield GatherKind(SEGMENT, SEGMENT, 1)


def matrix_tiles(instructions: InstructionSet) -> Iterator[tuple[int, Tile]]:
    """With its item's bytes. Each stores whole vectors, to as few rows as it can.

    Wide items get a square tile too, which halves the time on 96 x 80 float64.
    """
    rows, columns = Variable("rows", 1024), Variable("columns", 1024)
    for item in 1, 2, 4, 8:
        loops = Loop(rows, columns * item, item), Loop(columns, item, rows * item)
        tiles = list(vector_tiles(Geometry.of(Nest(item, loops)), instructions))
        for width in instructions.widths:
            for row in {SEGMENT, width if item >= 4 else SEGMENT}:
                wanted = (width // item, row // item), width
                if fitting := [tile for tile in tiles if (tile.counts, tile.width) == wanted]:
                    yield item, min(fitting, key=lambda tile: cycles_of(tile, instructions))
