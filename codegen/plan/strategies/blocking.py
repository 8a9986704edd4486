"""The two boxes around the tile, which decide how memory is read and written.

A strip reads one cache line from each of its source rows and writes whole destination rows. A
panel is a strip grown along the source until its rows there are long enough to load quickly.

A loop is cut into pieces of one step, but a remainder too short for a tile stays with the piece
before it. Pieces therefore never overlap, and a tile steps back only inside its own piece.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import gcd, lcm
from typing import NamedTuple

from codegen.describe.spacing import RunTimeStride
from codegen.lower.geometry import Geometry, Side, loop_name
from codegen.symbolic import (
    Size,
    Variable,
    ceil_divide,
    evaluate,
    even_step,
    if_less,
    magnitude,
    maximum,
    minimum,
    named,
    product,
    symbols,
)
from codegen.targets import LINE

TO_LINE = Variable("to_line", typical=LINE - 16)
"""The bytes from the destination's address to the start of a line. malloc aligns to 16."""

SRC_TO_LINE = Variable("src_to_line", typical=LINE - 16)

SHORT_EXTENT = 8
"""Run-time extents shorter than this may leave a panel smaller than it could be. Allowing for
them would make every loop of a high-rank kernel a nest of its own."""


@dataclass(frozen=True)
class StripShape:
    grain: tuple[int, ...]
    """Each loop is cut at multiples of this: the tile, where there is one."""
    row_bytes: int
    """How much of the destination a strip writes in one go."""
    whole_runs: tuple[int, ...] = ()
    """For each loop: if a step of the next leaves a run of at most these bytes, it is not cut."""


@dataclass(frozen=True)
class Blocking:
    """Any positive sizes and any order give the right result."""

    strip: StripShape
    panel_bytes: int
    panel_order: tuple[int, ...]
    """The loops that panels follow each other along, fastest first."""
    peels: bool = False
    """Alignment peeling: the innermost loop is cut where the destination's lines start."""
    peels_source: bool = False
    """The same for the source's fastest loop, and its lines."""


class Scratch(NamedTuple):
    """A dense layout for one box."""

    strides: tuple[Size, ...]
    bytes: Size


@dataclass(frozen=True)
class Boxes:
    """Steps of each loop. Each is a multiple of the one before, or the loop's whole extent."""

    tile: tuple[int, ...]
    strip: tuple[Size, ...]
    panel: tuple[Size, ...]
    peels: tuple[Size, ...]
    """Further steps in each loop's first strip, which make the others start on a line."""
    steps_in_line: tuple[int, ...]
    """A peel is shorter than this. It is 0 for a loop with none."""

    @classmethod
    def of(cls, geometry: Geometry, blocking: Blocking) -> Boxes:
        grain, strip = blocking.strip.grain, strip_steps(geometry, blocking.strip)
        peels: list[Size] = [0] * len(grain)
        in_line = [0] * len(grain)
        for is_peeled, side, to_line in (
            (blocking.peels_source, geometry.src, SRC_TO_LINE),
            (blocking.peels, geometry.dst, TO_LINE),
        ):
            for loop in side.order[:is_peeled]:
                peels[loop] = named(f"{loop_name(loop)}_peel", to_line // side.lane)
                in_line[loop] = LINE // side.lane
        panel = _panel_steps(geometry, grain, strip, blocking.panel_bytes)
        return cls(grain, strip, panel, tuple(peels), tuple(in_line))

    def panel_counts(self, geometry: Geometry) -> list[Size]:
        """How many panels lie along each loop."""

        def count(loop: int, extent: Size, step: Size, tile: int) -> Size:
            if step == extent:
                return 1
            extent -= self.peels[loop]
            if step == 1:
                return extent
            return named(f"{loop_name(loop)}_panels", (extent - tile) // step + 1)

        return list(map(count, geometry.loops, geometry.extents, self.panel, self.tile))

    def scratch(self, side: Side, steps: tuple[Size, ...], label: str) -> Scratch:
        """In this side's order, for the largest box of `steps`."""
        strides: list[Size] = [0] * len(steps)
        span: Size = side.lane
        for loop in side.order:
            extent, step, tile = side.extents[loop], steps[loop], self.tile[loop]
            strides[loop] = span = named(f"{loop_name(loop)}_{label}_stride", span)
            longest = step if divides(step, extent) or tile == 1 else minimum(extent, step + tile)
            if self.peels[loop] != 0:
                longest = minimum(extent, step + tile + self.steps_in_line[loop])
            span *= longest + side.padding_with(loop, step)
        return Scratch(tuple(strides), span)


def divides(step: Size, extent: Size) -> bool:
    return step == 1 or (isinstance(step, int) and isinstance(extent, int) and extent % step == 0)


def strip_steps(geometry: Geometry, shape: StripShape) -> tuple[Size, ...]:
    return tuple(_strip_step(geometry, loop, shape) for loop in geometry.loops)


def _strip_step(geometry: Geometry, loop: int, shape: StripShape) -> Size:
    if geometry.src.padding[loop] or geometry.dst.padding[loop]:
        return geometry.extents[loop]  # a run-time step could not say whether it takes the padding
    src_stride, dst_stride = magnitude(geometry.src.strides[loop]), geometry.dst.strides[loop]
    unit = tile = shape.grain[loop]
    if isinstance(dst_stride, int) and dst_stride < shape.row_bytes:
        whole_lines = lcm(tile, LINE // gcd(dst_stride, LINE))
        unit = whole_lines if whole_lines * dst_stride <= 4 * shape.row_bytes else tile
    steps = _larger(_steps_over(LINE, src_stride), _steps_over(shape.row_bytes, dst_stride))
    if shape.whole_runs and loop + 1 in geometry.dst.chain:
        run, longest = geometry.dst.strides[loop + 1], shape.whole_runs[loop]
        if not _at_least(run, longest + 1):
            steps = if_less(longest, run, steps, _larger(steps, geometry.extents[loop]))
    name = f"{loop_name(loop)}_per_strip"
    return _even_step(name, geometry.extents[loop], ceil_divide(steps, unit), unit, tile)


def _panel_steps(
    geometry: Geometry, tile: tuple[int, ...], strip: tuple[Size, ...], panel_bytes: int
) -> tuple[Size, ...]:
    panel = list(strip)
    finished: Size = geometry.src.lane
    for loop in geometry.source_order:
        if _at_least(finished, panel_bytes):
            break
        if geometry.unfused and loop == 0:  # its rows add nothing to the source's runs
            continue
        name, extent = loop_name(loop), geometry.extents[loop]
        strips = panel_bytes // product((geometry.src.lane, *panel))
        if strips not in (0, 1) and strip[loop] != extent:
            panel[loop] = _even_step(f"{name}_per_panel", extent, strips, strip[loop], tile[loop])
        finished *= extent
    return tuple(panel)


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
    """How many steps of `stride` cover `span` bytes.

    A run-time stride, or a multiple of one, counts as far: it may be zero, so it is no divisor.
    """
    is_unknown = any(isinstance(symbol, RunTimeStride) for symbol in symbols([stride]))
    return 1 if stride == 0 or is_unknown or _at_least(stride, span) else ceil_divide(span, stride)


def _larger(a: Size, b: Size) -> Size:
    """The maximum of two sizes that are both at least 1."""
    return b if a == 1 else a if b == 1 else maximum(a, b)


def _at_least(size: Size, bound: int) -> bool:
    """Whether `size` reaches `bound`, unless run-time extents are unusually short."""
    short = {symbol.name: SHORT_EXTENT for symbol in symbols([size])}
    return evaluate(size, short) >= bound
