"""One transpose as a peer is given it, and the equivalent forms that may suit the peer better."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from codegen.bench.harness import Contender
from codegen.describe.arguments import Array
from codegen.describe.layout import Layout
from codegen.lower.nest import Loop, Nest, canonical

MAX_RANK = 64
"""numpy's limit."""


class SetUp(NamedTuple):
    """One way for a peer to do a job."""

    run: Contender
    output: Callable[[], Array]
    """A writable view of where `run` writes. Ask again after each run."""


class Form(NamedTuple):
    """A transpose that moves runs of `run_bytes` whole."""

    shape: tuple[int, ...]
    perm: tuple[int, ...]
    run_bytes: int

    def widest(self, items: str) -> np.dtype[Any]:
        """The last of `items`, dtypes from narrow to wide, that a run is made of."""
        dtypes = map(np.dtype, reversed(items.split()))
        return next(dtype for dtype in dtypes if self.run_bytes % dtype.itemsize == 0)


@dataclass(frozen=True)
class Job:
    """Write `src.transpose(perm)` to `dst`. Both are C-contiguous."""

    src: Array
    perm: tuple[int, ...]
    dst: Array
    threads: int
    layouts: tuple[Layout, Layout] | None = None
    """In place of `perm`, for a peer that has blocked layouts."""

    def done_by(self, run: Contender) -> SetUp:
        return SetUp(run, lambda: self.dst)

    def forms(self, items: str, max_rank: int = MAX_RANK) -> Iterator[Job]:
        """This job in the dtypes that a peer has: with the fewest axes, and with those given.

        Neither always wins, since peers pick their fast paths by rank and item size.
        """
        seen = set()
        for form in (self.merged(), Form(self.src.shape, self.perm, self.src.itemsize)):
            item = form.widest(items)
            if len(form.shape) + (form.run_bytes > item.itemsize) <= max_rank:
                job = self.viewed(form, item)
                if (key := (job.src.shape, job.perm)) not in seen:
                    seen.add(key)
                    yield job

    def merged(self) -> Form:
        """Without unit axes, with neighbours that stay together as one, and the longest run."""
        permuted = self.src.transpose(self.perm)
        axes = map(Loop, permuted.shape, permuted.strides, self.dst.strides)
        loops = list(canonical(Nest(1, (Loop(self.src.itemsize, 1, 1), *axes))).loops)
        run_bytes = loops.pop(0).extent if loops and loops[0].src_stride == 1 else 1
        in_src = sorted(loops, key=lambda loop: -cast(int, loop.src_stride))
        shape = tuple(cast(int, loop.extent) for loop in in_src)
        return Form(shape, tuple(map(in_src.index, reversed(loops))), cast(int, run_bytes))

    def viewed(self, form: Form, item: np.dtype[Any]) -> Job:
        """The same buffers in that form. A run of several items becomes the last axis."""
        shape, perm, run_bytes = form
        if run_bytes > item.itemsize or not shape:
            shape, perm = (*shape, run_bytes // item.itemsize), (*perm, len(perm))
        src = as_bytes(self.src).view(item).reshape(shape)
        dst = as_bytes(self.dst).view(item).reshape([shape[axis] for axis in perm])
        return Job(src, perm, dst, self.threads)


def as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
