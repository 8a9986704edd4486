"""`transpose`, `relayout` and `rearrange`, which take any kind of array."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from numpy import ndarray

from codegen.call import lazy
from codegen.call.buffers import as_stored, bytes_of, new_storage
from codegen.call.in_numpy import copied_by_methods, moved_by_methods
from codegen.call.in_place import transposed_in_place
from codegen.call.memory import new_result
from codegen.call.operands import (
    array_operand,
    as_numpy,
    check_output,
    check_packed_axis,
    handed_back,
    has_own_rules,
    is_lazy,
    operand,
    operands,
    stored_numbers,
    with_attributes_of,
)
from codegen.call.route import apart_from, copy
from codegen.call.tensors import permuted_by_torch, untraced, without_tracing
from codegen.call.threads import checked_threads
from codegen.call.together import copy_stacked
from codegen.describe.arguments import Array, Axes, NamedSizes, named_sizes, perm_or_reversed
from codegen.describe.conversion import Conversion
from codegen.describe.converter import Converter, axis_named, converter_for
from codegen.describe.layout import Layout
from codegen.describe.order import Orders, logical_shape, parse_orders, permuting
from codegen.describe.pattern import Steps, describe_pattern, ungrouped
from codegen.describe.requests import describe_relayout
from codegen.quoting import quoted
from codegen.symbolic import typical


def transpose(
    a: Any,
    /,
    axes: Axes | None = None,
    *,
    out: Any = None,
    convert: Conversion | None = None,
    threads: int | None = None,
    in_place: bool = False,
) -> Any:
    """`a.transpose(axes).copy()`, bit for bit, as a new C-contiguous array or in `out`.

    `convert` changes each item on its way. A torch tensor gives a tensor, and a Dask array a lazy
    one. No call waits for a compiler. With `in_place`, the result takes over `a`'s memory.

    >>> import numpy as np
    >>> transpose(np.arange(24).reshape(2, 3, 4), (2, 0, 1))[0].tolist()
    [[0, 4, 8], [12, 16, 20]]
    """
    return without_tracing(_transpose)(a, axes, out, convert, threads, in_place)


def _transpose(
    a: Any, axes: Any, out: Any, convert: Conversion | None, threads: int | None, in_place: bool
) -> Any:
    if threads is not None:
        checked_threads(threads)
    if in_place:
        if out is not None or convert is not None:
            given = "out" if convert is None else f"convert {quoted(convert)}"
            raise ValueError(f"in_place writes to a's own memory, so it cannot take {given}")
        return transposed_in_place(a, axes, threads)
    if type(src := a) is not ndarray:
        if convert is None and out is None and (result := permuted_by_torch(a, axes)) is not None:
            return result
        src = array_operand(a)
    # A view cannot move the items that share a packed byte. torch's packed dtypes arrive as
    # structured ones, so those take the general way too.
    if type(src) is ndarray and src.dtype.names is None and not getattr(convert, "_packs", False):
        try:
            view, converter = src.transpose(axes), None
            if convert is not None:
                perm = tuple(range(src.ndim)[::-1] if axes is None else axes)
                converter = converter_for(convert, src.dtype, src.ndim, None, perm)
        except (TypeError, ValueError, OverflowError, IndexError):
            pass  # The general way below accepts an iterator too, and gives clearer errors.
        else:
            if converter is not None:
                converter.check_shape(src.shape)
            if a is src and (out is None or type(out) is ndarray):
                return copy(out, view, converter, threads)
            return _moved(a, view, out, converter, threads)
    orders = permuting(perm_or_reversed(axes, src.ndim))
    converter = converter_for(convert, src.dtype, src.ndim)
    return _moved(a, src, out, converter, threads, orders, converter.unpacked(src.shape))


def relayout(
    a: Any,
    source: str | Layout,
    destination: str | Layout,
    /,
    *,
    sizes: Mapping[str, int] | None = None,
    out: Any = None,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`a`, which is stored in the order `source`, as an array stored in the order `destination`.

    Block padding is written as zero, or as the zero point of a `Quantize`. The source's padding
    counts as data, unless `sizes` gives the true extent of its axis. With two `Layout`s it takes
    buffers, as a `relayout_kernel` does.

    >>> import numpy as np
    >>> blocked = relayout(np.ones((1, 3, 8, 8)), "NCHW", "NCHW16c")
    >>> blocked.shape, relayout(blocked, "NCHW16c", "NHWC", sizes={"C": 3}).shape
    ((1, 1, 8, 8, 16), (1, 8, 8, 3))
    """
    return without_tracing(_relayout)(a, source, destination, sizes, out, convert, threads)


def _relayout(
    a: Any,
    source: Any,
    destination: Any,
    sizes: Mapping[str, int] | None,
    out: Any,
    convert: Conversion | None,
    threads: int | None,
) -> Any:
    if threads is not None:
        checked_threads(threads)
    if type(source) is not str or type(destination) is not str:
        if isinstance(source, Layout) or isinstance(destination, Layout):
            return _moved_between(a, source, destination, sizes, out, convert, threads)
        parse_orders(source, destination)  # This raises unless both are strings.
    src = a if type(a) is ndarray else array_operand(a)
    extents = () if sizes is None else named_sizes(sizes)
    if convert is None:
        orders, shape, perm = _stored_items(src.shape, source, destination, extents, 1)
        if perm and a is src and out is None and type(a) is ndarray and a.dtype.names is None:
            return copy(None, a.transpose(perm), None, threads)
        return _moved(a, src, out, None, threads, orders, shape)
    names = parse_orders(source, destination).axes
    converter = converter_for(convert, src.dtype, len(names), names)
    orders, shape, _ = _stored_items(src.shape, source, destination, extents, converter.per_byte[0])
    return _moved(a, src, out, converter, threads, orders, shape)


@lru_cache(maxsize=256)
def _stored_items(
    stored: tuple[int, ...], source: str, destination: str, sizes: NamedSizes, per_byte: int
) -> tuple[Orders, tuple[int, ...], tuple[int, ...] | None]:
    """Return the orders, the shape without padding, and the permutation if there are no blocks."""
    orders = parse_orders(source, destination)
    return orders, logical_shape(stored, orders, sizes, per_byte), orders.perm


def _moved(
    a: Any,
    src: Any,
    out: Any,
    converter: Converter | None,
    threads: int | None,
    orders: Orders | None = None,
    shape: Any = None,
) -> Any:
    """Like `copy`, for any kind of array. `a` is what the user gave, and `src` its operand.

    Without `orders`, `src` is a view that is permuted already, and the converter fits it.
    """
    convert = converter and converter.conversion
    if orders and converter and convert and not is_lazy(src):
        converter.check_shape(shape)
        converter = converter.for_orders(orders)
    if orders and src.dtype.names and not (converter and converter.formula):
        check_packed_axis(src, orders.nearest_perm)
    if type(a) is ndarray and (out is None or type(out) is ndarray):
        return copy(out, src, converter, threads, orders, shape)
    if orders and is_lazy(src):
        return lazy.moved(src, orders, shape, out, convert)
    dst = None if out is None else operand(out, "out", is_written=True)
    if convert is None and (has_own_rules(src) or has_own_rules(dst)):
        result = copied_by_methods(moved_by_methods(src, orders, shape) if orders else src, dst)
    else:
        dst = None if dst is None else stored_numbers(dst, "out")
        result = copy(dst, stored_numbers(src), converter, threads, orders, shape)
        result = with_attributes_of(src, result) if convert is None else result
    return handed_back(result, a, out)


_describe_plain_relayout = lru_cache(maxsize=256)(describe_relayout)
"""A request with a conversion is not cached, since that would keep the user's tables of values."""


def _moved_between(
    a: Any, source: Any, destination: Any, sizes: Any, out: Any, convert: Any, threads: int | None
) -> Any:
    if not (isinstance(source, Layout) and isinstance(destination, Layout) and sizes is None):
        raise TypeError(
            f"source {quoted(source)} and destination {quoted(destination)} must be two orders, "
            "or two Layouts with no sizes"
        )
    describe = _describe_plain_relayout if convert is None else describe_relayout
    request, converter = describe(source, destination, convert)
    src = bytes_of(stored_numbers(operand(a)), source, "a")
    converter.check_output(out)
    result = new_storage(destination) if out is None else operand(out, "out", is_written=True)
    dst = bytes_of(stored_numbers(result, "out"), destination, "out", writable=True)
    stored, shape = as_stored(dst, destination), tuple(map(typical, request.shape))
    copy(stored, as_stored(src, source), converter, threads, request.orders, shape)
    return handed_back(result, a, out)


@untraced
def rearrange(
    a: Any,
    pattern: str,
    /,
    *,
    sizes: Mapping[str, int] | None = None,
    out: Any = None,
    convert: Conversion | None = None,
    threads: int | None = None,
    **axis_sizes: int,
) -> Any:
    """`einops.rearrange(a, pattern, **sizes)` in one pass, as a new C-contiguous array or in `out`.

    A conversion's `axis` is the number of one of `a`'s own axes, or any name in the pattern.
    """
    if threads is not None:
        checked_threads(threads)
    extents = () if sizes is None else named_sizes(sizes)
    if axis_sizes:
        if twice := sorted(axis_sizes.keys() & dict(extents)):
            raise TypeError(f"the size of {quoted(twice[0])} is both a keyword and in sizes")
        extents += named_sizes(axis_sizes)
    if type(a) is ndarray and out is None and convert is None and a.dtype.names is None:
        steps = describe_pattern(a.shape, pattern, extents)
        split = a if steps.split == a.shape else a.reshape(steps.split)
        result = copy(None, split.transpose(steps.perm), None, threads)
        if steps.permuted != steps.shape:
            # Unlike `reshape`, this merges the axes without turning the result into a view.
            result.resize(steps.shape, refcheck=False)
        return result

    is_list = isinstance(a, list | tuple) and a and hasattr(a[0], "shape")
    first, dst = a[0] if is_list else a, operand(out, "out", is_written=True)
    arrays = operands(a, "a") if is_list else []
    has_blocks = getattr(convert, "block_size", None) or getattr(convert, "_packs", False)
    if has_blocks or has_own_rules(dst) or not _are_alike(arrays):
        src, arrays = as_numpy(arrays) if is_list else array_operand(a), []
        if is_lazy(src):
            raise TypeError(
                "a is a Dask array, or wraps one; reshape that, and give it to transpose"
            )
    else:
        # This has the shape and the dtype of the stack, which is never made.
        src = np.broadcast_to(arrays[0], (len(arrays), *arrays[0].shape))
    if convert is None and (has_own_rules(src) or has_own_rules(dst)):
        steps = describe_pattern(src.shape, pattern, extents)
        moved = src.reshape(steps.split).transpose(steps.perm).reshape(steps.shape)
        return handed_back(copied_by_methods(moved, dst), first, out)

    converter, shape, steps = _described(stored_numbers(src), pattern, extents, convert)
    result = converted_result(converter, steps.shape, dst)
    if arrays:
        _rearrange_list(result, arrays, converter.split(shape, steps.split), steps, threads)
    else:
        _rearrange(result, np.asarray(src), converter, shape, steps, threads)
    return handed_back(with_attributes_of(src, result) if convert is None else result, first, out)


def converted_result(converter: Converter, shape: tuple[int, ...], out: Any) -> Array:
    """Return the array for converted items of this shape: `out`, once checked, or a new one."""
    converter.check_output(out)
    stored = converter.packed(shape)
    result = new_result(stored, converter.result) if out is None else stored_numbers(out, "out")
    check_output(result, stored, converter.result)
    return result


def convert_afterwards(
    array: Any, out: Any, convert: Conversion | None, threads: int | None
) -> Any:
    """Apply `convert`, if there is one, in a pass of its own that keeps the order of the axes."""
    if convert is None:
        return array
    array = array if hasattr(array, "ndim") else array_operand(array)
    return transpose(array, (*range(array.ndim),), out=out, convert=convert, threads=threads)


Conversion._run = convert_afterwards


def _described(
    src: Array, pattern: str, sizes: NamedSizes, convert: Conversion | None
) -> tuple[Converter, tuple[int, ...], Steps]:
    """Return the converter, the shape that its axes refer to, and the pattern's steps.

    That shape is the source's, unless the conversion names an axis inside a group of the pattern.
    """
    shape = src.shape
    if isinstance(convert, Conversion) and (src.dtype.names or convert._unpacks):
        formula = convert._formula(src.dtype)
        shape = Converter(src.dtype, formula).keeping(convert).unpacked(shape)
    steps, axis = describe_pattern(shape, pattern, sizes), getattr(convert, "_axis", None)
    if isinstance(axis, str) and axis not in steps.names:
        parts, flat_pattern = ungrouped(shape, pattern, sizes)
        flat = describe_pattern(parts, flat_pattern, sizes)
        if axis in flat.names or axis_named(axis, steps.names) is None:
            shape, steps = parts, flat
    converter = converter_for(convert, src.dtype, len(shape), steps.names)
    converter.packed(shape)
    converter.check_shape(shape)
    return converter, shape, steps


def _rearrange(
    dst: Array,
    src: Array,
    converter: Converter,
    shape: tuple[int, ...],
    steps: Steps,
    threads: int | None,
) -> None:
    """Carry out the steps. If they separate the items of a byte, packing takes its own pass."""
    orders, (given, made) = permuting(steps.perm), converter.per_byte
    splits_bytes = given > 1 and steps.split[-1] % given
    if made > 1 and (
        splits_bytes or not steps.permuted or steps.permuted[-1] % made or steps.shape[-1] % made
    ):
        first, packing = converter.packing_apart()
        items = new_result(steps.shape, first.result)
        _rearrange(items, src, first, shape, steps, threads)
        copy(dst, items, packing, threads)
    elif splits_bytes:
        if shape != converter.unpacked(src.shape):
            raise ValueError(
                f"{quoted(converter.conversion)} follows a part of an axis, and the pattern splits "
                "packed bytes; unpack them first"
            )
        items = copy(None, src, converter.for_orders(None), threads)
        _rearrange(dst, items, Converter(dst.dtype), shape, steps, threads)
    else:  # Splitting an axis never needs a copy, whatever its stride.
        src = src.reshape(
            steps.split if given == 1 else (*steps.split[:-1], steps.split[-1] // given)
        )
        dst = dst.reshape(converter.packed(steps.permuted))
        if src.dtype.names and not converter.formula:
            check_packed_axis(src, steps.perm)
        split = converter.split(shape, steps.split).for_orders(orders)
        copy(dst, src, split, threads, orders, steps.split)


def _are_alike(arrays: Sequence[Any]) -> bool:
    """Whether they are plain arrays of one shape and dtype, which can be read where they lie."""
    if len(arrays) < 2 or set(map(type, arrays)) != {ndarray}:
        return False
    first, kinds = arrays[0], {(one.shape, one.dtype) for one in arrays}
    is_plain = first.dtype.isnative and not (first.dtype.hasobject or first.dtype.names)
    return len(kinds) == 1 and is_plain and first.nbytes > 0


def _rearrange_list(
    result: Array, arrays: Sequence[Array], split: Converter, steps: Steps, threads: int | None
) -> None:
    dst = result.reshape(steps.permuted).transpose(np.argsort(steps.perm))
    # The pattern may split the list into several axes. One copy takes the arrays along the axis
    # with the smallest stride in `dst`, and Python loops over the others.
    listed = list(accumulate(steps.split, mul)).index(len(arrays)) + 1
    near = min(range(listed), key=lambda axis: (dst.shape[axis] == 1, abs(dst.strides[axis])))
    numbers = np.moveaxis(np.arange(len(arrays)).reshape(steps.split[:listed]), near, -1)
    dst = np.moveaxis(dst, near, listed - 1)
    items = [apart_from(one, result).reshape(steps.split[listed:]) for one in arrays]
    for index in np.ndindex(numbers.shape[:-1]):
        values = split.starting_at((*index[:near], 0, *index[near:]))
        values = values.following(split.follows[near : near + 1] + split.follows[listed:])
        copy_stacked([items[n] for n in numbers[index]], dst[index], values, threads)
