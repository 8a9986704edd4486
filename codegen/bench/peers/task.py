"""One copy as a peer is given it, and the equivalent forms that may suit the peer better."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from codegen.bench.harness import Call, WithCheck, Writes, as_bytes
from codegen.describe.arguments import MAX_RANK, Array
from codegen.describe.converter import Converter
from codegen.describe.layout import Layout
from codegen.files.slabs import merged
from codegen.targets import MIB

POOLED_BYTES = 2 * MIB
"""A share below this is quicker to do than to hand to a Python pool."""


class Form(NamedTuple):
    """A transpose that moves runs of `run_bytes` whole."""

    shape: tuple[int, ...]
    perm: tuple[int, ...]
    run_bytes: int

    def widest(self, dtypes: str) -> np.dtype[Any]:
        """Return the last of these dtypes, listed from narrow to wide, that divides a run."""
        return [d for d in map(np.dtype, dtypes.split()) if self.run_bytes % d.itemsize == 0][-1]


class Task(NamedTuple):
    """Write `src.transpose(perm)` to `dst`, which is C-contiguous, through the converter."""

    src: Array
    perm: tuple[int, ...]
    dst: Array
    threads: int
    check: Writes
    reference: Call
    """Does the task in numpy, by the package's own general method."""
    converter: Converter
    layouts: tuple[Layout, Layout] | None
    """Set for a relayout, which `perm` need not describe."""

    def forms(self, dtypes: str, max_rank: int = MAX_RANK) -> Iterator[Task]:
        """Yield this transpose in the dtypes that a peer has: with the fewest axes, and as given.

        Neither always wins, since peers pick their fast paths by rank and item size.
        """
        for form in dict.fromkeys(
            [self.merged(), Form(self.src.shape, self.perm, self.src.itemsize)]
        ):
            dtype = form.widest(dtypes)
            if len(form.shape) + (form.run_bytes > dtype.itemsize) <= max_rank:
                yield self.viewed(form, dtype)

    def merged(self) -> Form:
        """Drop unit axes, merge neighbours that stay together, and find the longest run."""
        shape, perm = merged(self.src.shape, self.perm)
        if perm[-1] == len(perm) - 1:
            return Form(shape[:-1], perm[:-1], shape[-1] * self.src.itemsize)
        return Form(shape, perm, self.src.itemsize)

    def viewed(self, form: Form, dtype: np.dtype[Any]) -> Task:
        """Return the same buffers in that form. A run of several items becomes the last axis."""
        shape, perm, run_bytes = form
        if run_bytes > dtype.itemsize or not shape:
            shape, perm = (*shape, run_bytes // dtype.itemsize), (*perm, len(perm))
        src = as_bytes(self.src).view(dtype).reshape(shape)
        dst = as_bytes(self.dst).view(dtype).reshape(src.transpose(perm).shape)
        return self._replace(src=src, perm=perm, dst=dst)

    def with_own_output(self, call: Call, output: Callable[[], Array]) -> WithCheck:
        return WithCheck(call, Writes(output, self.check.expected))

    @property
    def pooled_threads(self) -> int:
        """How many threads a contender gets if it has none of its own."""
        return min(self.threads, max(self.dst.nbytes // POOLED_BYTES, 1))

    def shared_out(self, prepare: Callable[[Array, Array], Call]) -> Call:
        """Give a one-thread copy its threads, by cutting the outermost axis that cuts evenly."""
        src, dst, threads = self.src.transpose(self.perm), self.dst, self.pooled_threads
        if threads == 1 or dst.ndim == 0:
            return prepare(src, dst)
        even = (axis for axis, n in enumerate(dst.shape) if n % threads == 0 or n >= 8 * threads)
        axis = next(even, int(np.argmax(dst.shape)))
        pieces = (np.array_split(array, threads, axis) for array in (src, dst))
        return in_parallel(list(map(prepare, *pieces)))


def in_order(calls: Sequence[Call]) -> Call:
    return calls[0] if len(calls) == 1 else lambda: [call() for call in calls]


def in_parallel(calls: Sequence[Call]) -> Call:
    """Return a call that makes the first of these itself, and the others on a thread pool."""
    (first, *others), pool = calls, ThreadPoolExecutor(len(calls))

    def run() -> None:
        started = [pool.submit(call) for call in others]
        try:
            first()
        finally:  # The buffers must outlive the other threads' calls.
            for future in started:
                future.result()

    return run if others else first
