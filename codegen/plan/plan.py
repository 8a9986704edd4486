"""A schedule applied to one nest, with the tile, boxes and buffers that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from codegen.cached import cached_property
from codegen.describe.formula import Formula
from codegen.lower.geometry import Geometry
from codegen.plan.alignment import Slab, find_slab
from codegen.plan.boxes import Scratch, Steps, panel_steps, scratch_for, strip_steps
from codegen.plan.schedule import Schedule
from codegen.plan.tiles.choose import TILES
from codegen.plan.tiles.tile import Tile
from codegen.plan.tiles.whole_lines import filling_lines
from codegen.symbolic import Operation, Size, named
from codegen.targets import LINE, Target


class Condition(NamedTuple):
    """A test that the kernel makes before it takes a plan."""

    test: Operation
    meaning: str


@dataclass(frozen=True)
class Plan:
    nest: Geometry
    target: Target
    schedule: Schedule = Schedule()  # noqa: RUF009
    when: tuple[Condition, ...] = ()

    def changed(self, **fields: Any) -> Plan:
        """Return the plan that has these fields of its schedule replaced."""
        return replace(self, schedule=self.schedule._replace(**fields))

    @cached_property
    def named_tile(self) -> Tile | None:
        """The tile that the schedule names. A nest may have none of that kind."""
        return TILES[self.schedule.tile](self.nest, self.target.instructions)

    @cached_property
    def slab(self) -> Slab | None:
        tile = self.named_tile
        return find_slab(self.nest, tile) if tile and self.schedule.aligns else None

    @property
    def geometry(self) -> Geometry:
        """The loops as they are walked, which a slab may have fused."""
        return self.slab.geometry if self.slab else self.nest

    @cached_property
    def tile(self) -> Tile:
        """The tile that runs. If it makes non-temporal stores itself, it must fill whole lines."""
        tile = self.named_tile
        assert tile is not None
        return filling_lines(tile, self.geometry) if self.stores_from_registers else tile

    @property
    def stores_from_registers(self) -> bool:
        return self.schedule.walk == "direct" and self.schedule.stores == "nontemporal"

    @property
    def only_zeroes(self) -> bool:
        """Whether the nest is block padding that needs no conversion, and so loads nothing."""
        return not (self.nest.src.is_in_memory or self.nest.formula)

    @property
    def tile_formula(self) -> Formula | None:
        """The conversion that tiles apply. A staged update is applied later, to whole rows."""
        return None if self.nest.updates and self.stage else self.nest.formula

    @cached_property
    def lengths(self) -> tuple[Size, ...]:
        """How much of each loop the walk covers. A slab of one row leaves out its two ends."""
        extents = self.geometry.extents
        return (self.slab.covered, *extents[1:]) if self.slab and not self.slab.last else extents

    @cached_property
    def strip(self) -> Steps:
        return strip_steps(self.geometry, self.tile.counts, self.schedule)

    @cached_property
    def panel(self) -> Steps:
        usual = self.target.machine.panel
        return panel_steps(self.geometry, self.tile.counts, self.strip, self.schedule, usual)

    @cached_property
    def panel_counts(self) -> tuple[Size, ...]:
        """How many panels lie along each loop."""

        def count(loop: int) -> Size:
            step, tile = self.panel[loop], self.tile.counts[loop]
            if step == self.geometry.extents[loop]:
                return 1
            panels = (self.lengths[loop] - tile) // step + 1
            return named(f"{self.geometry.names[loop]}_panels", panels)

        return tuple(map(count, self.geometry.loops))

    @property
    def panel_order(self) -> tuple[int, ...]:
        """The loops along which panels follow each other, fastest first."""
        geometry = self.geometry
        return tuple(geometry.loops) if self.schedule.follows_dst else geometry.source_order

    @property
    def tile_order(self) -> tuple[int, ...]:
        """The loops along which a strip's tiles follow each other. The longest is innermost."""
        geometry, counts = self.geometry, self.tile.counts
        longest, src_run = geometry.next_run, geometry.src.lane * geometry.src.run(counts)
        # The rows of a large array may evict each other, so there a source line is used up at once.
        is_near = self.schedule.packs or self.schedule.src_prefetch != "panel"
        if longest is None and (src_run >= LINE or is_near):
            longest = next((n for n in geometry.loops if counts[n] != geometry.extents[n]), None)
        return tuple(sorted(geometry.source_order, key=lambda loop: loop != longest))

    @cached_property
    def stage(self) -> Scratch | None:
        """The buffer in which a strip is put together."""
        sizes = self.strip, self.tile.counts, self.lengths
        return scratch_for(self.geometry.dst, *sizes) if self.schedule.walk == "staged" else None

    @cached_property
    def packed(self) -> Scratch | None:
        """The buffer that a panel's source rows are packed into."""
        sizes = self.panel, self.tile.counts, self.lengths
        return scratch_for(self.geometry.src, *sizes) if self.schedule.packs else None

    @property
    def table_entries(self) -> int:
        """The length of the table of a panel's source offsets, for a slab of several rows."""
        is_needed = self.geometry.src.digits and not self.packed
        return self.panel[0] + self.tile.counts[0] if is_needed else 0
