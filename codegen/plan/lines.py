"""How rows past the cache come to start on cache lines, wherever the arrays do."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from codegen.plan import strips, tuning
from codegen.plan.sketch import Option, Sketch
from codegen.plan.strategies.conditions import DST_ALIGNMENT, STARTS_ON_LINE, AtLeast, is_multiple
from codegen.plan.strategies.kinds import Writes, slab_of
from codegen.symbolic import Size, if_less, product
from codegen.targets import LINE


def are_whole(stride: Size) -> AtLeast:
    return is_multiple(stride, LINE, "dst's rows are whole cache lines")


def reached(sketch: Sketch, least_strips: int) -> Option:
    """Rows start on lines if they are skewed, or peeled over so many strips, or if `dst` does."""
    sketch = replace(sketch, follows_dst=_misses_tlb(sketch))
    can_peel = 0 in sketch.geometry.dst.chain and sketch.is_long(0, least_strips)
    # A skew lists source rows one by one, which halves the speed of those that are a few lanes.
    has_short_rows = AtLeast(tuning.ROW, sketch.geometry.src.strides[0]).holds
    if not (can_peel and has_short_rows) and (skewed := replace(sketch, skews=True)).is_legal:
        geometry = sketch.geometry
        slab = product((geometry.lane, *geometry.extents[: len(slab_of(skewed.grain))]))
        if not isinstance(slab, int) or slab >= tuning.SKEWED_SLAB:
            least = if_less(DST_ALIGNMENT, LINE, tuning.SKEWED_SLAB, 0)
            is_large = AtLeast(slab, least, "dst starts on a line or has large matrices")
            return skewed, [] if isinstance(slab, int) else [is_large]
    if not can_peel:
        return sketch, [STARTS_ON_LINE]
    least = if_less(DST_ALIGNMENT, LINE, least_strips * sketch.strip[0], 0)
    is_long = AtLeast(sketch.geometry.extents[0], least, "dst starts on a line or has long rows")
    return replace(sketch, may_peel=True), [] if sketch.geometry.is_fixed else [is_long]


def peeling_source(sketch: Sketch) -> Sketch:
    """Peel the source onto its cache lines, where its rows have cache-set conflicts.

    A line that two loads share would otherwise be evicted between them, and fetched twice.
    """
    geometry, src = sketch.geometry, sketch.geometry.src
    if sketch.target.machine.has_far_cache or not (geometry.is_fixed and src.has_forward_rows):
        return sketch
    loop, loads = src.order[0], filter(None, sketch.tile.loads)
    peels = (
        src.strides[0] % tuning.ALIASING_STRIDE == 0
        and {sketch.tile.width // len(pieces) for pieces in loads} == {LINE}
        and sketch.is_long(loop, tuning.PEELED_STRIPS)
        # Or the peel would take the stores off their lines.
        and (sketch.writes is Writes.COMBINED or geometry.dst.strides[loop] % LINE == 0)
    )
    return replace(sketch, peels_source=peels)


def _misses_tlb(sketch: Sketch) -> bool:
    """Return whether panels in source order would write to more pages than the TLB holds.

    A conversion keeps the source's order even so, since its arithmetic hides the misses.
    """
    geometry, strip = sketch.geometry, sketch.strip
    if geometry.formula or strips.row_bytes(geometry.dst, strip) > tuning.ROW:
        return False
    cut = next((n for n in geometry.loops if strip[n] != geometry.extents[n]), 0)
    before, extents = (
        geometry.source_order[: geometry.source_order.index(cut)],
        strips.counts(geometry.extents),
    )
    return prod(extents[n] for n in before if n > cut) > sketch.target.machine.mapped_rows
