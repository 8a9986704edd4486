"""Plan the way back from an offset to its index.

Digits come off the offset by division, the largest stride first. That is exact when each stride
is more than all the smaller ones can reach. Where strides interleave, a digit has several
candidates, which are tried in turn.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from codegen.describe.digits import Addressing, Digit
from codegen.symbolic import Size, coefficient, magnitude, typical


@dataclass(frozen=True)
class Division:
    digit: Digit
    step: Size
    """The stride's magnitude. A flipped digit counts from its far end."""
    reach: Size | None
    """The most that the later digits add up to, if this one has to be searched for."""

    can_overflow: bool = True
    """False where the division before it leaves too little for that."""

    @property
    def is_flipped(self) -> bool:
        return coefficient(self.digit.stride) < 0


@dataclass(frozen=True)
class Inverse:
    divisions: tuple[Division, ...]
    """Digits that are always 0, or that do not move, have none."""
    lowest: Size
    highest: Size
    is_narrow: bool
    """Whether it all fits unsigned 32-bit arithmetic, whose division is cheaper."""


def plan_inverse(addressing: Addressing) -> Inverse:
    moving = (d for d in reversed(addressing.digits) if d.extent != 1 and d.stride != 0)
    divisions: list[Division] = []
    reach: Size = 0
    bound: Size | None = None  # above the reach for every shape, and easier to compare
    for digit in sorted(moving, key=lambda digit: abs(typical(digit.stride))):
        step = magnitude(digit.stride)
        is_exact = step == bound or (isinstance(gap := step - reach, int) and gap > 0)
        if step == bound:
            divisions[-1] = replace(divisions[-1], can_overflow=False)
        divisions.append(Division(digit, step, None if is_exact else reach))
        reach += (digit.extent - 1) * step
        bound = digit.extent * step if is_exact else None
    is_narrow = isinstance(reach, int) and reach < 2**32 and all(d.reach is None for d in divisions)
    return Inverse(
        tuple(reversed(divisions)), addressing.lowest, addressing.lowest + reach, is_narrow
    )
