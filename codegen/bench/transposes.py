"""Time a transpose: both kinds of kernel, the generic kernel and numpy."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.bench.cases import Case, make_case
from codegen.bench.copies import race_with_copies, shared_out
from codegen.bench.timing import Run, check_writes, random_bytes
from codegen.call.arrays import Array, copy_bytes, opaque
from codegen.call.generic import prepare_generic_copy
from codegen.call.threads import checked_threads, thread_count
from codegen.call.transpose import transpose_kernel
from codegen.describe.arguments import Axes, Shape
from codegen.describe.transpose import short_axes_only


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
    _check_memory(case)
    src_bytes, dst_bytes = random_bytes(case.nbytes), random_bytes(case.nbytes)
    src = np.ndarray(case.shape, case.dtype, src_bytes)
    permuted = src.transpose(case.perm)
    dst = np.ndarray(permuted.shape, case.dtype, dst_bytes)
    copy_bytes(permuted, dst)

    contenders = _contenders(case, src, dst, threads)
    check_writes(contenders, dst_bytes, expected=dst_bytes.copy())
    seconds = race_with_copies(contenders, src_bytes, dst_bytes, threads)
    return Benchmark(case.perm, case.dtype, case.shape, case.nbytes, threads, seconds)


def _contenders(case: Case, src: Array, dst: Array, threads: int) -> dict[str, Run]:
    def prepare_numpy(src: Array, dst: Array) -> Run:
        return partial(np.copyto, opaque(dst), opaque(src))

    fixed = transpose_kernel(case.perm, case.dtype, case.shape)
    shared = transpose_kernel(case.perm, case.dtype, short_axes_only(case.shape))
    permuted = src.transpose(case.perm)
    return {
        "specialised": fixed.bind(src, dst, threads),
        "runtime_extents": shared.bind(src, dst, threads),
        "generic": shared_out(prepare_generic_copy, permuted, dst, threads),
        "numpy": shared_out(prepare_numpy, permuted, dst, threads),
    }


def _check_memory(case: Case) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (needed := 4 * case.nbytes) > memory:  # two buffers, the right result, and a comparison
        raise MemoryError(
            f"timing shape {case.shape} of {case.dtype} takes {needed / 1e9:.3g} GB of memory, "
            f"and this machine has {memory / 1e9:.3g} GB"
        )
