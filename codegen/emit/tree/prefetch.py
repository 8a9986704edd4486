"""Ask for lines before they are needed.

Memory answers best when asked for long runs, a few at a time, so past the cache a panel lists the
runs of the next. That costs a few cycles a line, which is too much for arrays that the cache nearly
holds. There each tile asks for its own lines, as they will be one strip later.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import gcd

from codegen.emit.tree import nodes, walks
from codegen.emit.tree.nodes import Body, Buffer, Call, If, Let, Pointer, Statement, Storage
from codegen.emit.tree.walks import Box
from codegen.lower.geometry import Geometry, Side, loop_name
from codegen.plan.strategies.kinds import Direct, Prefetch, Rows, Strategy, Tiled
from codegen.symbolic import Operation, Size, Variable, if_less, typical
from codegen.targets import KIB, LINE

STREAMS = 4
"""Hardware prefetchers run ahead of several streams at once, and give up on many."""

LONGEST_RUN = 2 * KIB
"""Longer runs are cut to this, so that even one run gives every stream its share."""

LISTED_RUNS = 256 * STREAMS
"""The most that are listed for one panel; any further ones load on demand."""

CARRIES = 3
"""The next strip is found through this many loops. Further ones turn too rarely to matter."""

LOOPED_ROWS = 4
"""From so many on, a loop over a tile's rows is shorter to print than their lines."""


@dataclass(frozen=True)
class Lookahead:
    """Prefetches the next panel during this one. It may be empty."""

    buffers: Body = ()
    listing: Body = ()
    cursors: tuple[Pointer, ...] = ()

    @classmethod
    def of(cls, strategy: Strategy, panel: Box, number: Variable, last: Variable) -> Lookahead:
        geometry, order = strategy.geometry, strategy.blocking.panel_order
        if not (sides := _sides(strategy, Prefetch.RUNS)):
            return cls()
        located, ahead = walks.locate_panel(geometry, strategy.boxes, order, Variable("next"))
        if not located:
            return cls()
        # Both passes count, as prefetching in only one would leave memory idle.
        loaded = geometry.src.lane if isinstance(strategy, Tiled) else 0
        work = (loaded + (0 if isinstance(strategy, Direct) else geometry.dst.lane)) * panel.lanes
        lists = [Buffer((f"{side.name}_runs",), Storage.RUN_LIST, LISTED_RUNS) for side in sides]
        cursors = tuple(Pointer(f"next_{side.name}", is_address=True) for side in sides)
        listing: list[Statement] = [Let("next", number + 1), *located]
        for side, cursor in zip(sides, cursors):
            loops, corner, length = walks.walk_rows(geometry, ahead, side, side.name)
            run = Pointer(side.name, side.offset(corner))
            listing += walks.nested(loops, (Call(Variable("list_run"), (cursor, run, length)),))
            listing.append(Call(Variable("spread_over"), (cursor, work)))
        starts = [
            Buffer((cursor.name,), Storage.LOOKAHEAD, of=Pointer(runs.names[0]))
            for cursor, runs in zip(cursors, lists)
        ]
        has_next = If(Operation("<", (number + 1, last)), tuple(listing))
        return cls(tuple(lists), (*starts, has_next), cursors)

    def paced(self, moved: Size) -> Body:
        """Asks for as much as goes with moving so many bytes."""
        return tuple(Call(Variable("prefetch"), (cursor, moved)) for cursor in self.cursors)


def by_tile(strategy: Tiled, strip: Box, corner: Sequence[Size]) -> tuple[Body, Body]:
    """For each strip, how far on the next one is; and for each tile, its lines there.

    The tile's own corner in such a buffer is named on the way, as `tile_src` or `tile_dst`.
    """
    distances: list[Statement] = []
    requests: list[Statement] = []
    for side in _sides(strategy, Prefetch.TILES):
        ahead, here = Variable(f"{side.name}_ahead"), Pointer(f"tile_{side.name}")
        counts, start = _share(side, strategy.tile.counts, corner)
        distances += _next_strip(ahead.name, strategy.geometry, side, strip)
        is_src, in_one = side is strategy.geometry.src, _lines(side, counts)
        lines = tuple(to + line for to in side.to_arrays(corner, counts) for line in in_one)
        rows = _in_rows(lines) if strategy.instructions.widths else (lines, 1, 0)
        requests += (
            Let(
                here.name, Pointer(side.name, side.offset(corner)), "reads" if is_src else "writes"
            ),
            nodes.Prefetch(f"{side.name}_soon", here, ahead + start, *rows),
        )
    return tuple(distances), tuple(requests)


def _in_rows(lines: tuple[Size, ...]) -> tuple[tuple[Size, ...], int, Size]:
    """As the fewest that repeat evenly, how often, and how far apart. A few stay as they are."""
    for count in range(1, len(lines) // LOOPED_ROWS + 1):
        rows, stride = len(lines) // count, lines[count] - lines[0]
        if lines == tuple(row * stride + at for row in range(rows) for at in lines[:count]):
            return lines[:count], rows, stride
    return lines, 1, 0


def _sides(strategy: Strategy, kind: Prefetch) -> list[Side]:
    src, dst = strategy.geometry.src, strategy.geometry.dst
    if isinstance(strategy, Tiled):
        wanted = (src, strategy.src_prefetch), (dst, strategy.dst_prefetch)
        return [side for side, prefetch in wanted if prefetch is kind]
    return [src] if isinstance(strategy, Rows) and strategy.prefetches else []


def _lines(side: Side, counts: Sequence[int]) -> tuple[Size, ...]:
    near: set[int] = {0}
    far: list[Size] = [0]
    for stride, count in zip(side.short_strides, counts):
        if isinstance(stride, int):
            near = {at + step * stride for at in near for step in range(count)}
        else:
            far = [at + step * stride for at in far for step in range(count)]
    lines: list[int] = []
    for at in sorted(near):
        if not lines or at >= lines[-1] + LINE:
            lines.append(at)
    return tuple(row + at for row in far for at in lines)


def _next_strip(name: str, geometry: Geometry, side: Side, strip: Box) -> Iterator[Let]:
    """Strips go in source order, like the digits of a counter."""
    ahead: Size = 0
    cut = [n for n in geometry.source_order if strip.pieces[n].step != geometry.extents[n]]
    for loop in reversed(cut[:CARRIES]):
        if isinstance(ahead, Operation):
            yield Let(f"{loop_name(loop)}_{side.name}_carry", ahead)
            ahead = Variable(f"{loop_name(loop)}_{side.name}_carry")
        piece, stride = strip.pieces[loop], side.short_strides[loop]
        carried = ahead - piece.start * stride
        ahead = if_less(piece.stop, geometry.extents[loop], piece.step * stride, carried)
    yield Let(name, ahead)


def _share(side: Side, tile: tuple[int, ...], corner: Sequence[Size]) -> tuple[list[int], Size]:
    """The part of a tile whose lines it asks for, and where that starts.

    Neighbours that lie in the same lines take turns, each with some of the rows. They ask at their
    far end: where rows are not aligned, the line at the near end has been used already.
    """
    counts, run = list(side.padded(tile)), min(side.lane * side.run(tile), LINE)
    along = next((n for n in side.chain if tile[n] != side.extents[n]), None)
    across = next((n for n in reversed(side.order) if counts[n] > 1 and n != side.listed), None)
    if along is None or across is None or side.order.index(across) <= side.order.index(along):
        return counts, 0
    neighbours = min(LINE // run, typical(side.extents[along]) // tile[along])
    turns = gcd(max(neighbours, 1), counts[across])
    counts[across] //= turns
    turn = corner[along] // tile[along] % turns if turns > 1 else 0
    return counts, turn * (counts[across] * side.short_strides[across] - run) + turns * run - 1
