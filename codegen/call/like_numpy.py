"""numpy's own copying calls. What the engine does not take, mistakes included, goes to numpy."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from math import prod
from typing import Any, Literal

import numpy as np

from codegen.call import lazy, routes
from codegen.call.arrays import (
    Array,
    apart_from,
    check_packed_axis,
    checked_input,
    is_writable,
    plain_output,
)
from codegen.call.assign import LONG_ROW, assign, converter_between, is_straight, memory_order
from codegen.call.foreign import handed_back, readable, writable
from codegen.call.in_place import own_memory, transposed_in_place
from codegen.call.results import new_result
from codegen.call.stacking import copy_stacked
from codegen.call.subclasses import has_own_rules
from codegen.call.tensors import is_tensor, mark_written, untraced
from codegen.call.threads import checked_threads
from codegen.describe.arguments import plain_dtype
from codegen.describe.conversions import Conversion
from codegen.describe.converter import converter_for
from codegen.quoting import quoted
from codegen.targets import MIB

SMALL_ITEMS = routes.TINY_ITEMS // 4
"""numpy moves fewer, in any order, before the engine's checks are done."""

STRAIGHT_BYTES = 16 * MIB
"""A straight copy of less is left to numpy. One of more gains from threads and reused memory."""

IN_NUMPY = {"C": np.ascontiguousarray, "F": np.asfortranarray}


@untraced
def ascontiguousarray(
    a: Any, dtype: Any = None, *, threads: int | None = None, in_place: bool = False
) -> Any:
    """`np.ascontiguousarray(a, dtype)`. With `in_place`, the result takes over `a`'s memory.

    >>> ascontiguousarray(np.arange(6).reshape(2, 3).T).strides == (16, 8)
    True
    """
    return _in_order(a, dtype, "C", threads, in_place)


@untraced
def asfortranarray(
    a: Any, dtype: Any = None, *, threads: int | None = None, in_place: bool = False
) -> Any:
    """`np.asfortranarray(a, dtype)`. With `in_place`, the result takes over `a`'s memory."""
    return _in_order(a, dtype, "F", threads, in_place)


@untraced
def copyto(
    dst: Any,
    src: Any,
    casting: Any = "same_kind",
    *,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> None:
    """`np.copyto(dst, src, casting)`. `convert` must give `dst`'s dtype; its axis is `src`'s."""
    if threads is not None:
        checked_threads(threads)
    written, read = dst, src
    if type(dst) is type(src) is np.ndarray:
        if convert is None and dst.nbytes < STRAIGHT_BYTES and _are_straight(src, dst):
            return np.copyto(dst, src, casting)
    else:
        if any(lazy.chunked(side) is not None for side in (dst, src)):
            raise TypeError("copyto takes no Dask array; use its store method, or compute it")
        written, read = writable(dst, "dst"), _as_array(src, "src")
    if convert is not None:
        _convert_to(written, checked_input(read, "src"), convert, threads)
    elif not _copied(written, read, casting, threads):
        np.copyto(written, read, casting)
    if written is not dst:
        mark_written(dst)


@untraced
def stack(
    arrays: Any,
    axis: int = 0,
    out: Any = None,
    *,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`np.stack(arrays, axis, out)`, in one pass. A conversion's axis is one of each array's.

    >>> stack([np.zeros(2), np.ones(2)], axis=-1).tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    if threads is not None:
        checked_threads(threads)
    if not hasattr(arrays, "__getitem__"):
        return np.stack(arrays)  # which says what is wrong
    items = given = list(arrays)
    if any(type(one) is not np.ndarray for one in given):
        if any(lazy.chunked(one) is not None for one in given):
            return lazy.stacked(given, axis, out, convert)
        items = [_as_array(one, "an array to stack") for one in given]
    elif convert is None and type(out) in (type(None), np.ndarray) and _is_end_to_end(given, axis):
        return np.stack(given, axis, out)
    written = writable(out)
    result: Array | None
    if convert is not None:
        result = _converted_stack(items, axis, written, convert, threads)
    elif (result := _plain_stack(items, axis, written, threads)) is None:
        result = np.stack(items, axis, written)
    return handed_back(result, given[0], out)


def _as_array(value: Any, what: str) -> Any:
    """Lists, text and scalars stay as they are, since numpy reads them by the dtype wanted."""
    return value if isinstance(value, bytes) else readable(value, what)


def _in_order(
    a: Any, dtype: Any, order: Literal["C", "F"], threads: int | None, in_place: bool
) -> Any:
    if threads is not None:
        checked_threads(threads)
    if dtype is not None:
        dtype = plain_dtype(dtype) if type(dtype).__module__ == "torch" else np.dtype(dtype)
    if in_place:
        return _in_order_in_place(a, dtype, order, threads)
    if type(a) is np.ndarray:
        return _copied_in_order(a, dtype, order, threads)
    if (chunked := lazy.chunked(a)) is not None:
        front = ascontiguousarray if order == "C" else asfortranarray
        return lazy.by_chunk(chunked, front, dtype)
    if not hasattr(src := _as_array(a, "a"), "__array__"):
        return IN_NUMPY[order](src, dtype)
    result = _copied_in_order(src := np.asarray(src), dtype, order, threads)
    is_itself = result is src and is_tensor(a) and not (a.is_conj() or a.is_neg())
    return a if is_itself else handed_back(result, a, None)


def _copied_in_order(
    src: Array, dtype: np.dtype[Any] | None, order: Literal["C", "F"], threads: int | None
) -> Array:
    wanted = src.dtype if dtype is None else dtype
    view = src if order == "C" else src.T
    if view.flags.c_contiguous and wanted == src.dtype:
        return IN_NUMPY[order](src, dtype)
    if src.dtype.names:
        check_packed_axis(src, range(src.ndim)[:: 1 if order == "C" else -1])
    is_quick = src.size * wanted.itemsize < STRAIGHT_BYTES and is_straight(view, None, wanted)
    if (
        is_quick
        or src.size < SMALL_ITEMS
        or not (converter := converter_between(src.dtype, wanted))
    ):
        return IN_NUMPY[order](src, dtype)
    result = _empty(view.shape, wanted)
    assign(result, view, converter, threads)
    return result if order == "C" else result.T


def _in_order_in_place(
    a: Any, dtype: np.dtype[Any] | None, order: Literal["C", "F"], threads: int | None
) -> Any:
    array = np.asarray(own_memory(a))
    if dtype is not None and dtype != array.dtype:
        raise ValueError(f"in_place cannot change the dtype, from {array.dtype} to {dtype}")
    if array.flags[order]:
        return _in_order(a, dtype, order, threads, in_place=False)
    axes = list(range(array.ndim))[:: 1 if order == "C" else -1]
    result = transposed_in_place(a if is_tensor(a) else array, axes, threads)
    return result.permute(axes) if is_tensor(a) else result.transpose(axes)


def _empty(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    is_small = prod(shape) * dtype.itemsize < routes.COUNTED_BYTES  # aligning it takes too long
    return (np.empty if is_small else new_result)(shape, dtype)


def _are_straight(src: Array, dst: Array) -> bool:
    if is_straight(src, dst, dst.dtype):
        return True
    return src.ndim == dst.ndim and is_straight(src.T, dst.T, dst.dtype)


def _is_end_to_end(arrays: list[Array], axis: Any) -> bool:
    """Whether a small stack is straight copies of long rows."""
    if not arrays or type(axis) is not int or arrays[0].nbytes * len(arrays) >= STRAIGHT_BYTES:
        return False
    first = arrays[0]
    row = prod(first.shape[axis % (first.ndim + 1) :]) * first.itemsize
    return (axis == 0 or row >= LONG_ROW) and is_straight(first, None, first.dtype)


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not has_own_rules(value)


def _copied(dst: Any, src: Any, casting: Any, threads: int | None) -> bool:
    """Whether the engine took it."""
    if not (_is_plain(dst) and _is_plain(src) and dst.size >= SMALL_ITEMS):
        return False
    converter = converter_between(src.dtype, dst.dtype)
    if not (converter and np.can_cast(src.dtype, dst.dtype, casting) and is_writable(dst)):
        return False
    dst, src = np.asarray(dst), np.asarray(src)
    if src.size == 1 or not _broadcasts(src.shape, dst.shape):  # numpy fills as fast as can be
        return False
    assign(dst, _broadcast(apart_from(src, dst), dst.shape), converter, threads)
    return True


def _convert_to(dst: Any, src: Array, convert: Conversion, threads: int | None) -> None:
    converter = converter_for(convert, src.dtype, src.ndim)
    converter.check_shape(src.shape)
    if not isinstance(dst, np.ndarray):
        raise TypeError(f"dst is of type {type(dst).__name__}; it must be an array")
    dst = plain_output(dst, dst.shape, converter.result, "dst")
    if not _broadcasts(src.shape, dst.shape):
        raise ValueError(f"could not broadcast src of shape {src.shape} to dst's, {dst.shape}")
    # An axis of one step has one value, however far it is broadcast.
    steps = (0,) * dst.ndim + tuple(step * (n > 1) for step, n in zip(converter.steps, src.shape))
    converter = converter._replace(steps=steps[-dst.ndim :] if any(steps) else ())
    assign(dst, _broadcast(apart_from(src, dst), dst.shape), converter, threads)


def _broadcasts(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    padded = (1,) * (len(shape) - len(wanted)) + wanted
    return shape == wanted or all(n in (1, m) for n, m in zip(shape[::-1], padded[::-1]))


def _broadcast(src: Array, shape: tuple[int, ...]) -> Array:
    if src.shape == shape:
        return src
    return np.broadcast_to(src.squeeze(tuple(range(src.ndim - len(shape)))), shape)


def _plain_stack(arrays: list[Any], axis: Any, out: Any, threads: int | None) -> Array | None:
    """`None` if it is for numpy."""
    if not arrays or any(type(one) not in (np.ndarray, np.memmap) for one in arrays):
        return None
    first = arrays[0]
    if first.size * len(arrays) < routes.TINY_ITEMS or not (out is None or _is_plain(out)):
        return None
    if any(one.shape != first.shape or one.dtype != first.dtype for one in arrays):
        return None
    shape, axis = _stacked_shape(arrays, axis)
    dtype = np.result_type(first) if out is None else out.dtype
    converter = converter_between(first.dtype, dtype)
    if not (converter and np.can_cast(first.dtype, dtype, "same_kind")):
        return None
    if out is None:
        order = _numpys_order(arrays, axis)
        result = _empty([shape[n] for n in order], dtype).transpose(np.argsort(order))
    elif out.shape == shape and is_writable(out):
        result, arrays = np.asarray(out), [apart_from(one, out) for one in arrays]
    else:
        return None
    is_end_to_end = axis == 0 and first.flags.c_contiguous and result.flags.c_contiguous
    if is_end_to_end and first.nbytes < routes.COUNTED_BYTES:  # numpy has less overhead for each
        return np.stack(arrays, axis, result)
    copy_stacked(list(map(np.asarray, arrays)), np.moveaxis(result, axis, 0), converter, threads)
    return result


def _numpys_order(arrays: list[Array], axis: int) -> Sequence[int]:
    """It keeps the arrays' own order where they agree. A miniature shows how."""
    if all(one.flags.c_contiguous for one in arrays):
        return range(arrays[0].ndim + 1)
    corner = (slice(2),) * arrays[0].ndim
    kinds = {one.strides: one[corner] for one in arrays}
    return memory_order(np.stack(2 * list(kinds.values()), axis))


def _converted_stack(
    items: list[Any], axis: Any, out: Any, convert: Conversion, threads: int | None
) -> Array:
    arrays = [checked_input(one, "an array to stack") for one in items]
    shape, axis = _stacked_shape(arrays, axis)
    if len(dtypes := {str(one.dtype) for one in arrays}) > 1:
        raise TypeError(f"a conversion takes arrays of one dtype, and not {quoted(sorted(dtypes))}")
    converter = converter_for(convert, arrays[0].dtype, arrays[0].ndim)
    converter.check_shape(arrays[0].shape)
    converter.check_output(out)
    result = plain_output(out, shape, converter.result)
    converter = converter._replace(steps=converter.steps and (0, *converter.steps))
    apart = [apart_from(one, result) for one in arrays]
    copy_stacked(apart, np.moveaxis(result, axis, 0), converter, threads)
    return result


def _stacked_shape(arrays: list[Array], axis: Any) -> tuple[tuple[int, ...], int]:
    """And the new axis, counted from the start."""
    if not arrays:
        raise ValueError("need at least one array to stack")
    if len(shapes := {one.shape for one in arrays}) > 1:
        raise ValueError(f"all input arrays must have the same shape, not {quoted(sorted(shapes))}")
    (shape,) = shapes
    axis = np.lib.array_utils.normalize_axis_index(operator.index(axis), len(shape) + 1)
    return (*shape[:axis], len(arrays), *shape[axis:]), axis
