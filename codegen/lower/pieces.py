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

from codegen.describe.copy import Copy
from codegen.describe.digits import offset_along
from codegen.describe.sizes import LONG_AXIS
from codegen.lower.axis import NO_VALUES, Axis, padded_to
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
    """Whether it lies past the last item. It then takes the values of that item."""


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
    if 0 in request.shape:
        return
    axes = [Axis.of(request, n) for n in range(len(request.shape))]
    yield from _combined(request, axes, list(map(_data_pieces, axes)))

    # The source plays no part in padding, so its blocks must not cut the pieces. Nor must those of
    # the values, unless the padding holds converted zeros.
    converts = request.formula and request.formula.converts_padding
    axes = [
        a._replace(src=a.dst, src_spare=0, values=a.values if converts else NO_VALUES) for a in axes
    ]
    # Where several axes are padded, each corner must be zeroed once. So the padding of one axis
    # spans only the items of the axes before it, but both items and padding of those after it.
    # The axis that writes padding along with its last items comes last, as it covers no corner.
    padded = [n for n in _outermost_first(axes) if padded_to(axes[n].dst) > 1]
    padded.sort(key=lambda n: axes[n].dst_zeros)
    for at, zeroed in enumerate(padded):
        pieces = [
            (_whole_pieces if n in padded[at:] else _item_pieces)(a) for n, a in enumerate(axes)
        ]
        pieces[zeroed] = _padding_pieces(axes[zeroed])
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
    order = request.orders.perm or range(len(axes))
    ranked = _outermost_first(axes)
    for chosen in product(*(islice(choices[axis], MAX_NESTS + 1) for axis in ranked)):
        pieces = [chosen[ranked.index(axis)] for axis in range(len(axes))]
        corner = [piece.start for piece in pieces]
        value = total(
            offset_along(axis.values, axis.size - 1 if piece.is_padding else piece.start)
            for axis, piece in zip(axes, pieces)
        )
        starts = zip(_BASES, (src.offset(corner), dst.offset(corner), value))
        bases = (at if isinstance(at, int) else Derived(name, at) for name, at in starts)
        loops = tuple(loop for n in order for loop in pieces[n].loops)
        if request.formula and request.per_byte[1] > 1 and not request.formula.converts_padding:
            # Packing gives a byte's spare fields zero bits, and padding is then whole zero bytes.
            loops = tuple(
                replace(n, dst_zeros=0) for n in loops if n.dst_stride != 0 or not is_padding
            )
        conditions = sum((piece.conditions for piece in pieces), ())
        nest = Nest(src.item_bytes, loops, request.formula, *bases)  # type: ignore[arg-type]
        yield canonical(replace(nest, conditions=conditions, is_listed=request.is_listed))


def _data_pieces(axis: Axis) -> Iterator[Piece]:
    """Cover the items. The last piece also takes any padding that follows it in memory."""
    zeros, spare = axis.dst_zeros, 0 if axis.has_fields else axis.src_spare
    if not (zeros or spare):
        return _item_pieces(axis)
    # The last piece must be a single loop, so it starts at the last block boundary of any buffer.
    last = typical(axis.size) - 1
    start = max(last - last % weight for weight in axis.weights[1:])
    loop = replace(axis.loop(axis.size - start, start, 1), src_spare=spare, dst_zeros=zeros)
    return chain(_pieces(axis, 0, start), [Piece(start, (loop,))])


def _whole_pieces(axis: Axis) -> Iterator[Piece]:
    """Cover both the items and the destination's padding."""
    if axis.values == NO_VALUES and isinstance(axis.size, int):
        return _pieces(axis, 0, axis.padded_size)
    return chain(_data_pieces(axis), _padding_pieces(axis))


def _padding_pieces(axis: Axis) -> Iterator[Piece]:
    """Cover the destination's padding, apart from any that `_data_pieces` takes."""
    axis, size = axis._replace(values=NO_VALUES), axis.size
    if isinstance(size, int):
        pieces = _pieces(axis, size + axis.dst_zeros, axis.padded_size)
        yield from (replace(piece, is_padding=True) for piece in pieces)
        return
    # The unused fields of a last packed byte are skipped, since they are written with its items.
    for weight, above in pairwise(axis.weights[axis.has_fields :]):
        steps, most = ceil_divide(size, weight), above // weight
        left = most - 1 - (steps - 1) % most
        count = Derived(f"{_name(size)}_to{above}_by{weight}", left, max(most // 2, 2))
        for piece in _counted(axis, count, weight, steps * weight):
            yield replace(piece, is_padding=True)


def _item_pieces(axis: Axis) -> Iterator[Piece]:
    """Cover the items, and no padding.

    A run-time extent is split into a number of the largest blocks, then a number of the next
    smaller ones, and so on down to single items.
    """
    if isinstance(size := axis.size, int):
        yield from _pieces(axis, 0, size)
        return
    weights, name = axis.weights[::-1], _name(size)
    if any(above % weight for above, weight in pairwise(weights)):
        raise ValueError(
            f"blocks of {' and '.join(map(str, weights[:-1]))} do not divide each other, so their "
            "axis needs a fixed extent"
        )
    largest = weights[0]
    if coefficient(size) % largest == 0:
        yield from _repeated(axis, divide_exactly(size, largest), largest)
        return
    yield from _counted(axis, Derived(f"{name}_by{largest}", size // largest, LONG_AXIS), largest)
    for above, weight in pairwise(weights):
        if coefficient(size) % above == 0:
            return
        rest = size % above
        if any(digit.is_field and digit.block == above for digit in axis.src + axis.dst):
            # A tile must know how many fields of the last byte it takes.
            for fields in range(0, above, gcd(coefficient(size), above))[1:]:
                zeros = above - fields if axis.dst[-1].is_field and padded_to(axis.dst) > 1 else 0
                loop = replace(axis.loop(fields, 0, 1), dst_zeros=zeros)
                yield Piece(size - rest, (loop,), (Operation("==", (rest, fields)),))
            return
        usual = max(above // weight // 2, 2)
        count = Derived(f"{name}_mod{above}_by{weight}", rest // weight, usual)
        yield from _counted(axis, count, weight, size - rest)


def _counted(axis: Axis, count: Derived, weight: int, start: Size = 0) -> Iterator[Piece]:
    """Cover `count` blocks of `weight` positions from `start`, if the count is not 0."""
    for piece in _repeated(axis, count, weight):
        yield Piece(start + piece.start, piece.loops, (Operation("!=", (count, 0)),))


def _repeated(axis: Axis, count: Size, period: int, start: int = 0) -> Iterator[Piece]:
    """Cover `period` positions from `start`, inside a loop that repeats them `count` times."""
    outer = axis.loop(count, start, period)
    for piece in _pieces(axis, start, start + period):
        yield Piece(piece.start, (*piece.loops, outer))


def _name(size: Size) -> str:
    return symbols([size])[0].name


def _pieces(axis: Axis, start: int, stop: int) -> Iterator[Piece]:
    """Cover a fixed range. Loop where the blocks' pattern repeats, and otherwise cut at a block."""
    while stop - start > 1:
        periods = axis.periods(start, stop)
        period = lcm(*periods)
        if (count := (stop - start) // period) > 1:
            yield from _repeated(axis, count, period, start)
            start += count * period
        else:
            cut = start - start % max(periods) + max(periods)
            yield from _pieces(axis, start, cut)
            start = cut
    if start < stop:
        yield Piece(start)
