"""Transpose kernels, which take numpy arrays of any strides."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from codegen.build.host import choose_target
from codegen.call.arrays import Array, aligned_empty, checked_input, plain_output
from codegen.call.kernel import Kernel, Prepared, saving_first
from codegen.call.program import Program, program_for
from codegen.call.threads import thread_count
from codegen.describe.arguments import Axes, Shape
from codegen.describe.transpose import Transpose, describe_transpose, with_strides
from codegen.targets import Target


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
    return TransposeKernel(describe_transpose(perm, dtype, shape), target)


class TransposeKernel(Kernel):
    def __init__(self, request: Transpose, target: str | None) -> None:
        self._request = request
        self._named_target = target
        self._program = program_for(request, choose_target(target))
        self._shape = request.fixed_shape

    def __reduce__(self) -> tuple[Any, ...]:
        make = partial(transpose_kernel, target=self._named_target)
        return make, (self._request.perm, self._request.dtype, self._shape)

    def _prepare(self, a: ArrayLike, out: Array | None, threads: int | None) -> Prepared:
        src = checked_input(a)
        self._check(src)
        count = thread_count(threads, src.nbytes)
        dst = plain_output(out, tuple(src.shape[axis] for axis in self._request.perm), src.dtype)
        overlaps = out is not None and np.may_share_memory(src, dst)
        read = aligned_empty(src.shape, src.dtype) if overlaps else src

        program, inputs = self._program, src.shape
        if not (read.flags.c_contiguous and dst.flags.c_contiguous) and src.size:
            strides = read.strides, dst.strides
            program, inputs = _variant(self._request, program.target, src.shape, *strides)
        call = saving_first(program.prepare(read, dst, inputs, count), src, read)
        return Prepared(call, program, dst, held=(src, read))

    def _check(self, a: Array) -> None:
        if a.dtype != self._request.dtype:
            raise TypeError(f"a has dtype {a.dtype}, but this kernel takes {self._request.dtype}")
        if a.shape != self._shape and (
            a.ndim != len(self._shape)
            or any(fixed not in (None, extent) for fixed, extent in zip(self._shape, a.shape))
        ):
            raise ValueError(f"a has shape {a.shape}, but this kernel takes {self._shape}")


@lru_cache(maxsize=256)
def _variant(
    contiguous: Transpose,
    target: Target,
    shape: tuple[int, ...],
    src_strides: tuple[int, ...],
    dst_strides: tuple[int, ...],
) -> tuple[Program, tuple[int, ...]]:
    request, inputs = with_strides(contiguous, shape, src_strides, dst_strides)
    return program_for(request, target), inputs
