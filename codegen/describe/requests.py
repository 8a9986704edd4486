"""Check the arguments of a transpose or a relayout kernel, and turn them into a `Copy`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.describe.arguments import (
    Axes,
    Extents,
    Shape,
    checked_perm,
    checked_shape,
    fits,
    plain_dtype,
)
from codegen.describe.conversion import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.copy import Copy, Strides, short_axes_only
from codegen.describe.digits import Order, weighed
from codegen.describe.layout import (
    Layout,
    checked_layout,
    filled_in,
    fixed_shape,
    label,
    order_of,
)
from codegen.describe.order import Orders, permuting
from codegen.describe.overlap import items_overlap
from codegen.describe.sizes import LONG_AXIS, Sizes, run_time_stride
from codegen.symbolic import evaluate


def transpose_arguments(
    perm: Axes, dtype: DTypeLike, shape: Shape | None
) -> tuple[tuple[int, ...], np.dtype[Any], Extents]:
    plain = plain_dtype(dtype)
    extents = None if shape is None else checked_shape(shape, plain.itemsize)
    axes = checked_perm(perm, None if extents is None else len(extents))
    return axes, plain, (None,) * len(axes) if extents is None else extents


def describe_transpose(
    perm: Axes, dtype: DTypeLike, shape: Shape | None = None, convert: Conversion | None = None
) -> tuple[Copy, Converter]:
    """Describe a transpose between C-contiguous arrays. `None` is an extent known at run time."""
    axes, plain, given = transpose_arguments(perm, dtype, shape)
    converter = converter_for(convert, plain, len(axes)).keeping(convert)
    return _copy(plain, converter.unpacked(given), permuting(axes), converter)


def describe_relayout(
    source: Layout, destination: Layout, convert: Conversion | None = None
) -> tuple[Copy, Converter]:
    """Describe a copy. Axes match by name if both layouts have names, and otherwise by position."""
    names = checked_layout(source).axes or checked_layout(destination).axes
    converter = converter_for(convert, source.dtype, source.rank, names).keeping(convert)
    if converter.result != checked_layout(destination).dtype:
        gives = f"{type(convert).__name__} gives" if convert else "the source has"
        raise TypeError(
            f"{gives} dtype {converter.result}, but the destination has {destination.dtype}"
            + ("" if convert else "; convert= changes the dtype")
        )
    numbers = _source_axes(source, destination)
    shape = tuple(destination.shape[numbers.index(axis)] for axis in range(destination.rank))
    stored = tuple(part._replace(axis=numbers[part.axis]) for part in order_of(destination))
    src_order, dst_order = map(_in_items, (order_of(source), stored), converter.per_byte)
    orders = Orders(src_order, dst_order, names or "")
    items = _common_shape((source.shape, shape), orders, converter.per_byte)
    if items is None:
        axes = f" on axes {source.axes!r}" if source.axes and destination.axes else ""
        unit = ", where a packed axis counts bytes" * (converter.per_byte != (1, 1))
        raise ValueError(
            f"the source has shape {source.shape}{axes}, but the destination {shape}{unit}"
        )
    _check_overlap(destination)
    channels = orders.axes.find("C")
    has_open_channels = (
        channels >= 0
        and items[channels] is None
        and converter.per_byte == (1, 1)
        and channels not in dict(converter.fitting)
    )
    return _copy(
        source.dtype,
        items,
        orders,
        converter,
        strides=(_strides(source, "src"), _strides(destination, "dst")),
        bases=(source.base, destination.base),
        label=f"{label(source)} -> {label(destination)}",
        channels=channels if has_open_channels else None,
    )


def layouts_of_call(
    request: Copy, source: Layout, destination: Layout, convert: Conversion | None, sizes: Sizes
) -> tuple[Layout, Layout]:
    """Fill in both layouts from the sizes of one call, and check them as fixed layouts are."""
    orders, (reads, writes) = request.orders, request.per_byte
    shape = _rescaled(request.fixed_shape, orders.source, over=reads)
    is_implied = sizes.shape is None and None not in shape
    src = filled_in(source, shape if is_implied else sizes.shape, sizes.src_strides, "src_")
    if not fits(shape, src.shape):
        raise ValueError(f"shape {src.shape} does not fit this kernel's shape {shape}")
    given = Sizes(fixed_shape(src)).entries
    room = _rescaled((evaluate(n, given) for n in request.shape), orders.destination, over=writes)
    own = [room[axis] for axis in _source_axes(source, destination)]
    dst = filled_in(destination, own, sizes.dst_strides, "dst_")
    describe_relayout(src, dst, convert)
    return src, dst


def _copy(
    dtype: np.dtype[Any], items: Extents, orders: Orders, converter: Converter, **fields: Any
) -> tuple[Copy, Converter]:
    """Check the conversion's values against the shape, and make the request."""
    if not items:
        converter.packed(converter.unpacked(items))  # A packed side raises, as it needs an axis.
    converter.check_shape(items)
    # Values can fix a short run-time extent, as three means imply 3. One extent always stays
    # unknown, so that the C keeps its `shape` parameter.
    fixed = list(items)
    for axis, fitting in converter.fitting:
        if len(fitting) == 1 and fixed.count(None) > 1:
            fixed[axis] = short_axes_only(fitting)[0] or fixed[axis]
    converter = converter.for_orders(orders)
    request = Copy(dtype, tuple(fixed), orders, converter.formula, converter.follows, **fields)
    return request, converter


def _source_axes(source: Layout, destination: Layout) -> list[int]:
    """Return the number that each of the destination's axes has in the source."""
    if not (source.axes and destination.axes):
        return list(range(destination.rank))
    if sorted(source.axes) != sorted(destination.axes):
        raise ValueError(
            f"the source has axes {source.axes!r}, but the destination has {destination.axes!r}"
        )
    return [source.axes.index(name) for name in destination.axes]


def _check_overlap(destination: Layout) -> None:
    """Refuse items that overlap along the fixed axes. Each call checks the other axes."""
    axes = zip(destination.shape, destination.strides or ())
    known = [(n, stride) for n, stride in axes if n is not None and stride is not None]
    extents, strides = [n for n, _ in known], [stride for _, stride in known]
    if 0 not in destination.shape and items_overlap(extents, strides, destination.dtype.itemsize):
        raise ValueError(f"the destination, {destination!r}, has strides whose items overlap")


def _in_items(order: Order, per_byte: int) -> Order:
    """Restate a packed layout's last block in items. A `Layout` counts that block in bytes."""
    return weighed((*order[:-1], *(d._replace(block=d.block * per_byte) for d in order[-1:])))


def _rescaled(shape: Iterable[int | None], order: Order, times: int = 1, over: int = 1) -> Extents:
    """Turn the extent of the packed axis from bytes to items with `times`, or back with `over`."""
    return tuple(
        n and -(-n * times // over) if axis == order[-1].axis else n for axis, n in enumerate(shape)
    )


def _common_shape(
    shapes: Iterable[Extents], orders: Orders, per_byte: Iterable[int]
) -> Extents | None:
    """Return the most items that fit both shapes, or `None` if either has a byte to spare."""
    sides = list(zip(shapes, orders[:2], per_byte))
    room = zip(*(_rescaled(*side) for side in sides))
    items = tuple(min((n for n in pair if n is not None), default=None) for pair in room)
    is_exact = all(fits(shape, _rescaled(items, order, over=n)) for shape, order, n in sides)
    return items if is_exact else None


def _strides(layout: Layout, side: str) -> Strides:
    """Return the strides. Among those left to run time, later axes are assumed to be inner."""
    if layout.strides is None:
        return None
    strides: list[Any] = list(layout.strides)
    span = item = layout.dtype.itemsize
    for axis in sorted(range(layout.rank), key=lambda n: (abs(strides[n] or 0) != item, -n)):
        if strides[axis] is None:
            strides[axis] = run_time_stride(side, axis, span)
        span = strides[axis] * (layout.shape[axis] or LONG_AXIS) or span
    return tuple(strides)
