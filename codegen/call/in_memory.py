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
from codegen.call.buffers import as_stored
from codegen.call.foreign import handed_back, readable, writable
from codegen.call.in_numpy import copy_in_numpy, moved_by_methods, numpy_seconds
from codegen.call.kernels import relayout_kernel
from codegen.call.repeats import remember
from codegen.call.routes import MAX_ROUTES, Route, counter_for
from codegen.call.subclasses import copied_by_numpy, needs_numpy, with_attributes_of
from codegen.describe.conversions import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.copy import Copy, short_axes_only, with_strides
from codegen.describe.formula import Formula
from codegen.describe.layout import Layout, fixed_shape
from codegen.describe.order import Orders, permuting, storage_shape
from codegen.describe.pattern import describe_pattern
from codegen.targets import KIB

SMALL_BYTES = 128 * KIB
"""Below this numpy finishes in about the time that it takes to find and check a kernel."""


def moved(
    a: Array,
    orders: Orders,
    shape: tuple[int, ...],
    out: Array | None,
    convert: Conversion | None,
    threads: int | None,
    is_part: bool = False,
) -> Array:
    """`shape` is without padding. A copy that `is_part` of a larger job is compiled at once."""
    if convert is None and needs_numpy(a, out):
        return copied_by_numpy(moved_by_methods(a, orders, shape), out)
    src, converter = _checked(a, out, convert, shape, orders.axes)
    dst = plain_output(out, storage_shape(shape, orders.destination), converter.result)
    _copy(
        src if out is None else apart_from(src, dst),
        dst,
        converter,
        orders,
        shape,
        threads,
        is_part,
    )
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
    """Raw buffers have their kernel compiled at once. numpy is there for when that fails."""
    kernel = relayout_kernel(source, destination, convert=convert)
    request, target = kernel._program.request, kernel._program.target
    if counter_for(request, target).is_due(at_hand=inf):
        return kernel(a, out, threads=threads)
    src, dst, result = kernel._front.operands(readable(a), writable(out))
    stored = as_stored(apart_from(src, dst), source), as_stored(dst, destination)
    copy_in_numpy(*stored, kernel._converter, request.orders, fixed_shape(source))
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
    is_part: bool = False,
) -> None:
    if src.dtype.names:
        check_packed_axis(src, orders.nearest_perm)
    in_numpy = partial(copy_in_numpy, src, dst, converter, orders, shape)
    if max(src.nbytes, dst.nbytes) < SMALL_BYTES:
        log.debug("%s %s: numpy, as it is small", src.dtype, src.shape)
        return in_numpy()
    is_contiguous = src.flags.c_contiguous and dst.flags.c_contiguous
    strides = None if is_contiguous else (src.strides, dst.strides)
    route = _route(
        src.dtype, shape, orders, converter.formula, converter.steps, strides, target_setting()
    )

    def estimate() -> float:
        return inf if is_part else numpy_seconds(src, orders.nearest_perm, converter)

    route.run(src, dst, converter.tables, threads, in_numpy, estimate)
    if (
        is_contiguous
        and not (converter.formula or orders.axes)
        and (program := route.final_program)
    ):
        remember(src, orders.nearest_perm, program)


@lru_cache(maxsize=MAX_ROUTES)
def _route(
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    orders: Orders,
    formula: Formula | None,
    steps: tuple[int, ...],
    strides: tuple[tuple[int, ...], tuple[int, ...]] | None,
    _: str,
) -> Route:
    fixed, inputs = Copy(dtype, shape, orders, formula, steps), shape
    general = Copy(dtype, short_axes_only(shape, orders.blocked), orders, formula, steps)
    if strides:
        fixed = with_strides(fixed, shape, *strides)[0]
        general, inputs = with_strides(general, shape, *strides)
    return Route(fixed, general, inputs, choose_target(None))
