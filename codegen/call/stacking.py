"""Copy separate arrays into one, each read where it lies."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import attrgetter

import numpy as np

from codegen.call.route import LONG_ROW, Listed, copy
from codegen.describe.arguments import Array
from codegen.describe.converter import Converter
from codegen.describe.spacing import LISTED_STRIDE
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
