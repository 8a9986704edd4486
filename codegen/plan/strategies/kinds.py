"""The four strategies, and what each requires to be correct. An illegal one cannot be built."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from codegen.cached import cached_property
from codegen.lower.geometry import Geometry
from codegen.plan.strategies.blocking import Blocking, Boxes, Scratch
from codegen.plan.strategies.conditions import AtLeast, is_multiple, undecided
from codegen.plan.tiles.tile import Tile
from codegen.symbolic import maximum, product, typical
from codegen.targets import KIB, LINE, InstructionSet

MAX_SCRATCH = 96 * KIB
"""For a stage and a packed panel together. Exported C keeps them on the stack."""

MAX_STAGE = MAX_SCRATCH // 2
"""For the stage, and for a packed panel whose size shows only at run time."""

Requirements: TypeAlias = Iterator[tuple[object, str]]
"""Each is whether it is met, and what it is."""


class IllegalStrategy(ValueError):
    pass


class Prefetch(Enum):
    """What is asked for in one buffer."""

    NOTHING = "nothing"
    RUNS = "the next panel"
    TILES = "the next strip"


class Writes(Enum):
    CACHED = ""
    NONTEMPORAL = "past the cache"
    COMBINED = "past the cache, combining the line that two rows share"


def slab_of(tile: Tile) -> range:
    """The loops through which a skewed row finds the next."""
    return range(1 + next((n for n, count in enumerate(tile.counts) if n and count > 1), 0))


@dataclass(frozen=True)
class Strategy:
    geometry: Geometry
    instructions: InstructionSet
    blocking: Blocking

    def __post_init__(self) -> None:
        for is_met, requirement in self.requires():
            if not is_met:
                raise IllegalStrategy(f"{type(self).__name__} requires {requirement}")
        if undecided(self.guards) is None:
            raise IllegalStrategy(
                f"{type(self).__name__} requires {', '.join(map(str, self.guards))}"
            )

    def requires(self) -> Requirements:
        geometry, blocking = self.geometry, self.blocking
        strip, loops = blocking.strip, list(geometry.loops)
        sizes = blocking.panel_bytes, strip.row_bytes, *strip.grain
        yield min(sizes) > 0, "positive sizes"
        yield len(strip.grain) == len(loops), "a grain for each loop"
        yield len(strip.whole_runs) in (0, len(loops)), "a whole run for each loop, or for none"
        yield sorted(blocking.panel_order) == loops, "a panel order that names each loop once"
        yield not blocking.peels or 0 in geometry.dst.chain, "rows with no gaps, to peel them"

    @cached_property
    def guards(self) -> list[AtLeast]:
        """What it requires of the extents, which may show only at run time."""
        sides = zip(self.geometry.extents, self.boxes.tile, self.boxes.steps_in_line)
        fits = (AtLeast(extent, tile + peel, "a tile fits") for extent, tile, peel in sides)
        return [*fits, *self._own_guards()]

    @cached_property
    def boxes(self) -> Boxes:
        return Boxes.of(self.geometry, self.blocking)

    def _own_guards(self) -> list[AtLeast]:
        return []

    def _requires_for(self, writes: Writes) -> Requirements:
        if writes is not Writes.CACHED:
            yield self.instructions.has_nontemporal_stores, "non-temporal stores"
            yield not self.geometry.updates, "cached stores where the destination is read"


@dataclass(frozen=True)
class Zeros(Strategy):
    """Block padding, filled row by row."""

    def requires(self) -> Requirements:
        yield from super().requires()
        yield not (self.geometry.src.is_in_memory or self.geometry.formula), "a nest of zero bytes"


@dataclass(frozen=True)
class Rows(Strategy):
    """A run that both arrays have in common is copied straight from the source."""

    writes: Writes = Writes.CACHED
    prefetches: bool = False

    def requires(self) -> Requirements:
        geometry, has_vectors = self.geometry, bool(self.instructions.widths)
        yield from super().requires()
        yield from self._requires_for(self.writes)
        yield self.writes is not Writes.COMBINED, "a stage, whose margins combining reads"
        yield geometry.src.is_in_memory, "a source in memory"
        yield geometry.common_run != geometry.lane, "a run that both arrays have in common"
        yield not any(geometry.dst.padding), "a destination with no padding"
        yield (
            not geometry.formula or (geometry.updates and has_vectors),
            "a plain copy or an update",
        )
        yield has_vectors or not self.prefetches, "more than C99, to prefetch runs"


@dataclass(frozen=True)
class Tiled(Strategy):
    """What the two strategies with tiles share."""

    tile: Tile
    tile_order: tuple[int, ...]
    """The loops that a strip's tiles follow each other along, fastest first."""
    writes: Writes = Writes.CACHED
    packs: bool = False
    """Whether each panel's source rows are first copied side by side, as in BLIS."""
    src_prefetch: Prefetch = Prefetch.NOTHING
    dst_prefetch: Prefetch = Prefetch.NOTHING
    skews: bool = False
    """Whether all boxes move to where the destination's lines start: see statements/skew.py."""

    def requires(self) -> Requirements:
        geometry, tile, widths = self.geometry, self.tile, self.instructions.widths
        src, prefetches = geometry.src, (self.src_prefetch, self.dst_prefetch)
        yield from super().requires()
        yield from self._requires_for(self.writes)
        yield tile.counts == self.blocking.strip.grain, "its tile as the grain"
        padded = (n for n in geometry.loops if geometry.dst.padding[n])
        yield all(tile.counts[n] == geometry.extents[n] for n in padded), "padded loops whole"
        if geometry.unfused:
            yield (
                tile.counts[0] <= typical(geometry.unfused.extents[0]),
                "at most one seam in a tile",
            )
            yield not any(tile.repeat_step[:1]), "no repeats across a seam"
        repeated = [loop for loop, step in enumerate(tile.repeat_step) if step]
        yield src.listed not in repeated, "no repeats across separate arrays"
        yield tile.is_scalar or tile.width in widths, "a tile in vectors that the target has"
        yield sorted(self.tile_order) == list(geometry.loops), "a tile order with each loop once"
        yield src.is_in_memory or geometry.formula, "something to load or to convert"
        yield src.is_in_memory or self.src_prefetch is Prefetch.NOTHING, "a source to prefetch"
        yield widths or Prefetch.RUNS not in prefetches, "more than C99, to prefetch runs"
        if self.packs:
            yield widths, "vectors, to copy rows"
            yield src.has_forward_rows, "source rows that run forwards, to pack them"
        if self.skews:
            yield from self._requires_for_skew()

    @cached_property
    def slab(self) -> range:
        return slab_of(self.tile)

    def _requires_for_skew(self) -> Requirements:
        geometry, counts, last = self.geometry, self.tile.counts, self.slab[-1]
        src, dst = geometry.src, geometry.dst
        yield geometry.is_plain, "a plain copy, to skew it"
        yield self.writes is Writes.NONTEMPORAL, "non-temporal stores, to skew them"
        yield self.dst_prefetch is Prefetch.NOTHING, "no prefetch past a skewed destination's end"
        yield self.boxes.peels[0] == 0, "no peel along a skew"
        yield last and {0, last} <= set(dst.chain), "a slab with no gaps"
        yield isinstance(step := src.strides[last], int) and step > 0, "a known step to wrap by"
        yield src.run(counts) == src.run((1, *counts[1:])), "no load along the destination's rows"
        merged = (n for n in self.slab[1:-1] if n in src.chain and self.boxes.panel[n] != 1)
        yield not (self.packs and any(merged)), "runs that wrap as a whole, to pack them"
        yield not any(self.tile.repeat_step[:1]), "no repeats across a row's end"
        if geometry.unfused:
            yield typical(geometry.unfused.extents[0]) * dst.lane >= LINE, "seams a line apart"

    def _skew_guards(self) -> Iterator[AtLeast]:
        geometry, slab = self.geometry, len(self.slab)
        extents, strip, strides = geometry.extents, self.boxes.strip, geometry.src.strides
        yield from (is_multiple(steps * geometry.lane, LINE) for steps in (extents[0], strip[0]))
        yield AtLeast(product(extents[:slab]), product(strip[:slab]) + 1)
        # A slab's last tile loads one step too far, which must still be within the source.
        yield AtLeast(strides[0], maximum(strides[slab - 1], 2))

    @cached_property
    def packed(self) -> Scratch | None:
        boxes = self.boxes
        return boxes.scratch(self.geometry.src, boxes.panel, "packed") if self.packs else None

    @cached_property
    def stage(self) -> Scratch | None:
        return None

    def _own_guards(self) -> list[AtLeast]:
        staged = self.stage.bytes if self.stage else 0
        guards = [AtLeast(MAX_STAGE, staged, "a strip fits its buffer")]
        if self.packed:
            is_known = isinstance(staged + self.packed.bytes, int)
            room = MAX_SCRATCH - staged if is_known else MAX_STAGE
            guards.append(AtLeast(room, self.packed.bytes, "a panel fits its buffer"))
        return [*guards, *self._skew_guards()] if self.skews else guards


@dataclass(frozen=True)
class Direct(Tiled):
    """Tiles store in place."""

    def requires(self) -> Requirements:
        geometry, tile = self.geometry, self.tile
        yield from super().requires()
        # Tiles overlap at the edges, and so may a tile's own vectors.
        is_single = tile.is_scalar and set(tile.counts) <= {1}
        yield is_single or not geometry.updates, "that each item is updated once"
        yield self.writes is not Writes.COMBINED, "a stage, whose rows are combined"
        if self.writes is Writes.NONTEMPORAL:
            is_widest = tile.width == self.instructions.widths[0]
            is_whole = is_widest and {len(pieces) for pieces in tile.stores} == {1}
            yield is_whole and not geometry.formula, "stores that are each one whole vector"
            fills_lines = geometry.dst.run(tile.once.counts) * geometry.lane % LINE == 0
            yield fills_lines or tile.width == LINE, "stores that together are whole lines"
        if self.skews:
            is_one_line = tile.counts[0] * geometry.lane == LINE
            yield is_one_line, "one line to each row, so that a slab's last can be left out"


@dataclass(frozen=True)
class Staged(Tiled):
    """Tiles put a strip together in a buffer, the stage, which is then written row by row."""

    def requires(self) -> Requirements:
        yield from super().requires()
        yield self.instructions.widths, "vectors, to copy rows"

    @cached_property
    def stage(self) -> Scratch | None:
        return self.boxes.scratch(self.geometry.dst, self.boxes.strip, "stage")
