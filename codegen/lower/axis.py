"""One axis of a copy: its digits in the source, in the destination and in a conversion's tables."""

from __future__ import annotations

from typing import NamedTuple

from codegen.describe.converter import Follow
from codegen.describe.copy import Copy
from codegen.describe.digits import Addressing, Digit, Order, offset_along
from codegen.lower.nest import Loop
from codegen.symbolic import Size, typical

NO_VALUES = (Digit(0),)
"""The digits of an axis that no table follows."""


class Axis(NamedTuple):
    """The digits of one axis in the source, the destination and the conversion's tables."""

    size: Size
    src: Order
    dst: Order
    values: Order
    """Their strides count entries of the tables."""
    src_spare: int
    dst_zeros: int
    """These two count the items of padding that directly follow the last item, on each side."""

    @classmethod
    def of(cls, request: Copy, axis: int) -> Axis:
        # An axis of extent 1 may have any stride. Calling it contiguous in the source halves the
        # shuffles that pad a single channel to a block.
        contiguous = request.src.item_bytes if request.per_byte[0] == 1 else 0
        step, block = request.follows[axis] if request.follows else Follow()
        return cls(
            request.shape[axis],
            _digits(request.src, axis, contiguous),
            _digits(request.dst, axis),
            (Digit(0, weight=block, stride=step), Digit(0, block)) if step else NO_VALUES,
            _padding_after(request.src, axis),
            _padding_after(request.dst, axis),
        )

    @property
    def padded_size(self) -> int:
        """The destination's extent with its padding. The size must be fixed."""
        return typical(self.size + -self.size % padded_to(self.dst))

    @property
    def weights(self) -> list[int]:
        return sorted({digit.weight for digit in self.src + self.dst + self.values})

    @property
    def has_fields(self) -> bool:
        return any(digit.is_field for digit in self.src + self.dst)

    def periods(self, start: int, stop: int) -> list[int]:
        """Return, for each buffer, the weight of the highest digit that changes in this range."""
        return [
            max(d.weight for d in digits if start // d.weight != (stop - 1) // d.weight)
            for digits in (self.src, self.dst, self.values)
        ]

    def loop(self, extent: Size, start: int, steps: int) -> Loop:
        """Return a loop that begins at position `start` and advances by `steps` positions.

        Its `field_stride` counts the fields of a packed source. A packed destination needs no such
        stride, since its fields are the loops whose `dst_stride` is 0.
        """
        src, dst, value = (
            offset_along(digits, start + steps) - offset_along(digits, start)
            for digits in (self.src, self.dst, self.values)
        )
        per_byte = self.src[-1].block if self.src[-1].is_field else 1
        return Loop(extent, src, dst, typical(value), field_stride=steps % per_byte)


def padded_to(digits: Order) -> int:
    """Return the multiple that blocks pad the axis to. Packing alone does not count as a block."""
    is_blocked = any(digit.block and not digit.is_field for digit in digits)
    return max(digit.weight for digit in digits) if is_blocked else 1


def _digits(addressing: Addressing, axis: int, unit_stride: int = 0) -> Order:
    """Return the digits of one axis.

    The stride of a digit of extent 1 is arbitrary. It becomes `unit_stride`, so that copies that
    differ only there get the same nest.
    """
    own = (digit for digit in addressing.digits if digit.axis == axis)
    return tuple(d._replace(stride=unit_stride) if d.extent == 1 else d for d in own)


def _padding_after(addressing: Addressing, axis: int) -> int:
    """Return how many items of padding follow the axis's last item directly in memory.

    There are some only where the innermost digit of the storage is a block of this axis.
    """
    size, digits = addressing.shape[axis], _digits(addressing, axis)
    if not isinstance(size, int) or padded_to(digits) == 1:
        return 0
    *_, finest = (digit for digit in digits if digit.block > 1)
    is_packed = addressing.digits[-1].is_field
    is_innermost = finest.is_field if is_packed else finest.stride == addressing.item_bytes
    return -size % finest.block if is_innermost else 0
