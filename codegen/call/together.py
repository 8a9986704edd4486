"""Several copies that share a source or a destination, run together so that memory is crossed once.

Arrays that are alike are one copy, with a loop over the list. Any others are woven band by band:
the C is templates/stock/weave.c.j2.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise, product
from math import prod
from operator import attrgetter, mul
from typing import Any, NamedTuple

import numpy as np

from codegen.build.loader import ffi, pointer
from codegen.call.route import LONG_ROW, Listed, copy
from codegen.call.stock import Stock, stock
from codegen.call.threads import thread_count, threaded_call
from codegen.describe.arguments import Array
from codegen.describe.converter import Converter
from codegen.describe.sizes import LISTED_STRIDE
from codegen.targets import KIB, LINE, MIB

GROUP_ROW = 1 * KIB
"""Arrays that interleave are moved together, as many as fill so much of the destination."""

MOST_IN_GROUP = 256
"""A strip holds a line of each, which must fit the first-level cache."""

WIDEST_RECORD = 1 * KIB
"""The parts of a wider record are long, or far apart, so that few of them share a cache line."""

BAND = 8 * KIB
"""Both sides of a band, and those of the next one, fit the first-level cache."""

SHORTEST_ROW = 16
"""Starting on a strand takes as long as moving so many records of it."""

CONVERTED_BAND = 1 * MIB
"""Converted parts wait in the cache, in bands long enough to repay Python's calls."""

WOVEN_LOOPS = 3


class Part(NamedTuple):
    """One of the copies. Its arrays are checked and have one shape, and its converter is linear."""

    dst: Array
    src: Array
    converter: Converter


def copy_together(parts: Sequence[Part], rank: int, threads: int | None) -> None:
    """The first `rank` axes count records, in every part. No part writes what any reads.

    Where two parts write the same bytes, those of the later one stay.
    """
    parts = [part for part in parts if part.dst.nbytes]
    formulas = [part.converter.formula for part in parts if part.converter.formula]
    record = sum([part.dst.itemsize * prod(part.dst.shape[rank:]) for part in parts])
    is_numbers = not any(part.dst.dtype.hasobject for part in parts)
    kernels = stock() if rank and is_numbers and 0 < record <= WIDEST_RECORD else None
    if kernels and formulas and not any(formula.reads_dst for formula in formulas):
        for band in _bands(parts[0].dst.shape[:rank], CONVERTED_BAND // record):
            copy_together([_converted(part, band) for part in parts], rank, threads)
    elif formulas or not (kernels and _woven(kernels, parts, rank, threads)):
        for dst, src, converter in parts:
            copy(dst, src, converter if converter.formula else None, threads)


def _bands(shape: tuple[int, ...], records: int) -> Iterator[tuple[slice, ...]]:
    """Boxes of about so many records, which take the inner axes whole."""
    steps = [max(records // prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    starts = (range(0, extent, step) for extent, step in zip(shape, steps))
    return product(*([slice(at, at + n) for at in each] for each, n in zip(starts, steps)))


def _converted(part: Part, band: tuple[slice, ...]) -> Part:
    src, converter = part.src[band], part.converter
    if converter.formula:
        src = copy(None, src, converter.starting_at([piece.start for piece in band]), 1)
    return Part(part.dst[band], src, Converter(src.dtype))


def _woven(kernels: Stock, parts: Sequence[Part], rank: int, threads: int | None) -> bool:
    """Weave them, and give True, unless their records do not lie in a few regular loops."""
    layouts = tuple([(dst.shape, dst.itemsize, src.strides, dst.strides) for dst, src, _ in parts])
    if (plan := _plan_weave(kernels, layouts, rank)) is None:
        return False
    arrays = [pointer(array) for dst, src, _ in parts for array in (src, dst)]
    nbytes = sum([part.dst.nbytes for part in parts])
    arguments = ffi.NULL, ffi.NULL, plan, arrays
    threaded_call(kernels.library, "weave", arguments, thread_count(threads, nbytes), nbytes)()
    return True


@lru_cache(maxsize=64)
def _plan_weave(kernels: Stock, layouts: tuple[Any, ...], rank: int) -> Any:
    """A `struct weave`. Each layout is a part's shape, item size, and strides on both sides."""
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
        end = len(shape)
        while end > rank and (shape[end - 1] == 1 or {side[end - 1] for side in sides} == {nbytes}):
            end, nbytes = end - 1, nbytes * shape[end - 1]
        steps = [[loop[2 * number + side] for loop in loops] for side in (0, 1)]
        for index in product(*map(range, shape[rank:end])):
            offsets = [sum(map(mul, index, side[rank:])) for side in sides]
            strands.append((number, nbytes, offsets, steps))
    band = max(BAND // widest // LINE, 1) * LINE
    fields = [*extents, 1, 1][:WOVEN_LOOPS], band, len(strands), strands
    return kernels.library.new("struct weave *", fields)


def copy_stacked(
    arrays: Sequence[Array], dst: Array, converter: Converter, threads: int | None
) -> None:
    """`dst[n] = arrays[n]`. They are checked, have one dtype, and share no memory with `dst`.

    `converter` is for the stack, whose first axis counts the arrays.
    """
    pitch, end = dst.strides[0], 0
    are_interleaved = 0 < pitch < LONG_ROW and converter.is_linear
    for strides, alike in groupby(map(attrgetter("strides"), arrays)):
        start, end, first = end, end + len(list(alike)), arrays[end]
        reach = sum([abs(stride) * extent for stride, extent in zip(strides, first.shape)])
        size = (
            min(GROUP_ROW // pitch, MOST_IN_GROUP)
            if are_interleaved and 2 * reach < LISTED_STRIDE
            else 1
        )
        # A few arrays that are left over join the group before them.
        for low, high in pairwise([start, *range(start + size, end - size // 2, size), end]):
            group = Listed(
                arrays[low:high], (high - low, *first.shape), (LISTED_STRIDE, *strides), first.dtype
            )
            src = group if high - low > 1 else arrays[low][np.newaxis]
            copy(dst[low:high], src, converter.starting_at([low]).for_orders(None), threads)
