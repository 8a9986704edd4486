"""The one-call functions, for numpy arrays: check, then take the route for such arrays."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from math import inf
from typing import Any

import numpy as np

from codegen.build import log
from codegen.build.host import choose_target, target_setting
from codegen.call.arrays import Array, apart_from, check_packed_axis, checked_input, plain_output
from codegen.call.in_numpy import (
    numpy_seconds,
    relaid_by_methods,
    relayout_in_numpy,
    transpose_in_numpy,
)
from codegen.call.repeats import remember
from codegen.call.routes import MAX_ROUTES, Route
from codegen.call.subclasses import copied_by_numpy, needs_numpy, with_attributes_of
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import listed
from codegen.describe.conversions import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.formula import Formula
from codegen.describe.order import Orders
from codegen.describe.pattern import describe_pattern
from codegen.describe.relayout import Relayout, logical_shape, with_open_axes
from codegen.describe.transpose import Transpose, short_axes_only, with_strides
from codegen.targets import KIB

SMALL_BYTES = 128 * KIB
"""Below this numpy finishes in about the time that it takes to find and check a kernel."""


def transposed(
    a: Array,
    perm: tuple[int, ...],
    out: Array | None,
    convert: Conversion | None,
    threads: int | None,
    is_part: bool = False,
) -> Array:
    """`is_part` of a larger job, which pays for a compile at once."""
    if convert is None and needs_numpy(a, out):
        return copied_by_numpy(a.transpose(perm), out)
    src, converter = _checked(a, convert, a.shape)
    return _like(a, _transpose(src, perm, out, converter, threads, is_part), convert)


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
        moved = a.reshape(steps.split).transpose(steps.perm).reshape(steps.shape)
        return copied_by_numpy(moved, out)
    src, converter = _checked(a, convert, a.shape, steps.letters)
    converter.check_output(out)
    dst = plain_output(out, steps.shape, converter.result)
    # Splitting an axis never needs a copy, whatever its stride.
    reads, writes = src.reshape(steps.split), dst.reshape(steps.permuted)
    _transpose(reads, steps.perm, writes, converter.split(src.shape, steps.split), threads)
    return _like(a, dst, convert)


def relaid(
    a: Array,
    orders: Orders,
    sizes: Mapping[str, int],
    out: Array | None,
    convert: Conversion | None,
    threads: int | None,
    is_part: bool = False,
) -> Array:
    shape = logical_shape(a.shape, orders.axes, orders.source, sizes)
    if convert is None and needs_numpy(a, out):
        if orders.perm is not None:
            return copied_by_numpy(a.transpose(orders.perm), out)
        checked_input(a)  # padding has no right mask, and no right reference
        sides = (Addressing.of(1, shape, order) for order in (orders.source, orders.destination))
        return copied_by_numpy(relaid_by_methods(a, *sides), out)
    src, converter = _checked(a, convert, shape, orders.axes)
    if orders.perm is not None:
        return _like(a, _transpose(src, orders.perm, out, converter, threads, is_part), convert)
    return _like(a, _relayout(src, shape, orders, out, converter, threads, is_part), convert)


def _checked(
    a: Array, convert: Conversion | None, shape: tuple[int, ...], names: str | None = None
) -> tuple[Array, Converter]:
    src = checked_input(a)
    converter = converter_for(convert, src.dtype, len(shape), names)
    converter.check_shape(shape)
    return src, converter


def _like(a: Array, result: Array, convert: Conversion | None) -> Array:
    """A conversion sees only the stored numbers, of which an attribute may no longer be true."""
    return with_attributes_of(a, result) if convert is None else result


def _transpose(
    src: Array,
    perm: tuple[int, ...],
    out: Array | None,
    converter: Converter,
    threads: int | None,
    is_part: bool = False,
) -> Array:
    converter.check_output(out)
    check_packed_axis(src, perm)
    dst = plain_output(out, src.transpose(perm).shape, converter.result)
    if out is not None:
        src = apart_from(src, dst)
    if max(src.nbytes, dst.nbytes) < SMALL_BYTES:
        log.debug("%s %s: numpy, as it is small", src.dtype, src.shape)
        transpose_in_numpy(src, dst, converter, perm)
        return dst
    is_contiguous = src.flags.c_contiguous and dst.flags.c_contiguous
    strides = None if is_contiguous else (src.strides, dst.strides)
    route = _transpose_route(
        perm, src.dtype, src.shape, converter.formula, converter.steps, strides, target_setting()
    )
    estimate = (lambda: inf) if is_part else partial(numpy_seconds, src, perm, converter)
    route.run(src, dst, converter, threads, estimate)
    if is_contiguous and not converter.formula and (program := route.final_program):
        remember(src, perm, program)
    return dst


def _relayout(
    src: Array,
    shape: tuple[int, ...],
    orders: Orders,
    out: Array | None,
    converter: Converter,
    threads: int | None,
    is_part: bool,
) -> Array:
    converter.check_output(out)
    check_packed_axis(src, orders.nearest_perm)
    dst = plain_output(out, _storage_shape(shape, orders), converter.result)
    src = apart_from(src, dst)
    sides = (src.itemsize, src.strides), (dst.itemsize, dst.strides)
    request = _relayout_request(shape, orders, *sides, converter.formula, converter.steps)
    if max(src.nbytes, dst.nbytes) < SMALL_BYTES:
        log.debug("%s %s: numpy, as it is small", src.dtype, src.shape)
        relayout_in_numpy(src, dst, converter, request)
    else:
        nearly = orders.nearest_perm
        estimate = (lambda: inf) if is_part else partial(numpy_seconds, src, nearly, converter)
        _relayout_route(request, target_setting()).run(src, dst, converter, threads, estimate)
    return dst


@lru_cache(maxsize=MAX_ROUTES)
def _transpose_route(
    perm: tuple[int, ...],
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    formula: Formula | None,
    steps: tuple[int, ...],
    strides: tuple[tuple[int, ...], tuple[int, ...]] | None,
    _: str,
) -> Route:
    fixed = Transpose(perm, dtype, shape, formula, steps)
    shared, inputs = Transpose(perm, dtype, short_axes_only(shape), formula, steps), shape
    if strides:
        fixed = with_strides(fixed, shape, *strides)[0]
        shared, inputs = with_strides(shared, shape, *strides)
    return Route(fixed, shared, inputs, choose_target(None), partial(transpose_in_numpy, perm=perm))


@lru_cache(maxsize=MAX_ROUTES)
def _storage_shape(shape: tuple[int, ...], orders: Orders) -> tuple[int, ...]:
    return Addressing.of(1, shape, orders.destination).storage_shape


@lru_cache(maxsize=MAX_ROUTES)
def _relayout_request(
    shape: tuple[int, ...],
    orders: Orders,
    src: tuple[int, tuple[int, ...]],
    dst: tuple[int, tuple[int, ...]],
    formula: Formula | None,
    steps: tuple[int, ...],
) -> Relayout:
    reads = Addressing.of(src[0], shape, orders.source, src[1])
    writes = Addressing.of(dst[0], shape, orders.destination, dst[1])
    return Relayout(reads, writes, f"{src[0]}-byte items {listed(shape)}, {orders}", formula, steps)


@lru_cache(maxsize=MAX_ROUTES)
def _relayout_route(request: Relayout, _: str) -> Route:
    in_numpy = partial(relayout_in_numpy, request=request)
    return Route(request, *with_open_axes(request), choose_target(None), in_numpy)
