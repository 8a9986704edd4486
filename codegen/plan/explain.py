"""Say in words what a plan does: in full for `kernel.plan`, in short for the head of the C."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from codegen.plan import tuning
from codegen.plan.choices import Choice, Plan
from codegen.plan.geometry import Geometry, loop_name
from codegen.plan.schedule import Schedule
from codegen.plan.tile import Tile
from codegen.symbolic import Size
from codegen.targets import KIB, Target


@dataclass(frozen=True, repr=False)
class Explanation:
    """A plan, to be printed. The wording is for people and may change."""

    _plans: tuple[Plan, ...]
    _target: Target

    def __repr__(self) -> str:
        nests = ["\n".join(_lines(plan)) for plan in self._plans]
        nothing = "loops    none: there is nothing to copy"
        return f"target   {self._target.name}\n" + ("\n\n".join(nests) or nothing)


def summary(plans: Sequence[Plan]) -> Iterator[str]:
    if not plans:
        yield "Nothing to copy."
    for number, plan in enumerate(plans, 1):
        geometry = plan.geometry
        loops = [f"{loop_name(n)} < {_extent(geometry, n)}" for n in reversed(geometry.loops)]
        subject = f"Nest {number} has" if len(plans) > 1 else "Merged to"
        listed = f"loops {', '.join(loops)}" if loops else "no loops"
        yield f"{subject} {listed} over {geometry.lane}-byte lanes."
        for choice in plan.choices:
            yield f"{_when(plan, choice)}{_tile(choice.schedule)}; {_stores(choice.schedule)}."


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
        schedule = choice.schedule
        if when := _when(plan, choice):
            yield f"\n{when.strip()}"
        yield f"tile     {_tile(schedule)}{_instructions(schedule)}"
        yield f"strip    {_box(schedule.boxes.strip)}"
        yield f"block    {_box(schedule.boxes.block)}"
        yield f"stores   {_stores(schedule)}"
        blocks = schedule.blocks if isinstance(schedule.blocks, int) else "the"
        yield (
            f"threads  share out {blocks} block{'' if blocks == 1 else 's'}, "
            f"at most one thread for every {tuning.BYTES_PER_THREAD // KIB} KiB"
        )


def _when(plan: Plan, choice: Choice) -> str:
    if choice.conditions:
        return f"If {' and '.join(map(str, choice.conditions))}: "
    return "Otherwise: " if len(plan.choices) > 1 else ""


def _tile(schedule: Schedule) -> str:
    tile = schedule.tile
    if not schedule.tiles:
        return "whole rows"
    kind = f"scalar {tile.width}-byte moves" if tile.is_scalar else f"{tile.width}-byte vectors"
    return f"{_box(tile.counts)} in {kind}"


def _instructions(schedule: Schedule) -> str:
    tile: Tile = schedule.tile
    if tile.is_scalar or not schedule.tiles:
        return ""
    loads, stores = (sum(map(len, vectors)) * tile.repeats for vectors in (tile.loads, tile.stores))
    return f": {loads} loads, {len(tile.network.shuffles) * tile.repeats} shuffles, {stores} stores"


def _stores(schedule: Schedule) -> str:
    method, is_prefetched = schedule.method, schedule.lookahead or schedule.footprints
    return (
        ("each block gathered on the stack, then " if schedule.gather else "")
        + method.stores.value
        + (", streamed past the cache" if method.streams else "")
        + (", cut where the destination's lines start" if schedule.boxes.skew != 0 else "")
        + (", joined where two share a line" if method.joins_rows else "")
        + (f", with {method.src_prefetch.value} prefetched" if is_prefetched else "")
    )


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
