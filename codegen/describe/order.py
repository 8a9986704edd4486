"""Read axis names and storage orders, such as NHWC, NCHW16c and OIhw4i16o4i."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, NoReturn

from codegen.describe.arguments import MAX_RANK
from codegen.quoting import quoted

_PART = re.compile(r"(?P<block>[0-9]*)(?P<letter>.?)", re.DOTALL)
_MAX_BLOCK_DIGITS = 18


class Stored(NamedTuple):
    """One axis of the storage: a block of a logical axis, or (block 0) its outer part."""

    axis: int
    block: int = 0


class Orders(NamedTuple):
    """How the two sides of a relayout store the same axes."""

    axes: str
    source: tuple[Stored, ...]
    destination: tuple[Stored, ...]

    @property
    def perm(self) -> tuple[int, ...] | None:
        """Without blocks, a relayout is this transpose."""
        is_plain = len(self.source) == len(self.destination) == len(self.axes)
        return tuple(part.axis for part in self.destination) if is_plain else None

    @property
    def nearest_perm(self) -> tuple[int, ...]:
        """The transpose of the source's storage that is most like this relayout."""
        place = {part.axis: at for at, part in enumerate(self.destination)}
        return tuple(sorted(range(len(self.source)), key=lambda at: place[self.source[at].axis]))

    def __str__(self) -> str:
        return f"{spelled(self.axes, self.source)} -> {spelled(self.axes, self.destination)}"


def parse_orders(source: str, destination: str) -> Orders:
    """The axes are those that `source` names, in its order."""
    are_texts = isinstance(source, str) and isinstance(destination, str)
    return (_orders if are_texts else _orders.__wrapped__)(source, destination)


@lru_cache(maxsize=256)
def _orders(source: str, destination: str) -> Orders:
    axes, src_order = parse_order(source, what="source")
    return Orders(axes, src_order, parse_order(destination, axes, what="destination")[1])


def block_of(order: Sequence[Stored], axis: int) -> int:
    """How many steps of `axis` one step of its outer part covers."""
    return prod(part.block for part in order if part.axis == axis and part.block)


def checked_axes(axes: str, rank: int) -> str:
    """`axes` in capitals."""
    names, order = parse_order(axes, what="axes")
    if any(part.block for part in order):
        raise ValueError(f"axes {quoted(axes)} has a block; blocks belong in order")
    if len(names) != rank:
        raise ValueError(f"axes {quoted(axes)} names {len(names)} axes, but the shape has {rank}")
    return names


def parse_order(
    text: str, axes: str | None = None, *, what: str = "order"
) -> tuple[str, tuple[Stored, ...]]:
    """The axes, which by default are those that `text` names, and how `text` stores them.

    A letter alone is an axis, and a letter after a number is a block of it. Case does not matter.
    """
    if not isinstance(text, str):
        raise TypeError(f"{what} {quoted(text)} is not a string of axis letters, such as 'NCHW'")

    def refuse(part: re.Match[str], problem: str) -> NoReturn:
        raise ValueError(
            f"{what} {quoted(text)} has {quoted(part[0])} at position {part.start()}, {problem}"
        )

    parts: list[tuple[re.Match[str], str, int]] = []
    outer = ""
    for part in _PART.finditer(text, len(text) - len(text.lstrip()), len(text.rstrip())):
        size, letter = part["block"], part["letter"].upper()
        if not part[0]:
            break
        if not letter:
            refuse(part, "with no axis letter after it")
        if not (part["letter"].isascii() and letter.isalpha()):
            refuse(part, "where an axis letter or a block such as 16c should be")
        if size and (len(size) > _MAX_BLOCK_DIGITS or int(size) == 0):
            refuse(part, f"but a block's size is from 1 to {_MAX_BLOCK_DIGITS} digits, and not 0")
        if not size and letter in outer:
            refuse(
                part, f"which names {letter} again; a block has a size, as in 16{letter.lower()}"
            )
        if len(parts) == MAX_RANK:
            refuse(part, f"past numpy's limit of {MAX_RANK} axes")
        outer += "" if size else letter
        parts.append((part, letter, int(size or 0)))

    names = outer if axes is None else axes
    for part, letter, _ in parts:
        if letter not in names:
            refuse(part, f"which is none of the axes {names!r}")
    for letter in names:
        if letter not in outer:
            raise ValueError(f"{what} {quoted(text)} leaves out axis {letter} of {names!r}")
    return names, tuple(Stored(names.index(letter), block) for _, letter, block in parts)


def spelled(axes: str, order: Sequence[Stored]) -> str:
    return "".join(f"{block}{axes[axis].lower()}" if block else axes[axis] for axis, block in order)
