"""Plan: decide how a nest of loops is run on a target.

The work is cut three times. Blocks fit the private cache and are shared out among threads; strips
fit the first-level cache; tiles fit the registers. With fixed extents there is one schedule of
these. With run-time extents there are a few, and the kernel takes the first that applies.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from codegen.lower import Nest
from codegen.plan import tuning
from codegen.plan.geometry import Geometry
from codegen.plan.schedule import Method, Schedule, Stores, make_schedule
from codegen.plan.tile import Tile, choose_tiles
from codegen.symbolic import Size, product
from codegen.targets import Target


@dataclass(frozen=True)
class AtLeast:
    value: Size
    least: Size

    def implies(self, other: AtLeast) -> bool:
        margin = self.least - other.least
        return self.value == other.value and isinstance(margin, int) and margin >= 0

    def __str__(self) -> str:
        if isinstance(self.value, int):
            return f"{self.least} <= {self.value}"
        return f"{self.value} >= {self.least}"


@dataclass(frozen=True)
class Choice:
    conditions: tuple[AtLeast, ...]
    schedule: Schedule


@dataclass(frozen=True)
class Plan:
    nest: Nest
    geometry: Geometry
    target: Target
    choices: tuple[Choice, ...]
    """The last has no conditions. An empty copy has none at all."""


@lru_cache(maxsize=256)
def make_plan(nest: Nest, target: Target) -> Plan:
    if nest.bytes == 0:
        return Plan(nest, Geometry.of(Nest(1, ())), target, ())
    geometry = Geometry.of(nest)
    choices = []
    for tile, method, conditions in _options(nest, geometry, target):
        if _open(conditions) is None:
            continue
        schedule = make_schedule(geometry, target, tile, method)
        conditions += [AtLeast(n, count) for n, count in zip(geometry.extents, tile.counts)]
        conditions += [AtLeast(tuning.MAX_STAGE, schedule.stage_bytes)]
        if (undecided := _open(conditions)) is not None:
            choices.append(Choice(undecided, schedule))
            if not undecided:
                break
    return Plan(nest, geometry, target, tuple(choices))


def _options(
    nest: Nest, geometry: Geometry, target: Target
) -> Iterator[tuple[Tile, Method, list[AtLeast]]]:
    """Ways to run the nest and when each pays, in order of preference."""
    tiles = choose_tiles(geometry, target)
    if target.widths:
        past_cache = AtLeast(nest.bytes, target.shared_cache // 2)
        dst_run = product((geometry.lane, *(geometry.extents[n] for n in geometry.dst.chain)))
        yield (
            tiles[-1],
            Method(Stores.ROWS, target.streams, prefetches=True),
            [past_cache, AtLeast(geometry.shared_run, tuning.LONG_RUN)],
        )
        yield (
            tiles[0],
            Method(Stores.STAGED, target.streams, prefetches=True),
            [past_cache, AtLeast(dst_run, tuning.ROW)],
        )
    for tile in tiles:
        yield tile, Method(Stores.DIRECT), []


def _open(conditions: list[AtLeast]) -> tuple[AtLeast, ...] | None:
    """The conditions that only run time can decide, or `None` if one is already false."""
    undecided: list[AtLeast] = []
    for condition in conditions:
        if isinstance(margin := condition.value - condition.least, int):
            if margin < 0:
                return None
        elif condition.least != 1 and not any(known.implies(condition) for known in undecided):
            undecided.append(condition)
    return tuple(undecided)
