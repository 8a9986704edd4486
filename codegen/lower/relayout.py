"""A relayout is a few nests: one for each way to take a piece of every axis.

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
from itertools import islice, product
from math import lcm

from codegen.describe.addressing import Addressing, Digit
from codegen.describe.relayout import Relayout
from codegen.lower.nest import Loop, Nest, canonical_nest
from codegen.symbolic import typical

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

    def offset(self, position: int) -> int:
        return sum(typical(digit.of(position) * digit.stride) for digit in self.digits)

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


def lower_relayout(request: Relayout) -> tuple[Nest, ...]:
    nests = tuple(islice(_nests(request.src, request.dst), MAX_NESTS + 1))
    if len(nests) > MAX_NESTS:
        raise ValueError(
            f"{request} splits into more than {MAX_NESTS} loop nests, as its blocks do not divide "
            "each other; convert through an unblocked layout"
        )
    return nests


def _nests(src: Addressing, dst: Addressing) -> Iterator[Nest]:
    if 0 in src.shape:
        return
    sizes = [typical(size) for size in src.shape]
    reads, writes = ([Track.of(side, axis) for axis in range(len(sizes))] for side in (src, dst))
    yield from _combined(src, dst, list(map(_data_pieces, reads, writes, sizes)))

    # Each axis zeroes its padding for the data of the axes before it, and all of those after.
    # The axis whose last piece holds padding comes last, since it does so only beside data.
    axes = sorted(range(len(sizes)), key=lambda axis: writes[axis].padding_after(sizes[axis]))
    ranges = [(0, track.padded_size) for track in writes]
    for axis in axes:
        ranges[axis] = sizes[axis] + writes[axis].padding_after(sizes[axis]), ranges[axis][1]
        pieces = [_pieces(track, track, *bounds) for track, bounds in zip(writes, ranges)]
        yield from (replace(nest, is_zeros=True) for nest in _combined(dst, dst, pieces))
        ranges[axis] = 0, sizes[axis]


def _combined(src: Addressing, dst: Addressing, axes: Sequence[Iterator[Piece]]) -> Iterator[Nest]:
    for pieces in product(*(islice(axis, MAX_NESTS + 1) for axis in axes)):
        corner = [piece.start for piece in pieces]
        loops = (loop for piece in pieces for loop in piece.loops)
        yield canonical_nest(src.item_bytes, loops, src.offset(corner), dst.offset(corner))


def _data_pieces(src: Track, dst: Track, size: int) -> Iterator[Piece]:
    zeros, spare = dst.padding_after(size), src.padding_after(size)
    if not (zeros or spare):
        yield from _pieces(src, dst, 0, size)
        return
    # The last piece starts where the last block of either side does.
    weights = [d.weight for d in src.digits + dst.digits if d.weight > 1]
    start = max(size - 1 - (size - 1) % weight for weight in weights)
    yield from _pieces(src, dst, 0, start)
    src_stride, dst_stride = (track.offset(start + 1) - track.offset(start) for track in (src, dst))
    yield Piece(start, (Loop(size - start, src_stride, dst_stride, spare, zeros),))


def _pieces(src: Track, dst: Track, start: int, stop: int) -> Iterator[Piece]:
    while stop - start > 1:
        periods = src.period(start, stop), dst.period(start, stop)
        period = lcm(*periods)
        if (count := (stop - start) // period) > 1:
            strides = (track.offset(start + period) - track.offset(start) for track in (src, dst))
            outer = Loop(count, *strides)
            for piece in _pieces(src, dst, start, start + period):
                yield replace(piece, loops=(*piece.loops, outer))
            start += count * period
        else:
            cut = start - start % max(periods) + max(periods)
            yield from _pieces(src, dst, start, cut)
            start = cut
    if start < stop:
        yield Piece(start)
