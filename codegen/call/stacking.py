"""Copy separate arrays into one, each read where it lies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from codegen.call import routes
from codegen.call.arrays import Array
from codegen.call.assign import LONG_ROW, assign
from codegen.call.stock import stock
from codegen.call.threads import thread_count
from codegen.describe.converter import Converter
from codegen.statements.signature import LISTED_STRIDE
from codegen.targets import KIB

GROUP_ROW = 1 * KIB
"""Arrays that interleave are moved together, as many as fill so much of the destination."""

MOST_IN_GROUP = 256
"""A strip holds a line of each, which must fit the first-level cache."""


def copy_stacked(
    arrays: Sequence[Array], dst: Array, converter: Converter, threads: int | None
) -> None:
    """`dst[n] = arrays[n]`. They are checked, have one dtype, and share no memory with `dst`.

    `converter` is for the stack, whose first axis counts the arrays.
    """
    kernels, pitch = stock(), dst.strides[0]
    is_together = kernels and 0 < pitch < LONG_ROW and dst.size >= routes.TINY_ITEMS
    most = min(GROUP_ROW // pitch, MOST_IN_GROUP) if is_together else 1
    for start, stop in _groups(arrays, most):
        part, values = dst[start:stop], converter.from_step(start)
        if kernels and stop - start > 1:
            nbytes = part.size * max(part.itemsize, arrays[0].itemsize)
            kernels.stack(arrays[start:stop], part, values, thread_count(threads, nbytes))
        else:
            assign(part, arrays[start][np.newaxis], values, threads)


def _groups(arrays: Sequence[Array], most: int) -> Iterator[tuple[int, int]]:
    """Neighbours with equal strides. A few that are left over join the group before them."""
    end = 0
    for strides, alike in groupby(array.strides for array in arrays):
        start, end = end, end + len(list(alike))
        reach = sum(abs(stride) * extent for stride, extent in zip(strides, arrays[0].shape))
        size = most if 2 * reach < LISTED_STRIDE else 1
        cuts = [start, *range(start + size, end - size // 2, size), end]
        yield from pairwise(cuts)
