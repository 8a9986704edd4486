"""A copy is a few nests: one for each way to take a piece of every axis. A transpose is one.

A piece is a range of one axis that plain loops walk in both layouts. 20 channels from blocks of 8
to blocks of 16 are two: channels 0 to 15, as loops of 2 and 8, and the ragged 16 to 19. Blocks that
do not divide each other repeat with their least common multiple, so 8 to 12 is a loop over four
pieces of each 24. A conversion's blocks of values count as blocks too, and so does a packed byte.

Padding in the destination's innermost block goes with the piece beside it, so that one vector holds
both. Any other padding is a nest of zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, product
from math import lcm

from codegen.describe.converter import Follow
from codegen.describe.copy import Copy
from codegen.describe.spacing import LONG_AXIS
from codegen.lower.guesses import Case, cases
from codegen.lower.nest import Loop, Nest, as_padding, canonical
from codegen.lower.tracks import NO_VALUES, Track, Tracks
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
"""Real layouts need a few dozen at most; each adds to the compile."""

_BASES = "src_start", "dst_start", "value_start"


@dataclass(frozen=True)
class Piece:
    start: Size
    loops: tuple[Loop, ...] = ()
    conditions: tuple[Size, ...] = ()
    is_padding: bool = False


def lower(request: Copy, guesses: bool = True) -> tuple[Nest, ...]:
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
    # A single channel counts as the source's nearest axis, which halves the shuffles that pad it.
    nearest = request.src.item_bytes if request.per_byte[0] == 1 else 0
    tracks = [
        Tracks(
            Track.of(request.src, axis, nearest),
            Track.of(request.dst, axis),
            Track.of_values(follow),
        )
        for axis, follow in enumerate(follows)
    ]
    yield from _combined(request, tracks, list(map(_data_pieces, tracks, sizes)))

    # Each axis zeroes its padding for the data of the axes before it, and all of those after.
    # The axis whose last piece holds padding comes last, since it does so only beside data.
    converts = bool(request.formula and request.formula.converts_padding)
    tracks = [Tracks(t.dst, t.dst, t.values if converts else NO_VALUES) for t in tracks]
    padded = [axis for axis in _outermost_first(tracks) if tracks[axis].dst.block > 1]
    padded.sort(key=lambda axis: tracks[axis].dst.padding_after(sizes[axis]))
    for at, axis in enumerate(padded):
        pieces = [
            _padding_pieces(tracks[n], size, tracks[n].dst.padding_after(size))
            if n == axis
            else _whole_pieces(tracks[n], size, with_padding=n in padded[at:])
            for n, size in enumerate(sizes)
        ]
        yield from map(as_padding, _combined(request, tracks, pieces))


def _outermost_first(tracks: Sequence[Tracks]) -> list[int]:
    """Sort the axes as the destination has them, so that equal copies list their nests alike."""
    strides = [max(abs(typical(digit.stride)) for digit in track.dst.digits) for track in tracks]
    return sorted(range(len(tracks)), key=lambda axis: -strides[axis])


def _combined(
    request: Copy, tracks: Sequence[Tracks], axes: Sequence[Iterator[Piece]]
) -> Iterator[Nest]:
    src, dst = request.src, request.dst
    # Ties between loops keep this order: a transpose's result's, or that of the blocked axes.
    order = range(len(axes)) if request.orders.blocked else request.orders.perm or ()
    ranked = _outermost_first(tracks)
    for chosen in product(*(islice(axes[axis], MAX_NESTS + 1) for axis in ranked)):
        pieces = [chosen[ranked.index(axis)] for axis in range(len(axes))]
        corner = [piece.start for piece in pieces]
        # Padding takes the values of its axis's last step.
        nearest = (n - 1 if p.is_padding else p.start for p, n in zip(pieces, request.shape))
        value = total(track.values.offset(at) for track, at in zip(tracks, nearest))
        starts = zip(_BASES, (src.offset(corner), dst.offset(corner), value))
        bases = (at if isinstance(at, int) else Derived(name, at) for name, at in starts)
        loops = tuple(loop for n in order for loop in pieces[n].loops)
        nest = Nest(src.item_bytes, loops, request.formula, *bases)  # type: ignore[arg-type]
        conditions = sum((piece.conditions for piece in pieces), ())
        yield canonical(replace(nest, conditions=conditions, is_listed=request.is_listed))


def _data_pieces(tracks: Tracks, size: Size) -> Iterator[Piece]:
    zeros = tracks.dst.padding_after(size)
    spare = 0 if tracks.has_fields else tracks.src.padding_after(size)
    if not (isinstance(size, int) and (zeros or spare)):
        yield from _first_pieces(tracks, size)
        return
    # The last piece starts where the last block of any track does.
    start = max(size - 1 - (size - 1) % weight for weight in tracks.weights[1:])
    yield from _pieces(tracks, 0, start)
    yield Piece(
        start, (replace(tracks.loop(size - start, start, 1), src_spare=spare, dst_zeros=zeros),)
    )


def _whole_pieces(tracks: Tracks, size: Size, with_padding: bool) -> Iterator[Piece]:
    """For another axis's padding."""
    if not with_padding:
        return _first_pieces(tracks, size)
    if tracks.values == NO_VALUES and isinstance(size, int):
        return _pieces(tracks, 0, size + -size % tracks.dst.block)
    beside_data = tracks.dst.padding_after(size)
    return chain(_data_pieces(tracks, size), _padding_pieces(tracks, size, beside_data))


def _padding_pieces(tracks: Tracks, size: Size, beside_data: int) -> Iterator[Piece]:
    tracks = tracks._replace(values=NO_VALUES)
    if isinstance(size, int):
        pieces = _pieces(tracks, size + beside_data, size + -size % tracks.dst.block)
        yield from (replace(piece, is_padding=True) for piece in pieces)
        return
    # A last byte's spare fields go with its data.
    for weight, above in pairwise(tracks.weights[tracks.has_fields :]):
        steps = ceil_divide(size, weight)
        left = above // weight - 1 - (steps - 1) % (above // weight)
        count = Derived(f"{_name(size)}_to{above}_by{weight}", left, max(above // weight // 2, 2))
        for piece in _counted(tracks, count, weight, steps * weight):
            yield replace(piece, is_padding=True)


def _first_pieces(tracks: Tracks, size: Size) -> Iterator[Piece]:
    """A run-time extent is so many of the largest block, then so many of the next, and so on."""
    if isinstance(size, int):
        yield from _pieces(tracks, 0, size)
        return
    weights, name = tracks.weights[::-1], _name(size)
    if any(above % weight for above, weight in pairwise(weights)):
        raise ValueError(
            f"blocks of {' and '.join(map(str, weights[:-1]))} do not divide each other, so their "
            "axis needs a fixed extent"
        )
    if coefficient(size) % weights[0] == 0:
        outer = tracks.loop(divide_exactly(size, weights[0]), 0, weights[0])
        yield from (replace(p, loops=(*p.loops, outer)) for p in _pieces(tracks, 0, weights[0]))
        return
    count = Derived(f"{name}_by{weights[0]}", size // weights[0], LONG_AXIS)
    yield from _counted(tracks, count, weights[0], 0)
    for above, weight in pairwise(weights):
        start = size - size % above
        if coefficient(size) % above == 0:
            return
        if weight == 1 and tracks.has_fields:  # a tile must know how many it takes
            for fields in range(1, above):
                is_so_many = Operation("==", (size % above, fields))
                zeros = tracks.dst.padding_after(fields) if tracks.dst.item_bytes == 0 else 0
                loop = replace(tracks.loop(fields, 0, 1), dst_zeros=zeros)
                yield Piece(start, (loop,), (is_so_many,))
        else:
            count = Derived(
                f"{name}_mod{above}_by{weight}",
                size % above // weight,
                max(above // weight // 2, 2),
            )
            yield from _counted(tracks, count, weight, start)


def _counted(tracks: Tracks, count: Derived, weight: int, start: Size) -> Iterator[Piece]:
    """So many times `weight` steps, from `start`."""
    outer, has_any = tracks.loop(count, 0, weight), Operation("!=", (count, 0))
    for piece in _pieces(tracks, 0, weight):
        yield Piece(start + piece.start, (*piece.loops, outer), (has_any,))


def _name(size: Size) -> str:
    return symbols([size])[0].name


def _pieces(tracks: Tracks, start: int, stop: int) -> Iterator[Piece]:
    while stop - start > 1:
        periods = [track.period(start, stop) for track in tracks]
        period = lcm(*periods)
        if (count := (stop - start) // period) > 1:
            outer = tracks.loop(count, start, period)
            for piece in _pieces(tracks, start, start + period):
                yield replace(piece, loops=(*piece.loops, outer))
            start += count * period
        else:
            cut = start - start % max(periods) + max(periods)
            yield from _pieces(tracks, start, cut)
            start = cut
    if start < stop:
        yield Piece(start)
