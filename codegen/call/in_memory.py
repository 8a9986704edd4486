"""The one-call functions, for numpy arrays: check, then take the route for such arrays."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from math import inf
from typing import Any

import numpy as np

from codegen.build import log
from codegen.build.host import choose_target, target_setting
from codegen.call.arrays import Array, apart_from, checked_input, plain_output
from codegen.call.in_numpy import numpy_seconds, relayout_in_numpy, transpose_in_numpy
from codegen.call.repeats import remember
from codegen.call.routes import MAX_ROUTES, Route
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import listed
from codegen.describe.conversions import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.formula import Formula
from codegen.describe.order import Orders
from codegen.describe.relayout import Relayout, logical_shape, with_open_axes
from codegen.describe.transpose import Transpose, short_axes_only, with_strides
from codegen.targets import KIB

SMALL_BYTES = 128 * KIB
"""Below this numpy finishes in about the time that it takes to find and check a kernel."""


def transposed(
    src: Array,
    perm: tuple[int, ...],
    out: Array | None,
    converter: Converter,
    threads: int | None,
    is_part: bool = False,
) -> Array:
    """`is_part` of a larger job, which pays for a compile at once."""
    converter.check_output(out)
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


def relaid(
    a: Array,
    orders: Orders,
    sizes: Mapping[str, int],
    out: Array | None,
    convert: Conversion | None,
    threads: int | None,
    is_part: bool = False,
) -> Array:
    src = checked_input(a)
    shape = logical_shape(src.shape, orders.axes, orders.source, sizes)
    converter = converter_for(convert, src.dtype, len(shape), orders.axes)
    converter.check_shape(shape)
    if orders.perm is not None:
        return transposed(src, orders.perm, out, converter, threads, is_part)
    converter.check_output(out)
    dst = plain_output(out, _storage_shape(shape, orders), converter.result)
    src = apart_from(src, dst)
    sides = (src.itemsize, src.strides), (dst.itemsize, dst.strides)
    request = _relayout_request(shape, orders, *sides, converter.formula, converter.steps)
    converter = converter.padded_for(request.src, request.dst)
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
