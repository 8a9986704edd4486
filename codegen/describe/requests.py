"""A kernel's arguments, checked and turned into a request."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.describe.arguments import Axes, Shape, checked_perm, checked_shape, plain_dtype
from codegen.describe.conversions import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.copy import Copy, short_axes_only
from codegen.describe.layout import Layout, fixed_addressing, fixed_shape, label, order_of
from codegen.describe.order import Orders, permuting
from codegen.describe.overlap import items_overlap
from codegen.describe.spacing import Spacing, spacing_of


def transpose_arguments(
    perm: Axes, dtype: DTypeLike, shape: Shape | None
) -> tuple[tuple[int, ...], np.dtype[Any], tuple[int | None, ...]]:
    plain = plain_dtype(dtype)
    extents = None if shape is None else checked_shape(shape, plain.itemsize)
    axes = checked_perm(perm, None if extents is None else len(extents))
    return axes, plain, (None,) * len(axes) if extents is None else extents


def describe_transpose(
    perm: Axes, dtype: DTypeLike, shape: Shape | None = None, convert: Conversion | None = None
) -> tuple[Copy, Converter]:
    """Between C-contiguous arrays. `None` is an extent known at run time."""
    axes, plain, given = transpose_arguments(perm, dtype, shape)
    extents, converter = list(given), converter_for(convert, plain, len(axes))
    converter.check_shape(extents)
    # The values tell their axis's extent. The last unknown stays so, or the C would lose `shape`.
    if converter.axis is not None and extents.count(None) > 1:
        (short,) = short_axes_only([len(converter.tables[0])])
        extents[converter.axis] = short or extents[converter.axis]
    request = Copy(plain, tuple(extents), permuting(axes), converter.formula, converter.steps)
    return request, converter


def describe_relayout(
    source: Layout, destination: Layout, convert: Conversion | None = None
) -> tuple[Copy, Converter]:
    """Axes match by name where both layouts have names, and otherwise by position."""
    src, dst = fixed_addressing(source), fixed_addressing(destination)
    converter = converter_for(convert, source.dtype, source.rank, source.axes or destination.axes)
    if converter.result != destination.dtype:
        gives = f"{type(convert).__name__} gives" if convert else "the source has"
        raise TypeError(
            f"{gives} dtype {converter.result}, but the destination has {destination.dtype}"
            + ("" if convert else "; convert= changes the dtype")
        )
    numbers, shape = list(range(destination.rank)), dst.shape
    if source.axes and destination.axes:
        if sorted(source.axes) != sorted(destination.axes):
            raise ValueError(
                f"the source has axes {source.axes!r}, but the destination has {destination.axes!r}"
            )
        numbers = [source.axes.index(name) for name in destination.axes]
        shape = tuple(shape[destination.axes.index(name)] for name in source.axes)
    if src.shape != shape:
        axes = f" on axes {source.axes!r}" if source.axes and destination.axes else ""
        raise ValueError(f"the source has shape {src.shape}{axes}, but the destination {shape}")
    if items_overlap(dst.storage_shape, dst.storage_strides, dst.item_bytes):
        raise ValueError(f"the destination, {destination!r}, has strides whose items overlap")
    converter.check_shape(source.shape)
    stored = tuple(part._replace(axis=numbers[part.axis]) for part in order_of(destination))
    request = Copy(
        source.dtype,
        source.shape,
        Orders("", order_of(source), stored),
        converter.formula,
        converter.steps,
        spacings=(_spacing(source), _spacing(destination)),
        bases=(source.base, destination.base),
        label=f"{label(source)} -> {label(destination)}",
    )
    return request, converter


def _spacing(layout: Layout) -> Spacing | None:
    if layout.strides is None:
        return None
    return spacing_of(fixed_shape(layout), layout.strides, layout.dtype.itemsize, None)
