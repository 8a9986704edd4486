"""Ask for cache lines before they are needed.

Memory answers best when asked for long runs, a few at a time, so past the cache a panel lists the
runs of the next panel. That costs a few cycles a line, which is too much for arrays that the cache
nearly holds. There each tile asks for the lines that it will use one strip later.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from codegen.emit.tree import walks
from codegen.emit.tree.nodes import (
    Body,
    Buffer,
    For,
    Helper,
    If,
    Let,
    Pointer,
    Prefetch,
    Statement,
)
from codegen.emit.tree.tile import table_at
from codegen.emit.tree.tile_body import entry
from codegen.emit.tree.walks import Box, Index
from codegen.lower.geometry import Side
from codegen.plan.plan import Plan
from codegen.symbolic import Operation, Size, Variable, if_less, product, typical
from codegen.targets import KIB, LINE

STREAMS = 4
"""Hardware prefetchers run ahead of several streams at once, and give up on many."""

LONGEST_RUN = 2 * KIB
"""Longer runs are cut to this, so that even one run gives every stream its share."""

LISTED_RUNS = 256 * STREAMS
"""The most runs that are listed for one panel. Any further ones load on demand."""

CARRIES = 3
"""The next strip is found through this many loops. Further ones turn too rarely to matter."""


class Lookahead(NamedTuple):
    """The statements that prefetch the next panel during this one. There may be none."""

    buffers: Body = ()
    listing: Body = ()
    cursors: tuple[Pointer, ...] = ()

    @classmethod
    def of(cls, plan: Plan, panel: Box, number: Variable, last: Variable) -> Lookahead:
        geometry, walk, sides = plan.geometry, plan.schedule.walk, _prefetched(plan, "panel")
        located, ahead = walks.locate_panel(plan, Variable("next"))
        if not (sides and located):
            return cls()
        # Loading and storing both count, as prefetching during only one would leave memory idle.
        per_lane = geometry.src.lane * (walk != "rows") + geometry.dst.lane * (walk != "direct")
        work = product((per_lane, *(span.length for span in panel)))
        cursors = tuple(Pointer(f"next_{side.name}", is_address=True) for side in sides)
        buffers, starts = list[Statement](), list[Statement]()
        listing: list[Statement] = [Let("next", number + 1), *located]
        for side, cursor in zip(sides, cursors):
            buffers.append(Buffer(runs := f"{side.name}_runs", "runs", LISTED_RUNS))
            starts.append(Let(cursor.name, Pointer(runs), "lookahead"))
            loops, corner, length = walks.walk_rows(geometry, ahead, side, side.name)
            run = walks.pointer_to(side, corner)
            listing += walks.nested(loops, (Helper("list_run", (cursor, run, length)),))
            listing.append(Helper("spread_over", (cursor, work)))
        has_next = If(Operation("<", (number + 1, last)), tuple(listing))
        return cls(tuple(buffers), (*starts, has_next), cursors)

    def paced(self, moved: Size) -> Body:
        """Ask for as much of the next panel as goes with moving this many bytes of this one."""
        return tuple(Helper("prefetch", (cursor, moved)) for cursor in self.cursors)


def next_strip(plan: Plan, panel: Box, strip: Box, corner: Index) -> tuple[Body, Body]:
    """Return what each strip does to find the next, and what each tile does to prefetch there."""
    distances: Body = ()
    requests: Body = ()
    for side in _prefetched(plan, "strip"):
        ahead, soon = Variable(f"{side.name}_ahead"), Variable(f"{side.name}_soon")
        distances += tuple(_distance(ahead.name, plan, side, strip))
        counts, first, start = _tiles_share(side, plan.tile.counts, corner)
        loops: list[For] = []
        offset: Size = soon
        for loop in reversed(side.order):
            stride, row = side.strides[loop], Variable(f"{plan.geometry.names[loop]}_soon")
            step = max(LINE // abs(stride), 1) if isinstance(stride, int) else 1
            at = row if counts[loop] > step else 0
            if counts[loop] > step:
                is_unrolled = bool(plan.target.instructions.widths)  # C99 has no pragma for it.
                loops.append(For(row.name, 0, counts[loop], step, is_unrolled=is_unrolled))
            offset += side.steps[loop] * at
            if loop == side.listed and not plan.packed and (table := table_at(side, panel, first)):
                offset += entry(table.name, table.offset + at)
            elif loop == side.listed:
                offset += side.listed_offset(first[loop] + at)
        request = Prefetch(Pointer(side.name, offset))
        requests += (Let(soon.name, side.linear_offset(first) + ahead + start),)
        requests += walks.nested(loops, (request,))
    return distances, requests


def _prefetched(plan: Plan, box: str) -> list[Side]:
    """Return the buffers in which the next box of this kind is prefetched."""
    geometry, schedule = plan.geometry, plan.schedule
    wanted = (geometry.src, schedule.src_prefetch), (geometry.dst, schedule.dst_prefetch)
    return [side for side, prefetch in wanted if prefetch == box]


def _distance(name: str, plan: Plan, side: Side, strip: Box) -> Iterator[Let]:
    """Yield the statements that set `name` to the bytes from this strip to the next one.

    Strips advance like an odometer, along the source's fastest loop first. At the end of a loop,
    the distance rewinds that loop and carries into the next.
    """
    geometry, whole = plan.geometry, walks.whole_box(plan)
    ahead: Size = 0
    cut = [n for n in geometry.source_order if plan.strip[n] != geometry.extents[n]]
    for loop in reversed(cut[:CARRIES]):
        if isinstance(ahead, Operation):
            yield (carry := Let(f"{geometry.names[loop]}_{side.name}_carry", ahead))
            ahead = Variable(carry.name)
        span, stride = strip[loop], side.strides[loop] if side.digits else side.steps[loop]
        carried = ahead - (span.start - whole[loop].start) * stride
        ahead = if_less(span.stop, whole[loop].stop, plan.strip[loop] * stride, carried)
    yield Let(name, ahead)


def _tiles_share(side: Side, tile: tuple[int, ...], corner: Index) -> tuple[list[int], Index, Size]:
    """Return the part of a tile whose lines it prefetches: its sides, its corner and a shift.

    Neighbouring tiles that lie in the same lines take turns, each with some of the rows. They ask
    at their far end, because where rows are not aligned the line at the near end is already there.
    """
    counts, run = list(side.padded(tile)), min(side.lane * side.run(tile), LINE)
    along = next((n for n in side.chain if tile[n] != side.extents[n]), None)
    across = next((n for n in reversed(side.order) if counts[n] > 1), None)
    if along is None or across is None or side.order.index(across) <= side.order.index(along):
        return counts, corner, 0
    neighbours = min(LINE // run, typical(side.extents[along]) // tile[along])
    turns = gcd(max(neighbours, 1), counts[across])
    counts[across] //= turns
    turn = corner[along] // tile[along] % turns if turns > 1 else 0
    first = tuple(at + turn * counts[n] * (n == across) for n, at in enumerate(corner))
    return counts, first, (turns - turn) * run - 1
