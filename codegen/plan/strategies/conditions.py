"""When a strategy applies. Some of this shows only at run time."""

from __future__ import annotations

from dataclasses import dataclass, field

from codegen.symbolic import Operation, Size, Variable, magnitude
from codegen.targets import KIB, LINE, MIB

DST_ALIGNMENT = Variable("dst_alignment", typical=LINE)
"""The largest power of two that divides the destination's address."""


@dataclass(frozen=True)
class AtLeast:
    value: Size
    least: Size
    meaning: str = field(default="", compare=False)
    """For a comment. It has none if the others say enough."""

    @property
    def holds(self) -> bool:
        """Whether it is known to, before run time."""
        return isinstance(margin := self.value - self.least, int) and margin >= 0

    def implies(self, other: AtLeast) -> bool:
        return self.value == other.value and AtLeast(self.least, other.least).holds

    @property
    def as_size(self) -> Size:
        if self.value == 0:
            return Operation("==", (self.least, 0))
        if isinstance(self.value, int):
            return Operation("<=", (self.least, self.value))
        return Operation(">=", (self.value, self.least))

    @property
    def failure(self) -> Size:
        if self.value == 0:  # in C, the remainder of a negative stride is negative
            return Operation("!=", (self.least, 0))
        return Operation("<", (self.value, self.least))

    def __str__(self) -> str:
        return str(self.as_size)


STARTS_ON_LINE = AtLeast(DST_ALIGNMENT, LINE, "dst starts on a line")


def is_multiple(size: Size, of: int, meaning: str = "") -> AtLeast:
    return AtLeast(0, magnitude(size) % of, meaning)


def has_bytes(subject: str, size: Size, least: Size) -> AtLeast:
    """
    >>> has_bytes("the array", Variable("n"), 3 * MIB // 4).meaning
    'the array has at least 768 KiB'
    """
    if not isinstance(least, int):
        return AtLeast(size, least, f"{subject} outgrows the cache")
    unit, name = next(u for u in ((MIB, "MiB"), (KIB, "KiB"), (1, "bytes")) if least % u[0] == 0)
    return AtLeast(size, least, f"{subject} has at least {least // unit} {name}")


def undecided(conditions: list[AtLeast]) -> tuple[AtLeast, ...] | None:
    """The conditions that only run time can decide, or `None` if one is already false."""
    left: list[AtLeast] = []
    for condition in conditions:
        if isinstance(margin := condition.value - condition.least, int):
            if margin < 0:
                return None
        elif condition.least != 1 and not any(known.implies(condition) for known in left):
            left.append(condition)
    return tuple(left)
