"""The baseline: one C function for every rank, permutation and item size."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from codegen.build.host import choose_target
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.call.memory import new_result
from codegen.call.operands import (
    as_numpy,
    check_output,
    check_packed_axis,
    checked_input,
    handed_back,
    stored_numbers,
    writable,
)
from codegen.call.route import apart_from
from codegen.call.tensors import untraced
from codegen.describe.arguments import MAX_RANK, Array, Axes, perm_or_reversed
from codegen.emit.templates import render
from codegen.targets import Target


@untraced
def generic_transpose(a: Any, axes: Axes | None = None, *, out: Any = None) -> Any:
    """`a.transpose(axes).copy()` by C that learns the rank, extents and strides at run time.

    >>> import numpy as np
    >>> generic_transpose(np.arange(6).reshape(2, 3)).tolist()
    [[0, 3], [1, 4], [2, 5]]
    """
    src = checked_input(as_numpy(a))
    perm = perm_or_reversed(axes, src.ndim)
    check_packed_axis(src, perm)
    permuted = src.transpose(perm)
    dst = (
        new_result(permuted.shape, src.dtype)
        if out is None
        else stored_numbers(writable(out), "out")
    )
    check_output(dst, permuted.shape, src.dtype)
    permuted = apart_from(permuted, dst)  # This name keeps any copy alive during the call.
    prepare_generic_copy(permuted, dst)()
    return handed_back(dst, a, out)


def prepare_generic_copy(src: Array, dst: Array) -> Callable[[], None]:
    """Return a call that copies between arrays of one shape. The caller must keep them alive."""
    lists = (ffi.new("int64_t[]", values) for values in (src.shape, src.strides, dst.strides))
    function = _library(choose_target(None)).generic_copy
    return partial(function, pointer(src), pointer(dst), src.itemsize, src.ndim, *lists)


@cache
def _library(target: Target) -> Any:
    return load_library(render("generic.c.j2", max_rank=MAX_RANK), render("generic.h.j2"), target)
