"""Take the options in order of preference, as far as the first that always applies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from codegen.lower.geometry import Geometry
from codegen.lower.nest import Nest, zeros_apart
from codegen.plan.options import options
from codegen.plan.strategies.conditions import AtLeast, undecided
from codegen.plan.strategies.kinds import IllegalStrategy
from codegen.plan.strategies.plan import Choice, Plan
from codegen.plan.tiles.choose import choose_tiles
from codegen.symbolic import Operation, Size, total
from codegen.targets import Target


def choose_plans(nests: Sequence[Nest], target: Target) -> tuple[Plan, ...]:
    """A plan for each nest that is not empty. Together the nests are one copy."""
    all_bytes = total(nest.bytes for nest in nests if not nest.is_alternative)
    # The ends of run-time extents are many and mostly small, so they get no code for large arrays.
    sizes = (1 if at and nest.conditions else all_bytes for at, nest in enumerate(nests))
    return tuple(plan for nest, size in zip(nests, sizes) for plan in _plans(nest, target, size))


@lru_cache(maxsize=256)
def _plans(nest: Nest, target: Target, all_bytes: Size) -> tuple[Plan, ...]:
    if nest.bytes == 0:
        return ()
    geometry = Geometry.of(nest)
    tiles = choose_tiles(geometry, target.instructions)
    if not tiles:
        return tuple(plan for part in zeros_apart(nest) for plan in _plans(part, target, all_bytes))
    # Padding leaves no scalar tile to fall back on, so shorter run-time extents get it apart.
    fits = undecided(list(map(AtLeast, geometry.extents, tiles[-1].counts))) or ()
    others: tuple[Plan, ...] = ()
    if fits and any(geometry.dst.padding):
        is_short = Operation("||", tuple(fit.failure for fit in fits))
        short = replace(nest, conditions=(*nest.conditions, is_short))
        others = tuple(plan for part in zeros_apart(short) for plan in _plans(part, target, 1))
        geometry = replace(geometry, conditions=(*nest.conditions, *(f.as_size for f in fits)))
    choices = []
    for sketch, pays in options(geometry, target, tiles, all_bytes):
        if undecided(pays) is None:
            continue
        try:
            choices.append(Choice(sketch.strategy(), tuple(pays)))
        except IllegalStrategy:
            continue
        if not choices[-1].conditions:
            break
    return Plan(tuple(choices)), *others
