"""Cache-set conflicts: whether a strip's rows evict each other from the first-level cache.

A line's set follows from the low bits of its address, so rows that lie a large power of two apart
compete for the same few places.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from codegen.lower.geometry import Side
from codegen.plan import strips, tuning
from codegen.plan.sketch import Sketch
from codegen.symbolic import Size, if_less, magnitude, typical
from codegen.targets import LINE


def in_loads(sketch: Sketch) -> bool:
    return _most_in_a_set(sketch, sketch.geometry.src) > tuning.CONFLICTING_LOADS


def in_stores(sketch: Sketch) -> bool:
    """A row is then evicted between two stores to it."""
    return _most_in_a_set(sketch, sketch.geometry.dst) > sketch.target.machine.ways


def if_in_prefetches(sketch: Sketch, then: Size, otherwise: Size) -> Size:
    """`then` where prefetched lines, on either side, are evicted before their use."""
    geometry = sketch.geometry
    if geometry.is_fixed:
        has_stores = _most_in_a_set(sketch, geometry.dst) > tuning.CONFLICTING_PREFETCHES
        return then if has_stores or in_loads(sketch) else otherwise
    for side, across in ((geometry.src, 0), (geometry.dst, geometry.source_order[0])):
        if strips.rows(side, sketch.strip) > tuning.CONFLICTING_LOADS:
            remainder = magnitude(side.strides[across]) % tuning.ALIASING_STRIDE
            otherwise = if_less(0, remainder, otherwise, then)
    return otherwise


def conflicting_stride(sketch: Sketch) -> int | None:
    """Loads conflict if the innermost loop's source stride is a multiple of this."""
    geometry, all_sets = sketch.geometry, sketch.target.machine.sets
    rows = sketch.strip_shape.row_bytes // geometry.dst.lane
    if isinstance(extent := geometry.extents[0], int):
        rows = min(rows, extent)
    if geometry.src.chain[:1] == (0,) or rows <= tuning.CONFLICTING_LOADS:
        return None
    sets = 1 << ((rows - 1) // tuning.CONFLICTING_LOADS).bit_length() - 1
    return LINE * all_sets // min(sets, all_sets)


def _most_in_a_set(sketch: Sketch, side: Side) -> int:
    offsets, steps = {0}, (replace(sketch, keeps_runs=False) if sketch.keeps_runs else sketch).strip
    for loop in side.order:
        stride = abs(typical(side.strides[loop]))
        offsets = {at + step * stride for at in offsets for step in range(typical(steps[loop]))}
    lines = {at // LINE for at in offsets}
    return max(Counter(line % sketch.target.machine.sets for line in lines).values())
