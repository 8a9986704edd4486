"""A transpose, with its extents fixed or left to run time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.describe.arguments import (
    Axes,
    Shape,
    checked_perm,
    checked_shape,
    dtype_label,
    listed,
    plain_dtype,
    row_major,
)
from codegen.describe.converter import Converter
from codegen.describe.formula import Formula
from codegen.symbolic import Input, Size, Variable, typical

LONG_AXIS = 16
"""A run-time extent is planned as if it were this long. Shorter ones are worth fixing."""


@dataclass(frozen=True)
class Transpose:
    """`dst = src.transpose(perm)`. Strides are in bytes, each in its own array's axis order."""

    perm: tuple[int, ...]
    dtype: np.dtype[Any]
    shape: tuple[Size, ...]
    src_strides: tuple[Size, ...]
    dst_strides: tuple[Size, ...]
    formula: Formula | None = None
    value_steps: tuple[int, ...] = ()

    @property
    def dst_item_bytes(self) -> int:
        return self.formula.dst.size if self.formula else self.dtype.itemsize

    @property
    def dst_shape(self) -> tuple[Size, ...]:
        return tuple(self.shape[axis] for axis in self.perm)

    @property
    def fixed_shape(self) -> tuple[int | None, ...]:
        return tuple(extent if isinstance(extent, int) else None for extent in self.shape)

    @property
    def is_fixed(self) -> bool:
        return None not in self.fixed_shape

    @property
    def is_contiguous(self) -> bool:
        return self == _contiguous(self)

    def __str__(self) -> str:
        text = f"{dtype_label(self.dtype)} {listed(self.shape)} -> {listed(self.dst_shape)}"
        text += f", perm {self.perm}"
        if not self.is_contiguous:
            text += f", strides {listed(self.src_strides)} -> {listed(self.dst_strides)}"
        return f"{text}; {self.formula}" if self.formula else text


def describe_transpose(perm: Axes, dtype: DTypeLike, shape: Shape | None = None) -> Transpose:
    """A transpose between C-contiguous arrays. `None` is an extent known at run time."""
    plain = plain_dtype(dtype)
    extents = None if shape is None else checked_shape(shape, plain.itemsize)
    axes = checked_perm(perm, None if extents is None else len(extents))
    sizes = tuple(
        shape_input(f"n{axis}", axis, LONG_AXIS) if extent is None else extent
        for axis, extent in enumerate((None,) * len(axes) if extents is None else extents)
    )
    return _contiguous(Transpose(axes, plain, sizes, (), ()))


def with_converter(request: Transpose, converter: Converter) -> Transpose:
    converter.check_shape(request.fixed_shape)
    shape = list(request.shape)
    # The values tell the extent of their axis. Fixing the last open one would change the C's signature.
    if converter.axis is not None and request.fixed_shape.count(None) > 1:
        length = len(converter.tables[0])
        shape[converter.axis] = length if length < LONG_AXIS else shape[converter.axis]
    return _contiguous(
        replace(request, shape=tuple(shape), formula=converter.formula, value_steps=converter.steps)
    )


def with_strides(
    request: Transpose, shape: Sequence[int], src_strides: Sequence[int], dst_strides: Sequence[int]
) -> tuple[Transpose, tuple[int, ...]]:
    """The variant of `request` that serves these arrays, and the `shape` argument for its C.

    Where extents are left to run time, so are the gaps between rows: every crop of an image then
    shares one variant. The gaps follow the extents in the argument.
    """
    inputs = list(shape)
    variant = replace(
        request, shape=tuple(1 if n == 1 else size for n, size in zip(shape, request.shape))
    )

    def generalised(
        side: str, item: int, sizes: Sequence[Size], extents: Sequence[int], strides: Sequence[int]
    ) -> tuple[Size, ...]:
        result: list[Size] = [0] * len(strides)
        span: Size = item
        actual_span = item
        moving = [axis for axis, stride in enumerate(strides) if stride and extents[axis] > 1]
        for axis in sorted(moving, key=lambda axis: abs(strides[axis])):
            step = abs(strides[axis])
            if request.is_fixed:
                span = step
            elif step != actual_span:
                span = shape_input(f"{side}_stride{axis}", len(inputs), 2 * typical(span))
                inputs.append(step)
            result[axis] = span if strides[axis] > 0 else -span
            span, actual_span = span * sizes[axis], step * extents[axis]
        return tuple(result)

    dst_shape = [shape[axis] for axis in request.perm]
    variant = replace(
        variant,
        src_strides=generalised("src", request.dtype.itemsize, variant.shape, shape, src_strides),
        dst_strides=generalised("dst", request.dst_item_bytes, variant.dst_shape, dst_shape, dst_strides),
    )
    return variant, tuple(inputs)


def short_axes_only(shape: Iterable[int]) -> tuple[int | None, ...]:
    """`shape` with its long axes left to run time, for a kernel that serves many shapes well."""
    return tuple(extent if extent < LONG_AXIS else None for extent in shape)


def _contiguous(request: Transpose) -> Transpose:
    return replace(
        request,
        src_strides=row_major(request.shape, request.dtype.itemsize),
        dst_strides=row_major(request.dst_shape, request.dst_item_bytes),
    )


def shape_input(name: str, position: int, typical_value: int) -> Input:
    return Input(name, Variable(f"shape[{position}]", typical_value))
