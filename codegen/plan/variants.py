"""The plans beside the estimate's: those for a search to try, and those that it has chosen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from codegen.describe.measured import Measured, Settings
from codegen.describe.spacing import input_values
from codegen.lower.geometry import Geometry
from codegen.plan.options import options
from codegen.plan.sketch import Sketch
from codegen.plan.strategies.conditions import DST_ALIGNMENT, STARTS_ON_LINE, AtLeast
from codegen.plan.strategies.kinds import (
    Direct,
    IllegalStrategy,
    Prefetch,
    Rows,
    Staged,
    Writes,
    Zeros,
)
from codegen.plan.strategies.plan import Choice, Plan
from codegen.plan.tiles.choose import choose_tiles, loading_whole, other_tiles
from codegen.plan.tuning import ROW
from codegen.symbolic import Size, evaluate
from codegen.targets import KIB, LINE, Target

KINDS = {kind.__name__: kind for kind in (Direct, Staged, Rows, Zeros)}

SIZE_RANGE = 2
"""A strategy that was measured with run-time extents serves so many times more or fewer bytes."""


def with_measured(plans: Sequence[Plan], target: Target, measured: Measured) -> tuple[Plan, ...]:
    """Each nest takes its measured strategy for arrays like those that it was measured on."""
    changed = list(plans)
    for number, (plan, settings) in enumerate(zip(plans, measured.settings)):
        if settings:
            strategy = _sketch(settings, plan.geometry, target).strategy()
            first = Choice(strategy, () if measured.is_trial else _alike(plan.geometry, measured))
            others = plan.choices[-1:] if measured.is_trial else plan.choices
            changed[number] = Plan((first, *others) if first.conditions else (first,))
    return tuple(changed)


def value_of(size: Size, arrays: Measured) -> int:
    values = input_values(arrays.inputs)
    return evaluate(size, values | {DST_ALIGNMENT.name: LINE if arrays.is_aligned else 16})


class Variants:
    """One nest's, for certain arrays. Each change gives the likeliest to gain first."""

    def __init__(
        self, geometry: Geometry, target: Target, all_bytes: Size, arrays: Measured
    ) -> None:
        self._geometry, self._target, self._arrays = geometry, target, arrays
        self._tiles = other_tiles(geometry, target.instructions)
        self.estimated = next(self._estimates(all_bytes))
        self._seen = {None, self._identity(self.estimated)}

    def take(self, candidates: Iterable[Settings], count: int) -> list[Settings]:
        """Those that are legal, and whose C has not been seen."""

        def is_new(settings: Settings) -> bool:
            before = len(self._seen)
            self._seen.add(self._identity(settings))
            return len(self._seen) > before

        return list(islice(filter(is_new, candidates), count))

    def stores(self, best: Settings) -> Iterator[Settings]:
        """These need other things to change with them, as the estimate has it for other sizes."""
        for nbytes in 2**40, self._target.machine.past_cache_from - 1, 1:
            yield from islice(self._estimates(nbytes), 1 + (nbytes == 2**40))
        if self._geometry.fused:
            lines = best._replace(kind="Direct", writes="NONTEMPORAL", dst_prefetch="NOTHING")
            lines = lines._replace(tile=0, keeps_runs=False, may_peel=False, skews=True)
            yield lines._replace(fuses=not best.fuses)
        yield best._replace(kind="Direct" if best.kind == "Staged" else "Staged")

    def prefetch(self, best: Settings) -> Iterator[Settings]:
        for src in Prefetch.RUNS, Prefetch.TILES, Prefetch.NOTHING:
            for dst in (src, Prefetch.NOTHING)[best.writes != "CACHED" :]:
                yield best._replace(src_prefetch=src.name, dst_prefetch=dst.name)

    def row(self, best: Settings) -> Iterator[Settings]:
        rows = 2 * best.row, best.row // 2, 4 * best.row
        yield from (best._replace(row=row) for row in rows if row >= LINE)
        whole = loading_whole(self._geometry, self._target.instructions)
        if whole and best.writes != "CACHED":  # many rows pay only if each line is loaded once
            tile = self._tiles.index(whole)
            yield best._replace(row=max(best.row, ROW), tile=tile, peels_source=True)

    def panel(self, best: Settings) -> Iterator[Settings]:
        if best.packs or "RUNS" in (best.src_prefetch, best.dst_prefetch) or best.follows_dst:
            sizes = best.panel // 2, best.panel // 4, 2 * best.panel
            yield from (best._replace(panel=size) for size in sizes if size >= 4 * KIB)

    def order(self, best: Settings) -> Iterator[Settings]:
        yield best._replace(follows_dst=not best.follows_dst)
        yield best._replace(packs=not best.packs, panel=(128 if best.packs else 16) * KIB)
        yield best._replace(peels_source=not best.peels_source)
        if not self._arrays.is_aligned:
            yield best._replace(may_peel=not best.may_peel, skews=False)
            yield best._replace(may_peel=False, skews=True)

    def tile(self, best: Settings) -> Iterator[Settings]:
        return (best._replace(tile=number) for number in range(min(len(self._tiles), 5)))

    CHANGES = stores, prefetch, row, tile, panel, order

    def _estimates(self, all_bytes: Size) -> Iterator[Settings]:
        geometry, target = self._geometry, self._target
        tiles = choose_tiles(geometry, target.instructions)
        for sketch, pays in options(geometry, target, tiles, all_bytes):
            if self._hold(pays) and self._identity(settings := self._settings(sketch)):
                yield settings

    def _settings(self, sketch: Sketch) -> Settings:
        names = sketch.writes.name, sketch.src_prefetch.name, sketch.dst_prefetch.name
        sizes = sketch.row, sketch.panel or sketch.target.machine.panel
        flags = (
            sketch.packs,
            sketch.may_peel,
            sketch.keeps_runs,
            sketch.follows_dst,
            sketch.skews,
            sketch.peels_source,
        )
        tile = other_tiles(sketch.geometry, sketch.target.instructions).index(sketch.tile)
        fuses = bool(sketch.geometry.unfused)
        return Settings(tile, sketch.kind.__name__, *names, *sizes, *flags, fuses)

    def _identity(self, settings: Settings) -> object:
        """Equal for settings that give the same C. `None` if these arrays cannot take them."""
        try:
            strategy = _sketch(settings, self._geometry, self._target).strategy()
        except IllegalStrategy:
            return None
        boxes, order, extents = (
            strategy.boxes,
            strategy.blocking.panel_order,
            strategy.geometry.extents,
        )
        cut = tuple(loop for loop in order if boxes.panel[loop] != extents[loop])
        return (
            (*settings[:5], settings.packs, settings.skews, boxes, cut)
            if self._hold(strategy.guards)
            else None
        )

    def _hold(self, conditions: Sequence[AtLeast]) -> bool:
        return all(value_of(c.value - c.least, self._arrays) >= 0 for c in conditions)


def _sketch(settings: Settings, geometry: Geometry, target: Target) -> Sketch:
    geometry = (settings.fuses and geometry.fused) or geometry
    tiles = other_tiles(geometry, target.instructions)
    tile = tiles[min(settings.tile, len(tiles) - 1)]  # the fused geometry may have fewer
    prefetches = Prefetch[settings.src_prefetch], Prefetch[settings.dst_prefetch]
    kind, writes = KINDS[settings.kind], Writes[settings.writes]
    others: Sequence[Any] = settings[5:-1]
    return Sketch(geometry, target, tile, kind, writes, *prefetches, *others)


def _alike(geometry: Geometry, arrays: Measured) -> list[AtLeast]:
    nbytes = value_of(geometry.bytes, arrays)
    return [
        STARTS_ON_LINE
        if arrays.is_aligned
        else AtLeast(LINE // 2, DST_ALIGNMENT, "dst starts inside a line"),
        AtLeast(geometry.bytes, nbytes // SIZE_RANGE, "the arrays are like those measured"),
        AtLeast(nbytes * SIZE_RANGE, geometry.bytes),
    ]
