"""The one-call functions, for numpy arrays: check, then take the route for such arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from codegen.call import routes
from codegen.call.arrays import Array, apart_from, check_packed_axis, checked_input, plain_output
from codegen.call.buffers import as_stored
from codegen.call.foreign import handed_back, readable, writable
from codegen.call.in_numpy import moved_by_methods
from codegen.call.kernels import relayout_kernel
from codegen.call.subclasses import copied_by_numpy, needs_numpy, with_attributes_of
from codegen.describe.conversions import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.layout import Layout, fixed_shape
from codegen.describe.order import Orders, permuting, storage_shape
from codegen.describe.pattern import describe_pattern


def moved(
    a: Array,
    orders: Orders,
    shape: tuple[int, ...],
    out: Array | None,
    convert: Conversion | None,
    threads: int | None,
) -> Array:
    """`shape` is without padding."""
    if convert is None and needs_numpy(a, out):
        return copied_by_numpy(moved_by_methods(a, orders, shape), out)
    src, converter = _checked(a, out, convert, shape, orders.axes)
    dst = plain_output(out, storage_shape(shape, orders.destination), converter.result)
    _copy(src if out is None else apart_from(src, dst), dst, converter, orders, shape, threads)
    return with_attributes_of(a, dst) if convert is None else dst


def rearranged(
    a: Array,
    pattern: str,
    sizes: Mapping[str, int],
    out: Array | None,
    convert: Conversion | None,
    threads: int | None,
) -> Array:
    steps = describe_pattern(a.shape, pattern, sizes)
    if convert is None and needs_numpy(a, out):
        return copied_by_numpy(
            a.reshape(steps.split).transpose(steps.perm).reshape(steps.shape), out
        )
    src, converter = _checked(a, out, convert, a.shape, steps.letters)
    dst = plain_output(out, steps.shape, converter.result)
    # Splitting an axis never needs a copy, whatever its stride.
    views = apart_from(src, dst).reshape(steps.split), dst.reshape(steps.permuted)
    _copy(
        *views, converter.split(a.shape, steps.split), permuting(steps.perm), steps.split, threads
    )
    return with_attributes_of(a, dst) if convert is None else dst


def moved_between(
    a: Any,
    source: Layout,
    destination: Layout,
    out: Any,
    convert: Conversion | None,
    threads: int | None,
) -> Any:
    kernel = relayout_kernel(source, destination, convert=convert)  # for its checks
    src, dst, result = kernel._front.operands(readable(a), writable(out))
    stored = as_stored(apart_from(src, dst), source), as_stored(dst, destination)
    orders = kernel._request.orders
    routes.copy(*stored, kernel._converter, orders, fixed_shape(source), threads)
    return handed_back(result, a, out)


def _checked(
    a: Array, out: Array | None, convert: Conversion | None, shape: tuple[int, ...], names: str
) -> tuple[Array, Converter]:
    src = checked_input(a)
    converter = converter_for(convert, src.dtype, len(shape), names)
    converter.check_shape(shape)
    converter.check_output(out)
    return src, converter


def _copy(
    src: Array,
    dst: Array,
    converter: Converter,
    orders: Orders,
    shape: tuple[int, ...],
    threads: int | None,
) -> None:
    if src.dtype.names:
        check_packed_axis(src, orders.nearest_perm)
    routes.copy(src, dst, converter, orders, shape, threads)
