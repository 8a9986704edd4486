"""The race for a transpose, a relayout or a conversion."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.bench import passes, weights
from codegen.bench.cases import Case
from codegen.bench.generic import prepare_generic_copy
from codegen.bench.harness import (
    Contender,
    Race,
    check_result,
    least_seconds,
    random_bytes,
    wait_for_idle_threads,
)
from codegen.bench.job import Job, as_bytes
from codegen.bench.limit import straight_copies
from codegen.bench.pool import shared_out
from codegen.bench.results import OURS, PLAIN, TUNED
from codegen.call.in_numpy import copy_in_numpy
from codegen.call.kernel import Kernel, relayout_kernel, transpose_kernel
from codegen.call.memory import require_memory
from codegen.call.one_call import relayout, transpose
from codegen.call.operands import opaque
from codegen.call.route import forget_calls, stop_counting
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array
from codegen.describe.conversions import Cast
from codegen.describe.copy import short_axes_only

if TYPE_CHECKING:
    from codegen.bench.peers import Peer

MALLOC_OFFSET = 16
"""How far past a page boundary glibc puts a large block, and so `np.empty` a large array."""
CONVERTING_PEERS = (*(passes.SET_UPS | weights.SET_UPS),)

ARRAYS = 4
"""Of a case's size, at once: two buffers, the right result, and a comparison."""
ARRAYS_WITH_SCRATCH = 9
"""XLA has its own output and XNNPACK both buffers, and a conversion's passes have theirs."""


@dataclass(frozen=True)
class Buffers:
    src: Array
    dst: Array
    in_numpy: Contender
    expected: Array
    """Bytes."""
    is_updated: bool

    @classmethod
    def of(cls, case: Case, kernel: Kernel, memory: Sequence[Array], offset: int = 0) -> Buffers:
        request, converter = kernel._request, kernel._converter
        shape = tuple(n or 0 for n in request.fixed_shape)
        src = np.ndarray(case.shape, case.dtype, memory[0], offset)
        if case.convert and case.dtype.kind not in "iu":  # random bits are mostly huge, tiny or NaN
            src[...] = np.random.default_rng(0).standard_normal(case.shape, np.float32)
            if isinstance(case.convert, Cast) and converter.result.kind == "u":
                np.abs(src, out=src)  # the others leave a cast out of range undefined
        src = src[..., ::-1] if case.flips_last_axis else src
        dst = np.ndarray(request.storage_shape(1, shape), converter.result, memory[1], offset)
        if is_updated := bool(request.formula and request.formula.reads_dst):
            dst[...] = 1
        in_numpy = partial(copy_in_numpy, src, dst, converter, request.orders, shape)
        in_numpy()
        return cls(src, dst, in_numpy, as_bytes(dst).copy(), is_updated)

    def bound(self, name: str, kernel: Kernel, threads: int) -> Contender:
        return self.checked(name, kernel.bind(self.src, self.dst, threads))

    def plain(self, call: Contender) -> Contender:
        """A one-call function, held to the route of its first call however often it is repeated."""
        forget_calls()
        self.checked(PLAIN, call)
        stop_counting()
        return call

    def checked(self, name: str, contender: Contender, may_round: bool = False) -> Contender:
        """Once it has put right a wrong result."""
        np.invert(self.expected, out=as_bytes(self.dst))
        if self.is_updated:
            self.dst[...] = 1
        contender()
        is_float = may_round and self.dst.dtype.kind in "fc"
        if not (
            is_float
            and np.allclose(self.dst.ravel(), self.expected.view(self.dst.dtype), 1e-5, 1e-5)
        ):
            check_result(name, as_bytes(self.dst), self.expected)
        return contender


def copy_race(
    case: Case,
    threads: int,
    peers: Sequence[Peer] = (),
    unaligned: bool = False,
    tuning_seconds: float = 0,
) -> Race:
    """The limit is a copy of the mean of both sides' bytes."""
    if case.layouts:
        kernel = relayout_kernel(*case.layouts, convert=case.convert)
    else:
        kernel = transpose_kernel(case.perm, case.dtype, case.shape, convert=case.convert)
    sides = case.nbytes, kernel._request.dst.nbytes
    widest = max(*sides, 4 * prod(kernel._converter.unpacked(case.shape)) if case.convert else 0)
    needed = widest * (ARRAYS_WITH_SCRATCH if peers or case.convert else ARRAYS)
    require_memory(needed, f"timing shape {case.shape} of {case.dtype}")
    memory = [random_bytes(max(sides) + MALLOC_OFFSET) for _ in range(2)]
    threads = thread_count(threads, max(sides))
    shifted = Buffers.of(case, kernel, memory, MALLOC_OFFSET)
    contenders: dict[str, Contender | None] = {
        PLAIN: shifted.plain(_one_call(case, shifted, threads))
    }

    buffers = Buffers.of(case, kernel, memory)
    places = [(OURS, TUNED, buffers), *[("unaligned", "tuned_unaligned", shifted)] * unaligned]
    for name, tuned_name, place in places:
        contenders[name] = place.bound(name, kernel._estimated(), threads)
        if tuning_seconds:
            ends = place.src, place.dst
            tuned = kernel._estimated().tune(*ends, seconds=tuning_seconds, threads=threads)
            contenders[tuned_name] = place.bound(tuned_name, tuned, threads)
    if case.convert:
        contenders |= _in_passes(case, kernel, buffers, threads, [peer.name for peer in peers])
    elif case.layouts:
        job = Job(buffers.src, case.perm, buffers.dst, threads, case.layouts)
        contenders["numpy"] = buffers.in_numpy
        contenders |= {p.name: p.best_set_up(job, buffers.expected) for p in peers if p.has_blocks}
    else:
        contenders |= {n: buffers.checked(n, c) for n, c in _transposing(case, buffers, threads)}
        # numpy is among the peers, and its best set-up takes the place of its plain one.
        job = Job(buffers.src, case.perm, buffers.dst, threads)
        contenders |= {peer.name: peer.best_set_up(job, buffers.expected) for peer in peers}

    nbytes = sum(sides) // 2
    details = (
        f"{case.dtype} {case.shape}, perm {case.perm}" if case.perm or not case.layouts else ""
    )
    return Race(
        case.name,
        nbytes,
        contenders,
        lambda: details + f", {threads} threads" * (threads > 1 and bool(details)),
        limits=straight_copies(memory[0][:nbytes], memory[1][:nbytes], threads),
        before_turn=wait_for_idle_threads if peers and threads > 1 else int,
    )


def _one_call(case: Case, buffers: Buffers, threads: int) -> Contender:
    options: dict[str, Any] = {"out": buffers.dst, "convert": case.convert, "threads": threads}
    if not case.layouts:
        return partial(transpose, buffers.src, case.perm, **options)
    source, destination = case.layouts
    orders = source.order or source.axes or "", destination.order or destination.axes or ""
    sizes: Any = dict(zip(source.axes or "", source.shape))
    return partial(relayout, buffers.src, *orders, sizes=sizes, **options)


def _transposing(case: Case, buffers: Buffers, threads: int) -> Iterator[tuple[str, Contender]]:
    def prepare_numpy(src: Array, dst: Array) -> Contender:
        return partial(np.copyto, opaque(dst), opaque(src))

    run_time = transpose_kernel(case.perm, case.dtype, short_axes_only(case.shape))._estimated()
    permuted = buffers.src.transpose(case.perm)
    yield "runtime_extents", run_time.bind(buffers.src, buffers.dst, threads)
    yield "generic", shared_out(prepare_generic_copy, permuted, buffers.dst, threads)
    yield "numpy", shared_out(prepare_numpy, permuted, buffers.dst, threads)


def _in_passes(
    case: Case, kernel: Kernel, buffers: Buffers, threads: int, peers: Sequence[str]
) -> Iterator[tuple[str, Contender | None]]:
    """numpy has one thread. OpenCV multiplies by 1 / std, and numpy may fuse a complex product."""
    converter, dst = kernel._converter, buffers.dst
    set_ups: Mapping[str, Callable[..., Iterator[Contender]]] = weights.SET_UPS
    if passes.are_plain(converter):
        set_ups, dst = passes.SET_UPS, dst.reshape([case.shape[axis] for axis in case.perm])
    elif not weights.are_weights(case.shape, converter):
        set_ups = {"numpy": lambda *_: iter([buffers.in_numpy])}
    for name in filter(["numpy", *peers].__contains__, CONVERTING_PEERS):
        ways = (
            set_ups[name](buffers.src, case.perm, dst, converter, threads)
            if name in set_ups
            else ()
        )
        checked = [buffers.checked(name, way, may_round=True) for way in ways]
        yield name, min(checked, key=least_seconds, default=None)
