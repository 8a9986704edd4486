"""Several copies that share a source or a destination, run together so that memory is crossed once.

Arrays of one shape and dtype become a single copy, with a loop over the list of their addresses.
Any others are *woven*. The shared array counts as a sequence of *records*, such as pixels or the
rows of a table, and each copy moves a few *strands*: runs of bytes at a fixed place in the record.
All strands of one *band* of records are moved before the next band starts, so the band stays in the
first-level cache. The C is templates/stock/weave.c.j2.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise, product
from math import prod
from operator import attrgetter, mul
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from codegen.build.loader import pointer
from codegen.call.jobs import Fill
from codegen.call.route import LONG_ROW, Listed, copy
from codegen.call.stock import Stock, stock
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array
from codegen.describe.converter import Converter
from codegen.describe.sizes import LISTED_STRIDE
from codegen.targets import KIB, LINE, MIB

GROUP_ROW = 1 * KIB
"""Arrays that interleave in the result are moved in groups, each filling a run of this length."""

MOST_IN_GROUP = 256
"""One cache line from each array of a group must fit the first-level cache."""

WIDEST_RECORD = 1 * KIB
"""In a wider record few strands share a cache line, so weaving them gains nothing."""

BAND = 8 * KIB
"""The source and destination of a band, and of the next one, fit the first-level cache."""

SHORTEST_ROW = 16
"""Setting up a strand's loop takes as long as this many of its steps, so shorter rows lose."""

CONVERTED_BAND = 4 * MIB
"""Parts are converted this much at a time: little enough to stay in the shared cache until they
are woven, and enough to make Python's calls negligible."""

WOVEN_LOOPS = 3
"""The C walks the records with this many nested loops."""


class Part(NamedTuple):
    """One of the copies. Its arrays are checked and have one shape, and its converter is linear."""

    dst: Array
    src: Array
    converter: Converter
    views: tuple[int, int] | None = None
    """Which of the job's arrays `src` and `dst` are views of. `None` if `src` is a temporary."""


PartsOf: TypeAlias = Callable[[Sequence[Array]], list[Part]]


def plan_together(parts_of: PartsOf, arrays: Sequence[Array], rank: int) -> Fill:
    """Return the fill that does the copies `parts_of(arrays)`. None may write what any reads.

    The first `rank` axes of every part count the records. Where two parts write the same bytes,
    those of the later one stay.
    """
    parts = [part for part in parts_of(arrays) if part.dst.nbytes]
    if all(part.views for part in parts):
        # Each part stays at the same offset in its array, so a repeat needs no new views.
        views = [pair for part in parts for pair in zip(part.views or (), (part.src, part.dst))]
        places = [(n % len(arrays), pointer(view) - pointer(arrays[n])) for n, view in views]
        if weave := _weave_of(parts, rank, places):
            return weave
    return lambda arrays, threads: _copy_parts(parts_of(arrays), rank, threads)


def _copy_parts(parts: Sequence[Part], rank: int, threads: int | None) -> None:
    """Weave the parts, after converting them band by band. Failing that, copy each by itself."""
    parts = [part for part in parts if part.dst.nbytes]
    formulas = [part.converter.formula for part in parts if part.converter.formula]
    if weave := _weave_of(parts, rank, [(n, 0) for n in range(2 * len(parts))]):
        weave([array for part in parts for array in (part.src, part.dst)], threads)
    elif formulas and _are_records(parts, rank) and not any(one.reads_dst for one in formulas):
        for band in _bands(parts[0].dst.shape[:rank], CONVERTED_BAND // _record_bytes(parts, rank)):
            _copy_parts([_converted(part, band) for part in parts], rank, threads)
    else:
        for dst, src, converter, _ in parts:
            copy(dst, src, converter if converter.formula else None, threads)


def _record_bytes(parts: Sequence[Part], rank: int) -> int:
    return sum([part.dst.itemsize * prod(part.dst.shape[rank:]) for part in parts])


def _are_records(parts: Sequence[Part], rank: int) -> bool:
    """Whether the parts make up short records of plain bytes, which is what a weave takes."""
    has_objects = any(part.dst.dtype.hasobject for part in parts)
    return rank > 0 and not has_objects and 0 < _record_bytes(parts, rank) <= WIDEST_RECORD


def _bands(shape: tuple[int, ...], records: int) -> Iterator[tuple[slice, ...]]:
    """Cut the shape into boxes of about so many records, keeping the inner axes whole."""
    steps = [max(records // prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    starts = (range(0, extent, step) for extent, step in zip(shape, steps))
    return product(*([slice(at, at + n) for at in each] for each, n in zip(starts, steps)))


def _converted(part: Part, band: tuple[slice, ...]) -> Part:
    src, converter = part.src[band], part.converter
    if converter.formula:
        src = copy(None, src, converter.starting_at([piece.start for piece in band]), 1)
    return Part(part.dst[band], src, Converter(src.dtype))


def _weave_of(parts: Sequence[Part], rank: int, places: Sequence[tuple[int, int]]) -> Fill | None:
    """Return the fill that weaves the parts, if they can be woven.

    `places` has each part's source and destination in turn, as the number of one of the fill's
    arrays and an offset in it.
    """
    if any(part.converter.formula for part in parts) or not _are_records(parts, rank):
        return None
    layouts = [(dst.shape, dst.itemsize, src.strides, dst.strides) for dst, src, *_ in parts]
    if not (kernels := stock()):
        return None
    plan = _plan_weave(kernels, tuple(layouts), tuple(places), rank)
    nbytes = sum([part.dst.nbytes for part in parts])

    def weave(arrays: Sequence[Array], threads: int | None) -> None:
        kernels.run("weave", plan, tuple(arrays), thread_count(threads, nbytes), nbytes)

    return weave if plan else None


@lru_cache(maxsize=64)
def _plan_weave(
    kernels: Stock, layouts: tuple[Any, ...], places: tuple[Any, ...], rank: int
) -> Any:
    """Return a `struct weave`, or `None` unless the records lie in a few loops, the innermost long.

    Each layout is a part's shape, its item size, and its strides in the source and the destination.
    """
    extents, loops = list[int](), list[list[int]]()  # A loop has both strides of every part.
    for axis in reversed(range(rank)):
        strides = [side[axis] for _, _, *sides in layouts for side in sides]
        if loops and strides == [extents[-1] * stride for stride in loops[-1]]:
            extents[-1] *= layouts[0][0][axis]
        elif layouts[0][0][axis] > 1:
            extents.append(layouts[0][0][axis])
            loops.append(strides)
    if not 0 < len(loops) <= WOVEN_LOOPS or extents[0] < SHORTEST_ROW:
        return None
    if (widest := max(map(abs, loops[0]))) > WIDEST_RECORD:
        return None
    strands = []
    for number, (shape, nbytes, *sides) in enumerate(layouts):
        # The inner axes that are contiguous on both sides make one strand. Each step of the
        # record's other axes starts another.
        end = len(shape)
        while end > rank and (shape[end - 1] == 1 or {side[end - 1] for side in sides} == {nbytes}):
            end, nbytes = end - 1, nbytes * shape[end - 1]
        steps = [[loop[2 * number + side] for loop in loops] for side in (0, 1)]
        arrays, starts = zip(*places[2 * number : 2 * number + 2])
        for index in product(*map(range, shape[rank:end])):
            offsets = [sum(map(mul, index, side[rank:]), at) for side, at in zip(sides, starts)]
            strands.append((nbytes, arrays, offsets, steps))
    band = max(BAND // widest // LINE, 1) * LINE
    fields = [*extents, 1, 1][:WOVEN_LOOPS], band, len(strands), strands
    return kernels.library.new("struct weave *", fields)


def copy_stacked(
    arrays: Sequence[Array], dst: Array, converter: Converter, threads: int | None
) -> None:
    """Do `dst[n] = arrays[n]` for checked arrays of one dtype that share no memory with `dst`.

    The converter's axes are those of `dst`, whose first axis counts the arrays.
    """
    pitch, end = dst.strides[0], 0
    are_interleaved = 0 < pitch < LONG_ROW and converter.is_linear
    for strides, alike in groupby(map(attrgetter("strides"), arrays)):
        start, end, first = end, end + len(list(alike)), arrays[end]
        # The list's loop has a made-up stride, which must be larger than any array's span.
        span = sum(map(mul, map(abs, strides), first.shape))
        is_listed = are_interleaved and 2 * span < LISTED_STRIDE
        size = min(GROUP_ROW // pitch, MOST_IN_GROUP) if is_listed else 1
        # A few arrays that are left over join the group before them.
        for low, high in pairwise([start, *range(start + size, end - size // 2, size), end]):
            group = Listed(
                arrays[low:high], (high - low, *first.shape), (LISTED_STRIDE, *strides), first.dtype
            )
            src = group if high - low > 1 else arrays[low][np.newaxis]
            copy(dst[low:high], src, converter.starting_at([low]).for_orders(None), threads)
