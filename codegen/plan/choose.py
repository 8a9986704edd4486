"""Give each nest its plans: one for each of two situations, and one for short run-time extents.

Where the copy's size is known, the situations are a destination that starts on a cache line, and
one that does not. Where the size is left to run time, they are a copy that outgrows the cache, and
one that fits. The kernel takes the first plan whose conditions hold.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from codegen.describe.copy import Copy
from codegen.lower.geometry import Geometry
from codegen.lower.loop_names import with_axis_names
from codegen.lower.nest import Nest, zeros_apart
from codegen.lower.pieces import lower
from codegen.plan.alignment import TO_LINE
from codegen.plan.legality import unmet_requirement
from codegen.plan.plan import Condition, Plan
from codegen.plan.rules import Arrays, legal_plans
from codegen.plan.schedule import ROW, Measured, Schedule
from codegen.plan.tiles.choose import TILES
from codegen.symbolic import Operation, Size, total
from codegen.targets import MIB, TARGETS, Target

Alternatives: TypeAlias = tuple[Plan, ...]
"""The plans of one nest. The last has no conditions."""


def choose_plans(
    request: Copy, target: Target, measured: Sequence[Measured] = ()
) -> tuple[Alternatives, ...]:
    nests = lower(request)
    all_bytes = total(nest.bytes for nest in nests if not nest.is_alternative)
    chosen: list[Alternatives] = []
    for at, nest in enumerate(nests):
        # A later nest with conditions is the remainder of a blocked axis, which is mostly small.
        nbytes = 1 if at and nest.conditions else all_bytes
        for geometry in _with_tiles(nest, target):
            tuned = {m.is_first: m.schedules[len(chosen)] for m in measured if m.schedules}
            plan = Plan(with_axis_names(geometry, request), target)
            chosen.append(_alternatives(plan, nbytes, tuned))
    return tuple(chosen)


def smallest_plans(request: Copy) -> tuple[Alternatives, ...]:
    """Return the plans that take the least code: a lane or a row at a time, at any size."""

    def plans(nest: Nest) -> Iterator[Plan]:
        plan = Plan(geometry := Geometry.of(nest), TARGETS["portable"], Schedule(tile="one lane"))
        has_rows = geometry.common_run != geometry.lane or nest.is_zeros
        if not plan.named_tile:
            yield from (each for part in zeros_apart(nest) for each in plans(part))
        else:
            yield plan.changed(walk="rows") if has_rows and not nest.formula else plan

    nests = lower(request, guesses=False)
    return tuple((plan,) for nest in nests if nest.bytes != 0 for plan in plans(nest))


def _with_tiles(nest: Nest, target: Target) -> Iterator[Geometry]:
    """Yield the nest. Where no tile can write its padding too, that becomes a nest of its own."""
    if nest.bytes == 0:
        return
    geometry = Geometry.of(nest)
    if TILES["any extent"](geometry, target.instructions):
        yield geometry
        return
    # A tile that writes the padding too may still serve the run-time extents that it fits.
    if (plan := Plan(geometry, target)).named_tile:
        tests = [condition.test for condition in _tile_fits(plan)]
        yield replace(geometry, conditions=(*nest.conditions, *tests))
        is_short = Operation("||", tuple(Operation("<", test.operands) for test in tests))
        nest = replace(nest, conditions=(*nest.conditions, is_short))
    for part in zeros_apart(nest):
        yield from _with_tiles(part, target)


def _alternatives(plan: Plan, nbytes: Size, tuned: dict[bool, Schedule | None]) -> Alternatives:
    def best(arrays: Arrays, is_first: bool) -> Plan:
        schedule = tuned.get(is_first)
        return replace(plan, schedule=schedule) if schedule else next(legal_plans(plan, arrays))

    if isinstance(nbytes, int):
        first, second = best(Arrays(nbytes, True), True), best(Arrays(nbytes), False)
        when = [Condition(Operation("==", (TO_LINE, 0)), "dst starts on a line")]
    else:
        least, run = plan.target.machine.past_cache_from, plan.nest.dst.run_bytes
        first, second = best(Arrays(2 * least), True), best(Arrays(1), False)
        when = _at_least(nbytes, least, f"the array has at least {least / MIB:g} MiB")
        if first.schedule.stores != "cached":
            when += _at_least(run, ROW, f"dst has runs of at least {ROW} bytes")

    plans = [replace(first, when=(*when, *_tile_fits(first)))] * (first != second)
    if fits := _tile_fits(second):
        # A padded nest has only the cheapest tile, and runs only where that fits.
        fallbacks = (plan.changed(tile=name) for name in ("any extent", "one lane", "cheapest"))
        fallback = next(one for one in fallbacks if not unmet_requirement(one))
        if fallback.tile != second.tile:
            return *plans, replace(second, when=tuple(fits)), fallback
    return *plans, second


def _tile_fits(plan: Plan) -> list[Condition]:
    sides = zip(plan.nest.extents, plan.tile.counts)
    return [test for n, count in sides if count > 1 for test in _at_least(n, count, "a tile fits")]


def _at_least(size: Size, least: int, meaning: str) -> list[Condition]:
    """Return the condition, unless the size is fixed, in which case the planner has checked it."""
    return [] if isinstance(size, int) else [Condition(Operation(">=", (size, least)), meaning)]
