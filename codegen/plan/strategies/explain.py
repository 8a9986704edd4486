"""Say in words what a plan does: in full for `kernel.plan`, in short for the head of the C."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from codegen.lower.geometry import Geometry, loop_name
from codegen.plan.strategies.conditions import AtLeast
from codegen.plan.strategies.kinds import Direct, Prefetch, Rows, Staged, Strategy, Tiled, Zeros
from codegen.plan.strategies.plan import Choice, Plan
from codegen.symbolic import Size, product
from codegen.targets import Target

_STORES = {
    Direct: "stored in place",
    Staged: "staged a strip at a time, then written row by row",
    Rows: "copied straight from the source",
    Zeros: "filled with zeros",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    """A plan, to be printed. The wording is for people and may change."""

    _plans: tuple[Plan, ...]
    _target: Target
    _is_measured: bool

    def __repr__(self) -> str:
        nests = ["\n".join(_lines(plan)) for plan in self._plans]
        origin = "measured on this machine" if self._is_measured else "estimated"
        nothing = "loops    none: there is nothing to copy"
        return f"target   {self._target.name}\nplan     {origin}\n" + (
            "\n\n".join(nests) or nothing
        )


def summary(plans: Sequence[Plan]) -> Iterator[str]:
    """It names nothing but the request's extents. Schedules have their functions' numbers."""
    if not plans:
        yield "Nothing to copy."
    numbers, is_numbered = count(1), sum(len(plan.choices) for plan in plans) > 1
    for plan in plans:
        geometry = plan.geometry
        loops = " x ".join(_extent(geometry, n) for n in reversed(geometry.loops)) or "1"
        subject = "One part merges to" if len(plans) > 1 else "Merged to"
        rule = " The first schedule that applies is taken:" * (len(plan.choices) > 1)
        yield f"{subject} {loops} lanes of {geometry.lane} byte{'s' * (geometry.lane > 1)}.{rule}"
        for choice in plan.choices:
            how = f"{_tile(choice.strategy, _tiles_of)}; {_stores(choice.strategy)}."
            text = _when(plan, choice, _meanings) + how
            yield f"{next(numbers)}. " * is_numbered + text[0].upper() + text[1:]


def _tiles_of(counts: Iterable[Size]) -> str:
    sides = " x ".join(reversed([str(side) for side in counts if side != 1]))
    return f"tiles of {sides}" if sides else "one lane at a time"


def _extent(geometry: Geometry, loop: int) -> str:
    zeros = geometry.dst.padding[loop]
    return f"{geometry.extents[loop]}{f' (then {zeros} of zeros)' if zeros else ''}"


def _lines(plan: Plan) -> Iterator[str]:
    geometry = plan.geometry
    yield f"loops    over {geometry.lane}-byte lanes, outermost first; strides in bytes"
    yield from _table(
        ("", "extent", "src stride", "dst stride"),
        *(
            (loop_name(n), _extent(geometry, n), geometry.src.strides[n], geometry.dst.strides[n])
            for n in reversed(geometry.loops)
        ),
    )
    for choice in plan.choices:
        strategy = choice.strategy
        if when := _when(plan, choice, lambda tests: " and ".join(map(str, tests))):
            yield f"\n{when.strip()}"
        yield f"tile     {_tile(strategy, _box)}{_instructions(strategy)}"
        yield f"strip    {_box(strategy.boxes.strip)}"
        yield f"panel    {_box(strategy.boxes.panel)}"
        yield f"stores   {_stores(strategy)}"
        many = panels if isinstance(panels := _panels(strategy), int) else "the"
        yield f"threads  share out {many} panel{'' if many == 1 else 's'}"


def _panels(strategy: Strategy) -> Size:
    return product(strategy.boxes.panel_counts(strategy.geometry))


def _meanings(conditions: Sequence[AtLeast]) -> str:
    *first, last = list(dict.fromkeys(c.meaning for c in conditions if c.meaning)) or ["it pays"]
    return f"{', '.join(first)} and {last}" if first else last


def _when(plan: Plan, choice: Choice, spelled: Callable[[Sequence[AtLeast]], str]) -> str:
    if choice is not plan.choices[-1]:
        return f"If {spelled(choice.conditions)}: "
    return "Otherwise: " if len(plan.choices) > 1 else ""


def _tile(strategy: Strategy, sides: Callable[[Iterable[Size]], str]) -> str:
    if not isinstance(strategy, Tiled):
        return "whole rows"
    tile = strategy.tile
    kind = f"scalar {tile.width}-byte moves" if tile.is_scalar else f"{tile.width}-byte vectors"
    return f"{sides(tile.counts)} in {kind}"


def _instructions(strategy: Strategy) -> str:
    if not isinstance(strategy, Tiled) or (tile := strategy.tile).is_scalar:
        return ""
    loads, stores = (sum(map(len, vectors)) * tile.repeats for vectors in (tile.loads, tile.stores))
    loads, stores = loads // tile.unzips, stores // tile.zips
    return f": {loads} loads, {len(tile.network.shuffles) * tile.repeats} shuffles, {stores} stores"


def _stores(strategy: Strategy) -> str:
    ahead = (
        Prefetch.RUNS if isinstance(strategy, Rows) and strategy.prefetches else Prefetch.NOTHING
    )
    ahead = strategy.src_prefetch if isinstance(strategy, Tiled) else ahead
    is_prefetched = ahead is Prefetch.TILES or (ahead is Prefetch.RUNS and _panels(strategy) != 1)
    phrases = (
        isinstance(strategy, Tiled) and strategy.packed and "each panel packed first",
        _STORES[type(strategy)],
        isinstance(strategy, Tiled | Rows) and strategy.writes.value,
        strategy.geometry.unfused and "the two innermost loops fused",
        strategy.blocking.peels and "peeled to start on the destination's lines",
        isinstance(strategy, Tiled) and strategy.skews and "skewed onto the destination's lines",
        strategy.blocking.peels_source and "peeled to start on the source's lines",
        is_prefetched and f"with {ahead.value} prefetched",
    )
    return ", ".join(phrase for phrase in phrases if phrase)


def _box(steps: Iterable[Size]) -> str:
    sides = [
        f"{step} {loop_name(n)}" if isinstance(step, int) else f"some {loop_name(n)}"
        for n, step in enumerate(steps)
        if step != 1
    ]
    return " x ".join(reversed(sides)) or "one lane"


def _table(*rows: tuple[object, ...]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows)]
    for row in rows:
        yield " " * 9 + "  ".join(str(cell).rjust(width) for cell, width in zip(row, widths))
