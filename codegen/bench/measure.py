"""Time one case.

Memory bandwidth on a shared machine swings within seconds, so the contenders take turns over
several rounds on the same buffers, and only ratios within one run mean much.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.bench.cases import Case, make_case
from codegen.bench.contenders import Run, straight_copies, transposes
from codegen.call.arrays import Array, aligned_empty, copy_bytes
from codegen.call.threads import checked_threads, thread_count
from codegen.describe import Axes, Shape

ROUNDS = 7
TURN_SECONDS = 0.004
"""Quick calls are repeated for this long, far above the clock's resolution."""
PAGE = 4096


@dataclass(frozen=True)
class Benchmark:
    """The timings of one case.

    Attributes:
        seconds: the median time of a call, for `"specialised"`, `"runtime_extents"`, `"generic"`,
            `"numpy"` and `"copy"`, which is the fastest straight copy of the same bytes.
        threads: how many every contender used.
    """

    perm: tuple[int, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int
    threads: int
    seconds: Mapping[str, float]

    def gigabytes_per_second(self, contender: str = "specialised") -> float:
        """The array's size over the time; each byte is counted once."""
        return self.nbytes / self.seconds[contender] / 1e9

    def share_of_copy(self, contender: str = "specialised") -> float:
        """1.0 is as fast as the fastest straight copy."""
        return self.seconds["copy"] / self.seconds[contender]


def benchmark(perm: Axes, dtype: DTypeLike, shape: Shape, *, threads: int = 1) -> Benchmark:
    """Time a transpose as a specialised, a run-time-extent and the generic kernel, and in numpy."""
    return measure(make_case(perm, dtype, shape), threads)


def measure(case: Case, threads: int) -> Benchmark:
    threads = thread_count(checked_threads(threads), case.nbytes)
    src_bytes, dst_bytes, expected = _buffers(case)
    src = np.ndarray(case.shape, case.dtype, src_bytes)
    permuted = src.transpose(case.perm)
    dst = np.ndarray(permuted.shape, case.dtype, dst_bytes)
    copy_bytes(permuted, np.ndarray(dst.shape, case.dtype, expected))

    contenders = transposes(case, src, dst, threads)
    copies = straight_copies(src_bytes, dst_bytes, threads)
    first = {name: _checked(name, run, dst_bytes, expected) for name, run in contenders.items()}
    first |= {name: _checked(name, run, dst_bytes, src_bytes) for name, run in copies.items()}

    runs = contenders | copies
    rounds = [{name: _turn(run, first[name]) for name, run in runs.items()} for _ in range(ROUNDS)]
    medians = {name: float(np.median([times[name] for times in rounds])) for name in runs}
    seconds = {name: medians[name] for name in contenders}
    seconds["copy"] = min(medians[name] for name in copies)
    return Benchmark(case.perm, case.dtype, case.shape, case.nbytes, threads, seconds)


def _buffers(case: Case) -> list[Array]:
    """Three page-aligned byte arrays, the first of them random."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (needed := 4 * case.nbytes) > memory:  # the fourth is for filling and comparing
        raise MemoryError(
            f"timing shape {case.shape} of {case.dtype} takes {needed / 1e9:.3g} GB of memory, "
            f"and this machine has {memory / 1e9:.3g} GB"
        )
    buffers = [aligned_empty([case.nbytes], np.dtype(np.uint8), PAGE) for _ in range(3)]
    buffers[0][:] = np.random.default_rng(0).integers(256, size=case.nbytes, dtype=np.uint8)
    return buffers


def _checked(name: str, run: Run, result: Array, expected: Array) -> float:
    """Run once over wrong bytes, and return the time that it took."""
    np.invert(expected, out=result)
    seconds = _timed(run, 1)
    if not np.array_equal(result, expected):
        raise RuntimeError(f"the {name} contender gave a wrong result, so it is not timed")
    return seconds


def _turn(run: Run, first_seconds: float) -> float:
    if first_seconds >= 2 * TURN_SECONDS:
        return _timed(run, 1)
    # The last contender may have streamed the buffers out of the cache; this one gets them back.
    return _timed(run, ceil(TURN_SECONDS / _timed(run, 2)))


def _timed(run: Run, calls: int) -> float:
    start = perf_counter()
    for _ in range(calls):
        run()
    return max(perf_counter() - start, 1e-9) / calls
