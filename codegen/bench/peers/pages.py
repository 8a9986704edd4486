"""Memory that a peer insists on allocating itself."""

import mmap
import sys
from ctypes import CDLL, c_size_t, c_ubyte, c_void_p

import numpy as np

from codegen.describe.arguments import Array

HUGE_FROM = 4 << 20
"""The size from which numpy asks for huge pages."""


def bytes_at(address: int, count: int) -> Array:
    return np.ctypeslib.as_array((c_ubyte * count).from_address(address))


def renew_in_huge_pages(array: Array) -> None:
    """Give it the pages that numpy's arrays get, which spare the TLB. Its contents are lost."""
    if sys.platform != "linux" or array.nbytes < HUGE_FROM:
        return
    skipped = -array.ctypes.data % mmap.PAGESIZE
    length = (array.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
    for advice in (mmap.MADV_HUGEPAGE, mmap.MADV_DONTNEED):  # touched pages would stay small
        CDLL(None).madvise(c_void_p(array.ctypes.data + skipped), c_size_t(length), advice)
