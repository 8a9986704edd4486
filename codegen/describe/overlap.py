"""Find out whether strides make two items share a byte."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

EFFORT: Any = 100_000  # numpy takes any count, though its annotations say otherwise
"""The question is NP-complete. Strides that take numpy more steps count as overlapping."""


def items_overlap(shape: Sequence[int], strides: Sequence[int], item_bytes: int) -> bool:
    if 0 in shape:
        return False
    span = item_bytes
    for stride, extent in sorted(zip(map(abs, strides), shape)):
        if extent > 1 and stride < span:
            break
        span += stride * (extent - 1)
    else:
        return False
    # The axes interleave. If two items overlap, there is a first axis at which their indices
    # differ, so test each axis in turn. numpy only compares addresses, and reads no item.
    array = as_strided(np.empty(1, (np.void, item_bytes)), shape, [abs(step) for step in strides])
    for axis in range(array.ndim):
        rest = array[(0,) * axis]
        try:
            if np.shares_memory(rest[:1], rest[1:], max_work=EFFORT):
                return True
        except np.exceptions.TooHardError:
            return True
    return False
