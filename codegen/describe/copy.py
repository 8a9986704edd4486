"""The one request behind every transpose and relayout: a copy between two storages of one shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codegen.cached import cached_property
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import dtype_label, listed, row_major
from codegen.describe.converter import Follow
from codegen.describe.formula import Formula
from codegen.describe.order import Extent, Orders, bytes_shape, with_fields
from codegen.describe.spacing import (
    LONG_AXIS,
    SIZE_ARRAYS,
    SRC_OFFSETS,
    Spacing,
    run_time_extent,
    spaced_strides,
    spacing_of,
)
from codegen.symbolic import Size


@dataclass(frozen=True)
class Copy:
    """Its fields are plain values, since the one-call functions make one for every new shape."""

    dtype: np.dtype[Any]
    """The source's."""
    fixed_shape: tuple[int | None, ...]
    """In items, without padding. `None` is an extent known at run time."""
    orders: Orders
    formula: Formula | None = None
    follows: tuple[Follow, ...] = ()
    spacings: tuple[Spacing | None, Spacing | None] = (None, None)
    """The source's and the destination's. `None` is row-major."""
    bases: tuple[int, int] = (0, 0)
    label: str = ""
    """In place of the shapes and orders, for a comment."""
    channels: int | None = None
    """The axis whose run-time extent is likely to be that of an image's pixel."""
    is_listed: bool = False
    """Whether axis 0 counts separate source arrays. Its source stride is then `LISTED_STRIDE`.

    All extents and strides must be fixed, no axis blocked, and any conversion linear.
    """

    @cached_property
    def strides_from(self) -> frozenset[str]:
        """The arguments that hold strides. For a transpose of views, they end `shape`."""
        sizes = (step.size for spacing in self.spacings for step in spacing or ())
        return frozenset(size.partition("[")[0] for size in sizes if isinstance(size, str))

    @cached_property
    def size_arrays(self) -> tuple[str, ...]:
        """Those that its C takes."""
        taken = self.strides_from | ({"shape"} if None in self.fixed_shape else set())
        return (
            tuple(name for name in SIZE_ARRAYS if name in taken) + (SRC_OFFSETS,) * self.is_listed
        )

    @property
    def is_fixed(self) -> bool:
        return self.size_arrays in ((), (SRC_OFFSETS,))

    @property
    def item_bytes(self) -> tuple[int, int]:
        return self.dtype.itemsize, self.formula.dst.size if self.formula else self.dtype.itemsize

    @property
    def per_byte(self) -> tuple[int, int]:
        return self.formula.per_byte if self.formula else (1, 1)

    @cached_property
    def shape(self) -> tuple[Size, ...]:
        """In the argument, a packed source's last axis counts bytes."""
        last = self.orders.source[-1].axis if self.orders.source else None
        return tuple(
            run_time_extent(at) * (self.per_byte[0] if at == last else 1) if n is None else n
            for at, n in enumerate(self.fixed_shape)
        )

    def storage_shape(self, side: int, shape: Sequence[Extent]) -> tuple[Extent, ...]:
        order = (self.orders.source, self.orders.destination)[side]
        return bytes_shape(shape, order, self.per_byte[side])

    def storage_extents(self, side: int, shape: Sequence[int | None]) -> tuple[int | None, ...]:
        """As a `Layout` has them: a packed side's last axis counts bytes."""
        order = (self.orders.source, self.orders.destination)[side]
        last, per_byte = order[-1].axis if order else None, self.per_byte[side]
        return tuple(n and -(-n // per_byte) if at == last else n for at, n in enumerate(shape))

    @cached_property
    def src(self) -> Addressing:
        return self._addressing(0, "src")

    @cached_property
    def dst(self) -> Addressing:
        return self._addressing(1, "dst")

    def _addressing(self, side: int, name: str) -> Addressing:
        order = (self.orders.source, self.orders.destination)[side]
        item, spacing = self.item_bytes[side], self.spacings[side]
        extents, fields = self.storage_shape(side, self.shape), self.per_byte[side]
        strides = (
            row_major(extents, item)
            if spacing is None
            else spaced_strides(spacing, extents, item, name)
        )
        placed = with_fields(order, fields), (*strides, 0), self.bases[side]
        return Addressing.of(item, self.shape, *placed, is_packed=fields > 1)

    def __str__(self) -> str:
        def both(field: str) -> str:
            sides = self.src.digits, self.dst.digits
            return " -> ".join(
                listed(getattr(d, field) for d in side if not d.is_field) for side in sides
            )

        strides = "" if self.spacings == (None, None) else f", strides {both('stride')}"
        text = self.label or f"{dtype_label(self.dtype)} {both('extent')}, {self.orders}{strides}"
        return f"{text}; {self.formula}" if self.formula else text


def with_strides(
    request: Copy, shape: Sequence[int], src_strides: Sequence[int], dst_strides: Sequence[int]
) -> tuple[Copy, tuple[int, ...]]:
    """The variant of `request` that serves arrays with these strides, and its `shape` argument.

    Where extents are left to run time, so are the gaps between rows.
    """
    inputs = list(shape if request.per_byte[0] == 1 else request.storage_shape(0, shape))
    gaps = None if request.is_fixed else inputs
    src, dst = (
        spacing_of(request.storage_shape(side, shape), strides, request.item_bytes[side], gaps)
        for side, strides in enumerate((src_strides, dst_strides))
    )
    extents = tuple(1 if n == 1 else fixed for n, fixed in zip(shape, request.fixed_shape))
    return replace(request, fixed_shape=extents, spacings=(src, dst)), tuple(inputs)


def short_axes_only(shape: Iterable[int], blocked: Iterable[int] = ()) -> tuple[int | None, ...]:
    """`shape` with its long axes left to run time, for a kernel that serves many shapes well."""
    return tuple(n if n < LONG_AXIS or axis in blocked else None for axis, n in enumerate(shape))
