"""Lower a copy to a few loop nests, one for each way to choose a piece of every axis.

A piece is a range of one axis that plain loops can walk in both layouts. An axis without blocks is
one piece, so a transpose is one nest. 20 channels that go from blocks of 8 to blocks of 16 are two
pieces: channels 0 to 15, as loops of 2 and 8, and the remaining 16 to 19.

Blocks that do not divide each other repeat with their least common multiple, so 8 to 12 is a loop
over four pieces of each 24. A conversion's blocks of values count as blocks too, and so does a
packed byte.

Padding in the destination's innermost block goes with the piece beside it, so that one vector holds
both. Any other padding is a nest of zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, product
from math import gcd, lcm

from codegen.describe.converter import Follow
from codegen.describe.copy import Copy
from codegen.describe.digits import offset_along
from codegen.describe.sizes import LONG_AXIS
from codegen.lower.axis import (
    NO_VALUES,
    Axis,
    digits_of,
    padded_to,
    padding_after,
    value_digits,
)
from codegen.lower.guesses import Case, cases
from codegen.lower.nest import Loop, Nest, as_padding, canonical
from codegen.symbolic import (
    Derived,
    Operation,
    Size,
    ceil_divide,
    coefficient,
    divide_exactly,
    symbols,
    total,
    typical,
)

MAX_NESTS = 512
"""Each nest adds to the compile time. Real layouts need a few dozen at most."""

_BASES = "src_start", "dst_start", "value_start"


@dataclass(frozen=True)
class Piece:
    """A range of one axis: its first position, its loops, and the run-time tests that it needs."""

    start: Size
    loops: tuple[Loop, ...] = ()
    conditions: tuple[Size, ...] = ()
    is_padding: bool = False


def lower(request: Copy, guesses: bool = True) -> tuple[Nest, ...]:
    """Return the nests of a copy. With `guesses`, add those for the likely run-time sizes."""
    every = (
        replace(nest, conditions=case.conditions + nest.conditions, is_alternative=number > 0)
        for number, case in enumerate(cases(request) if guesses else [Case(request)])
        for nest in _nests(case.request)
    )
    nests = tuple(islice(every, MAX_NESTS + 1))
    if len(nests) > MAX_NESTS:
        raise ValueError(
            f"{request} splits into more than {MAX_NESTS} loop nests, as its blocks do not divide "
            "each other; convert through an unblocked layout"
        )
    return nests


def _nests(request: Copy) -> Iterator[Nest]:
    if 0 in (sizes := request.shape):
        return
    follows = request.follows or [Follow()] * len(sizes)
    # An axis of extent 1 may have any stride. Calling it contiguous in the source halves the
    # shuffles that pad a single channel to a block.
    nearest = request.src.item_bytes if request.per_byte[0] == 1 else 0
    axes = [
        Axis(
            digits_of(request.src, n, nearest),
            digits_of(request.dst, n),
            value_digits(follow),
            padding_after(request.src, n),
            padding_after(request.dst, n),
        )
        for n, follow in enumerate(follows)
    ]
    yield from _combined(request, axes, list(map(_data_pieces, axes, sizes)))

    # Where several axes are padded, each corner must be zeroed once. So the padding of one axis
    # spans only the items of the axes before it, but both items and padding of those after it.
    # The axis that writes padding along with its last items comes last, as it covers no corner.
    converts = bool(request.formula and request.formula.converts_padding)
    axes = [
        a._replace(src=a.dst, src_spare=a.dst_zeros, values=a.values if converts else NO_VALUES)
        for a in axes
    ]
    padded = [n for n in _outermost_first(axes) if padded_to(axes[n].dst) > 1]
    padded.sort(key=lambda n: axes[n].dst_zeros)
    for at, zeroed in enumerate(padded):
        pieces = [
            _padding_pieces(axis, size)
            if n == zeroed
            else _whole_pieces(axis, size, with_padding=n in padded[at:])
            for n, (axis, size) in enumerate(zip(axes, sizes))
        ]
        yield from map(as_padding, _combined(request, axes, pieces, is_padding=True))


def _outermost_first(axes: Sequence[Axis]) -> list[int]:
    """Sort the axes as the destination has them, so that equal copies list their nests alike."""
    strides = [max(abs(typical(digit.stride)) for digit in axis.dst) for axis in axes]
    return sorted(range(len(axes)), key=lambda n: -strides[n])


def _combined(
    request: Copy,
    axes: Sequence[Axis],
    choices: Sequence[Iterator[Piece]],
    is_padding: bool = False,
) -> Iterator[Nest]:
    """Yield a nest for each way to choose one piece of every axis."""
    src, dst = request.src, request.dst
    # Loops with equal strides stay in this order. For a transpose it is the result's order of axes.
    order = range(len(axes)) if request.orders.blocked else request.orders.perm or ()
    ranked = _outermost_first(axes)
    for chosen in product(*(islice(choices[axis], MAX_NESTS + 1) for axis in ranked)):
        pieces = [chosen[ranked.index(axis)] for axis in range(len(axes))]
        corner = [piece.start for piece in pieces]
        # Padding takes the values of its axis's last step.
        nearest = (n - 1 if p.is_padding else p.start for p, n in zip(pieces, request.shape))
        value = total(offset_along(axis.values, at) for axis, at in zip(axes, nearest))
        starts = zip(_BASES, (src.offset(corner), dst.offset(corner), value))
        bases = (at if isinstance(at, int) else Derived(name, at) for name, at in starts)
        loops = tuple(loop for n in order for loop in pieces[n].loops)
        if request.formula and request.per_byte[1] > 1 and not request.formula.converts_padding:
            # Packing gives a byte's spare fields zero bits, and padding is then whole zero bytes.
            loops = tuple(
                replace(n, dst_zeros=0) for n in loops if n.dst_stride != 0 or not is_padding
            )
        nest = Nest(src.item_bytes, loops, request.formula, *bases)  # type: ignore[arg-type]
        conditions = sum((piece.conditions for piece in pieces), ())
        yield canonical(replace(nest, conditions=conditions, is_listed=request.is_listed))


def _data_pieces(axis: Axis, size: Size) -> Iterator[Piece]:
    """Cover the items. The last piece also takes any padding that follows it in memory."""
    zeros, spare = axis.dst_zeros, 0 if axis.has_fields else axis.src_spare
    if not (isinstance(size, int) and (zeros or spare)):
        yield from _first_pieces(axis, size)
        return
    # The last piece must be a single loop, so it starts at the last block boundary of any buffer.
    start = max(size - 1 - (size - 1) % weight for weight in axis.weights[1:])
    yield from _pieces(axis, 0, start)
    yield Piece(
        start, (replace(axis.loop(size - start, start, 1), src_spare=spare, dst_zeros=zeros),)
    )


def _whole_pieces(axis: Axis, size: Size, with_padding: bool) -> Iterator[Piece]:
    """Cover an axis that the padding of another one spans, with or without its own padding."""
    if not with_padding:
        return _first_pieces(axis, size)
    if axis.values == NO_VALUES and isinstance(size, int):
        return _pieces(axis, 0, size + -size % padded_to(axis.dst))
    return chain(_data_pieces(axis, size), _padding_pieces(axis, size))


def _padding_pieces(axis: Axis, size: Size) -> Iterator[Piece]:
    """Cover the destination's padding, apart from any that `_data_pieces` takes."""
    axis = axis._replace(values=NO_VALUES)
    if isinstance(size, int):
        pieces = _pieces(axis, size + axis.dst_zeros, size + -size % padded_to(axis.dst))
        yield from (replace(piece, is_padding=True) for piece in pieces)
        return
    # The unused fields of a last packed byte are skipped, since they are written with its items.
    for weight, above in pairwise(axis.weights[axis.has_fields :]):
        steps = ceil_divide(size, weight)
        left = above // weight - 1 - (steps - 1) % (above // weight)
        count = Derived(f"{_name(size)}_to{above}_by{weight}", left, max(above // weight // 2, 2))
        for piece in _counted(axis, count, weight, steps * weight):
            yield replace(piece, is_padding=True)


def _first_pieces(axis: Axis, size: Size) -> Iterator[Piece]:
    """Cover the first `size` positions.

    A run-time extent is split into a number of the largest blocks, then a number of the next
    smaller ones, and so on down to single items.
    """
    if isinstance(size, int):
        yield from _pieces(axis, 0, size)
        return
    weights, name = axis.weights[::-1], _name(size)
    if any(above % weight for above, weight in pairwise(weights)):
        raise ValueError(
            f"blocks of {' and '.join(map(str, weights[:-1]))} do not divide each other, so their "
            "axis needs a fixed extent"
        )
    if coefficient(size) % weights[0] == 0:
        outer = axis.loop(divide_exactly(size, weights[0]), 0, weights[0])
        yield from (replace(p, loops=(*p.loops, outer)) for p in _pieces(axis, 0, weights[0]))
        return
    count = Derived(f"{name}_by{weights[0]}", size // weights[0], LONG_AXIS)
    yield from _counted(axis, count, weights[0], 0)
    for above, weight in pairwise(weights):
        start = size - size % above
        if coefficient(size) % above == 0:
            return
        if any(digit.is_field and digit.block == above for digit in axis.src + axis.dst):
            # A tile must know how many fields of the last byte it takes.
            for fields in range(0, above, gcd(coefficient(size), above))[1:]:
                is_so_many = Operation("==", (size % above, fields))
                zeros = above - fields if axis.dst[-1].is_field and padded_to(axis.dst) > 1 else 0
                loop = replace(axis.loop(fields, 0, 1), dst_zeros=zeros)
                yield Piece(start, (loop,), (is_so_many,))
            return
        count = Derived(
            f"{name}_mod{above}_by{weight}", size % above // weight, max(above // weight // 2, 2)
        )
        yield from _counted(axis, count, weight, start)


def _counted(axis: Axis, count: Derived, weight: int, start: Size) -> Iterator[Piece]:
    """Cover `count` blocks of `weight` positions from `start`, if the count is not 0."""
    outer, has_any = axis.loop(count, 0, weight), Operation("!=", (count, 0))
    for piece in _pieces(axis, 0, weight):
        yield Piece(start + piece.start, (*piece.loops, outer), (has_any,))


def _name(size: Size) -> str:
    return symbols([size])[0].name


def _pieces(axis: Axis, start: int, stop: int) -> Iterator[Piece]:
    """Cover a fixed range. Loop where the blocks' pattern repeats, and otherwise cut at a block."""
    while stop - start > 1:
        periods = axis.periods(start, stop)
        period = lcm(*periods)
        if (count := (stop - start) // period) > 1:
            outer = axis.loop(count, start, period)
            for piece in _pieces(axis, start, start + period):
                yield replace(piece, loops=(*piece.loops, outer))
            start += count * period
        else:
            cut = start - start % max(periods) + max(periods)
            yield from _pieces(axis, start, cut)
            start = cut
    if start < stop:
        yield Piece(start)
