"""Cut a transpose into slabs that lie in long runs in both files.

A slab is a box of the array. A file holds it as runs, each of which takes one system call: a run
covers the innermost axes that the slab has whole, and its part of the next. Whole rows of a matrix
are one run of the input, but many tiny runs of the output. So a slab is the smallest box that holds
one run of each file, and the runs are as long as memory allows. With room for 3 million items:

    shape             slab            run in the input    run in the output
    (10**5, 10**5)    (1725, 1725)     1725                1725
    (10**9, 3)        (10**6, 3)       3 * 10**6           10**6
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

Extents: TypeAlias = tuple[int, ...]

Slab: TypeAlias = tuple[range, ...]
"""The indices that a slab covers along each axis."""

LONG_RUN_BYTES = 2**20
"""A longer run saves no time in calls or seeks, and its slab falls out of the caches."""
LARGE_SLAB_BYTES = 2**26
REUSES = 8
"""Fresh memory is slow to touch, so a slab is only large where it will be filled this often."""


def permuted(values: Sequence[Any], perm: Sequence[int]) -> tuple[Any, ...]:
    return tuple(values[axis] for axis in perm)


def merged(shape: Extents, perm: Extents) -> tuple[Extents, Extents]:
    """Return the same transpose without unit axes, and with axes that stay together as one.

    >>> merged((2, 3, 1, 4, 5), (3, 4, 0, 2, 1))
    ((6, 20), (1, 0))
    """
    groups: list[list[int]] = []
    for axis in (axis for axis in perm if shape[axis] != 1):
        if groups and groups[-1][-1] < axis and prod(shape[groups[-1][-1] + 1 : axis]) == 1:
            groups[-1].append(axis)
        else:
            groups.append([axis])
    stored = sorted(groups)
    extents = tuple(prod(permuted(shape, group)) for group in stored)
    return (extents, tuple(map(stored.index, groups))) if groups else ((1,), (0,))


def slab_shape(shape: Extents, perm: Extents, item_bytes: int, most_bytes: int) -> Extents:
    """Return the shape of the slab with the longest runs that takes at most `most_bytes`."""

    def holding(run: int) -> Extents:
        read, written = _one_run(shape, range(len(shape)), run), _one_run(shape, perm, run)
        return tuple(map(max, read, written))

    worthwhile = max(prod(shape) * item_bytes // REUSES, LARGE_SLAB_BYTES, item_bytes)
    room = min(most_bytes, worthwhile) // item_bytes
    runs = range(1, _ceil_div(LONG_RUN_BYTES, item_bytes) + 1)
    longest = bisect_right(runs, room, key=lambda run: prod(holding(run)))
    # Keep the number of slabs but even out their size, which saves memory and leaves no sliver.
    counts = map(_ceil_div, shape, holding(longest))
    return tuple(map(_ceil_div, shape, counts))


def slabs(shape: Extents, perm: Extents, slab: Extents) -> Iterator[Slab]:
    """Yield the slabs in the output's order, so that the disk gets finished stretches to write."""
    counts = permuted(tuple(map(_ceil_div, shape, slab)), perm)
    for number in range(prod(counts)):
        places = dict(zip(perm, np.unravel_index(number, counts)))
        starts = (int(places[axis]) * step for axis, step in enumerate(slab))
        yield tuple(range(at, min(at + step, n)) for at, step, n in zip(starts, slab, shape))


def _one_run(shape: Extents, order: Sequence[int], items: int) -> list[int]:
    """Return the smallest box with a run of `items`, in a file that stores axes in this order."""
    box = [1] * len(shape)
    for axis in reversed(order):
        box[axis] = min(shape[axis], items)
        items = _ceil_div(items, shape[axis])
    return box


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)
