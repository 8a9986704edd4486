"""The two boxes around the tile, which decide how memory is read and written.

A strip reads one cache line from each of its source rows, and writes destination rows of a few
lines. A panel is a strip grown along the source until its rows there are long enough to load fast.
A box is a plain number of steps for each loop. An extent or a stride that is left to run time
counts as long, but see `_with_short_run`.

A loop is cut into pieces of one step, but a remainder too short for a tile stays with the piece
before it. So pieces never overlap, and a tile steps back only inside its own piece.
"""

from __future__ import annotations

from math import gcd, lcm, prod
from typing import NamedTuple, TypeAlias

from codegen.lower.geometry import Geometry, Side
from codegen.plan.schedule import Schedule
from codegen.symbolic import Size, coefficient, evaluate, symbols, typical
from codegen.targets import KIB, LINE, SEGMENT

Steps: TypeAlias = tuple[int, ...]

LONG_RUN = 1 * KIB
"""Rows that need no tile go in pieces of this length, so that prefetches come at an even pace."""

FEW_ROWS = 8
"""Every hardware prefetcher follows this many rows. A strip with fewer gets longer ones."""

COMBINED_ROWS = 512
"""The rows in a panel whose stores are combined. Cutting a loop evenly may add up to a half."""

SHORT_RUN = 32
"""The length that is assumed for a run-time extent which may be short: see `_with_short_run`."""


class Scratch(NamedTuple):
    """A dense buffer that holds one box."""

    strides: Steps
    bytes: int


def strip_steps(geometry: Geometry, tile: Steps, schedule: Schedule) -> Steps:
    row = _row_bytes(geometry, schedule)

    def step(loop: int) -> int:
        src_stride, dst_stride = (
            _with_short_run(side.strides[loop], geometry) for side in (geometry.src, geometry.dst)
        )
        if geometry.src.padding[loop] or geometry.dst.padding[loop]:
            return typical(geometry.extents[loop])
        unit = tile[loop]
        if isinstance(dst_stride, int) and dst_stride < row:
            whole_lines = lcm(unit, LINE // gcd(dst_stride, LINE))
            unit = whole_lines if whole_lines * dst_stride <= 4 * row else unit
        steps = max(_steps_over(LINE, src_stride), _steps_over(row, dst_stride))
        return _even_step(geometry.extents[loop], -(-steps // unit), unit, tile[loop])

    return tuple(map(step, geometry.loops))


def panel_steps(
    geometry: Geometry, tile: Steps, strip: Steps, schedule: Schedule, usual: int
) -> Steps:
    """Grow the strip along the source's loops, nearest first, up to the panel's size in bytes."""
    size, lane = schedule.panel or usual, geometry.src.lane
    if has_wide_items(geometry) and not schedule.packs:
        size //= 2
    if schedule.stores == "combined":
        size = min(size, COMBINED_ROWS * geometry.dst.run(strip) * lane)
    panel, filled = list(strip), list(strip)
    for loop in geometry.source_order:
        extent, strips = geometry.extents[loop], size // (lane * prod(filled))
        # More of a fused row would add source rows, and would not lengthen them.
        if strips > 1 and not (loop == 0 and geometry.src.digits[2:]):
            panel[loop] = filled[loop] = _even_step(extent, strips, strip[loop], tile[loop])
        if isinstance(short := _with_short_run(extent, geometry), int):
            filled[loop] = min(panel[loop], 2 * short)
    return tuple(panel)


def scratch_for(side: Side, box: Steps, tile: Steps, lengths: tuple[Size, ...]) -> Scratch:
    """Return a dense buffer with room for any one strip or panel, in this side's order of loops.

    `box` is its usual size along each loop, and `lengths` the whole loops. Where a loop does not
    divide evenly, the last box also takes a remainder of less than a tile, so it needs more room.
    """
    strides, span = [0] * len(box), side.lane
    for loop in side.order:
        extent, longest = side.extents[loop], box[loop]
        if tile[loop] > 1 and not divides(longest, lengths[loop]):
            longest += tile[loop]
        strides[loop] = span
        longest = min(longest, extent) if isinstance(extent, int) else longest
        span *= longest + side.padding_with(loop, box[loop])
    return Scratch(tuple(strides), span)


def divides(step: int, size: Size) -> bool:
    return coefficient(size) % step == 0


def has_wide_items(geometry: Geometry) -> bool:
    """Return whether 16 bytes or more stay together. A strip then has few source rows."""
    return typical(geometry.common_run) >= SEGMENT


def _row_bytes(geometry: Geometry, schedule: Schedule) -> int:
    """Return the schedule's row, adjusted so that a strip has a good number of rows."""
    if schedule.walk == "rows":
        return LONG_RUN
    if has_wide_items(geometry):
        return 2 * schedule.row
    # A narrower result must not mean more source rows than the prefetcher follows.
    fields = geometry.formula.dst.per_byte if geometry.formula else 1
    row = max(schedule.row * geometry.lane // geometry.src.lane // fields, LINE)
    return row * max(FEW_ROWS // _rows_from_a_line(geometry, row), 1)


def _rows_from_a_line(geometry: Geometry, row: int) -> int:
    """Return about how many destination rows the items of one source line are spread over."""
    rows = 1
    for loop in geometry.src.order:
        src_stride, dst_stride = geometry.src.strides[loop], geometry.dst.strides[loop]
        if _steps_over(LINE, src_stride) > 1 and _steps_over(row, dst_stride) == 1:
            rows *= typical(geometry.extents[loop])
    return rows


def _even_step(extent: Size, units: int, unit: int, tile: int) -> int:
    """Return a step of about `units` units that cuts `extent` evenly, or the whole extent.

    A sliver at the end would cost as much to set up as a full piece, and would leave no time to
    prefetch the piece after it.
    """
    if not isinstance(extent, int):
        return units * unit
    pieces = max((extent + units * unit // 2) // (units * unit), 1)
    step = -(-extent // (pieces * unit)) * unit if units > 1 else unit
    return extent if extent < step + tile else step


def _steps_over(span: int, stride: Size) -> int:
    """Return how many steps of `stride` cover `span` bytes."""
    return -(-span // abs(stride)) if isinstance(stride, int) and stride else 1


def _with_short_run(size: Size, geometry: Geometry) -> Size:
    """Return `size` as a number, if it depends only on a run-time extent that may be short.

    An extent may be short if it is the innermost unknown one in both arrays, as the size of an
    attention head is. Counted as long, it would fill a box by itself, and so tiny a box would cost
    more to locate than to copy.
    """
    orders = geometry.source_order, geometry.loops
    unknown = ([n for n in order if not isinstance(geometry.extents[n], int)] for order in orders)
    src, dst = (symbols([geometry.extents[n] for n in loops[:1]]) for loops in unknown)
    is_only_that = src == dst and set(symbols([size])) <= set(src)
    return evaluate(size, {name.name: SHORT_RUN for name in src}) if is_only_that else size
