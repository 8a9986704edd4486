"""The one request behind every transpose and relayout: a copy between two storages of one shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from codegen.cached import cached_property
from codegen.describe.arguments import Extents, dtype_label, listed
from codegen.describe.converter import Follow
from codegen.describe.digits import Addressing, storage_shape
from codegen.describe.formula import Formula
from codegen.describe.order import Orders
from codegen.describe.sizes import LONG_AXIS, SMALL_PITCH, Sizes, run_time_extent, run_time_stride
from codegen.symbolic import Size, symbols

SIDES = "src", "dst"
"""Pairs of values, and the `side` arguments below, go in this order."""

Strides: TypeAlias = tuple[Size, ...] | None
"""A stride for each axis of a storage, or None if the storage is row-major."""


@dataclass(frozen=True)
class Copy:
    """A copy from one storage to another, with an optional conversion.

    The digits of each side are worked out only when they are needed. That keeps a request quick to
    make, which matters because `transpose` and its kin make one for every new shape.
    """

    dtype: np.dtype[Any]
    """The dtype of the source."""
    fixed_shape: Extents
    """The extents in items, without padding. `None` is an extent known at run time."""
    orders: Orders
    formula: Formula | None = None
    follows: tuple[Follow, ...] = ()
    """For each axis, how a position on it selects an entry of the conversion's tables."""
    strides: tuple[Strides, Strides] = (None, None)
    is_listed: bool = False
    """Whether axis 0 counts separate source arrays. Its source stride is then `LISTED_STRIDE`.

    All extents and strides must be fixed, no axis blocked, and any conversion linear.
    """
    bases: tuple[int, int] = (0, 0)
    label: str = ""
    """If given, it describes the copy in comments and messages."""
    channels: int | None = None
    """The axis whose run-time extent is likely to count the channels of an image's pixel."""

    @cached_property
    def size_arrays(self) -> tuple[str, ...]:
        """The names of the fields of `Sizes` that the kernel's C takes as arguments."""
        strides = (stride for side in self.strides for stride in side or ())
        used = {s.name.partition("[")[0] for s in symbols((*self.shape, *strides), expand=True)}
        used |= {"src_offsets"} if self.is_listed else set()
        return tuple(name for name in Sizes._fields if name in used)

    @property
    def is_fixed(self) -> bool:
        return self.size_arrays in ((), ("src_offsets",))

    @property
    def item_bytes(self) -> tuple[int, int]:
        return self.dtype.itemsize, self.formula.dst.size if self.formula else self.dtype.itemsize

    @property
    def per_byte(self) -> tuple[int, int]:
        return self.formula.per_byte if self.formula else (1, 1)

    @property
    def regroups_fields(self) -> bool:
        """Whether both sides pack the same axis, with different numbers of items to a byte."""
        (given, made), (source, destination, _) = self.per_byte, self.orders
        return 1 != given != made != 1 and source[-1].axis == destination[-1].axis

    @cached_property
    def shape(self) -> tuple[Size, ...]:
        """The extents in items. C's `shape` counts a packed source's last axis in bytes."""
        source, (per_byte, _) = self.orders.source, self.per_byte
        return tuple(
            run_time_extent(axis) * (per_byte if axis == source[-1].axis else 1) if n is None else n
            for axis, n in enumerate(self.fixed_shape)
        )

    def storage_shape(self, side: int, shape: Sequence[Any]) -> tuple[Any, ...]:
        return storage_shape(shape, self.orders[side], self.per_byte[side])  # type: ignore[arg-type]

    @cached_property
    def src(self) -> Addressing:
        return self._addressing(0)

    @cached_property
    def dst(self) -> Addressing:
        return self._addressing(1)

    def _addressing(self, side: int) -> Addressing:
        own: Any = self.orders, self.strides, self.bases, self.per_byte
        return Addressing.of(self.item_bytes[side], self.shape, *(pair[side] for pair in own))

    def __str__(self) -> str:
        def both(field: str) -> str:
            sides = self.src.digits, self.dst.digits
            return " -> ".join(
                listed(getattr(d, field) for d in side if not d.is_field) for side in sides
            )

        strides = f", strides {both('stride')}" if any(self.strides) else ""
        text = self.label or f"{dtype_label(self.dtype)} {both('extent')}, {self.orders}{strides}"
        return f"{text}; {self.formula}" if self.formula else text


def with_strides(
    request: Copy, shape: Sequence[int], src_strides: Sequence[int], dst_strides: Sequence[int]
) -> tuple[Copy, Sizes]:
    """Return the variant of a transpose that serves arrays with these strides, and its sizes."""
    given = tuple(src_strides), tuple(dst_strides)
    sizes = Sizes(request.storage_shape(0, shape), *given)
    if request.is_fixed:
        return replace(request, strides=given), sizes
    extents = tuple(1 if n == 1 else fixed for n, fixed in zip(shape, request.fixed_shape))
    request = replace(request, fixed_shape=extents)
    src, dst = (_stride_pattern(request, side, shape, given[side]) for side in (0, 1))
    return replace(request, strides=(src, dst)), sizes


def _stride_pattern(
    request: Copy, side: int, shape: Sequence[int], strides: Sequence[int]
) -> tuple[Size, ...]:
    """Return strides that all crops of an array share, so that one kernel serves them all.

    A stride with no gap follows from the extents, a short one is fixed, and the rest are arguments.
    """
    extents, unknown = (request.storage_shape(side, each) for each in (shape, request.shape))
    pattern: list[Size] = [0] * len(strides)
    span: Size = request.item_bytes[side]
    span_here = span  # `span` is for any crop, and this is its value for the given one.
    for size, axis in sorted((abs(stride), axis) for axis, stride in enumerate(strides)):
        if size and extents[axis] > 1:
            sign = strides[axis] // size
            if size != span_here:
                argument = run_time_stride(SIDES[side], axis, span)
                span = size if size <= SMALL_PITCH else sign * argument
            pattern[axis] = sign * span
            span, span_here = span * unknown[axis], size * extents[axis]
    return tuple(pattern)


def short_axes_only(shape: Iterable[int], blocked: Iterable[int] = ()) -> Extents:
    """Return `shape` with its long axes left to run time, for a kernel that serves many shapes."""
    return tuple(n if n < LONG_AXIS or axis in blocked else None for axis, n in enumerate(shape))
