"""`stack` and `concatenate`. What the engine does not take, mistakes included, goes to numpy."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from numpy import concatenate as numpy_concatenate
from numpy import ndarray
from numpy import stack as numpy_stack
from numpy.lib.array_utils import normalize_axis_index

from codegen.call import lazy
from codegen.call.jobs import LEFT_TO_NUMPY, Fill, Job, run_job
from codegen.call.like_numpy import allowed_cast, as_dtype, convertible, is_plain
from codegen.call.memory import allocating, new_result
from codegen.call.one_call import convert_afterwards, converted_result
from codegen.call.operands import (
    check_output,
    check_packed_axis,
    handed_back,
    is_lazy,
    is_writable,
    memory_order,
    operand,
    operands,
)
from codegen.call.route import CALLS_APART, apart_from, copy, is_tiny, numpy_stacks_faster
from codegen.call.tensors import cast_as_torch_does, is_tensor, stacked_by_torch, untraced
from codegen.call.threads import checked_threads
from codegen.call.together import Part, copy_stacked, plan_stacked, plan_together
from codegen.describe.arguments import Array, plain_dtype
from codegen.describe.conversion import Conversion
from codegen.describe.converter import Converter, Follow, converter_for
from codegen.quoting import quoted

FEW_ARRAYS = 16
"""A weave reads all its arrays at once, and hardware prefetchers follow only about this many."""


@untraced
def stack(
    arrays: Any,
    axis: int = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`np.stack(arrays, axis, out)`, in one pass. A conversion's axis is one of each array's.

    >>> import numpy as np
    >>> stack([np.zeros(2), np.ones(2)], axis=-1).tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    dtype = _checked_options("stack", dtype, convert, threads)
    if not hasattr(arrays, "__getitem__") or not (given := list(arrays)):
        return numpy_stack(arrays)  # numpy's error says what is wrong.
    is_usual = out is None and dtype is None and convert is None and casting == "same_kind"
    if is_usual and (result := stacked_by_torch(given, axis)) is not None:
        return result
    return _joined(given, axis, out, dtype, casting, convert, threads, stacks=True)


@untraced
def concatenate(
    arrays: Any,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`np.concatenate(arrays, axis, out)`, in one pass. A conversion's axis is one of the result's.

    >>> import numpy as np
    >>> concatenate([np.zeros((2, 2), int), np.ones((2, 1), int)], axis=-1).tolist()
    [[0, 0, 1], [0, 0, 1]]
    """
    dtype = _checked_options("concatenate", dtype, convert, threads)
    is_array = (is_plain(arrays) or is_tensor(arrays) or is_lazy(arrays)) and arrays.ndim > 1
    if not (given := list(arrays) if is_array or convert or isinstance(arrays, Sequence) else []):
        return numpy_concatenate(arrays, axis, out, dtype=dtype, casting=casting)
    return _joined(given, axis, out, dtype, casting, convert, threads, stacks=False)


def _checked_options(name: str, dtype: Any, convert: Conversion | None, threads: int | None) -> Any:
    """Check the options that `stack` and `concatenate` share, and return `dtype` as numpy's."""
    if threads is not None:
        checked_threads(threads)
    dtype = None if dtype is None else as_dtype(dtype)
    if convert is not None and dtype is not None:
        raise TypeError(f"{name} takes dtype {dtype} or convert {quoted(convert)}, but not both")
    return dtype


def _joined(
    given: list[Any],
    axis: Any,
    out: Any,
    dtype: Any,
    casting: Any,
    convert: Conversion | None,
    threads: int | None,
    stacks: bool,
) -> Any:
    """Stack or concatenate the arrays, by Dask, the engine or numpy."""
    items, written, result = given, operand(out, "out", is_written=True), None
    if convert is None and is_tensor(given[0]) and (is_tensor(out) or dtype is not None):
        wanted = plain_dtype(written.dtype if is_tensor(out) else dtype)
        items = [cast_as_torch_does(one, wanted, casting) for one in items]
    if (kinds := set(map(type, items))) != {ndarray}:  # A long list is gone through only once.
        kinds = set(map(type, items := operands(items, "an array to join")))
        if any(map(is_lazy, items)):
            return lazy.joined(items, axis, out, dtype, casting, convert, stacks)
    if out is not None:
        items = [apart_from(one, written) for one in items]
    are_plain = kinds <= {ndarray, np.memmap} and (out is None or is_plain(written))
    if convert is not None:
        arrays = [convertible(one, "an array to join") for one in items]
        join = _converted_stack if stacks else _converted_join
        result = join(arrays, axis, written, convert, threads)
    elif are_plain and is_axis(axis) and type(casting) is str:
        arrays = list(map(np.asarray, items)) if np.memmap in kinds else items
        plan: Any = _plan_stack if stacks else _plan_concatenate
        dst = None if out is None else np.asarray(written)
        # The dtype's identity is an option too, since equal dtypes may differ in their metadata.
        (result,) = run_job(plan, arrays, dst, threads, int(axis), casting, dtype, id(dtype))
    if result is None:
        in_numpy = numpy_stack if stacks else numpy_concatenate
        result = in_numpy(items, axis, written, dtype=dtype, casting=casting)
    return handed_back(result, given[0], out)


def is_axis(value: object) -> bool:
    return type(value) is int or isinstance(value, np.integer)


def _plan_stack(arrays: list[Array], out: Any, axis: int, *options: Any) -> Job:
    """Give each array a new axis, and concatenate along it."""
    first = arrays[0]
    if not -first.ndim - 1 <= axis <= first.ndim:
        return LEFT_TO_NUMPY
    if (axis := axis % (first.ndim + 1)) == first.ndim:
        check_packed_axis(first, range(axis + 1))
    if numpy_stacks_faster(first, len(arrays), axis) or len({one.shape for one in arrays}) > 1:
        return LEFT_TO_NUMPY
    widen = operator.itemgetter((*[slice(None)] * axis, np.newaxis))
    results, fill = _plan_concatenate(list(map(widen, arrays)), out, axis, *options)
    if fill is None:
        return LEFT_TO_NUMPY
    return results, lambda arrays, threads: fill([*map(widen, arrays[:-1]), arrays[-1]], threads)


def _plan_concatenate(
    arrays: list[Array], out: Any, axis: int, casting: Any, dtype: Any, _dtype_id: int
) -> Job:
    largest = max(arrays, key=operator.attrgetter("size"))
    if not -largest.ndim <= axis < largest.ndim:
        return LEFT_TO_NUMPY
    if numpy_stacks_faster(largest, len(arrays), axis := axis % largest.ndim):
        return LEFT_TO_NUMPY
    kinds = {(one.shape, one.strides, id(one.dtype)): one for one in arrays}.values()
    if not (shape := _joined_shape(arrays, axis)) or (out is not None and dtype is not None):
        return LEFT_TO_NUMPY
    # Arrays that differ in layout or dtype each cost Python about one call, or several calls if
    # there are too many arrays to weave. numpy is faster if that leaves few items for each call.
    calls = len(arrays) * (CALLS_APART if len(arrays) > FEW_ARRAYS else 1)
    if len(kinds) > 1 and is_tiny(prod(shape) // calls):
        return LEFT_TO_NUMPY
    if dtype is not None and not all(allowed_cast(one.dtype, dtype, casting) for one in kinds):
        return LEFT_TO_NUMPY  # The trial below would repeat numpy's warnings about such a cast.
    if (model := out) is None:
        # numpy's result follows the arrays' own order in memory. Joining a small corner of each
        # shows that order, and the dtype.
        corners = [one[(slice(2),) * one.ndim] for one in kinds] * min(len(arrays), 2)
        with np.errstate(all="ignore"):  # The real join reports any overflow.
            model = numpy_concatenate(corners, axis, dtype=dtype, casting=casting)
    elif not (model.shape == shape and is_writable(model)):
        return LEFT_TO_NUMPY
    casts = {id(one.dtype): allowed_cast(one.dtype, model.dtype, casting) for one in kinds}
    converters: Any = [casts[id(one.dtype)] for one in arrays]
    if not all(converters):
        return LEFT_TO_NUMPY
    if out is None:
        nbytes = prod(shape) * model.itemsize
        out = allocating(np.empty_like, nbytes)(model, model.dtype, "K", False, shape)
    return [out], _plan_join(arrays, out, converters, axis)


def _joined_shape(arrays: Sequence[Array], axis: int) -> tuple[int, ...] | None:
    """Return the shape of the result, or `None` if the arrays differ on another axis."""
    if len({(one.ndim, one.shape[:axis], one.shape[axis + 1 :]) for one in arrays}) > 1:
        return None
    first = arrays[0].shape
    return *first[:axis], sum([one.shape[axis] for one in arrays]), *first[axis + 1 :]


def _converted_join(
    arrays: list[Array], axis: Any, out: Any, convert: Conversion, threads: int | None
) -> Array:
    if axis is None:
        arrays, axis = [one.reshape(-1) for one in arrays], 0
    rank, shape = arrays[0].ndim, None
    if rank:
        shape = _joined_shape(arrays, axis := normalize_axis_index(operator.index(axis), rank))
    converters = [converter_for(convert, one.dtype, rank) for one in arrays]
    if not (shape and all(converter.is_linear for converter in converters)):
        # Blocks of values and packed bytes may span several arrays, so they take a second pass.
        whole = concatenate(arrays, axis, threads=threads)
        return convert_afterwards(whole, out, convert, threads)  # type: ignore[no-any-return]
    result = converted_result(converters[0], shape, out)
    for converter in converters:
        converter.check_shape(shape)
        check_output(result, shape, converter.result)
    _plan_join(arrays, result, converters, axis)([*arrays, result], threads)
    return result


def _plan_join(arrays: list[Array], dst: Array, converters: list[Converter], axis: int) -> Fill:
    """Return the fill that joins the arrays. The converters' axes are those of `dst`.

    Arrays that are alike go as one copy from a list, if they are planes to interleave or too many
    to weave. Any others are woven.
    """
    first, converter = arrays[0], converters[0]
    is_alike = first.size and len({(one.shape, one.dtype) for one in arrays}) == 1
    are_planes = prod(first.shape[axis:]) == 1 and all(map(_has_dense_axis, arrays))
    if not (is_alike and (are_planes or len(arrays) > FEW_ARRAYS)):
        pieces = [(n, range(one.shape[axis]), converters[n]) for n, one in enumerate(arrays)]
        return plan_pieces(pieces, [*arrays, dst], axis)
    split = *first.shape[:axis], len(arrays), *first.shape[axis:]
    follows = [*converter.split(dst.shape, split).follows]
    listed = converter.following(follows and [follows.pop(axis), *follows])
    fill = plan_stacked(arrays, _list_first(dst.reshape(split), axis), listed)
    return lambda arrays, threads: fill(
        [*arrays[:-1], _list_first(arrays[-1].reshape(split), axis)], threads
    )


def plan_pieces(
    pieces: Sequence[tuple[int, range, Converter]], arrays: Sequence[Array], axis: int
) -> Fill:
    """Return the fill that joins pieces of the inputs along `axis`, into the last of the arrays.

    A piece is the number of an input, a range of its steps along the axis, and its converter. The
    axes that lie outside `axis` in the result's memory count the records of the weave.
    """
    order, before = memory_order(arrays[-1]), (slice(None),) * axis
    starts = list(accumulate([len(steps) for _, steps, _ in pieces], initial=0))

    def parts_of(arrays: Sequence[Array]) -> list[Part]:
        parts = []
        for (number, steps, converter), start in zip(pieces, starts):
            if converter.follows:
                converter = converter.starting_at([*[0] * axis, start])
                converter = converter.following([converter.follows[n] for n in order])
            src = arrays[number][(*before, slice(steps.start, steps.stop))]
            dst = arrays[-1][(*before, slice(start, start + len(steps)))]
            parts.append(Part(dst.transpose(order), src.transpose(order), converter, (number, -1)))
        return parts

    return plan_together(parts_of, arrays, order.index(axis))


def _has_dense_axis(array: Array) -> bool:
    return any(n > 1 and step == array.itemsize for n, step in zip(array.shape, array.strides))


def _converted_stack(
    arrays: list[Array], axis: Any, out: Any, convert: Conversion, threads: int | None
) -> Array:
    if len(shapes := {one.shape for one in arrays}) > 1:
        raise ValueError(f"all input arrays must have the same shape, not {quoted(sorted(shapes))}")
    if len(dtypes := {one.dtype for one in arrays}) > 1:
        names = quoted(sorted(map(str, dtypes)))
        raise TypeError(f"a conversion takes arrays of one dtype, and not {names}")
    converter = converter_for(convert, arrays[0].dtype, arrays[0].ndim)
    converter.check_shape(each := converter.unpacked(arrays[0].shape))
    axis = normalize_axis_index(operator.index(axis), len(each) + 1)
    result = converted_result(converter, shape := (*each[:axis], len(arrays), *each[axis:]), out)
    converter = converter.following((Follow(), *converter.follows))
    if converter.per_byte[1] > 1 and axis == len(each):  # Each byte packs several arrays.
        first, packing = converter.packing_apart()
        loose = new_result(shape, first.result)
        copy_stacked(arrays, _list_first(loose, axis), first, threads)
        return copy(result, loose, packing, threads)
    copy_stacked(arrays, _list_first(result, axis), converter, threads)
    return result


def _list_first(stacked: Array, axis: int) -> Array:
    """Like `np.moveaxis(stacked, axis, 0)`, without checks that take as long as a small stack."""
    return stacked.transpose(axis, *range(axis), *range(axis + 1, stacked.ndim))
