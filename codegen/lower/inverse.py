"""Plan the way back from an offset to its index."""

from __future__ import annotations

from codegen.describe.digits import Addressing, Digit
from codegen.symbolic import Size, magnitude, typical


def plan_divisions(addressing: Addressing) -> tuple[list[Digit], Size, bool]:
    """Return the digits in the order that division finds them, their reach, and if it is exact.

    The reach is the distance from the lowest offset to the highest. Digits that cannot change an
    offset are left out.

    Division is exact if each stride exceeds the reach of all the smaller ones. Otherwise strides
    may interleave. Any index that division finds is then still right, but it may miss some.
    """
    moving = (d for d in reversed(addressing.digits) if d.extent != 1 and d.stride != 0)
    digits = sorted(moving, key=lambda digit: abs(typical(digit.stride)))
    reach: Size = 0
    span: Size = 0  # It exceeds the reach for every shape, and a run-time stride can equal it.
    is_exact = True
    for digit in digits:
        step = magnitude(digit.stride)
        is_exact &= step == span or (isinstance(gap := step - reach, int) and gap > 0)
        reach, span = reach + (digit.extent - 1) * step, digit.extent * step
    return digits[::-1], reach, is_exact
