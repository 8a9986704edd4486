"""`take` and `repeat`. What the engine does not take, mistakes included, goes to numpy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy import repeat as numpy_repeat
from numpy import take as numpy_take

from codegen.call import lazy
from codegen.call.jobs import LEFT_TO_NUMPY, Job, run_job
from codegen.call.joining import FEW_ARRAYS, is_axis, plan_pieces
from codegen.call.like_numpy import allowed_cast, is_plain
from codegen.call.one_call import convert_afterwards, converted_result
from codegen.call.operands import PACKED, handed_back, is_lazy, is_writable, operand
from codegen.call.route import apart_from, copy, is_tiny
from codegen.call.tensors import is_tensor, untraced
from codegen.call.threads import checked_threads
from codegen.describe.arguments import MAX_RANK, Array
from codegen.describe.conversion import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.lower.strands import WIDEST_RECORD


@untraced
def take(
    a: Any,
    indices: Any,
    axis: int | None = None,
    out: Any = None,
    mode: Any = "raise",
    *,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`np.take(a, indices, axis, out, mode)`. A conversion's axis is one of the result's.

    >>> import numpy as np
    >>> take(np.arange(8).reshape(2, 4), [2, 1, 0, 3], axis=-1).tolist()
    [[2, 1, 0, 3], [6, 5, 4, 7]]
    """
    src, written = _operand(a, axis, convert, threads), operand(out, "out", is_written=True)
    indices = operand(indices, "indices") if is_tensor(indices) else indices
    result = None
    if _has_many_short_records(src, axis):
        result = _picked(src, indices, axis, written, mode, convert, threads)
    elif is_lazy(src):
        lazy.refuse_out(out)
        src, axis = (src.ravel(), 0) if axis is None else (src, axis)
        if mode != "raise":
            indices = numpy_take(np.arange(src.shape[axis]), indices, mode=mode)
        return convert_afterwards(numpy_take(src, indices, axis), None, convert, threads)
    if result is None:
        plain_out = None if convert else written
        result = numpy_take(apart_from(src, plain_out), indices, axis, plain_out, mode)
        result = convert_afterwards(result, written, convert, threads)
        result = np.asarray(result) if is_tensor(a) else result
    return handed_back(result, a, out)


@untraced
def repeat(
    a: Any,
    repeats: Any,
    axis: int | None = None,
    *,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`np.repeat(a, repeats, axis)`. A conversion's axis is one of the result's.

    >>> import numpy as np
    >>> repeat(np.array([[1], [2]]), 3, axis=-1).tolist()
    [[1, 1, 1], [2, 2, 2]]
    """
    src, result = _operand(a, axis, convert, threads), None
    repeats = operand(repeats, "repeats") if is_tensor(repeats) else repeats
    if axis is None and (is_lazy(src) or (type(src) is np.ndarray and src.flags.c_contiguous)):
        src, axis = src.reshape(-1), 0
    if isinstance(repeats, int | np.integer) and repeats > 0 and _is_large_with_axis(src, axis):
        options = convert, int(axis % src.ndim), int(repeats)
        (result,) = run_job(_plan_repeat, [src], None, threads, *options, may_keep=convert is None)
    elif _has_many_short_records(src, axis):
        steps = numpy_repeat(np.arange(src.shape[axis]), repeats)
        result = _picked(src, steps, axis, None, "raise", convert, threads)
    if result is None:
        result = convert_afterwards(numpy_repeat(src, repeats, axis), None, convert, threads)
    return handed_back(result, a, None)


def _operand(a: Any, axis: Any, convert: Conversion | None, threads: int | None) -> Any:
    """Check the arguments that `take` and `repeat` share, and return `a` as an operand."""
    if threads is not None:
        checked_threads(threads)
    src: Any = a if type(a) is np.ndarray or isinstance(a, bytes) else operand(a)
    is_packed = isinstance(src, np.ndarray) and (
        getattr(convert, "_unpacks", False) or src.dtype.names in PACKED
    )
    if is_packed and axis in (None, -1, src.ndim - 1):
        raise TypeError(f"axis {axis} holds several items in each byte; unpack them first")
    return src


def _is_large_with_axis(src: Any, axis: Any) -> bool:
    """Whether `src` is a plain array that is too large to leave to numpy, and has this axis."""
    is_array = type(src) is np.ndarray and src.size > 0 and not is_tiny(src.size)
    return is_array and is_axis(axis) and -src.ndim <= axis < src.ndim < MAX_RANK


def _has_many_short_records(src: Any, axis: Any) -> bool:
    """Whether the axes from `axis` on make a short record, such as a pixel, and there are many.

    Only then are the same few picks repeated often enough for us to be faster than numpy.
    """
    if not _is_large_with_axis(src, axis):
        return False
    record = prod(src.shape[axis:])
    return record * src.itemsize <= WIDEST_RECORD and not is_tiny(src.size // record // 4)


def _converter(src: Array, shape: tuple[int, ...], convert: Conversion | None) -> Converter | None:
    """Return the converter for a result of this shape, or `None` if it cannot go part by part."""
    if convert is None:
        return allowed_cast(src.dtype, src.dtype)
    if not (converter := converter_for(convert, src.dtype, len(shape))).is_linear:
        return None
    converter.check_shape(shape)
    return converter


def _plan_repeat(
    inputs: list[Array], _: None, convert: Conversion | None, axis: int, count: int
) -> Job:
    """Repeat each step of `axis`, by copying a view that is broadcast along a new axis after it."""
    (src,) = inputs
    before, after = src.shape[:axis], src.shape[axis + 1 :]
    shape = *before, src.shape[axis] * count, *after
    split = *before, src.shape[axis], count, *after
    if not (converter := _converter(src, shape, convert)):
        return LEFT_TO_NUMPY
    widened, by_steps = (*[slice(None)] * (axis + 1), np.newaxis), converter.split(shape, split)

    def fill(arrays: Sequence[Array], threads: int | None) -> None:
        src, dst = arrays
        copy(dst.reshape(split), src[widened], by_steps, threads, shape=split)

    return [converted_result(converter, shape, None)], fill


def _picked(
    src: Array,
    indices: Any,
    axis: Any,
    out: Any,
    mode: Any,
    convert: Conversion | None,
    threads: int | None,
) -> Any:
    """Copy these steps of `axis`. Return `None` to leave the call to numpy."""
    given = np.asarray(indices)
    # A list with a huge integer becomes unsigned here, and would wrap where numpy refuses it.
    is_exact = given is indices or given.dtype.kind == "i"
    if not (is_exact and given.ndim < 2 and 0 < given.size <= WIDEST_RECORD and type(mode) is str):
        return None
    if is_plain(out):
        src = apart_from(src, out := np.asarray(out))
    elif out is not None:
        return None
    options = convert, int(axis % src.ndim), mode, given.shape, given.dtype, given.tobytes()
    return run_job(_plan_picks, [src], out, threads, *options, may_keep=convert is None)[0]


def _plan_picks(
    inputs: list[Array],
    out: Array | None,
    convert: Conversion | None,
    axis: int,
    mode: Any,
    indices_shape: tuple[int, ...],
    indices_dtype: np.dtype[Any],
    indices: bytes,
) -> Job:
    """Plan to copy some steps of `axis`. The indices come as bytes, which can be a job's key.

    Evenly spaced steps are one view of the source. Any others are cut into runs of consecutive
    steps, which are joined as `concatenate` joins arrays.
    """
    (src,) = inputs
    try:
        given = np.frombuffer(indices, indices_dtype)
        at = numpy_take(np.arange(src.shape[axis]), given, mode=mode).tolist()
    except (IndexError, TypeError, ValueError):
        return LEFT_TO_NUMPY  # numpy then raises its own error, which names the user's axis.
    before, after = src.shape[:axis], src.shape[axis + 1 :]
    if len(at) * prod(after) * src.itemsize > WIDEST_RECORD:
        return LEFT_TO_NUMPY
    shape, flat = (*before, *indices_shape, *after), (*before, len(at), *after)
    steps = {later - earlier for earlier, later in pairwise(at)} or {1}
    cuts = [0, *(n for n in range(1, len(at)) if at[n] != at[n - 1] + 1), len(at)]
    is_slice = len(steps) == 1 and 0 not in steps
    if len(cuts) - 1 > FEW_ARRAYS and not is_slice:  # Each run would cost a view from Python.
        return LEFT_TO_NUMPY
    if not (converter := _converter(src, shape, convert)):
        return LEFT_TO_NUMPY
    if convert or out is None:
        out = converted_result(converter, shape, out)
    elif not ((out.shape, out.dtype) == (shape, src.dtype) and is_writable(out)):
        return LEFT_TO_NUMPY
    converter = converter.split(shape, flat)
    if not is_slice:
        runs = [(0, range(at[low], at[high - 1] + 1), converter) for low, high in pairwise(cuts)]
        return [out], plan_pieces(runs, [src, out], axis)
    (step,) = steps
    stop = at[-1] + step
    picks = *[slice(None)] * axis, slice(at[0], stop if stop >= 0 else None, step)
    return [out], lambda arrays, threads: copy(
        arrays[1].reshape(flat), arrays[0][picks], converter, threads
    )
