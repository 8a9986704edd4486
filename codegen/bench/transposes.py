"""Time a transpose: both kinds of kernel, the generic kernel, and numpy or all the peers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from codegen.bench.cases import Case
from codegen.bench.copies import race_with_copies
from codegen.bench.job import Job, as_bytes
from codegen.bench.pool import shared_out
from codegen.bench.results import COPY, OURS, Timing
from codegen.bench.timing import Run, check_writes, random_bytes
from codegen.call.arrays import Array, copy_bytes, opaque
from codegen.call.generic import prepare_generic_copy
from codegen.call.threads import thread_count
from codegen.call.transpose import transpose_kernel
from codegen.describe.transpose import short_axes_only

if TYPE_CHECKING:
    from codegen.bench.peers import Peer

MALLOC_OFFSET = 16
"""How far past a page boundary glibc puts a large block, and so `np.empty` a large array."""
ARRAYS = 4
"""Of a case's size, at once: two buffers, the right result, and a comparison."""
ARRAYS_WITH_PEERS = 9
"""XLA has its own output, and XNNPACK both buffers, for two set-ups while it chooses."""


def time_transpose(case: Case, threads: int, peers: Sequence[Peer], unaligned: bool) -> Timing:
    """With `peers`, and the specialised kernel on `unaligned` arrays."""
    threads = thread_count(threads, case.nbytes)
    seconds = race(case, threads, peers, unaligned)
    last = [*(peer.name for peer in peers), COPY]
    names = [name for name in seconds if name not in last] + last
    details = f"{case.dtype} {case.shape}, perm {case.perm}"
    details += f", {threads} threads" if threads > 1 else ""
    return Timing(case.name, case.nbytes, {name: seconds.get(name) for name in names}, details)


def race(
    case: Case, threads: int, peers: Sequence[Peer] = (), unaligned: bool = False
) -> dict[str, float]:
    check_memory(case, ARRAYS_WITH_PEERS if peers else ARRAYS)
    memory = [random_bytes(case.nbytes + MALLOC_OFFSET) for _ in range(2)]

    job, expected = _job(case, memory, 0, threads)
    contenders = _contenders(case, job.src, job.dst, threads)
    check_writes(contenders, as_bytes(job.dst), expected)
    # numpy is among the peers, and its best set-up takes the place of its plain one.
    contenders |= {peer.name: run for peer in peers if (run := peer.best_run(job, expected))}
    if unaligned:
        shifted, expected = _job(case, memory, MALLOC_OFFSET, threads)
        kernel = transpose_kernel(case.perm, case.dtype, case.shape)
        runs: dict[str, Run] = {"unaligned": kernel.bind(shifted.src, shifted.dst, threads)}
        check_writes(runs, as_bytes(shifted.dst), expected)
        contenders = {OURS: contenders[OURS], **runs, **contenders}
    src, dst = as_bytes(job.src), as_bytes(job.dst)
    return race_with_copies(contenders, src, dst, threads, settle=bool(peers) and threads > 1)


def _job(case: Case, memory: Sequence[Array], offset: int, threads: int) -> tuple[Job, Array]:
    """The case laid `offset` bytes into two buffers, and the bytes of the right result."""
    src = np.ndarray(case.shape, case.dtype, memory[0], offset)
    permuted = src.transpose(case.perm)
    dst = np.ndarray(permuted.shape, case.dtype, memory[1], offset)
    copy_bytes(permuted, dst)
    return Job(src, case.perm, dst, threads), as_bytes(dst).copy()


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


def check_memory(case: Case, arrays: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (needed := arrays * case.nbytes) > memory:
        raise MemoryError(
            f"timing shape {case.shape} of {case.dtype} takes {needed / 1e9:.3g} GB of memory, "
            f"and this machine has {memory / 1e9:.3g} GB"
        )
