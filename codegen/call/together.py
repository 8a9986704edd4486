"""Several copies that share a source or a destination, run together so that memory is crossed once.

Arrays of one shape and dtype become a single copy, with a loop over the list of their addresses.
Any others are *woven*, one band of records at a time, as lower/strands.py explains.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from math import prod
from operator import attrgetter, mul
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from codegen.build.host import target_setting
from codegen.build.loader import ffi, pointer
from codegen.call.in_numpy import boxes
from codegen.call.jobs import Fill
from codegen.call.route import LARGE_BYTES, LONG_ROW, Listed, copy
from codegen.call.stock import NO_MEMORY, Stock, stock
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array
from codegen.describe.converter import Converter
from codegen.describe.numbers import SMALL_FLOATS
from codegen.describe.sizes import LISTED_STRIDE
from codegen.lower.strands import WIDEST_RECORD, SharedCopy, Side, weave_of
from codegen.targets import KIB, MIB

GROUP_ROW = 1 * KIB
"""Arrays that interleave in the result are moved in groups, each filling a run of this length."""

MOST_IN_GROUP = 256
"""One cache line from each array of a group must fit the first-level cache."""

CONVERTED_BAND = 4 * MIB
"""Parts are converted this much at a time: little enough to stay in the shared cache until they
are woven, and enough to make Python's calls negligible."""


class Part(NamedTuple):
    """One of the copies. Its arrays are checked and have one shape, and its converter is linear."""

    dst: Array
    src: Array
    converter: Converter
    views: tuple[int, int] = 0, -1
    """Which of the job's arrays `src` and `dst` are views of."""


PartsOf: TypeAlias = Callable[[Sequence[Array]], list[Part]]


def plan_together(parts_of: PartsOf, arrays: Sequence[Array], rank: int) -> Fill:
    """Return the fill that does the copies `parts_of(arrays)`. None may write what any reads.

    The first `rank` axes of every part count the records. Where two parts write the same bytes,
    those of the later one stay.
    """
    # Each part stays at the same offset in its array, so a repeat needs no new views.
    weave = _prepared_weave([part for part in parts_of(arrays) if part.dst.nbytes], arrays, rank)
    # The weave belongs to one target. Only a large job can afford to check that on each call.
    is_large, target = sum([one.nbytes for one in arrays]) >= LARGE_BYTES, target_setting()

    def fill(arrays: Sequence[Array], threads: int | None) -> None:
        if not weave or (is_large and target != target_setting()):
            _copy_parts(parts_of(arrays), rank, threads)
        elif not weave(arrays, threads):
            assign_parts(parts_of(arrays))

    return fill


def assign_parts(parts: Sequence[Part]) -> None:
    """Let numpy do the copies, with its own casts and warnings."""
    for part in parts:
        part.dst[...] = part.src


def _copy_parts(parts: Sequence[Part], rank: int, threads: int | None) -> None:
    """Weave the parts, after converting them band by band. Failing that, copy each by itself."""
    parts = [part for part in parts if part.dst.nbytes]
    formulas = [part.converter.formula for part in parts if part.converter.formula]
    if formulas and (size := _record_bytes(parts, rank)) and not any(f.reads_dst for f in formulas):
        # A band keeps the inner axes whole, as far as they fit.
        shape, records = parts[0].dst.shape[:rank], CONVERTED_BAND // size
        steps = [max(records // prod(shape[axis + 1 :]), 1) for axis in range(rank)]
        for band in boxes(shape, steps):
            _copy_parts([_converted(part, band) for part in parts], rank, threads)
        return
    arrays = [part.src for part in parts] + [part.dst for part in parts[:1]]
    numbered = [part._replace(views=(n, -1)) for n, part in enumerate(parts)]
    if weave := _prepared_weave(numbered, arrays, rank):
        weave(arrays, threads)
        return
    for dst, src, converter, _ in parts:
        copy(dst, src, converter if converter.formula else None, threads)


def _record_bytes(parts: Sequence[Part], rank: int) -> int:
    """Return the size of the records, or 0 unless they are short and plain, as a weave needs."""
    size = sum([part.dst.itemsize * prod(part.dst.shape[rank:]) for part in parts])
    has_objects = any(part.dst.dtype.hasobject for part in parts)
    return size if rank and size <= WIDEST_RECORD and not has_objects else 0


def _converted(part: Part, band: tuple[slice, ...]) -> Part:
    src, converter = part.src[band], part.converter
    if converter.formula:
        src = copy(None, src, converter.starting_at([piece.start for piece in band]), 1)
    return Part(part.dst[band], src, Converter(src.dtype))


def _prepared_weave(
    parts: Sequence[Part], arrays: Sequence[Array], rank: int
) -> Callable[[Sequence[Array], int | None], bool] | None:
    """Return a function that weaves the parts, or `None` if they cannot be woven.

    It takes what a `Fill` takes. It returns False if a cast met a number that numpy may warn of,
    and the caller then has numpy do the copies again.
    """
    is_possible = all(_is_woven(part.converter) for part in parts)
    if not (is_possible and _record_bytes(parts, rank) and (kernels := stock())):
        return None
    copies = []
    for dst, src, converter, views in parts:
        src_side, dst_side = (
            Side(number % len(arrays), pointer(view) - pointer(arrays[number]), view.strides)
            for number, view in zip(views, (src, dst))
        )
        copies.append(SharedCopy(dst.shape, src.itemsize, src_side, dst_side, converter.formula))
    nbytes = sum([part.dst.nbytes for part in parts])
    if not (plan := _plan_weave(kernels, tuple(copies), rank, arrays[0].itemsize, nbytes)):
        return None
    warns = any(part.converter.warns for part in parts)

    def weave(arrays: Sequence[Array], threads: int | None) -> bool:
        failures, exceptions = plan.failures, plan.exceptions
        kernels.run("weave", plan, tuple(arrays), thread_count(threads, nbytes), nbytes)
        if plan.failures != failures:
            raise MemoryError(NO_MEMORY)
        return not warns or plan.exceptions == exceptions

    return weave


def _is_woven(converter: Converter) -> bool:
    """Whether a weave can apply the converter: it casts at most, and any warning can be given.

    A weave learns of bad numbers from the CPU's flags, which a cast to bool or to a small float
    does not set.
    """
    if not (formula := converter.formula):
        return True
    return not (formula.stages or (converter.warns and formula.dst.name in ("bool", *SMALL_FLOATS)))


@lru_cache(maxsize=64)
def _plan_weave(
    kernels: Stock, copies: tuple[SharedCopy, ...], rank: int, src_item: int, nbytes: int
) -> Any:
    """Return a `struct weave`, or `None` if the copies make none."""
    machine = kernels.parameters
    if not (weave := weave_of(copies, rank, src_item, nbytes >= machine.always_past_cache_from)):
        return None
    strands = [
        (*fields, getattr(kernels.library, cast) if cast else ffi.NULL)
        for *fields, cast in weave.strands
    ]
    prefetches = nbytes >= min(machine.always_past_cache_from, 2 * machine.prefetched_from)
    failures = exceptions = 0
    fields = *weave[:-1], len(strands), prefetches, failures, exceptions, strands
    return kernels.library.new("struct weave *", fields)


def plan_stacked(arrays: Sequence[Array], dst: Array, converter: Converter) -> Fill:
    """Return the fill that does `dst[n] = arrays[n]`, for checked arrays of one shape and dtype.

    They share no memory with `dst`. The converter's axes are those of `dst`.
    """
    pitch, end, groups = dst.strides[0], 0, []
    are_interleaved = 0 < pitch < LONG_ROW and converter.is_linear
    for strides, alike in groupby(map(attrgetter("strides"), arrays)):
        start, end, first = end, end + len(list(alike)), arrays[end]
        # The list's loop has a made-up stride, which must be larger than any array's span.
        span = sum(map(mul, map(abs, strides), first.shape))
        is_listed = are_interleaved and 2 * span < LISTED_STRIDE
        size = min(GROUP_ROW // pitch, MOST_IN_GROUP) if is_listed else 1
        # A few arrays that are left over join the group before them.
        for low, high in pairwise([start, *range(start + size, end - size // 2, size), end]):
            layout = (high - low, *first.shape), (LISTED_STRIDE, *strides), first.dtype
            groups.append((low, high, layout, converter.starting_at([low]).for_orders(None)))

    def fill(arrays: Sequence[Array], threads: int | None) -> None:
        for low, high, layout, values in groups:
            src = Listed(arrays[low:high], *layout) if high - low > 1 else arrays[low][np.newaxis]
            copy(arrays[-1][low:high], src, values, threads)

    return fill


def copy_stacked(
    arrays: Sequence[Array], dst: Array, converter: Converter, threads: int | None
) -> None:
    plan_stacked(arrays, dst, converter)([*arrays, dst], threads)
