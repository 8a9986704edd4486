"""How a plan's boxes lie in memory, for the rules to judge by."""

from __future__ import annotations

from collections import Counter
from math import prod

from codegen.lower.geometry import Side
from codegen.plan.boxes import FEW_ROWS, Steps
from codegen.plan.plan import Plan
from codegen.symbolic import Size, total, typical
from codegen.targets import LINE

CONFLICTING_LOADS = 24
"""Lines that compete for one cache set evict each other and are loaded again. That is cheap, so
the source is packed into a dense buffer only if more lines than this compete."""

FEW_CHANNELS = 16
"""With at most this many channels in a pixel, tiles still read the source nearly front to back."""


def rows(side: Side, box: Steps) -> int:
    """Return the number of separate runs that the box has in this buffer."""
    return prod(side.padded(box)) // side.run(box)


def lines_in_one_set(plan: Plan, side: Side) -> int:
    """Return the most lines of a strip that compete for one set of the first-level cache.

    A line's set follows from the low bits of its address, so this is high for rows that lie a large
    power of two apart. Strides that are left to run time are assumed not to.
    """
    if not plan.geometry.is_fixed:
        return 1
    offsets = {0}
    for loop in side.order:
        stride = abs(typical(side.strides[loop]))
        offsets = {at + step * stride for at in offsets for step in range(plan.strip[loop])}
    lines = {at // LINE for at in offsets}
    return max(Counter(line % plan.target.machine.sets for line in lines).values())


def has_conflicting_loads(plan: Plan) -> bool:
    return lines_in_one_set(plan, plan.geometry.src) > CONFLICTING_LOADS


def stores_whole_lines(plan: Plan) -> bool:
    """Return whether every store starts on a line, provided that the first one does."""
    tile, dst = plan.tile, plan.geometry.dst
    starts: list[Size] = list(dst.strides[1:])
    if plan.stores_from_registers:
        firsts = (pieces[0] for pieces in tile.stores[:: LINE // tile.width])
        starts = [total(n * at for n, at in zip(dst.strides, cell)) for cell in firsts]
        starts += (
            step * n for step, n, end in zip(dst.strides, tile.counts, dst.extents) if n != end
        )
    return all(isinstance(start, int) and start % LINE == 0 for start in starts)


def is_read_in_order(plan: Plan) -> bool:
    """Return whether a panel's source is a few long runs of short items, read front to back."""
    geometry, src = plan.geometry, plan.geometry.src
    is_interleaved = src.chain[1:2] == (0,) and rows(src, plan.panel) == 1
    if is_interleaved and typical(src.extents[src.chain[0]]) > FEW_CHANNELS:
        return False
    is_few = rows(src, plan.strip) == rows(src, plan.panel) <= FEW_ROWS
    return is_few and isinstance(geometry.common_run, int) and geometry.common_run < LINE


def has_rows_a_page_apart(plan: Plan) -> bool:
    """Return whether the hardware prefetcher can follow each of a strip's source rows."""
    src, strip, machine = plan.geometry.src, plan.strip, plan.target.machine
    ends = (at for at, n in enumerate(src.chain, 1) if strip[n] != src.extents[n])
    across = src.order[next(ends, len(src.chain)) :]  # These loops lead from row to row.
    stride = next((src.strides[loop] for loop in across if strip[loop] > 1), 0)
    is_apart = isinstance(stride, int) and abs(stride) >= machine.page
    return is_apart and rows(src, strip) <= machine.followed_rows
