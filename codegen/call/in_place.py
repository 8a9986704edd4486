"""Transpose an array within its own memory, wholly or not at all."""

from __future__ import annotations

from _thread import allocate_lock, start_new_thread
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from codegen.build.loader import pointer
from codegen.call.operands import (
    check_packed_axis,
    checked_input,
    has_own_rules,
    memory_order,
    opaque,
    operand,
    with_attributes_of,
)
from codegen.call.reordering import ByCycles, reordering
from codegen.call.route import choose_route
from codegen.call.stock import stock
from codegen.call.tensors import is_tensor, mark_written
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array, Axes, perm_or_reversed, plain_dtype
from codegen.describe.copy import Copy
from codegen.describe.order import straight
from codegen.system.undisturbed import POLL_SECONDS

SCRATCH_SHARE, SCRATCH_BYTES = 10, 12_000_000
"""The scratch buffer takes at most `array.nbytes // SCRATCH_SHARE + SCRATCH_BYTES` bytes."""


def transposed_in_place(a: Any, axes: Axes | None, threads: int | None) -> Any:
    """Return the transpose as a C-contiguous array on `a`'s own memory."""
    array = _own_memory(a)
    return _rewritten(a, array, perm_or_reversed(axes, array.ndim), "C", threads)


def ordered_in_place(a: Any, order: Any, dtype: Any, threads: int | None) -> Any:
    """Return `a`'s items in C's or Fortran's order, on `a`'s own memory."""
    array = np.atleast_1d(np.asarray(_own_memory(a)))
    if dtype is not None and plain_dtype(dtype) != array.dtype:
        raise ValueError(f"in_place cannot change the dtype, from {array.dtype} to {dtype}")
    if array.flags[order]:
        return (a if a.ndim else a[None]) if is_tensor(a) else array
    return _rewritten(a, array, range(array.ndim)[:: 1 if order == "C" else -1], order, threads)


def _own_memory(a: Any) -> Array:
    """Return `a` as an array, after checking that its memory may be rewritten."""
    array = operand(a, is_written=True)
    if not isinstance(array, np.ndarray):
        raise TypeError(f"a is a {type(a).__name__}, which has no memory for in_place to rewrite")
    plain = checked_input(array)
    if has_own_rules(array):
        raise TypeError(f"a is a {type(a).__name__}, which is more than its bytes; drop in_place")
    described = f"a (shape {plain.shape}, strides {plain.strides}, dtype {plain.dtype})"
    if not _forwards(plain).flags.c_contiguous:
        raise ValueError(f"{described} has gaps or repeats, so it cannot be rewritten in place")
    if not plain.flags.writeable:
        raise ValueError(f"{described} is read-only, so it cannot be rewritten in place")
    return array


def _forwards(array: Array) -> Array:
    """Return the view of the array whose items, in C's order, have rising addresses."""
    flips: Sequence[Any] = [slice(None, None, -1 if stride < 0 else 1) for stride in array.strides]
    return array[(*flips, ...)].transpose(memory_order(array))


def _rewritten(a: Any, array: Array, perm: Sequence[int], order: str, threads: int | None) -> Any:
    """Store `array.transpose(perm)` in C's order, or else raise with the array as it was.

    The result is that transpose. For `order` "F" its axes are reversed, which undoes `perm`.

    Signal handlers run on the main thread, so another does the work while the caller only waits.
    Nothing that could be interrupted may follow this in its callers: they return at once.
    """
    check_packed_axis(array, perm)
    src = np.asarray(array).transpose(perm)
    dst = _forwards(src).reshape(src.shape)
    result = with_attributes_of(array, dst if order == "C" else dst.T)
    if is_tensor(a):
        result = a.as_strided(result.shape, [step // dst.itemsize for step in result.strides])
    if src.flags.c_contiguous or not src.nbytes:
        return result
    rewrite = _Rewrite(opaque(src).squeeze(), opaque(dst).squeeze(), threads)
    mark_written(a)
    try:
        rewrite.run()
        return result
    except BaseException:
        while True:
            try:
                rewrite.is_stopped = True
                rewrite.run()
                break
            except BaseException as error:  # Another Ctrl-C has to wait as well.
                if error is rewrite.error:
                    raise
        raise


class _Rewrite:
    """The moves that reorder an array, and how many of them are done."""

    def __init__(self, src: Array, dst: Array, threads: int | None) -> None:
        self._kernels, self._threads = stock(), thread_count(threads, src.nbytes)
        budget = src.nbytes // SCRATCH_SHARE + SCRATCH_BYTES
        self._plan = reordering(src, dst, budget, can_cycle=self._kernels is not None)
        self._done, self._at_work = 0, allocate_lock()
        self.is_stopped = False
        self.error: BaseException | None = None

    def run(self) -> None:
        """Do all the moves on another thread, or undo those that are done if `is_stopped` is set.

        This uses `_thread`, because Ctrl-C can leave the locks inside `threading` held.
        """
        (is_over := allocate_lock()).acquire()
        try:
            start_new_thread(self._work, (is_over,))
        except RuntimeError:  # The system allows no more threads.
            self._work(is_over)
        while not is_over.acquire(timeout=POLL_SECONDS):
            continue
        if self.error:
            raise self.error

    def _work(self, is_over: Any) -> None:
        with self._at_work:
            self.error = None
            try:
                if self._done or not self.is_stopped:
                    self._move_all(np.empty(self._plan.scratch_bytes, np.uint8))
            except BaseException as error:
                self.error = error
        is_over.release()

    def _move_all(self, scratch: Array) -> None:
        defer_signals = self._kernels.library.defer_signals if self._kernels else lambda _: 0
        defer_signals(1)
        try:
            for src, dst in self._plan.moves(scratch):
                if self.is_stopped:
                    break
                self._move(src, dst, scratch)
                self._done += 1
                if number := defer_signals(0):
                    raise InterruptedError(f"signal {number} came, so the array is left as it was")
        except BaseException:
            self.is_stopped = True
            raise
        finally:
            to_undo = islice(self._plan.moves(scratch), self._done if self.is_stopped else 0)
            for src, dst in reversed(list(to_undo)):
                self._move(dst, src, scratch)
                self._done -= 1
            defer_signals(-1)

    def _move(self, src: Array, dst: Array, scratch: Array) -> None:
        if self._kernels and isinstance(self._plan, ByCycles):
            run, outer = dst.shape[-1] * dst.itemsize, np.argsort(dst.strides[:-1])[::-1]
            shape, steps = [dst.shape[n] for n in outer], [src.strides[n] // run for n in outer]
            follow_cycles = self._kernels.library.follow_cycles
            follow_cycles(pointer(dst), run, len(shape), shape, steps, pointer(scratch))
            return
        with suppress(MemoryError):  # numpy, below, needs no buffer and so cannot fail.
            request = Copy(
                src.dtype, src.shape, straight(src.ndim), strides=(src.strides, dst.strides)
            )
            _, move, _ = choose_route(request, None, src.nbytes)
            move(dst, src, (), thread_count(self._threads, src.nbytes))
            return
        dst[...] = src
