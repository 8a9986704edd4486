"""Say which lines to ask for before they are needed.

Memory answers best when asked for long runs, a few at a time, so past the cache a block lists the
runs of the next. That costs a few cycles a line, which is too much for arrays that the cache nearly
holds. There each tile asks for its own lines, as they will be one strip later.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from math import gcd

from codegen.plan import tuning, walks
from codegen.plan.blocking import Boxes
from codegen.plan.geometry import Geometry, Side
from codegen.plan.walks import Box, Definition, Walk
from codegen.symbolic import Size, Variable, if_less, typical


class Prefetch(Enum):
    """What is asked for in one buffer."""

    NOTHING = "nothing"
    RUNS = "the next block"
    TILES = "the next strip"


@dataclass(frozen=True)
class Listing:
    """Loops over the unbroken runs of a block, in one buffer."""

    side: str
    walks: tuple[Walk, ...]
    offset: Size
    bytes: Size


@dataclass(frozen=True)
class Lookahead:
    """Where the next block lies, to be prefetched during this one."""

    definitions: tuple[Definition, ...]
    listings: tuple[Listing, ...]
    work: Size
    """The bytes that this block's passes move. Prefetching in only one pass leaves memory idle."""


@dataclass(frozen=True)
class Footprint:
    """The lines of one buffer that a tile touches, and how far on they are in the next strip."""

    side: str
    start: Size
    """Where this tile's share of them starts, counted from its corner."""
    lines: tuple[Size, ...]
    ahead: Definition


def lookahead(
    geometry: Geometry, boxes: Boxes, wanted: dict[Side, Prefetch], work: Size
) -> Lookahead | None:
    definitions, block = walks.locate_block(geometry, boxes, Variable("next"))
    listings = tuple(
        Listing(side.name, run_walks, side.offset(corner), run_bytes)
        for side, kind in wanted.items()
        if kind is Prefetch.RUNS
        for run_walks, corner, run_bytes in [walks.walk_rows(geometry, block, side, side.name)]
    )
    return Lookahead(definitions, listings, work) if listings and definitions else None


def footprint(
    geometry: Geometry, side: Side, tile: tuple[int, ...], strip: Box, corner: Sequence[Size]
) -> Footprint:
    counts, start = _share(side, tile, corner)
    near: set[int] = {0}
    far: list[Size] = [0]
    for stride, count in zip(side.short_strides, counts):
        if isinstance(stride, int):
            near = {at + step * stride for at in near for step in range(count)}
        else:
            far = [at + step * stride for at in far for step in range(count)]
    lines: list[int] = []
    for at in sorted(near):
        if not lines or at >= lines[-1] + tuning.LINE:
            lines.append(at)

    # Strips go in source order, like the digits of a counter.
    ahead: Size = 0
    cut = [n for n in geometry.source_order if strip.pieces[n].step != geometry.extents[n]]
    for loop in reversed(cut[: tuning.CARRIES]):
        piece, stride = strip.pieces[loop], side.short_strides[loop]
        carried = ahead - piece.start * stride
        ahead = if_less(piece.stop, geometry.extents[loop], piece.step * stride, carried)
    offsets = tuple(row + at for row in far for at in lines)
    return Footprint(side.name, start, offsets, (Variable(f"{side.name}_ahead"), ahead))


def _share(side: Side, tile: tuple[int, ...], corner: Sequence[Size]) -> tuple[list[int], Size]:
    """The part of a tile whose lines it asks for, and where that starts.

    Neighbours that lie in the same lines take turns, each with some of the rows. They ask at their
    far end: where rows are not aligned, the line at the near end has been used already.
    """
    counts, run = list(side.padded(tile)), min(side.lane * side.run(tile), tuning.LINE)
    along = next((n for n in side.chain if tile[n] != side.extents[n]), None)
    across = next((n for n in reversed(side.order) if counts[n] > 1), None)
    if along is None or across is None or side.order.index(across) <= side.order.index(along):
        return counts, 0
    neighbours = min(tuning.LINE // run, typical(side.extents[along]) // tile[along])
    turns = gcd(max(neighbours, 1), counts[across])
    counts[across] //= turns
    turn = corner[along] // tile[along] % turns if turns > 1 else 0
    return counts, turn * (counts[across] * side.short_strides[across] - run) + turns * run - 1
