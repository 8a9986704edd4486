"""Transpose kernels, which take numpy arrays of any strides."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from codegen.build.host import choose_target
from codegen.call.arrays import Array, aligned_empty, check_packed_axis, checked_input, plain_output
from codegen.call.foreign import as_numpy
from codegen.call.kernel import Kernel, Prepared, saving_first
from codegen.call.program import Program, program_for
from codegen.call.tensors import untraced
from codegen.call.threads import thread_count
from codegen.describe.arguments import Axes, Shape
from codegen.describe.conversions import Conversion
from codegen.describe.converter import converter_for
from codegen.describe.transpose import Transpose, describe_transpose, with_converter, with_strides
from codegen.targets import Target


@untraced
def transpose_kernel(
    perm: Axes,
    dtype: DTypeLike,
    shape: Shape | None = None,
    *,
    convert: Conversion | None = None,
    target: str | None = None,
) -> Kernel:
    """A kernel for `a.transpose(perm).copy()`. It compiles on its first call or `bind`.

    Args:
        perm: the input's axes in the order that the output has them.
        dtype: any dtype that holds no references.
        shape: the input's extents. `None`, for one extent or all, means known at run time.
        convert: what to do to each item on its way, such as a `Cast` or a `Normalize`.
        target: an instruction set; by default the best that this machine runs.

    >>> import numpy as np
    >>> to_planar = transpose_kernel((2, 0, 1), "uint8", shape=(None, None, 3))
    >>> to_planar(np.zeros((480, 640, 3), "uint8")).shape
    (3, 480, 640)
    """
    return TransposeKernel(describe_transpose(perm, dtype, shape), convert, target)


class TransposeKernel(Kernel):
    def __init__(self, request: Transpose, convert: Conversion | None, target: str | None) -> None:
        self._converter = converter_for(convert, request.dtype, len(request.perm))
        self._request = with_converter(request, self._converter)
        self._named_target = target
        self._program = program_for(self._request, choose_target(target))
        self._shape = request.fixed_shape

    def __reduce__(self) -> tuple[Any, ...]:
        make = partial(
            transpose_kernel, convert=self._converter.conversion, target=self._named_target
        )
        return make, (self._request.perm, self._request.dtype, self._shape)

    def _prepare(self, a: ArrayLike, out: Array | None, threads: int | None) -> Prepared:
        src = checked_input(as_numpy(a))
        self._check(src)
        check_packed_axis(src, self._request.perm)
        converter = self._converter
        converter.check_shape(src.shape)
        converter.check_output(out)
        shape = tuple(src.shape[axis] for axis in self._request.perm)
        dst = plain_output(out, shape, converter.result)
        count = thread_count(threads, max(src.nbytes, dst.nbytes))
        overlaps = out is not None and np.may_share_memory(src, dst)
        read = aligned_empty(src.shape, src.dtype) if overlaps else src

        program, inputs = self._program, src.shape
        if not (read.flags.c_contiguous and dst.flags.c_contiguous) and src.size:
            strides = read.strides, dst.strides
            program, inputs = _variant(self._request, program.target, src.shape, *strides)
        call = saving_first(program.prepare(read, dst, inputs, converter.tables, count), src, read)
        return Prepared(call, program, converter.tables, dst, held=(src, read))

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
