"""A copy is a few nests: one for each way to take a piece of every axis. A transpose is one.

A piece is a range of one axis that plain loops walk in both layouts. 20 channels from blocks of 8
to blocks of 16 are two: channels 0 to 15, as loops of 2 and 8, and the ragged 16 to 19. Blocks that
do not divide each other repeat with their least common multiple, so 8 to 12 is a loop over four
pieces of each 24.

Padding in the destination's innermost block goes with the piece beside it, so that one vector holds
both. Any other padding is a nest of zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, product
from math import lcm
from operator import mul

from codegen.describe.addressing import Addressing, Digit
from codegen.describe.copy import Copy
from codegen.lower.nest import Loop, Nest, as_padding, canonical
from codegen.symbolic import Size, total, typical

MAX_NESTS = 512
"""Real layouts need a few dozen at most; each adds to the compile."""


@dataclass(frozen=True)
class Track:
    """One axis in one layout."""

    digits: tuple[Digit, ...]
    item_bytes: int

    @classmethod
    def of(cls, addressing: Addressing, axis: int) -> Track:
        return cls(tuple(d for d in addressing.digits if d.axis == axis), addressing.item_bytes)

    @property
    def padded_size(self) -> int:
        return max(digit.weight * typical(digit.extent) for digit in self.digits)

    def offset(self, position: int) -> Size:
        return total(digit.of(position) * digit.stride for digit in self.digits)

    def stride(self, start: int, steps: int) -> Size:
        return self.offset(start + steps) - self.offset(start)

    def period(self, start: int, stop: int) -> int:
        """The weight of the highest digit that changes in this range."""
        return max(d.weight for d in self.digits if start // d.weight != (stop - 1) // d.weight)

    def padding_after(self, size: int) -> int:
        """How many padding items follow the axis's last item in memory, in its innermost block."""
        for digit in self.digits:
            is_innermost = digit.weight == 1 and digit.stride == self.item_bytes
            if digit.is_block and is_innermost and digit.extent != 1:
                return -size % typical(digit.extent)
        return 0


@dataclass(frozen=True)
class Piece:
    start: int
    loops: tuple[Loop, ...] = ()
    """Their value strides count steps of the axis."""


def lower(request: Copy) -> tuple[Nest, ...]:
    nests = tuple(islice(_nests(request), MAX_NESTS + 1))
    if len(nests) > MAX_NESTS:
        raise ValueError(
            f"{request} splits into more than {MAX_NESTS} loop nests, as its blocks do not divide "
            "each other; convert through an unblocked layout"
        )
    return nests


def _nests(request: Copy) -> Iterator[Nest]:
    src, dst = request.src, request.dst
    if 0 in src.shape:
        return
    sizes = [typical(size) for size in src.shape]
    reads, writes = ([Track.of(side, axis) for axis in range(len(sizes))] for side in (src, dst))
    yield from _combined(request, list(map(_data_pieces, reads, writes, sizes)))

    # Each axis zeroes its padding for the data of the axes before it, and all of those after.
    # The axis whose last piece holds padding comes last, since it does so only beside data.
    axes = sorted(range(len(sizes)), key=lambda axis: writes[axis].padding_after(sizes[axis]))
    ranges = [(0, track.padded_size) for track in writes]
    converts = bool(request.formula and request.formula.converts_padding)
    has_values = [converts and step > 0 for step in request.value_steps or (0,) * len(sizes)]
    for axis in filter(request.orders.blocked.__contains__, axes):
        ranges[axis] = sizes[axis] + writes[axis].padding_after(sizes[axis]), ranges[axis][1]
        pieces = map(_padding_pieces, writes, ranges, sizes, has_values)
        yield from map(as_padding, _combined(request, list(pieces)))
        ranges[axis] = 0, sizes[axis]


def _combined(request: Copy, axes: Sequence[Iterator[Piece]]) -> Iterator[Nest]:
    src, dst, steps = request.src, request.dst, request.value_steps or (0,) * len(axes)
    # Ties between loops keep this order: a transpose's result's, or that of the blocked axes.
    order = range(len(axes)) if request.orders.blocked else [digit.axis for digit in dst.digits]
    for pieces in product(*(islice(axis, MAX_NESTS + 1) for axis in axes)):
        corner = [piece.start for piece in pieces]
        # Padding takes the values of its axis's last step.
        nearest = [min(at, typical(size) - 1) for at, size in zip(corner, src.shape)]
        loops = tuple(
            replace(loop, value_stride=loop.value_stride * steps[n] * (nearest[n] == corner[n]))
            for n in order
            for loop in pieces[n].loops
        )
        bases = src.offset(corner), dst.offset(corner), sum(map(mul, nearest, steps))
        yield canonical(Nest(src.item_bytes, loops, request.formula, *bases))


def _data_pieces(src: Track, dst: Track, size: int) -> Iterator[Piece]:
    zeros, spare = dst.padding_after(size), src.padding_after(size)
    if not (zeros or spare):
        yield from _pieces(src, dst, 0, size)
        return
    # The last piece starts where the last block of either side does.
    weights = [d.weight for d in src.digits + dst.digits if d.weight > 1]
    start = max(size - 1 - (size - 1) % weight for weight in weights)
    yield from _pieces(src, dst, 0, start)
    strides = src.stride(start, 1), dst.stride(start, 1), 1
    yield Piece(start, (Loop(size - start, *strides, spare, zeros),))


def _padding_pieces(
    track: Track, bounds: tuple[int, int], size: int, has_values: bool
) -> Iterator[Piece]:
    start, stop = bounds
    cuts = (start, size, stop) if has_values and start < size else bounds
    for part in pairwise(cuts):
        yield from _pieces(track, track, *part)


def _pieces(src: Track, dst: Track, start: int, stop: int) -> Iterator[Piece]:
    if start < stop and not isinstance(extent := src.digits[0].extent, int):
        yield Piece(0, (Loop(extent, src.stride(0, 1), dst.stride(0, 1), 1),))  # never blocked
        return
    while stop - start > 1:
        periods = src.period(start, stop), dst.period(start, stop)
        period = lcm(*periods)
        if (count := (stop - start) // period) > 1:
            outer = Loop(count, src.stride(start, period), dst.stride(start, period), period)
            for piece in _pieces(src, dst, start, start + period):
                yield replace(piece, loops=(*piece.loops, outer))
            start += count * period
        else:
            cut = start - start % max(periods) + max(periods)
            yield from _pieces(src, dst, start, cut)
            start = cut
    if start < stop:
        yield Piece(start)
