"""The ways to do one case, each ready to run on the same two buffers and thread count."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from codegen.bench.cases import Case
from codegen.build.host import choose_target
from codegen.call.arrays import Array
from codegen.call.generic import prepare_generic_copy
from codegen.call.kernel import transpose_kernel
from codegen.call.library import load_library, pointer
from codegen.call.threads import run_together
from codegen.describe import short_axes_only
from codegen.render.templates import render
from codegen.targets import Target

Run: TypeAlias = Callable[[], object]


def transposes(case: Case, src: Array, dst: Array, threads: int) -> dict[str, Run]:
    fixed = transpose_kernel(case.perm, case.dtype, case.shape)
    shared = transpose_kernel(case.perm, case.dtype, short_axes_only(case.shape))
    permuted = src.transpose(case.perm)
    return {
        "specialised": fixed.bind(src, dst, threads),
        "runtime_extents": shared.bind(src, dst, threads),
        "generic": _shared_out(prepare_generic_copy, permuted, dst, threads),
        "numpy": _shared_out(_prepare_numpy, permuted, dst, threads),
    }


def straight_copies(src: Array, dst: Array, threads: int) -> dict[str, Run]:
    """Copies of flat byte arrays. The fastest of them is the limit."""
    target = choose_target(None)

    def prepare(name: str, src: Array, dst: Array) -> Run:
        function = getattr(_copy_library(target), f"{name}_copy")
        return partial(function, pointer(src), pointer(dst), src.nbytes)

    return {
        name: _shared_out(partial(prepare, name), src, dst, threads) for name in _copies(target)
    }


def _copies(target: Target) -> Iterator[str]:
    yield "library"
    if target.widths:
        yield "vector"
    if target.streams:
        yield "streaming"


@cache
def _copy_library(target: Target) -> Any:
    declarations = render("copy.h.j2", names=_copies(target))
    return load_library(render("copy.c.j2", target=target), declarations, target)


def _prepare_numpy(src: Array, dst: Array) -> Run:
    if src.dtype.names is not None:  # numpy would skip the padding, and be slower for it
        src, dst = (array.view((np.void, src.itemsize)) for array in (src, dst))
    return partial(np.copyto, dst, src)


def _shared_out(
    prepare: Callable[[Array, Array], Run], src: Array, dst: Array, threads: int
) -> Run:
    """Give a one-thread contender its threads, by cutting the outermost axis that cuts evenly."""
    if threads == 1 or dst.ndim == 0:
        return prepare(src, dst)
    even = (axis for axis, n in enumerate(dst.shape) if n % threads == 0 or n >= 8 * threads)
    axis = next(even, int(np.argmax(dst.shape)))
    pieces = zip(np.array_split(src, threads, axis), np.array_split(dst, threads, axis))
    return partial(run_together, [prepare(*piece) for piece in pieces])
