"""Read axis names and storage orders, such as NHWC, NCHW16c and OIhw4i16o4i."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple, NoReturn

from codegen.describe.arguments import MAX_RANK, NamedSizes, fits
from codegen.describe.digits import Digit, Order, block_of, padded_shape, weighed, with_fields
from codegen.quoting import quoted

_PART = re.compile(r"(?=.)(?P<block>[0-9]*)(?P<letter>.?)", re.DOTALL)
_MAX_BLOCK_DIGITS = 18


class Orders(NamedTuple):
    """How the two sides of a relayout store the same axes."""

    source: Order
    destination: Order
    axes: str = ""
    """A letter for each axis, if they have names."""

    @property
    def perm(self) -> tuple[int, ...] | None:
        """The transpose that this relayout is, or None if it has blocks."""
        return None if self.blocked else tuple(part.axis for part in self.destination)

    @property
    def blocked(self) -> set[int]:
        return {part.axis for part in self.source + self.destination if part.block}

    @property
    def nearest_perm(self) -> tuple[int, ...]:
        """The transpose of the source's storage that is most like this relayout."""
        place = {part.axis: at for at, part in enumerate(self.destination)}
        return tuple(sorted(range(len(self.source)), key=lambda at: place[self.source[at].axis]))

    def __str__(self) -> str:
        if not self.axes:
            return f"perm {self.perm}"
        return f"{spelled(self.axes, self.source)} -> {spelled(self.axes, self.destination)}"


@lru_cache(maxsize=256)
def permuting(perm: tuple[int, ...]) -> Orders:
    return Orders(tuple(map(Digit, range(len(perm)))), tuple(map(Digit, perm)))


@lru_cache(maxsize=MAX_RANK)
def straight(rank: int) -> Orders:
    """Return the orders of a copy that keeps its axes as they are."""
    return permuting(tuple(range(rank)))


def parse_orders(source: str, destination: str) -> Orders:
    """Parse both sides of a relayout. The axes are numbered as `source` lists them."""
    # The cache would fail on an unhashable value, before `parse_order` could quote it.
    are_texts = isinstance(source, str) and isinstance(destination, str)
    return (_orders if are_texts else _orders.__wrapped__)(source, destination)


@lru_cache(maxsize=256)
def _orders(source: str, destination: str) -> Orders:
    axes, src_order = parse_order(source, what="source")
    return Orders(src_order, parse_order(destination, axes, what="destination")[1], axes)


def packed_axis(orders: Orders, per_byte: tuple[int, int]) -> int | None:
    """Return the axis along which items share a byte, which is the packed storage's last.

    It is None if neither side is packed. Blocks that would split a byte raise `ValueError`.
    """
    if (items := max(per_byte)) == 1:
        return None
    last = (orders.source if per_byte[0] > 1 else orders.destination)[-1]
    # The last digit must step through neighbours, and the finest blocks must hold whole bytes.
    own = (digit for digit in orders.source + orders.destination if digit.axis == last.axis)
    if last.weight > 1 or any(digit.block % items for digit in own if digit.weight == 1):
        raise ValueError(
            f"a packed byte holds {items} neighbours along the last axis, but the blocks of "
            f"{orders} part them; convert through an unblocked layout"
        )
    return last.axis


def checked_axes(axes: str, rank: int) -> str:
    """Check that `axes` has one letter for each axis, and return it in capitals."""
    names, order = parse_order(axes, what="axes")
    if any(part.block for part in order):
        raise ValueError(f"axes {quoted(axes)} has a block; blocks belong in order")
    if len(names) != rank:
        raise ValueError(f"axes {quoted(axes)} names {len(names)} axes, but the shape has {rank}")
    return names


def parse_order(text: str, axes: str | None = None, *, what: str = "order") -> tuple[str, Order]:
    """Return the axes and the digits of an order. By default the axes are those that it names.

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
    return names, weighed(Digit(names.index(letter), block) for _, letter, block in parts)


def spelled(axes: str, order: Order) -> str:
    """Return the canonical text of an order, such as NCHW16c."""
    return "".join(
        f"{block}{axes[axis].lower()}" if block else axes[axis] for axis, block, *_ in order
    )


def logical_shape(
    stored: tuple[int, ...], orders: Orders, sizes: NamedSizes, per_byte: int = 1
) -> tuple[int, ...]:
    """Return each axis's extent in a source array of shape `stored`.

    Block padding counts as items, unless `sizes` gives the true extent of its axis.
    """
    order, _, axes = orders
    text = spelled(axes, order)
    if per_byte > 1 and order:
        packed_axis(orders, (per_byte, 1))
        order = with_fields(order, per_byte)
    parts = order[: len(orders.source)]
    if not fits([part.block or None for part in parts], stored):
        expected = ", ".join(str(part.block or axes[part.axis]) for part in parts)
        raise ValueError(f"a has shape {stored}, but {quoted(text)} is stored as ({expected})")
    shape = padded_shape((*stored, per_byte), order)
    unnamed = {letter: axis for axis, letter in enumerate(axes)}
    for name, size in sizes:
        if (axis := unnamed.pop(name.upper(), None)) is None:
            raise ValueError(
                f"sizes has {quoted(name)}, but it may name each of the axes {quoted(axes)} once"
            )
        most, shape[axis] = shape[axis], size
        least = max(most - block_of(order, axis) + 1, 0)
        if not least <= size <= most:
            held = most if least == most else f"from {least} to {most}"
            raise ValueError(
                f"sizes gives {name} as {quoted(size)}, but {text} {stored} holds {held}"
            )
    return tuple(shape)
