"""One axis of a copy: its digits in the source, in the destination and in a conversion's tables."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from codegen.describe.converter import Follow
from codegen.describe.digits import Addressing, Digit
from codegen.lower.nest import Loop
from codegen.symbolic import Size, total, typical

Digits: TypeAlias = tuple[Digit, ...]
"""Those of one axis in one buffer."""


def digits_of(addressing: Addressing, axis: int, unit_stride: int = 0) -> Digits:
    """A digit of extent 1 gets `unit_stride`, or its arbitrary stride would tell copies apart."""
    own = (digit for digit in addressing.digits if digit.axis == axis)
    return tuple(d._replace(stride=unit_stride) if d.extent == 1 else d for d in own)


def value_digits(follow: Follow) -> Digits:
    """Return digits whose strides count entries of a conversion's tables."""
    return Digit(0, weight=follow.block, stride=follow.step), Digit(0, follow.block)


NO_VALUES = value_digits(Follow())


def offset_of(digits: Digits, position: Size) -> Size:
    return total(digit.of(position) * digit.stride for digit in digits)


def padded_to(digits: Digits) -> int:
    """The axis is padded to a multiple of this. The spare fields of a last byte do not count."""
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
    src: Digits
    dst: Digits
    values: Digits
    src_spare: int = 0
    dst_zeros: int = 0
    """The padding that directly follows the last item, on each side."""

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
        """Return a loop that begins at `start`, and takes so many steps of the axis at a time."""
        src, dst, value = (
            offset_of(digits, start + steps) - offset_of(digits, start)
            for digits in (self.src, self.dst, self.values)
        )
        field_stride = int(self.has_fields and steps == 1)
        return Loop(extent, src, dst, typical(value), field_stride=field_stride)
