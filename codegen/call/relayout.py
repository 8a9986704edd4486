"""Relayout kernels, which take raw buffers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, cast

import numpy as np

from codegen.build.host import choose_target
from codegen.call.arrays import Array, aligned_empty
from codegen.call.buffers import as_stored, bytes_of
from codegen.call.in_numpy import relayout_in_numpy
from codegen.call.kernel import Kernel, Prepared, saving_first
from codegen.call.program import program_for
from codegen.call.routes import account_for
from codegen.call.tensors import untraced
from codegen.call.threads import thread_count
from codegen.describe.conversions import Conversion
from codegen.describe.layout import Layout, fixed_addressing
from codegen.describe.relayout import Relayout, describe_relayout


@untraced
def relayout_kernel(
    source_layout: Layout,
    destination_layout: Layout,
    *,
    convert: Conversion | None = None,
    target: str | None = None,
) -> Kernel:
    """A kernel that copies between two fixed layouts of one shape.

    Axes match by name where both layouts have names, and otherwise by position. Block padding is
    written as zero, or as the zero point of a `Quantize`. Gaps between strides are never written.
    The dtypes must agree with each other, or with `convert`.

    >>> from codegen import Layout
    >>> plain = Layout((2, 3), "uint8", axes="NC")
    >>> blocked = Layout((2, 3), "uint8", axes="NC", order="NC4c")
    >>> relayout_kernel(plain, blocked)(b"abcdef").tobytes()
    b'abc\\x00def\\x00'
    """
    return RelayoutKernel(source_layout, destination_layout, convert, target)


class RelayoutKernel(Kernel):
    def __init__(
        self, source: Layout, destination: Layout, convert: Conversion | None, target: str | None
    ) -> None:
        self._source, self._destination = source, destination
        self._named_target = target
        request, self._converter = describe_relayout(source, destination, convert)
        self._program = program_for(request, choose_target(target))

    def __reduce__(self) -> tuple[Any, ...]:
        make = partial(
            relayout_kernel, convert=self._converter.conversion, target=self._named_target
        )
        return make, (self._source, self._destination)

    def _prepare(self, a: Any, out: Any, threads: int | None) -> Prepared:
        src = bytes_of(a, self._source, "a")
        self._converter.check_output(out)
        values = self._converter.tables
        count = thread_count(threads, max(self._source.nbytes, self._destination.nbytes))
        result = _new_storage(self._destination) if out is None else out
        dst = bytes_of(result, self._destination, "out", writable=True)
        read = aligned_empty(src.shape, src.dtype) if np.may_share_memory(src, dst) else src
        call = saving_first(self._copy(read, dst, count), src, read)
        return Prepared(call, self._program, values, result, held=(src, read, dst))

    def _copy(self, src: Array, dst: Array, threads: int) -> Callable[[], None]:
        return self._program.prepare(src, dst, (), self._converter.tables, threads)


class OneCallRelayout(RelayoutKernel):
    """For `relayout` with two layouts, which gives its result even if no kernel can be built."""

    def _copy(self, src: Array, dst: Array, threads: int) -> Callable[[], None]:
        request = cast(Relayout, self._program.request)
        if account_for(request, self._program.target).opens(at_hand=inf):
            return super()._copy(src, dst, threads)
        stored = as_stored(src, self._source), as_stored(dst, self._destination)
        return partial(relayout_in_numpy, *stored, self._converter, request)


def _new_storage(layout: Layout) -> Array:
    addressing = fixed_addressing(layout)
    if not addressing.is_dense:
        return np.zeros(layout.nbytes, np.uint8)
    shape, strides = addressing.storage_shape, addressing.storage_strides
    if layout.strides:
        outermost_first = sorted(range(layout.rank), key=lambda axis: -abs(strides[axis]))
        shape = tuple(shape[axis] for axis in outermost_first)
    return aligned_empty(shape, layout.dtype)
