"""Kernels: a transpose that always runs as generated C."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from codegen.build.host import choose_target
from codegen.call.arrays import Array, aligned_empty, checked_input, copy_bytes, plain_output
from codegen.call.program import Program, program_for
from codegen.call.threads import thread_count
from codegen.describe import Axes, Shape, Transpose, describe_transpose, with_strides
from codegen.plan.explain import Explanation


def transpose_kernel(
    perm: Axes, dtype: DTypeLike, shape: Shape | None = None, *, target: str | None = None
) -> Kernel:
    """A kernel for `a.transpose(perm).copy()`. It compiles on its first call or `bind`.

    Args:
        perm: the input's axes in the order that the output has them.
        dtype: any dtype that holds no references.
        shape: the input's extents. `None`, for one extent or all, means known at run time.
        target: an instruction set; by default the best that this machine runs.

    >>> import numpy as np
    >>> to_planar = transpose_kernel((2, 0, 1), "uint8", shape=(None, None, 3))
    >>> to_planar(np.zeros((480, 640, 3), "uint8")).shape
    (3, 480, 640)
    """
    return Kernel(describe_transpose(perm, dtype, shape), target)


class Kernel:
    """Generated C for one change of layout. Get one from `transpose_kernel`."""

    def __init__(self, request: Transpose, target: str | None) -> None:
        self._request = request
        self._named_target = target
        self._program = program_for(request, choose_target(target))
        self._shape = request.fixed_shape
        self._variant = lru_cache(maxsize=64)(partial(_variant, self._program))

    @property
    def source(self) -> str:
        """The C for contiguous arrays. Reading it needs no compiler."""
        return self._program.source

    @property
    def plan(self) -> Explanation:
        """Prints as the loops, tile, stores and thread split for contiguous arrays."""
        return Explanation(self._program.plan)

    def __call__(
        self, a: ArrayLike, out: Array | None = None, *, threads: int | None = None
    ) -> Array:
        """Transpose `a` into `out`, or into a new C-contiguous array, and return that."""
        call, _program, (*_held, out) = self._prepare(a, out, threads)
        call()
        return out

    def bind(self, a: Array, out: Array, threads: int | None = None) -> BoundKernel:
        """Check and compile now, for a call that does nothing but copy `a` to `out`."""
        for name, array in (("a", a), ("out", out)):
            if not isinstance(array, np.ndarray):
                raise TypeError(f"{name} is of type {type(array).__name__}; bind needs an array")
        call, program, arrays = self._prepare(a, out, threads)
        bound = BoundKernel(call)
        bound._program, bound._arrays = program, arrays
        return bound

    def __repr__(self) -> str:
        return f"<Kernel {self._request}, for {self._program.target.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        import codegen  # a pickle names the public function, which never moves

        make = partial(codegen.transpose_kernel, target=self._named_target)
        return make, (self._request.perm, self._request.dtype, self._shape)

    def _prepare(
        self, a: ArrayLike, out: Array | None, threads: int | None
    ) -> tuple[Callable[[], None], Program, tuple[Array, ...]]:
        src = checked_input(a)
        self._check(src)
        count = thread_count(threads, src.nbytes)
        dst = plain_output(out, tuple(src.shape[axis] for axis in self._request.perm), src.dtype)
        # Tiles are read and written in any order, so an input that `out` overlaps is saved first.
        overlaps = out is not None and np.may_share_memory(src, dst)
        read = aligned_empty(src.shape, src.dtype) if overlaps else src

        program, inputs = self._program, src.shape
        if not (read.flags.c_contiguous and dst.flags.c_contiguous) and src.size:
            program, inputs = self._variant(src.shape, read.strides, dst.strides)
        call = program.prepare(read, dst, inputs, count)
        if overlaps:
            call = partial(_save_then, call, src, read)
        return call, program, (src, read, dst)

    def _check(self, a: Array) -> None:
        if a.dtype != self._request.dtype:
            raise TypeError(f"a has dtype {a.dtype}, but this kernel takes {self._request.dtype}")
        if a.shape != self._shape and (
            a.ndim != len(self._shape)
            or any(fixed not in (None, extent) for fixed, extent in zip(self._shape, a.shape))
        ):
            raise ValueError(f"a has shape {a.shape}, but this kernel takes {self._shape}")


class BoundKernel(partial[None]):
    """A kernel tied to two arrays, which it keeps alive. Calling it runs no Python code."""

    _program: Program
    _arrays: tuple[Array, ...]

    @property
    def source(self) -> str:
        """The C for these arrays' strides."""
        return self._program.source

    @property
    def plan(self) -> Explanation:
        return Explanation(self._program.plan)

    def __repr__(self) -> str:
        return f"<BoundKernel {self._program.request}, for {self._program.target.name}>"


def _variant(
    contiguous: Program,
    shape: tuple[int, ...],
    src_strides: tuple[int, ...],
    dst_strides: tuple[int, ...],
) -> tuple[Program, tuple[int, ...]]:
    request, inputs = with_strides(contiguous.request, shape, src_strides, dst_strides)
    return program_for(request, contiguous.target), inputs


def _save_then(call: Callable[[], None], src: Array, saved: Array) -> None:
    copy_bytes(src, saved)
    call()
