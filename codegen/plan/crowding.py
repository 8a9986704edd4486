"""Whether a strip's rows evict each other from the first-level cache.

A line's place in the cache follows from the low bits of its address, so rows that lie a large power
of two apart compete for the same few places.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from codegen.plan import tuning
from codegen.plan.blocking import strip_steps
from codegen.plan.geometry import Geometry, Side
from codegen.plan.tile import Tile
from codegen.symbolic import Size, typical


def has_crowded_loads(geometry: Geometry, tile: Tile, row_bytes: int) -> bool:
    strip = strip_steps(geometry, tile.counts, row_bytes)
    return _most_in_a_set(geometry.src, strip) > tuning.CROWDED_LOADS


def has_crowded_stores(geometry: Geometry, tile: Tile, row_bytes: int) -> bool:
    strip = strip_steps(geometry, tile.counts, row_bytes)
    return _most_in_a_set(geometry.dst, strip) > tuning.CROWDED_STORES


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
