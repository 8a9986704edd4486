"""Move slabs between memory and a file, with plain reads and writes.

A mapped file would count as resident, and would kill the process on a full disk.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

from codegen import system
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
        for offset, run in self.runs(slab, memory):
            system.prefetch(self.file, offset, len(run))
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
        axes = range(len(self.shape))
        strides = [prod(self.shape[axis + 1 :]) * self.item_bytes for axis in axes]
        # A run spans the innermost axis that the slab cuts, and all the axes inside that one.
        cut = max((axis for axis in axes if slab.shape[axis] < self.shape[axis]), default=0)
        first = self.base + sum(index * stride for index, stride in zip(slab.corner, strides))
        steps = (range(0, slab.shape[axis] * strides[axis], strides[axis]) for axis in axes[:cut])
        length = slab.shape[cut] * strides[cut]
        for number, offset in enumerate(map(sum, product([first], *steps))):
            yield offset, memory[number * length : (number + 1) * length]
