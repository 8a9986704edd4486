"""A tile as C sees it: indices turned into byte offsets, and picks spread over the whole vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from codegen.plan.geometry import Geometry
from codegen.plan.schedule import Schedule
from codegen.plan.shuffles import Shuffle
from codegen.plan.tile import Index, Pieces, Tile
from codegen.render.templates import sizes_in
from codegen.symbolic import Named, Size, Variable, symbols, total

WIDEST_LANE = 8
"""C has no vectors of wider items."""


@dataclass(frozen=True)
class Access:
    """A vector, and the offset of each of its pieces. A vector of zeros has none."""

    vector: int
    offsets: tuple[Size, ...]


@dataclass(frozen=True)
class TileFunction:
    width: int
    loads: tuple[Access, ...]
    shuffles: tuple[Shuffle, ...]
    stores: tuple[Access, ...]
    repeats: int
    src_step: Size
    dst_step: Size

    @property
    def parameters(self) -> list[Variable | Named]:
        return sorted(symbols(sizes_in(self)), key=str)


@dataclass(frozen=True)
class VectorHelpers:
    """The types and helper functions that some tiles use."""

    widths: Sequence[int]
    lane_types: Sequence[tuple[int, int]] = ()
    """(width, lanes)"""
    joins: Sequence[int] = ()
    """Widths that are put together from two halves."""
    splits: Sequence[tuple[int, int]] = ()
    """(width, pieces) of vectors that are stored in pieces."""

    @classmethod
    def of(cls, tiles: Sequence[TileFunction]) -> VectorHelpers:
        loads = {
            (tile.width, len(load.offsets)) for tile in tiles for load in tile.loads if load.offsets
        }
        stores = {(tile.width, len(store.offsets)) for tile in tiles for store in tile.stores}
        joins = {width >> n for width, pieces in loads for n in range(pieces.bit_length() - 1)}
        widths = {width // part for width, pieces in loads | stores for part in (1, pieces)}
        return cls(
            sorted(widths | joins),
            sorted({(tile.width, len(step.picks)) for tile in tiles for step in tile.shuffles}),
            sorted(joins),
            sorted((width, pieces) for width, pieces in stores if pieces > 1),
        )


def tile_function(geometry: Geometry, schedule: Schedule) -> TileFunction | None:
    if schedule.tiles is None:
        return None
    tile, src, dst = schedule.tile, geometry.src.short_strides, schedule.tile_strides
    return TileFunction(
        tile.width,
        loads=_accesses(range(len(tile.loads)), tile.loads, src),
        shuffles=tuple(_in_every_segment(shuffle, tile) for shuffle in tile.network.shuffles),
        stores=_accesses(tile.network.results, tile.stores, dst),
        repeats=tile.repeats,
        src_step=_offset(tile.repeat_step, src),
        dst_step=_offset(tile.repeat_step, dst),
    )


def _accesses(
    vectors: Sequence[int], places: Sequence[Pieces], strides: Sequence[Size]
) -> tuple[Access, ...]:
    return tuple(
        Access(vector, tuple(_offset(piece, strides) for piece in pieces))
        for vector, pieces in zip(vectors, places)
    )


def _offset(index: Index, strides: Sequence[Size]) -> Size:
    return total(stride * at for stride, at in zip(strides, index))


def _in_every_segment(shuffle: Shuffle, tile: Tile) -> Shuffle:
    parts = max(tile.segment // len(shuffle.picks) // WIDEST_LANE, 1)
    narrow = [pick * parts + part for pick in shuffle.picks for part in range(parts)]
    lanes, segments = len(narrow), tile.width // tile.segment
    picks = (
        (pick // lanes * segments + segment) * lanes + pick % lanes
        for segment in range(segments)
        for pick in narrow
    )
    return Shuffle(shuffle.left, shuffle.right, tuple(picks))
