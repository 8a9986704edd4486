"""The one request behind every transpose and relayout: a copy between two storages of one shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from codegen.cached import cached_property
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import dtype_label, listed
from codegen.describe.formula import Formula
from codegen.describe.order import Orders, storage_shape
from codegen.describe.spacing import LONG_AXIS, Spacing, run_time_extent, spaced_strides, spacing_of
from codegen.symbolic import Size


@dataclass(frozen=True)
class Copy:
    """Its fields are plain values, since the one-call functions make one for every new shape."""

    dtype: np.dtype[Any]
    """The source's."""
    fixed_shape: tuple[int | None, ...]
    """Without padding. `None` is an extent known at run time."""
    orders: Orders
    formula: Formula | None = None
    value_steps: tuple[int, ...] = ()
    spacings: tuple[Spacing | None, Spacing | None] = (None, None)
    """The source's and the destination's. `None` is row-major."""
    bases: tuple[int, int] = (0, 0)
    label: str = ""
    """In place of the shapes and orders, for a comment."""

    @property
    def identity(self) -> str:
        """What its C depends on, but for comments."""
        items = self.formula or f"{self.dtype.itemsize}-byte items"
        places = self.orders.source, self.orders.destination, self.spacings, self.bases
        return f"{self.fixed_shape} of {items!r}, {self.value_steps}, {places}"

    @cached_property
    def has_run_time_strides(self) -> bool:
        steps = chain.from_iterable(filter(None, self.spacings))
        return any(isinstance(step.size, str) for step in steps)

    @property
    def is_fixed(self) -> bool:
        """Whether its C takes no `shape`, which holds the extents and then any run-time strides."""
        return None not in self.fixed_shape and not self.has_run_time_strides

    @property
    def item_bytes(self) -> tuple[int, int]:
        return self.dtype.itemsize, self.formula.dst.size if self.formula else self.dtype.itemsize

    @cached_property
    def shape(self) -> tuple[Size, ...]:
        return tuple(
            run_time_extent(at) if n is None else n for at, n in enumerate(self.fixed_shape)
        )

    @cached_property
    def src(self) -> Addressing:
        return self._addressing(0, "src")

    @cached_property
    def dst(self) -> Addressing:
        return self._addressing(1, "dst")

    def _addressing(self, side: int, name: str) -> Addressing:
        order = (self.orders.source, self.orders.destination)[side]
        item, spacing = self.item_bytes[side], self.spacings[side]
        extents = storage_shape(self.shape, order)
        strides = None if spacing is None else spaced_strides(spacing, extents, item, name)
        return Addressing.of(item, self.shape, order, strides, self.bases[side])

    def __str__(self) -> str:
        def both(field: str) -> str:
            sides = self.src.digits, self.dst.digits
            return " -> ".join(listed(getattr(digit, field) for digit in side) for side in sides)

        strides = "" if self.spacings == (None, None) else f", strides {both('stride')}"
        text = self.label or f"{dtype_label(self.dtype)} {both('extent')}, {self.orders}{strides}"
        return f"{text}; {self.formula}" if self.formula else text


def with_strides(
    request: Copy, shape: Sequence[int], src_strides: Sequence[int], dst_strides: Sequence[int]
) -> tuple[Copy, tuple[int, ...]]:
    """The variant of `request` that serves arrays with these strides, and its `shape` argument.

    Where extents are left to run time, so are the gaps between rows.
    """
    inputs, (_, source, destination) = list(shape), request.orders
    gaps = None if request.is_fixed else inputs
    src, dst = (
        spacing_of(storage_shape(shape, order), strides, item, gaps)
        for order, strides, item in zip(
            (source, destination), (src_strides, dst_strides), request.item_bytes
        )
    )
    extents = tuple(1 if n == 1 else fixed for n, fixed in zip(shape, request.fixed_shape))
    return replace(request, fixed_shape=extents, spacings=(src, dst)), tuple(inputs)


def short_axes_only(shape: Iterable[int], blocked: Iterable[int] = ()) -> tuple[int | None, ...]:
    """`shape` with its long axes left to run time, for a kernel that serves many shapes well."""
    return tuple(n if n < LONG_AXIS or axis in blocked else None for axis, n in enumerate(shape))
