"""What the rules decide about a strategy, and the sizes and loop orders that follow from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from codegen.cached import cached_property
from codegen.lower.geometry import Geometry
from codegen.plan import tuning
from codegen.plan.strategies.blocking import Blocking, Boxes, StripShape, strip_steps
from codegen.plan.strategies.conditions import AtLeast
from codegen.plan.strategies.kinds import (
    Direct,
    IllegalStrategy,
    Prefetch,
    Rows,
    Strategy,
    Tiled,
    Writes,
)
from codegen.plan.tiles.tile import Tile
from codegen.plan.tiles.whole_lines import filling_lines
from codegen.symbolic import Size, if_less, magnitude, typical
from codegen.targets import LINE, SEGMENT, Target


@dataclass(frozen=True)
class Sketch:
    """A candidate strategy that has not been validated yet."""

    geometry: Geometry
    target: Target
    tile: Tile
    kind: type[Strategy] = Direct
    writes: Writes = Writes.CACHED
    src_prefetch: Prefetch = Prefetch.NOTHING
    dst_prefetch: Prefetch = Prefetch.NOTHING
    row: int = tuning.ROW
    """The bytes that a strip should write in one go, before allowing for the shape."""
    panel: int = 0
    """Its bytes, if not the machine's usual."""
    packs: bool = False
    may_peel: bool = False
    keeps_runs: bool = False
    """Whether a short run of the destination is taken whole, even if it is longer than `row`."""
    follows_dst: bool = False
    """Whether panels go in the destination's order, and not the source's."""
    skews: bool = False
    peels_source: bool = False

    def strategy(self) -> Strategy:
        common = self.geometry, self.target.instructions, self.blocking
        if issubclass(self.kind, Tiled):
            tiling, prefetches = (
                (self.grain, self._tile_order()),
                (self.src_prefetch, self.dst_prefetch),
            )
            return self.kind(*common, *tiling, self.writes, self.packs, *prefetches, self.skews)
        if self.kind is Rows:
            return Rows(*common, self.writes, self.src_prefetch is Prefetch.RUNS)
        return self.kind(*common)

    @property
    def is_legal(self) -> bool:
        try:
            return bool(self.strategy())
        except IllegalStrategy:
            return False

    @cached_property
    def grain(self) -> Tile:
        """With no stage, it is the tile that must write whole lines past the cache."""
        bypasses = self.kind is Direct and self.writes is Writes.NONTEMPORAL
        return filling_lines(self.tile, self.geometry) if bypasses else self.tile

    @cached_property
    def strip(self) -> tuple[Size, ...]:
        return strip_steps(self.geometry, self.strip_shape)

    @cached_property
    def strip_shape(self) -> StripShape:
        kept = tuple(map(self._kept_run, self.geometry.loops)) if self.keeps_runs else ()
        return StripShape(self.grain.counts, self._row_bytes(), kept)

    @cached_property
    def blocking(self) -> Blocking:
        geometry = self.geometry
        order = tuple(geometry.loops) if self.follows_dst else geometry.source_order
        peels = self.may_peel and 0 in geometry.dst.chain and self.is_long(0, tuning.PEELED_STRIPS)
        return Blocking(self.strip_shape, self._panel_bytes(), order, peels, self.peels_source)

    def is_long(self, loop: int, strips: int) -> bool:
        """Return whether the loop may be cut into at least so many strips."""
        extent, step = self.geometry.extents[loop], self.strip[loop]
        return step != extent and if_less(extent, strips * step, 1, 0) != 1

    @cached_property
    def boxes(self) -> Boxes:
        return Boxes.of(self.geometry, self.blocking)

    def _panel_bytes(self) -> int:
        geometry, size = self.geometry, self.panel or self.target.machine.panel
        if self.packs:
            return size
        if typical(geometry.common_run) >= SEGMENT:
            size //= tuning.WIDE_ITEM_ROWS
        if self.writes is not Writes.COMBINED:
            return size
        row_lanes = self.strip_shape.row_bytes // geometry.dst.lane
        if geometry.is_fixed:
            row_lanes = geometry.dst.run(list(map(typical, self.strip)))
        return min(size, tuning.COMBINED_ROWS * row_lanes * geometry.src.lane)

    def _kept_run(self, loop: int) -> int:
        """Return the longest destination run that a strip takes whole, for this loop.

        The write-combining buffer cannot join rows across several steps of the next loop in one
        panel. Where that loop is near in the source, a run from up to 256 source rows is therefore
        not cut.
        """
        stride = magnitude((*self.geometry.src.strides, 0)[loop + 1])
        reach = tuning.COMBINED_ROWS * typical(self.geometry.common_run)
        is_near = isinstance(stride, int) and stride < reach
        return tuning.ROW * min(self.geometry.lane, tuning.WIDE_LANE) if is_near else tuning.ROW

    def _tile_order(self) -> tuple[int, ...]:
        """The strip's longest loop leads, for least overhead."""
        geometry, counts = self.geometry, self.grain.counts
        longest, src_run = geometry.next_run, geometry.src.lane * geometry.src.run(counts)
        # Rows of a large array may evict each other, so there a source line is used up at once.
        is_near = self.packs or self.src_prefetch is not Prefetch.RUNS
        if longest is None and (src_run >= LINE or is_near):
            longest = next((n for n in geometry.loops if counts[n] != geometry.extents[n]), None)
        return tuple(sorted(geometry.source_order, key=lambda loop: loop != longest))

    def _row_bytes(self) -> int:
        geometry = self.geometry
        if not issubclass(self.kind, Tiled):
            return tuning.LONG_RUN
        if typical(geometry.common_run) >= SEGMENT:
            return tuning.WIDE_ITEM_ROWS * self.row
        # A narrower result must not mean more source rows than the prefetcher follows.
        fields = geometry.formula.dst.per_byte if geometry.formula else 1
        row = max(self.row * geometry.lane // geometry.src.lane // fields, LINE)
        return row * max(tuning.FEW_ROWS // _row_count(geometry, row), 1)


Option: TypeAlias = tuple[Sketch, list[AtLeast]]
"""A candidate, and the conditions under which it pays."""


def _row_count(geometry: Geometry, row_bytes: int) -> int:
    """About how many destination rows one source line is spread over."""
    rows = 1
    for loop in geometry.src.order:
        if abs(typical(geometry.src.strides[loop])) >= LINE:
            break
        stride = geometry.dst.strides[loop]
        if not isinstance(stride, int) or stride >= row_bytes:
            rows *= typical(geometry.extents[loop])
    return rows
