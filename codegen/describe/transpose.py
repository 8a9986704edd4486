"""A transpose, with its extents fixed or left to run time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.cached import cached_property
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
from codegen.describe.spacing import LONG_AXIS, Spacing, open_extent, spaced_strides, spacing_of
from codegen.symbolic import Size


@dataclass(frozen=True)
class Transpose:
    """`dst = src.transpose(perm)`. Strides are in bytes, each in its own array's axis order.

    Its fields are plain values, since the one-call functions make one for every new shape.
    """

    perm: tuple[int, ...]
    dtype: np.dtype[Any]
    fixed_shape: tuple[int | None, ...]
    formula: Formula | None = None
    value_steps: tuple[int, ...] = ()
    spacings: tuple[Spacing, Spacing] | None = None
    """The source's and the destination's, unless both are C-contiguous."""

    @property
    def identity(self) -> str:
        """What its C depends on, but for comments."""
        items = self.formula or f"{self.dtype.itemsize}-byte items"
        details = "".join(f", {more}" for more in (self.value_steps, self.spacings) if more)
        return f"transpose {self.fixed_shape}, perm {self.perm}, {items!r}{details}"

    @cached_property
    def is_fixed(self) -> bool:
        """Whether its C takes no `shape`, which holds open extents and then open strides."""
        steps = chain.from_iterable(self.spacings or ())
        return None not in self.fixed_shape and not any(isinstance(s.size, str) for s in steps)

    @property
    def is_contiguous(self) -> bool:
        return self.spacings is None

    @property
    def dst_item_bytes(self) -> int:
        return self.formula.dst.size if self.formula else self.dtype.itemsize

    @cached_property
    def shape(self) -> tuple[Size, ...]:
        return tuple(
            open_extent(axis) if n is None else n for axis, n in enumerate(self.fixed_shape)
        )

    @property
    def dst_shape(self) -> tuple[Size, ...]:
        return tuple(self.shape[axis] for axis in self.perm)

    @cached_property
    def src_strides(self) -> tuple[Size, ...]:
        if self.spacings is None:
            return row_major(self.shape, self.dtype.itemsize)
        return spaced_strides(self.spacings[0], self.shape, self.dtype.itemsize, "src")

    @cached_property
    def dst_strides(self) -> tuple[Size, ...]:
        if self.spacings is None:
            return row_major(self.dst_shape, self.dst_item_bytes)
        return spaced_strides(self.spacings[1], self.dst_shape, self.dst_item_bytes, "dst")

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
    return Transpose(axes, plain, (None,) * len(axes) if extents is None else extents)


def with_converter(request: Transpose, converter: Converter) -> Transpose:
    converter.check_shape(request.fixed_shape)
    shape = list(request.fixed_shape)
    # The values tell their axis's extent. The last open one stays so, or the C would lose `shape`.
    if converter.axis is not None and shape.count(None) > 1:
        (short,) = short_axes_only([len(converter.tables[0])])
        shape[converter.axis] = short or shape[converter.axis]
    return Transpose(request.perm, request.dtype, tuple(shape), converter.formula, converter.steps)


def with_strides(
    request: Transpose, shape: Sequence[int], src_strides: Sequence[int], dst_strides: Sequence[int]
) -> tuple[Transpose, tuple[int, ...]]:
    """The variant of `request` that serves these arrays, and the `shape` argument for its C.

    Where extents are left to run time, so are the gaps between rows, which follow the extents in
    the argument.
    """
    inputs = list(shape)
    gaps = None if request.is_fixed else inputs
    dst_shape = [shape[axis] for axis in request.perm]
    spacings = (
        spacing_of(shape, src_strides, request.dtype.itemsize, gaps),
        spacing_of(dst_shape, dst_strides, request.dst_item_bytes, gaps),
    )
    extents = tuple(1 if n == 1 else fixed for n, fixed in zip(shape, request.fixed_shape))
    return replace(request, fixed_shape=extents, spacings=spacings), tuple(inputs)


def short_axes_only(shape: Iterable[int]) -> tuple[int | None, ...]:
    """`shape` with its long axes left to run time, for a kernel that serves many shapes well."""
    return tuple(extent if extent < LONG_AXIS else None for extent in shape)
