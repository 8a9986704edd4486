"""One axis of a copy: its digits in the source, in the destination and in a conversion's tables."""

from __future__ import annotations

from typing import NamedTuple

from codegen.describe.converter import Follow
from codegen.describe.digits import Addressing, Digit, Order, offset_along
from codegen.lower.nest import Loop
from codegen.symbolic import Size, typical


def digits_of(addressing: Addressing, axis: int, unit_stride: int = 0) -> Order:
    """Return the digits of one axis.

    The stride of a digit of extent 1 is arbitrary. It becomes `unit_stride`, so that copies that
    differ only there get the same nest.
    """
    own = (digit for digit in addressing.digits if digit.axis == axis)
    return tuple(d._replace(stride=unit_stride) if d.extent == 1 else d for d in own)


def value_digits(follow: Follow) -> Order:
    """Return digits whose strides count entries of a conversion's tables."""
    return Digit(0, weight=follow.block, stride=follow.step), Digit(0, follow.block)


NO_VALUES = value_digits(Follow())


def padded_to(digits: Order) -> int:
    """Return the multiple that blocks pad the axis to. Packing alone does not count as a block."""
    is_blocked = any(digit.block and not digit.is_field for digit in digits)
    return max(digit.weight for digit in digits) if is_blocked else 1


def padding_after(addressing: Addressing, axis: int) -> int:
    """Return how many items of padding follow the axis's last item directly in memory.

    That is so only where the innermost digit of the storage is a block of this axis.
    """
    size, is_packed = addressing.shape[axis], addressing.digits[-1].is_field
    digits = digits_of(addressing, axis, -1)
    for digit in digits if isinstance(size, int) and padded_to(digits) > 1 else ():
        is_innermost = digit.is_field if is_packed else digit.stride == addressing.item_bytes
        if digit.block and digit.weight == 1 and is_innermost:
            return -typical(size) % digit.block
    return 0


class Axis(NamedTuple):
    """The digits of one axis in the source, the destination and the conversion's tables."""

    src: Order
    dst: Order
    values: Order
    src_spare: int = 0
    dst_zeros: int = 0
    """These two count the items of padding that directly follow the last item, on each side."""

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
