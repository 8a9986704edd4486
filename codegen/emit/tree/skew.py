"""A skewed strategy moves every box along the destination, to where its lines start.

A tile at the end of a row then reaches into the next row, which lies elsewhere in the source. That
works through a *slab*: the loops up to the next one that the tile spans, since a step of that one
moves all of its loads alike. The parts of a line at a slab's two ends go lane by lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from codegen.emit.tree.nodes import CopyRow, For, If, Pointer, Way
from codegen.emit.tree.walks import Box, nested
from codegen.lower.geometry import Geometry, Seam, Side, loop_name
from codegen.plan.strategies.blocking import TO_LINE
from codegen.plan.strategies.kinds import Tiled
from codegen.symbolic import Operation, Size, Variable, if_less, named, total
from codegen.targets import LINE


@dataclass(frozen=True)
class Wrap(Seam):
    """The seams of a skewed source: any that it had, and the end of each row."""

    src: Side
    skew: Size
    slab: range

    def shift(self, index: Sequence[Size]) -> Size:
        at = index[0] + self.skew
        wrapped = if_less(at, self.src.extents[0], 0, self._to_next_row(index))
        return self.skew * self.src.short_strides[0] + super().shift([at]) + wrapped

    def after(self, index: Sequence[Size]) -> tuple[Size, Size]:
        at, extent = index[0] + self.skew, self.src.extents[0]
        if not self.src.seam:
            return if_less(at, extent, extent - at, extent), self._to_next_row(index)
        steps, jump = super().after([at])
        return steps, jump + if_less(at, extent - self.period, 0, self._to_next_row(index))

    def _to_next_row(self, index: Sequence[Size]) -> Size:
        """From the end of this one. The loops carry like digits."""
        extents, strides = self.src.extents, self.src.short_strides
        step = strides[self.slab[-1]]
        for loop in reversed(self.slab[1:-1]):
            last, stride = extents[loop] - 1, strides[loop]
            step = if_less(index[loop], last, stride, step - last * stride) if last else step
        return step - extents[0] * strides[0] - super().shift(extents)


def skewed(strategy: Tiled) -> Tiled:
    """With offsets that allow for the skew."""
    geometry, skew = strategy.geometry, _skew(strategy.geometry)
    src, dst = geometry.src, geometry.dst
    seam = src.seam or Seam(src.extents[0], 0)
    src = replace(src, seam=Wrap(seam.period, seam.jump, src, skew, strategy.slab))
    dst = replace(dst, base=dst.base + skew * dst.lane)
    return replace(strategy, geometry=replace(geometry, src=src, dst=dst))


def bytes_left(strategy: Tiled, index: Sequence[Size]) -> Size:
    """From this place in the destination to the end of its slab's last whole line."""
    dst, last = strategy.geometry.dst, strategy.slab[-1]
    size = dst.strides[last] * dst.extents[last]
    whole_lines = named("slab_bytes", if_less(0, _skew(strategy.geometry), size - LINE, size))
    return whole_lines - total(dst.short_strides[loop] * index[loop] for loop in strategy.slab)


def slab_ends(strategy: Tiled, panel: Box) -> If:
    """Of each slab that ends in this panel. It takes the strategy as it was before `skewed`."""
    geometry, slab = strategy.geometry, strategy.slab
    src, dst, skew = geometry.src, geometry.dst, _skew(geometry)
    corner, loops = list(panel.corner), []
    for loop in reversed(geometry.loops[len(slab) :]):
        if (piece := panel.pieces[loop]).step != 1:
            corner[loop] = Variable(f"{loop_name(loop)}_slab")
            loops.append(For(str(corner[loop]), piece.start, piece.stop, 1))

    def lanes(start: Size, stop: Size, row: Sequence[Size]) -> For:
        index = Variable("lane"), *row, *corner[len(slab) :]
        ends = Pointer("src", src.offset(index)), Pointer("dst", dst.offset(index))
        return For("lane", start, stop, 1, (CopyRow(Way.MEMCPY, *ends, dst.lane),))

    extent, *others = geometry.extents[: len(slab)]
    head = lanes(0, skew, [0 for _ in others])
    tail = lanes(extent - LINE // dst.lane + skew, extent, [n - 1 for n in others])
    stops = ((panel.pieces[loop].stop, geometry.extents[loop]) for loop in slab)
    tests = (Operation("==", (stop, end)) for stop, end in stops if stop != end)
    return If(Operation("&&", (Operation("!=", (skew, 0)), *tests)), nested(loops, (head, tail)))


def _skew(geometry: Geometry) -> Size:
    return named("skew", TO_LINE // geometry.lane)
