"""A tile as C sees it: indices turned into byte offsets, and picks spread over the whole vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from codegen.plan.casts import items_per_run
from codegen.plan.geometry import Geometry
from codegen.plan.schedule import Schedule
from codegen.plan.shuffles import Shuffle
from codegen.plan.tile import Index, Pieces, Tile
from codegen.render.templates import sizes_in
from codegen.symbolic import Named, Size, Variable, symbols, total, typical
from codegen.targets import Target

WIDEST_LANE = 8
"""C has no vectors of wider items."""


@dataclass(frozen=True)
class Run:
    """Neighbouring items that are converted in one call."""

    offset: Size | None
    """Where they are on the wide side. `None` for a source of zeros."""
    values: int
    pattern: tuple[int, ...]
    """Where each item's values are, counted from `values`."""
    zeroed: tuple[range, ...] = ()
    """The bytes of its result that are block padding."""


@dataclass(frozen=True)
class Access:
    """A vector, and the offset of each of its pieces. A vector of zeros has none."""

    vector: int
    offsets: tuple[Size, ...] = ()
    runs: tuple[Run, ...] = ()
    """In place of `offsets`, where it is converted on its way."""


@dataclass(frozen=True)
class TileFunction:
    width: int
    loads: tuple[Access, ...]
    shuffles: tuple[Shuffle, ...]
    stores: tuple[Access, ...]
    repeats: int
    src_step: Size
    dst_step: Size
    value_step: Size
    streams: bool
    only_run: Run | None = None
    """What a scalar tile converts."""
    moves: tuple[tuple[Size, Size], ...] = ((0, 0),)
    """The source and destination offsets of what a scalar tile copies."""

    @property
    def parameters(self) -> list[Variable | Named]:
        return sorted(symbols(sizes_in(self)), key=str)

    @property
    def runs(self) -> list[Run]:
        in_vectors = [run for access in self.loads + self.stores for run in access.runs]
        return [self.only_run] if self.only_run else in_vectors


def tile_function(geometry: Geometry, schedule: Schedule, target: Target) -> TileFunction | None:
    if schedule.tiles is None:
        return None
    tile, dst = schedule.tile, schedule.tile_strides
    src = schedule.gather.strides if schedule.gather else geometry.src.short_strides
    function = TileFunction(
        tile.width,
        loads=_accesses(range(len(tile.loads)), tile.loads, src),
        shuffles=tuple(_in_every_segment(shuffle, tile) for shuffle in tile.network.shuffles),
        stores=_accesses(tile.network.results, tile.stores, dst),
        repeats=tile.repeats,
        src_step=_offset(tile.repeat_step, src),
        dst_step=_offset(tile.repeat_step, dst),
        value_step=_offset(tile.repeat_step, geometry.values.strides),
        streams=schedule.method.streams and schedule.rows is None,
    )
    if tile.moves:
        return replace(
            function, moves=tuple((_offset(m, src), _offset(m, dst)) for m in tile.moves)
        )
    if geometry.formula is None or schedule.converts_rows:
        return function
    if tile.is_scalar:
        return replace(function, only_run=_run(geometry, tile.converted[0], 0))
    side, strides = ("stores", dst) if geometry.wide_side is geometry.dst else ("loads", src)
    accesses = zip(getattr(function, side), tile.converted)
    converted = (_converted(geometry, target, *access, strides) for access in accesses)
    changes: dict[str, Any] = {side: tuple(converted)}
    return replace(function, **changes)


def _accesses(
    vectors: Sequence[int], places: Sequence[Pieces], strides: Sequence[Size]
) -> tuple[Access, ...]:
    return tuple(
        Access(vector, tuple(_offset(piece, strides) for piece in pieces))
        for vector, pieces in zip(vectors, places)
    )


def _converted(
    geometry: Geometry, target: Target, access: Access, cells: Pieces, strides: Sequence[Size]
) -> Access:
    assert geometry.formula is not None
    if not (access.offsets or geometry.formula.converts_padding):
        return access
    items = items_per_run(geometry.formula, target, len(cells) // (len(access.offsets) or 1))
    runs = (
        _run(
            geometry,
            cells[at : at + items],
            _offset(cells[at], strides) if access.offsets else None,
        )
        for at in range(0, len(cells), items)
    )
    return Access(access.vector, runs=tuple(runs))


def _run(geometry: Geometry, cells: Pieces, offset: Size | None) -> Run:
    values = [typical(_offset(_nearest_item(geometry, c), geometry.values.strides)) for c in cells]
    pattern = tuple(at - min(values) for at in values)
    return Run(offset, min(values), pattern, _zeroed(geometry, cells))


def _nearest_item(geometry: Geometry, cell: Index) -> Index:
    """Block padding takes the values of its axis's last step, as the tables end there."""
    return tuple(
        min(at, n - 1) if isinstance(n, int) else at for at, n in zip(cell, geometry.extents)
    )


def _zeroed(geometry: Geometry, cells: Pieces) -> tuple[range, ...]:
    """Zeros that were shuffled in before a conversion are zeros no longer."""
    dst = geometry.dst
    if geometry.wide_side is not dst or (geometry.formula and geometry.formula.converts_padding):
        return ()

    def is_padding(lane: int) -> bool:
        steps = zip(cells[lane], dst.extents, dst.padding)
        return any(padding and at >= typical(extent) for at, extent, padding in steps)

    groups = (list(lanes) for padding, lanes in groupby(range(len(cells)), is_padding) if padding)
    return tuple(range(lanes[0] * dst.lane, (lanes[-1] + 1) * dst.lane) for lanes in groups)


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
