"""The stock kernels' tiles: matrices, short channels, and gathers by picks that are data."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Literal, NamedTuple, TypeAlias

from codegen.lower.geometry import Geometry
from codegen.lower.nest import Loop, Nest
from codegen.lower.strands import TILED_CHANNELS
from codegen.plan.tiles.choose import LOAD_COST, SHUFFLE_COST, cheapest_tile, cycles_of
from codegen.plan.tiles.tile import Tile
from codegen.plan.tiles.vector_tiles import vector_tiles
from codegen.plan.tiles.whole_lines import filling_lines, joined
from codegen.symbolic import Variable
from codegen.targets import LINE, SEGMENT, InstructionSet

FEW_CHANNELS = 4
"""Pixels have up to this many channels, which makes their tiles the commonest."""

BLOCKS = 8, 16, 32
"""The channels in a block, as in NCHW16c."""

TAPS = 9
"""A 3 x 3 filter, which most convolutions have. A matrix tile would do a quarter of it twice."""

PIXELS = 3, 6, 12
"""The bytes of three channels. These odd items get matrix tiles too, for turning images."""

COLOURS = {"bgr": (-1, 3), "bgra": (-1, 4), "rgba": (1, 4), "grey": (0, 1)}
"""The source strides of a channel and of a pixel, for bytes that are read as RGB.

A gather's vectors hold whole pixels, so half of its stores span two cache lines. These tiles store
aligned vectors.
"""

_LONG, _WIDE = Variable("rows", 1024), Variable("columns", 1024)

Form: TypeAlias = Literal["matrix", "split", "merge", "colours"]
"""A split reads one run of pixels, a merge writes one, and a change of colours does both."""


class StockTile(NamedTuple):
    """Its first loop is dense in the destination, and its second in the source."""

    form: Form
    item_bytes: int
    tile: Tile
    src_strides: tuple[int, int] = 0, 0
    """Those of a channel and of a pixel, where they are constant."""

    @property
    def joins_halves(self) -> bool:
        """Whether the halves of its result vectors are regrouped, so that it stores whole vectors.

        A vector that holds two narrow tiles side by side would be stored in two pieces. If the
        destination is one run, each piece lies next to a piece of another vector.
        """
        return self.form in ("merge", "colours") and len(self.tile.stores[0]) == 2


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
        return (LOAD_COST + SHUFFLE_COST) * (1 if self.width == SEGMENT else 2)


def gather_kinds(instructions: InstructionSet) -> Iterator[GatherKind]:
    if not (instructions.widths and instructions.shuffles_bytes):
        return
    if (widest := instructions.widths[0]) > SEGMENT:
        yield GatherKind(widest, widest, instructions.permutes_from or 4)
        yield GatherKind(2 * SEGMENT, SEGMENT, 1)
    yield GatherKind(SEGMENT, SEGMENT, 1)


def stock_tiles(instructions: InstructionSet) -> Iterator[StockTile]:
    for item, counts in TILED_CHANNELS.items():
        yield from _matrix_tiles(item, instructions)
        for channels in counts:
            yield from _channel_tiles(item, channels, instructions)
    # Items of 16 bytes need few shuffles or none. Their tile gains by storing whole vectors, and is
    # widened until it loads whole cache lines.
    tiles = (one.tile for one in _matrix_tiles(SEGMENT, instructions))
    if wide := [one for one in tiles if one.width > SEGMENT]:
        widest = max(wide, key=lambda one: one.counts)
        copies = LINE // SEGMENT // widest.counts[1]
        yield StockTile("matrix", SEGMENT, joined(widest, _matrix(SEGMENT), 1, copies))
    for item in PIXELS:
        tile = cheapest_tile(_matrix(item), instructions)
        if tile and not tile.is_scalar and tile.counts[0] == 3:
            yield StockTile("matrix", item, tile.once)
    for channel, pixel in COLOURS.values():
        tile = cheapest_tile(_of(1, (Loop(3, channel, 1), Loop(_LONG, pixel, 3))), instructions)
        if tile and not tile.is_scalar and tile.counts[0] == 3:
            yield StockTile("colours", 1, tile.once, (channel, pixel))


def _channel_tiles(item: int, channels: int, instructions: InstructionSet) -> Iterator[StockTile]:
    pixel, plane = channels * item, _LONG * item
    nests: dict[Form, tuple[Loop, Loop]] = {
        "split": (Loop(_LONG, pixel, item), Loop(channels, item, plane)),
        "merge": (Loop(channels, plane, item), Loop(_LONG, item, pixel)),
    }
    for form, loops in nests.items():
        for tile in _candidates(_of(item, loops), instructions, form == "merge" and pixel == LINE):
            if tile and not tile.is_scalar and tile.once.counts[form == "split"] == channels:
                strides = (item, pixel) if form == "split" else (0, item)
                yield StockTile(form, item, tile.once, strides)
                break


def _candidates(
    geometry: Geometry, instructions: InstructionSet, writes_lines: bool
) -> Iterator[Tile | None]:
    """Yield the tiles for a split or a merge, best first. The caller stops at one for all channels.

    The cheapest tile may take only some of the channels, which would need another loop. The next
    choice is any tile that fits the registers. Last, if each pixel of the destination is a cache
    line, several of the cheapest can fill it in turn.
    """
    yield (cheapest := cheapest_tile(geometry, instructions))
    tiles = vector_tiles(geometry, instructions)
    held = [tile for tile in tiles if len(tile.loads) < instructions.registers]
    yield from sorted(held, key=lambda tile: cycles_of(tile, instructions) / prod(tile.counts))
    if cheapest and writes_lines:
        yield filling_lines(cheapest.once, geometry)


def _matrix_tiles(item: int, instructions: InstructionSet) -> Iterator[StockTile]:
    """Yield a matrix tile for each width of vector. It stores whole vectors, to few rows.

    Wide items get a square tile too, which loads whole vectors and so needs fewer loads.
    """
    tiles = list(vector_tiles(_matrix(item), instructions))
    for width in instructions.widths:
        other = (width, width) if item >= 4 else (SEGMENT, width)
        for stored, loaded in dict.fromkeys([(width, SEGMENT), other]):
            wanted = (stored // item, loaded // item), width
            if fitting := [tile for tile in tiles if (tile.counts, tile.width) == wanted]:
                best = min(fitting, key=lambda tile: cycles_of(tile, instructions))
                yield StockTile("matrix", item, best)


def _matrix(item: int) -> Geometry:
    return _of(item, (Loop(_LONG, _WIDE * item, item), Loop(_WIDE, item, _LONG * item)))


def _of(item: int, loops: tuple[Loop, ...]) -> Geometry:
    return Geometry.of(Nest(item, loops))
