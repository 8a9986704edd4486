"""A nest's plan. Where the best schedule depends on run-time extents or on alignment, the kernel
holds a few and takes the first that applies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from codegen.lower.nest import Nest, zeros_apart
from codegen.plan import tuning
from codegen.plan.conditions import AtLeast, undecided
from codegen.plan.geometry import Geometry
from codegen.plan.methods import options
from codegen.plan.schedule import Schedule, make_schedule
from codegen.plan.tiling import choose_tiles
from codegen.symbolic import Size, total
from codegen.targets import Target


@dataclass(frozen=True)
class Choice:
    conditions: tuple[AtLeast, ...]
    schedule: Schedule


@dataclass(frozen=True)
class Plan:
    nest: Nest
    geometry: Geometry
    choices: tuple[Choice, ...]
    """The last has no conditions."""


def make_plans(nests: Sequence[Nest], target: Target) -> tuple[Plan, ...]:
    """A plan for each nest that is not empty. Together the nests are one copy."""
    all_bytes = total(nest.bytes for nest in nests)
    return tuple(plan for nest in nests for plan in _plans(nest, target, all_bytes))


@lru_cache(maxsize=256)
def _plans(nest: Nest, target: Target, all_bytes: Size) -> tuple[Plan, ...]:
    if nest.bytes == 0:
        return ()
    geometry = Geometry.of(nest)
    tiles = choose_tiles(geometry, target)
    if not tiles:
        return tuple(plan for part in zeros_apart(nest) for plan in _plans(part, target, all_bytes))
    choices = []
    for tile, method, conditions in options(nest, geometry, target, tiles, all_bytes):
        if undecided(conditions) is None:
            continue
        schedule = make_schedule(geometry, target, tile, method)
        conditions += [AtLeast(n, count) for n, count in zip(geometry.extents, tile.counts)]
        conditions += [AtLeast(tuning.MAX_STAGE, schedule.stage_bytes)]
        if schedule.gather:
            is_known = isinstance(schedule.stage_bytes + schedule.gather.bytes, int)
            room = tuning.MAX_STACK - schedule.stage_bytes if is_known else tuning.MAX_STAGE
            conditions += [AtLeast(room, schedule.gather.bytes)]
        if (left := undecided(conditions)) is not None:
            choices.append(Choice(left, schedule))
            if not left:
                break
    return (Plan(nest, geometry, tuple(choices)),)
