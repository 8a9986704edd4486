"""Say in words what a plan does: in full for `kernel.plan`, in short for the head of the C."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from codegen.lower.geometry import Geometry
from codegen.plan.choose import Alternatives
from codegen.plan.plan import Plan
from codegen.symbolic import product
from codegen.targets import Target

_WALKS = {
    "direct": "stored in place",
    "staged": "staged a strip at a time, then written row by row",
    "rows": "copied straight from the source",
}
_STORES = {
    "nontemporal": "past the cache",
    "combined": "past the cache, combining the line that two rows share",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    """A plan, to be printed. The wording is for people and may change."""

    _nests: tuple[Alternatives, ...]
    _target: Target
    _is_measured: bool

    def __repr__(self) -> str:
        nests = "\n\n".join("\n".join(_lines(plans)) for plans in self._nests)
        origin = "measured on this machine" if self._is_measured else "estimated"
        nothing = "loops    none: there is nothing to copy"
        return f"target   {self._target.name}\nplan     {origin}\n{nests or nothing}"


def summary(nests: Sequence[Alternatives]) -> Iterator[str]:
    """Yield the sentences for the head of the C. Schedules have the numbers of their functions."""
    if not nests:
        yield "Nothing to copy."
    numbers, is_numbered = count(1), sum(map(len, nests)) > 1
    for plans in nests:
        geometry = plans[0].nest
        loops = " x ".join(_extent(geometry, n) for n in reversed(geometry.loops)) or "1"
        subject = "One part merges to" if nests[1:] else "Merged to"
        rule = " The first schedule that applies is taken:" * (len(plans) > 1)
        yield f"{subject} {loops} lanes of {geometry.lane} byte{'s' * (geometry.lane > 1)}.{rule}"
        for plan in plans:
            sides = " x ".join(str(n) for n in plan.tile.counts[::-1] if n != 1)
            tiles = _tile(plan, f"tiles of {sides}" if sides else "one lane at a time")
            text = f"{_when(plans, (c.meaning for c in plan.when))}{tiles}; {_stores(plan)}."
            yield f"{next(numbers)}. " * is_numbered + text[0].upper() + text[1:]


def _extent(geometry: Geometry, loop: int) -> str:
    zeros = geometry.dst.padding[loop]
    return f"{geometry.extents[loop]}{f' (then {zeros} of zeros)' if zeros else ''}"


def _lines(plans: Alternatives) -> Iterator[str]:
    nest = plans[0].nest
    yield f"loops    over {nest.lane}-byte lanes, outermost first; strides in bytes"
    yield from _table(
        ("", "extent", "src stride", "dst stride"),
        *(
            (nest.names[n], _extent(nest, n), nest.src.strides[n], nest.dst.strides[n])
            for n in reversed(nest.loops)
        ),
    )
    for plan in plans:
        if when := _when(plans, (str(condition.test) for condition in plan.when)):
            yield f"\n{when.strip()}"
        if plan.schedule.rule:
            yield f"rule     {plan.schedule.rule.replace('_', ' ')}"
        yield f"tile     {_tile(plan, _box(nest, plan.tile.counts))}{_instructions(plan)}"
        yield f"strip    {_box(nest, plan.strip)}"
        yield f"panel    {_box(nest, plan.panel)}"
        yield f"stores   {_stores(plan)}"
        many = panels if isinstance(panels := product(plan.panel_counts), int) else "the"
        yield f"threads  share out {many} panel{'' if many == 1 else 's'}"


def _when(plans: Alternatives, conditions: Iterable[str]) -> str:
    if text := " and ".join(dict.fromkeys(conditions)):
        return f"If {text}: "
    return "Otherwise: " if plans[1:] else ""


def _tile(plan: Plan, sides: str) -> str:
    tile = plan.tile
    kind = f"scalar {tile.width}-byte moves" if tile.is_scalar else f"{tile.width}-byte vectors"
    return "whole rows" if plan.schedule.walk == "rows" else f"{sides} in {kind}"


def _instructions(plan: Plan) -> str:
    if plan.schedule.walk == "rows" or (tile := plan.tile).is_scalar:
        return ""
    loads, stores = (sum(map(len, vectors)) * tile.repeats for vectors in (tile.loads, tile.stores))
    loads, stores = loads // tile.unzips, stores // tile.zips
    return f": {loads} loads, {len(tile.network.shuffles) * tile.repeats} shuffles, {stores} stores"


def _stores(plan: Plan) -> str:
    schedule = plan.schedule
    phrases = (
        schedule.packs and "each panel packed first",
        "filled with zeros" if plan.only_zeroes else _WALKS[schedule.walk],
        _STORES.get(schedule.stores),
        schedule.aligns and "aligned to the destination's lines",
        schedule.src_prefetch and f"with the next {schedule.src_prefetch} prefetched",
    )
    return ", ".join(phrase for phrase in phrases if phrase)


def _box(geometry: Geometry, steps: Sequence[int]) -> str:
    sides = [f"{step} {name}" for step, name in zip(steps, geometry.names) if step != 1]
    return " x ".join(reversed(sides)) or "one lane"


def _table(*rows: tuple[object, ...]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows)]
    for row in rows:
        yield " " * 9 + "  ".join(str(cell).rjust(width) for cell, width in zip(row, widths))
