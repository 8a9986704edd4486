"""Memory for new results. Large ones reuse that of freed ones.

The system clears each fresh page, which takes longer than a kernel takes to fill it. So a few
freed mappings are kept. `MADV_FREE` lets the system take their pages whenever it needs them.
"""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from contextlib import suppress
from ctypes import addressof, c_char
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codegen.targets import LINE, MIB

HUGE_PAGE = 2 * MIB

POOLED_FROM = 4 * MIB
"""malloc reuses smaller blocks by itself. From here numpy too asks Linux for huge pages."""

POOL_BYTES = 256 * MIB
POOL_MAPPINGS = 8

# The oldest first. Each step on it is atomic, as a result may be freed on any thread at any time.
_freed: list[mmap.mmap] = []


class _Lease:
    """The base of a result and all its views, which gives the mapping back when they are gone."""

    def __init__(self, mapping: mmap.mmap, nbytes: int) -> None:
        self._mapping, address = mapping, addressof(c_char.from_buffer(mapping))
        data = address + -address % HUGE_PAGE, False
        self.__array_interface__ = {
            "version": 3,
            "data": data,
            "shape": (nbytes,),
            "typestr": "|u1",
        }

    def __del__(self) -> None:
        # Without MADV_FREE nothing is kept. Nor at exit, when this module may be gone.
        with suppress(AttributeError, OSError, IndexError, TypeError):
            self._mapping.madvise(mmap.MADV_FREE)
            _freed.append(self._mapping)
            while len(_freed) > POOL_MAPPINGS or sum(map(len, _freed)) > POOL_BYTES:
                _freed.pop(0)


def new_result(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    nbytes = prod(shape) * dtype.itemsize
    if nbytes >= POOLED_FROM:
        size = nbytes + -nbytes % HUGE_PAGE + HUGE_PAGE
        if size <= POOL_BYTES and (mapping := _reused(size) or _mapped(size)):
            return np.ndarray(shape, dtype, np.asarray(_Lease(mapping, nbytes)))
    return aligned_empty(shape, dtype)


def aligned_empty(
    shape: Sequence[int], dtype: np.dtype[Any], alignment: int = LINE
) -> NDArray[Any]:
    """Like `np.empty`, whose 16-byte alignment would split the lines at the ends of every row."""
    nbytes = prod(shape) * dtype.itemsize
    spare = alignment
    if nbytes >= POOLED_FROM:  # ends that miss a huge page cost a fault for every 4 KiB
        alignment, spare = HUGE_PAGE, HUGE_PAGE + -nbytes % HUGE_PAGE
    memory = np.empty(nbytes + spare, np.uint8)
    address = addressof(c_char.from_buffer(memory.data))  # quicker than `memory.ctypes.data`
    return np.ndarray(shape, dtype, memory, -address % alignment)


def _reused(size: int) -> mmap.mmap | None:
    """The smallest that fits. A result that is kept should not hold on to a far larger one."""
    for mapping in sorted(_freed, key=len):
        if size <= len(mapping) <= 2 * size:
            with suppress(ValueError):  # another thread took it
                _freed.remove(mapping)
                return mapping
    return None


def _mapped(size: int) -> mmap.mmap | None:
    try:
        mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError:
        _freed.clear()  # numpy may then succeed, or else raises MemoryError
        return None
    with suppress(AttributeError, OSError):  # only Linux has huge pages to ask for
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping
