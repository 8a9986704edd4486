"""One axis, as the source, the destination and a conversion's tables each have it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from codegen.describe.addressing import Addressing, Digit
from codegen.describe.converter import Follow
from codegen.lower.nest import Loop
from codegen.symbolic import Size, total, typical


@dataclass(frozen=True)
class Track:
    """One axis in one buffer."""

    digits: tuple[Digit, ...]
    item_bytes: int = 1
    """0 where items are packed, as no two are then a stride apart."""

    @classmethod
    def of(cls, addressing: Addressing, axis: int, unit_stride: int = 0) -> Track:
        """A digit of extent 1 gets `unit_stride`, or its arbitrary one would tell copies apart."""
        digits, is_packed = addressing.digits, any(digit.is_field for digit in addressing.digits)
        placed = (replace(d, stride=unit_stride) if d.extent == 1 else d for d in digits)
        own = tuple(digit for digit in placed if digit.axis == axis)
        return cls(own, 0 if is_packed else addressing.item_bytes)

    @classmethod
    def of_values(cls, follow: Follow) -> Track:
        return cls(
            (Digit(0, follow.block, 0, follow.step, False), Digit(0, 1, follow.block, 0, True))
        )

    @property
    def block(self) -> int:
        """The axis is padded to a multiple of this. A byte's spare fields do not count."""
        is_blocked = any(digit.is_block and not digit.is_field for digit in self.digits)
        return max(digit.weight for digit in self.digits) if is_blocked else 1

    def offset(self, position: Size) -> Size:
        return total(digit.of(position) * digit.stride for digit in self.digits)

    def stride(self, start: int, steps: int) -> Size:
        return self.offset(start + steps) - self.offset(start)

    def period(self, start: int, stop: int) -> int:
        """The weight of the highest digit that changes in this range."""
        return max(d.weight for d in self.digits if start // d.weight != (stop - 1) // d.weight)

    def padding_after(self, size: Size) -> int:
        """How many padding items follow the axis's last item in memory, in its innermost block."""
        for digit in self.digits if isinstance(size, int) and self.block > 1 else ():
            is_innermost = digit.weight == 1 and digit.stride == self.item_bytes
            if digit.is_block and is_innermost and digit.extent != 1:
                return -typical(size) % typical(digit.extent)
        return 0


NO_VALUES = Track.of_values(Follow())


class Tracks(NamedTuple):
    src: Track
    dst: Track
    values: Track

    @property
    def weights(self) -> list[int]:
        return sorted({digit.weight for track in self for digit in track.digits})

    @property
    def has_fields(self) -> bool:
        return any(digit.is_field for track in self for digit in track.digits)

    def loop(self, extent: Size, start: int, steps: int) -> Loop:
        """One that begins at `start`, and takes so many steps of the axis at a time."""
        src, dst, value = (track.stride(start, steps) for track in self)
        field_stride = int(self.has_fields and steps == 1)
        return Loop(extent, src, dst, typical(value), field_stride=field_stride)
