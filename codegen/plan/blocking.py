"""Choose the two boxes around the tile, which decide how memory is read and written.

A strip reads one cache line from each of its source rows and writes whole destination rows. A
block is a strip grown along the source until its rows there are long enough to load quickly.
Blocks are also what threads share out.

A loop is cut into pieces of one step, but a remainder too short for a tile stays with the piece
before it. Pieces therefore never overlap, and a tile steps back only inside its own piece.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import gcd, lcm

from codegen.plan import tuning
from codegen.plan.geometry import Geometry, loop_name
from codegen.symbolic import (
    Size,
    Variable,
    ceil_divide,
    evaluate,
    even_step,
    if_less,
    magnitude,
    maximum,
    named,
    product,
    symbols,
    typical,
)

TO_LINE = Variable("to_line", typical=tuning.LINE - 16)
"""The bytes from the destination's address to the start of a line. malloc aligns to 16."""


@dataclass(frozen=True)
class Boxes:
    """Steps of each loop. Each is a multiple of the one before, or the loop's whole extent."""

    tile: tuple[int, ...]
    strip: tuple[Size, ...]
    block: tuple[Size, ...]
    order: tuple[int, ...]
    """The loops that blocks follow each other along, fastest first."""
    skew: Size = 0
    """Further steps in the innermost loop's first block, which make the others start on a line."""


def strip_steps(
    geometry: Geometry, tile: tuple[int, ...], row_bytes: int, keeps_runs: bool = False
) -> tuple[Size, ...]:
    return tuple(_strip_step(geometry, n, tile[n], row_bytes, keeps_runs) for n in geometry.loops)


def skew_steps(geometry: Geometry, block: tuple[Size, ...]) -> Size:
    if geometry.dst.chain[:1] == (0,) and _is_cut_often(geometry.extents[0], block[0]):
        return named("skew", TO_LINE // geometry.dst.lane)
    return 0


def _is_cut_often(extent: Size, step: Size) -> bool:
    """The first block stays off its lines, so it must be a small part of the loop."""
    if isinstance(extent, int) and isinstance(step, int):
        return extent >= tuning.SKEWED_BLOCKS * step
    return step != extent


def _strip_step(geometry: Geometry, loop: int, tile: int, row_bytes: int, keeps_runs: bool) -> Size:
    src_stride, dst_stride = magnitude(geometry.src.strides[loop]), geometry.dst.strides[loop]
    unit = tile
    if isinstance(dst_stride, int) and dst_stride < row_bytes:
        whole_lines = lcm(tile, tuning.LINE // gcd(dst_stride, tuning.LINE))
        unit = whole_lines if whole_lines * dst_stride <= 4 * row_bytes else tile
    steps = _larger(_steps_over(tuning.LINE, src_stride), _steps_over(row_bytes, dst_stride))
    if loop == geometry.next_run:
        steps = _larger(steps, tuning.STRIP_RUNS)
    if keeps_runs and loop + 1 in geometry.dst.chain:
        run, longest = geometry.dst.strides[loop + 1], _kept_run(geometry, loop + 1)
        if not _at_least(run, longest + 1):
            steps = if_less(longest, run, steps, _larger(steps, geometry.extents[loop]))
    name = f"{loop_name(loop)}_per_strip"
    return _even_step(name, geometry.extents[loop], ceil_divide(steps, unit), unit, tile)


def _kept_run(geometry: Geometry, loop: int) -> int:
    """A block with several steps of this loop cannot join their rows, so they should be few."""
    stride = magnitude(geometry.src.strides[loop])
    reach = tuning.JOINED_ROWS * typical(geometry.shared_run)
    return tuning.KEPT_RUN if isinstance(stride, int) and stride < reach else tuning.ROW


def block_steps(
    geometry: Geometry, tile: tuple[int, ...], strip: tuple[Size, ...], block_bytes: int
) -> tuple[Size, ...]:
    block = list(strip)
    finished: Size = geometry.src.lane
    for loop in geometry.source_order:
        if _at_least(finished, block_bytes):
            break
        name, extent = loop_name(loop), geometry.extents[loop]
        strips = maximum(block_bytes // product((geometry.src.lane, *block)), 1)
        if strips != 1 and strip[loop] != extent:
            block[loop] = _even_step(f"{name}_per_block", extent, strips, strip[loop], tile[loop])
        finished *= extent
    return tuple(block)


def _even_step(name: str, extent: Size, units: Size, unit: Size, tile: int) -> Size:
    """A step of about `units` units that cuts `extent` evenly, or the whole extent.

    A sliver at the end would cost as much to set up as a full piece, and would leave no time to
    prefetch the piece after it.
    """
    if units == unit == 1:
        return 1
    if isinstance(extent, int) and extent < tile + (unit if isinstance(unit, int) else tile):
        return extent
    return named(name, even_step(extent, units, unit, tile))


def _steps_over(span: int, stride: Size) -> Size:
    """How many steps of `stride` cover `span` bytes."""
    return 1 if stride == 0 or _at_least(stride, span) else ceil_divide(span, stride)


def _larger(a: Size, b: Size) -> Size:
    """The maximum of two sizes that are both at least 1."""
    return b if a == 1 else a if b == 1 else maximum(a, b)


def _at_least(size: Size, bound: int) -> bool:
    """Whether `size` reaches `bound`, unless run-time extents are unusually short."""
    short = {symbol.name: tuning.SHORT_EXTENT for symbol in symbols([size])}
    return evaluate(size, short) >= bound
