"""How a strip lies in one buffer. Run-time extents count as long."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from codegen.lower.geometry import Geometry, Side
from codegen.plan import tuning
from codegen.plan.sketch import Sketch
from codegen.plan.strategies.conditions import AtLeast
from codegen.symbolic import Derived, Input, Size, evaluate, magnitude, symbols, typical
from codegen.targets import LINE


def rows(side: Side, strip: Sequence[Size]) -> int:
    steps = counts(strip)
    return prod(side.padded(steps)) // side.run(steps)


def row_bytes(side: Side, strip: Sequence[Size]) -> int:
    return side.lane * side.run(counts(strip))


def are_wide_and_ragged(geometry: Geometry) -> bool:
    """Whether a plain copy of wide lanes writes rows that start anywhere in a line."""
    is_even = geometry.dst.has_even_rows
    return geometry.lane >= tuning.WIDE_LANE and not (is_even or geometry.formula)


def are_followed(sketch: Sketch) -> AtLeast | None:
    """When the hardware prefetcher follows the source's rows: a few, each in its own page."""
    side, strip, machine = sketch.geometry.src, sketch.strip, sketch.target.machine
    if not 1 < rows(side, strip) <= machine.followed_rows:
        return None
    steps = counts(strip)
    cut = next((at for at, n in enumerate(side.chain) if steps[n] != side.extents[n]), None)
    apart = side.order[len(side.chain) if cut is None else cut + 1 :]
    nearest = next((n for n in apart if steps[n] > 1), None)
    if nearest is None:
        return None
    return AtLeast(magnitude(side.strides[nearest]), machine.page, "src's rows are a page apart")


def counts(strip: Sequence[Size]) -> list[int]:
    names = symbols(strip, expand=True)
    long = {n.name: tuning.LONG_EXTENT for n in names if isinstance(n, Input | Derived)}
    return [evaluate(step, long) for step in strip]


def has_few_source_rows(sketch: Sketch) -> bool:
    """Return whether the hardware prefetcher keeps up with the source by itself.

    It does so behind a fast shared cache, for a few rows that are read in order. It falls behind on
    long common runs, and on many channels, which tiles read out of order.
    """
    geometry, src = sketch.geometry, sketch.geometry.src
    if sketch.target.machine.has_far_cache or not geometry.is_fixed:
        return False
    is_interleaved = src.chain[1:2] == (0,) and rows(src, sketch.boxes.panel) == 1
    if is_interleaved and typical(src.extents[src.chain[0]]) > tuning.FEW_CHANNELS:
        return False
    is_few = rows(src, sketch.strip) == rows(src, sketch.boxes.panel) <= tuning.FEW_ROWS
    return is_few and typical(geometry.common_run) < LINE
