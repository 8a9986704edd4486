"""Plan the way back from an offset to its index.

Digits come off the offset by division, the largest stride first. That is exact when each stride
is more than all the smaller ones can reach. Where strides interleave, a digit has several
candidates, which are tried in turn.
"""

from __future__ import annotations

from dataclasses import dataclass

from codegen.describe.addressing import Addressing, Digit
from codegen.symbolic import Size, coefficient, magnitude, typical


@dataclass(frozen=True)
class Division:
    digit: Digit
    step: Size
    """The stride's magnitude. A flipped digit counts from its far end."""
    reach: Size | None
    """The most that the later digits add up to, if this one has to be searched for."""

    @property
    def is_flipped(self) -> bool:
        return coefficient(self.digit.stride) < 0


def plan_inverse(addressing: Addressing) -> tuple[Division, ...]:
    """Digits that are always 0, or that do not move, are left out."""
    moving = (d for d in reversed(addressing.digits) if d.extent != 1 and d.stride != 0)
    divisions: list[Division] = []
    reach: Size = 0
    bound: Size | None = None  # above the reach for every shape, and easier to compare
    for digit in sorted(moving, key=lambda digit: abs(typical(digit.stride))):
        step = magnitude(digit.stride)
        is_exact = step == bound or (isinstance(gap := step - reach, int) and gap > 0)
        divisions.append(Division(digit, step, None if is_exact else reach))
        reach += (digit.extent - 1) * step
        bound = digit.extent * step if is_exact else None
    return tuple(reversed(divisions))
