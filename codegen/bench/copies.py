"""Turn a `Case`, which is a transpose, a relayout or a conversion, into a job."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from codegen.bench.cases import Case
from codegen.bench.generic import prepare_generic_copy
from codegen.bench.harness import (
    MALLOC_OFFSET,
    Call,
    Job,
    Options,
    Ways,
    WithCheck,
    Writes,
    as_bytes,
    random_bytes,
    without_compiling,
)
from codegen.bench.limit import straight_copies
from codegen.bench.peers.task import Task
from codegen.bench.results import COPY, PLAIN, SPECIALISED, TUNED
from codegen.call.in_numpy import copy_in_numpy
from codegen.call.kernel import Kernel, relayout_kernel, transpose_kernel
from codegen.call.memory import require_memory
from codegen.call.one_call import relayout, transpose
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array
from codegen.describe.conversions import Cast
from codegen.describe.copy import short_axes_only

SetUps = Mapping[str, Callable[[Task], Ways]]
"""By peer, the function that gives its ways to do a task."""

ARRAYS = 5
"""A job holds this many arrays of its case's size: two buffers, the right result at each of two
alignments, and a comparison."""

ARRAYS_WITH_SCRATCH = 11
"""XLA and XNNPACK have buffers of their own for each way, and so do a conversion's passes."""


def copy_job(case: Case, set_ups: SetUps, options: Options) -> Job:
    """numpy always races, and the other peers only on request. The job's size, and so that of the
    straight copy, is the mean of the source's and the destination's."""
    if case.layouts:
        kernel = relayout_kernel(*case.layouts, convert=case.convert)
    else:
        kernel = transpose_kernel(case.perm, case.dtype, case.shape, convert=case.convert)
    sizes = case.nbytes, kernel._request.dst.nbytes
    as_floats = 4 * prod(kernel._converter.unpacked(case.shape)) if case.convert else 0
    arrays = ARRAYS_WITH_SCRATCH if options.peers or case.convert else ARRAYS
    require_memory(arrays * max(*sizes, as_floats), f"timing shape {case.shape} of {case.dtype}")
    reads, writes = (random_bytes(max(sizes) + MALLOC_OFFSET) for _ in range(2))
    if case.convert and case.dtype.kind not in "iu":  # Random bits are mostly huge, tiny or NaN.
        items = np.frombuffer(reads, case.dtype, (sizes[0] + MALLOC_OFFSET) // case.dtype.itemsize)
        items[:] = np.random.default_rng(0).standard_normal(len(items), np.float32)
        if isinstance(case.convert, Cast) and kernel._converter.result.kind == "u":
            np.abs(items, out=items)  # Other libraries leave a cast out of range undefined.
    threads = thread_count(options.threads, max(sizes))
    shifted = _task(case, kernel, reads[MALLOC_OFFSET:], writes[MALLOC_OFFSET:], threads)
    aligned = _task(case, kernel, reads, writes, threads)

    ours: dict[str, Call | WithCheck] = {}
    places, is_transpose = [(SPECIALISED, TUNED, aligned)], not (case.convert or case.layouts)
    if is_transpose and (options.unaligned or options.peers):
        places.append(("unaligned", "tuned_unaligned", shifted))
    for name, tuned_name, task in places:
        kernels = {name: kernel._estimated()}
        if seconds := options.tuning_seconds:
            kernels[tuned_name] = kernels[name].tune(
                task.src, task.dst, seconds=seconds, threads=threads
            )
        for label, chosen in kernels.items():
            ours[label] = WithCheck(chosen.bind(task.src, task.dst, threads), task.check)
    if is_transpose:
        run_time = transpose_kernel(case.perm, case.dtype, short_axes_only(case.shape))._estimated()
        ours["runtime_extents"] = run_time.bind(aligned.src, aligned.dst, threads)
        ours["generic"] = aligned.shared_out(prepare_generic_copy)
    plain = WithCheck(without_compiling(_plain_call(case, shifted)), shifted.check)

    nbytes = sum(sizes) // 2
    rivals = {name: set_ups[name](aligned) for name in set_ups if name in ("numpy", *options.peers)}
    rivals[COPY] = straight_copies(reads, writes[:nbytes], threads)
    details = f"{case.dtype} {case.shape}" + f", perm {case.perm}" * bool(case.perm)
    details += f", {threads} threads" * (threads > 1)
    check = aligned.check.roughly if case.convert else aligned.check
    return Job(case.name, nbytes, {PLAIN: plain, **ours}, rivals, check, details)


def _task(case: Case, kernel: Kernel, reads: Array, writes: Array, threads: int) -> Task:
    """Lay the case's arrays over two buffers, and work out the right result in numpy."""
    request, converter = kernel._request, kernel._converter
    shape: Any = request.fixed_shape
    src = np.ndarray(case.shape, case.dtype, reads)
    src = src[..., ::-1] if case.flips_last_axis else src
    dst = np.ndarray(request.storage_shape(1, shape), converter.result, writes)
    if is_updated := bool(request.formula and request.formula.reads_dst):
        dst[...] = 1
    reference = partial(copy_in_numpy, src, dst, converter, request.orders, shape)
    reference()
    check = Writes(dst.view, as_bytes(dst).copy(), is_updated)
    return Task(src, case.perm, dst, threads, check, reference, converter, case.layouts)


def _plain_call(case: Case, task: Task) -> Call:
    options: dict[str, Any] = {"out": task.dst, "convert": case.convert, "threads": task.threads}
    if not case.layouts:
        return partial(transpose, task.src, case.perm, **options)
    source, destination = (str(layout.order or layout.axes) for layout in case.layouts)
    sizes: Any = dict(zip(str(case.layouts[0].axes), case.layouts[0].shape))
    return partial(relayout, task.src, source, destination, sizes=sizes, **options)
