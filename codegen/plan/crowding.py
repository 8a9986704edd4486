"""Whether a strip's rows evict each other from the first-level cache.

A line's place in the cache follows from the low bits of its address, so rows that lie a large power
of two apart compete for the same few places.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from codegen.plan import strips, tuning
from codegen.plan.blocking import strip_steps
from codegen.plan.geometry import Geometry, Side
from codegen.plan.tile import Tile
from codegen.symbolic import Size, if_less, magnitude, typical


def has_crowded_loads(geometry: Geometry, tile: Tile, row_bytes: int) -> bool:
    strip = strip_steps(geometry, tile.counts, row_bytes)
    return _most_in_a_set(geometry.src, strip) > tuning.CROWDED_LOADS


def has_crowded_stores(geometry: Geometry, tile: Tile, row_bytes: int) -> bool:
    strip = strip_steps(geometry, tile.counts, row_bytes)
    return _most_in_a_set(geometry.dst, strip) > tuning.CROWDED_STORES


def if_crowded(geometry: Geometry, strip: Sequence[Size], then: Size, otherwise: Size) -> Size:
    """`then` where either side is so crowded that prefetched lines are evicted before their use."""
    src, dst = geometry.src, geometry.dst
    if geometry.is_fixed:
        has_loads = _most_in_a_set(src, strip) > tuning.CROWDED_LOADS
        has_stores = _most_in_a_set(dst, strip) > tuning.CROWDED_PREFETCHES
        return then if has_loads or has_stores else otherwise
    for side, across in ((src, 0), (dst, geometry.source_order[0])):
        if strips.rows(side, strip) > tuning.CROWDED_LOADS:
            remainder = magnitude(side.strides[across]) % tuning.ALIASING_STRIDE
            otherwise = if_less(0, remainder, otherwise, then)
    return otherwise


def can_gather(geometry: Geometry, tile: Tile) -> bool:
    src = geometry.src
    has_rows = src.is_in_memory and bool(src.chain) and not any(map(src.runs_backwards, src.chain))
    return has_rows and not tile.is_scalar


def crowding_stride(geometry: Geometry, row_bytes: int) -> int | None:
    """Loads are crowded if the innermost loop's source stride is a multiple of this."""
    rows = row_bytes // geometry.dst.lane
    if isinstance(extent := geometry.extents[0], int):
        rows = min(rows, extent)
    if geometry.src.chain[0] == 0 or rows <= tuning.CROWDED_LOADS:
        return None
    sets = 1 << ((rows - 1) // tuning.CROWDED_LOADS).bit_length() - 1
    return tuning.LINE * tuning.SETS // min(sets, tuning.SETS)


def _most_in_a_set(side: Side, steps: Sequence[Size]) -> int:
    offsets = {0}
    for loop in side.order:
        stride = abs(typical(side.strides[loop]))
        offsets = {at + step * stride for at in offsets for step in range(typical(steps[loop]))}
    lines = {at // tuning.LINE for at in offsets}
    return max(Counter(line % tuning.SETS for line in lines).values())
