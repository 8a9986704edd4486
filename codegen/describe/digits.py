"""The one representation of a layout: a base offset, and a few digits with a stride each.

An index is written in a mixed radix, and its offset is the sum of digit times stride. A plain,
flipped, broadcast or padded axis has one digit, and a blocked axis has several. In NCHW16c, channel
37 is digit 2 of the outer C and digit 5 of the inner c.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

from codegen.cached import cached_property
from codegen.describe.arguments import row_major
from codegen.symbolic import Size, ceil_divide, coefficient, product, total, typical


class Digit(NamedTuple):
    """One axis of the storage. Its extent and stride are filled in once the shape is known."""

    axis: int
    block: int = 0
    """The size of the block that it counts within, or 0 for an axis's leading digit."""
    weight: int = 1
    """How far one step of the digit moves along the axis."""
    is_field: bool = False
    """Whether it counts the items within a packed byte. Its stride is then 0."""
    extent: Size = 0
    stride: Size = 0

    def of(self, position: Size) -> Size:
        """Return this digit of a position on its axis."""
        steps = position // self.weight
        return steps % self.block if self.block else steps


Order: TypeAlias = tuple[Digit, ...]
"""Digits as the storage has them, outermost first. Extents and strides may not be filled in yet."""


def offset_along(digits: Iterable[Digit], position: Size) -> Size:
    """Return what a position adds to the offset, given the digits of its axis."""
    return total(digit.of(position) * digit.stride for digit in digits)


def weighed(digits: Iterable[Digit]) -> Order:
    """Fill in the weights. A digit weighs as much as the blocks of its axis that lie inside it."""
    order = tuple(digits)
    return tuple(
        digit._replace(weight=block_of(order[at + 1 :] if digit.block else order, digit.axis))
        for at, digit in enumerate(order)
    )


def with_fields(order: Order, per_byte: int) -> Order:
    """Split the last digit into one that counts packed bytes and one for the items of each."""
    if per_byte == 1:
        return order
    *outer, last = order
    fields = Digit(last.axis, per_byte, is_field=True)
    return weighed([*outer, last._replace(block=last.block // per_byte), fields])


def block_of(order: Order, axis: int) -> int:
    """Return the product of the axis's blocks. The axis is padded to a multiple of that."""
    return prod(digit.block or 1 for digit in order if digit.axis == axis)


def storage_shape(shape: Sequence[Any], order: Order, per_byte: int = 1) -> tuple[Any, ...]:
    """Return the shape of the array that stores these items. A packed last axis counts bytes."""
    digits = with_fields(order, per_byte)[: len(order)]
    return tuple(
        d.block or (shape[d.axis] if d.weight == 1 else ceil_divide(shape[d.axis], d.weight))
        for d in digits
    )


def padded_shape(stored: Sequence[int], order: Order) -> list[int]:
    """Return the extent of each axis, padding included, for a storage of shape `stored`."""
    shape = [1 for digit in order if not digit.block]
    for digit, extent in zip(order, stored):
        shape[digit.axis] *= extent
    return shape


@lru_cache(maxsize=256)
def logical_order(order: Order) -> list[int]:
    """Return the digits' positions, sorted by axis and then from the most significant."""
    return sorted(range(len(order)), key=lambda at: (order[at].axis, order[at].block > 0))


@dataclass(frozen=True)
class Addressing:
    """Where a layout puts each item. Any size in it may be left to run time."""

    item_bytes: int
    shape: tuple[Size, ...]
    digits: tuple[Digit, ...]
    base: Size = 0

    @classmethod
    def of(
        cls,
        item_bytes: int,
        shape: Sequence[Size],
        order: Order,
        strides: Sequence[Size] | None = None,
        base: int = 0,
        per_byte: int = 1,
    ) -> Addressing:
        """Fill in the digits. `strides` has an entry for each, and is row-major by default."""
        extents = storage_shape(shape, order, per_byte)
        steps = strides or row_major(extents, item_bytes)
        placed = zip(with_fields(order, per_byte), (*extents, per_byte), (*steps, 0))
        digits = tuple(digit._replace(extent=n, stride=step) for digit, n, step in placed)
        return cls(item_bytes, tuple(shape), digits, base)

    def offset(self, index: Sequence[Size]) -> Size:
        steps = (digit.of(index[digit.axis]) * digit.stride for digit in self.digits)
        return sum(steps) + self.base

    @property
    def lowest(self) -> Size:
        """The least offset of any item."""
        backwards = (digit for digit in self.digits if coefficient(digit.stride) < 0)
        return total((*((digit.extent - 1) * digit.stride for digit in backwards), self.base))

    @property
    def end(self) -> Size:
        """The offset at which the last item ends, if any run-time strides are positive."""
        if 0 in self.shape:
            return 0
        extents = [digit.extent for digit in self.digits]
        if tuple(digit.stride for digit in self.digits) == row_major(extents, self.item_bytes):
            return product((self.item_bytes, *extents)) + self.base  # This prints more briefly.
        forwards = (digit for digit in self.digits if coefficient(digit.stride) > 0)
        return total((*((d.extent - 1) * d.stride for d in forwards), self.base + self.item_bytes))

    # The properties below need all extents and strides to be fixed.

    @cached_property
    def storage_shape(self) -> tuple[int, ...]:
        return tuple(typical(digit.extent) for digit in self.digits)

    @cached_property
    def storage_strides(self) -> tuple[int, ...]:
        return tuple(typical(digit.stride) for digit in self.digits)

    @cached_property
    def nbytes(self) -> int:
        return typical(self.end)

    @cached_property
    def is_dense(self) -> bool:
        """Whether each byte up to `nbytes` belongs to exactly one item, or to block padding."""
        if 0 in self.shape:
            return self.base == 0
        span = self.item_bytes
        for stride, extent in sorted(zip(map(abs, self.storage_strides), self.storage_shape)):
            if extent > 1 and stride != span:
                return False
            span *= extent
        # A longer stride on an axis of extent 1 is the pitch of a padded buffer with one row.
        return self.lowest == 0 and all(abs(stride) <= span for stride in self.storage_strides)
