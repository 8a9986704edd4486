"""Move slabs between memory and a file, with plain reads and writes.

A mapped file would count as resident, and would kill the process on a full disk.
"""

import os
import sys
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from codegen.describe.arguments import row_major
from codegen.files.slabs import Extents, Slab


class StoredArray(NamedTuple):
    """A row-major array that starts `base` bytes into a file."""

    file: Any
    """A buffered file, which continues any read or write that the system cuts short."""
    base: int
    shape: Extents
    item_bytes: int

    def read(self, slab: Slab, memory: memoryview) -> None:
        # The system reads ahead only of sequential reads, so all of the slab's are announced.
        if sys.platform != "win32" and hasattr(os, "posix_fadvise"):
            for offset, run in self.runs(slab, memory):
                os.posix_fadvise(self.file.fileno(), offset, len(run), os.POSIX_FADV_WILLNEED)
        for offset, run in self.runs(slab, memory):
            self.file.seek(offset)
            if self.file.readinto(run) < len(run):
                raise ValueError(f"{self.file.name!r} was cut short while it was being read")

    def write(self, slab: Slab, memory: memoryview) -> None:
        for offset, run in self.runs(slab, memory):
            self.file.seek(offset)
            self.file.write(run)

    def runs(self, slab: Slab, memory: memoryview) -> Iterator[tuple[int, memoryview]]:
        """Yield each run's offset in the file and its part of `memory`, where the slab is dense."""
        # A run spans the innermost axis that the slab cuts, and all the axes inside that one.
        cut = max((axis for axis, n in enumerate(self.shape) if len(slab[axis]) < n), default=0)
        strides: Any = row_major(self.shape, self.item_bytes)[: cut + 1]
        *steps, run = (range(at.start * by, at.stop * by, by) for at, by in zip(slab, strides))
        first, length = self.base + run.start, run.stop - run.start
        for number, offset in enumerate(map(sum, product([first], *steps))):
            yield offset, memory[number * length : (number + 1) * length]
