"""Threads for contenders that have none of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from codegen.bench.harness import Contender
from codegen.call.threads import MAX_THREADS
from codegen.describe.arguments import Array
from codegen.system.undisturbed import after_fork
from codegen.targets import MIB

POOLED_BYTES = 2 * MIB
"""A share below this is quicker to do than to hand to a Python pool."""


def pooled_threads(threads: int, nbytes: int) -> int:
    return min(threads, max(nbytes // POOLED_BYTES, 1))


def shared_out(
    prepare: Callable[[Array, Array], Contender], src: Array, dst: Array, threads: int
) -> Contender:
    """Give a one-thread contender its threads, by cutting the outermost axis that cuts evenly."""
    threads = pooled_threads(threads, dst.nbytes)
    if threads == 1 or dst.ndim == 0:
        return prepare(src, dst)
    even = (axis for axis, n in enumerate(dst.shape) if n % threads == 0 or n >= 8 * threads)
    axis = next(even, int(np.argmax(dst.shape)))
    pieces = zip(np.array_split(src, threads, axis), np.array_split(dst, threads, axis))
    return partial(run_together, [prepare(*piece) for piece in pieces])


def run_together(shares: Sequence[Contender]) -> None:
    """Run the first share here and the others on the pool."""
    started = [_pool().submit(share) for share in shares[1:]]
    try:
        shares[0]()
    finally:
        for future in started:
            future.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS)


after_fork(_pool.cache_clear)  # a child has none of the threads
