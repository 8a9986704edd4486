"""Derive the two-input shuffles that turn any set of vectors into any other.

Split the sources in two halves. Pack what each destination needs from a half into as few vectors
as possible, make those by the same method, and combine the two with one shuffle. For 4 x 4:

    sources        from each half    combined
    a0 a1 a2 a3    a0 b0 a1 b1       a0 b0 c0 d0
    b0 b1 b2 b3    a2 b2 a3 b3       a1 b1 c1 d1
    c0 c1 c2 c3    c0 d0 c1 d1       a2 b2 c2 d2
    d0 d1 d2 d3    c2 d2 c3 d3       a3 b3 c3 d3

Packing in order gives the interleaves that every instruction set has: n log n of them for n x n.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

Contents: TypeAlias = tuple[Hashable, ...]
Picks: TypeAlias = tuple[int | None, ...]


class Shuffle(NamedTuple):
    """Lane i of the result is lane `picks[i]` of `left` followed by `right`.

    Vectors are numbered: the sources first, then each shuffle's result. Lanes are as wide as the
    pattern allows, so `len(picks)` varies.
    """

    left: int
    right: int
    picks: tuple[int, ...]

    @property
    def is_interleave(self) -> bool:
        """Whether even the plainest vector unit does this in one instruction."""
        return self.picks in _simple_patterns(len(self.picks))

    @property
    def is_unzip(self) -> bool:
        """Whether it takes every other lane, which is a mask or a shift and then a pack."""
        return self.picks == tuple(range(self.picks[0] % 2, 2 * len(self.picks), 2))


class Network(NamedTuple):
    shuffles: tuple[Shuffle, ...] = ()
    results: tuple[int, ...] = ()
    """The vector that ends up holding each destination."""


def derive_network(sources: Sequence[Contents], destinations: Sequence[Contents]) -> Network:
    """Return the shuffles that make `destinations` from `sources`.

    Vectors are given as the elements that they hold. An element may be in several.
    """
    lanes = len(sources[0])
    held = list(sources)
    shuffles: list[Shuffle] = []

    def combine(left: int, right: int, wanted: Contents) -> int:
        position = {element: lane for lane, element in enumerate(held[right], lanes)}
        position |= {element: lane for lane, element in enumerate(held[left])}
        spare = (None,) * (lanes - len(wanted))
        picks = tuple(position[element] for element in wanted) + spare
        shuffles.append(Shuffle(left, right, _simplest(picks)))
        held.append(wanted + spare)
        return len(held) - 1

    def collect(needs: list[Contents], among: range) -> dict[Contents, int]:
        """For each need, make a vector that holds its elements, from the sources in `among`."""
        if len(among) == 1:
            return dict.fromkeys(needs, among[0])
        halves = among[: len(among) // 2], among[len(among) // 2 :]
        in_left, in_right = ({e for source in half for e in sources[source]} for half in halves)
        pack_of = _packed(needs, lanes)
        parts = {pack: _divided(pack, in_left, in_right) for pack in pack_of.values()}
        from_left = collect([left for left, _ in parts.values() if left], halves[0])
        from_right = collect([right for _, right in parts.values() if right], halves[1])
        made = {}
        for pack, (left, right) in parts.items():
            if left and right:
                made[pack] = combine(from_left[left], from_right[right], pack)
            else:
                made[pack] = from_left[left] if left else from_right[right]
        return {need: made[pack] for need, pack in pack_of.items()}

    found = collect(list(destinations), range(len(sources)))
    holders = [found[wanted] for wanted in destinations]
    results = [
        holder if held[holder] == wanted else combine(holder, holder, wanted)
        for holder, wanted in zip(holders, destinations)
    ]
    return Network(tuple(shuffles), tuple(results))


def zip_network(sources: Sequence[Contents], destinations: Sequence[Contents]) -> Network | None:
    """Return a network of rounds of perfect shuffles, or of their inverse, if there is one.

    A round doubles each element's position, modulo the last. So n rounds split 2**n pixels into
    planes, however many channels they have, with no instruction but interleaves.
    """
    count, lanes = len(sources), len(sources[0])
    half, unzipping = count // 2, [tuple(range(first, 2 * lanes, 2)) for first in (0, 1)]
    zips = [(n, n + half, picks) for n in range(half) for picks in zipping(lanes)]
    unzips = [(2 * n, 2 * n + 1, picks) for picks in unzipping for n in range(half)]
    for one_round in (zips, unzips) if count % 2 == 0 else ():
        held, shuffles = list(sources), list[Shuffle]()
        for _ in range((count * lanes).bit_length()):
            first = len(shuffles)
            shuffles += (Shuffle(first + a, first + b, picks) for a, b, picks in one_round)
            held = [tuple((held[a] + held[b])[n] for n in picks) for a, b, picks in one_round]
            if held == list(destinations):
                return Network(tuple(shuffles), tuple(range(first + count, first + 2 * count)))
    return None


def zipping(lanes: int) -> list[tuple[int, ...]]:
    """Return the picks that interleave the low halves of two vectors, and those for the high."""
    low = [lane // 2 + lane % 2 * lanes for lane in range(lanes)]
    return [tuple(start + pick for pick in low) for start in (0, lanes // 2)]


def _packed(needs: list[Contents], lanes: int) -> dict[Contents, Contents]:
    """Put each need in the first vector that has room for it."""
    packs: list[list[Contents]] = []
    for need in dict.fromkeys(needs):
        roomy = (pack for pack in packs if sum(map(len, pack)) + len(need) <= lanes)
        if (pack := next(roomy, None)) is None:
            packs.append([need])
        else:
            pack.append(need)
    return {need: sum(pack, ()) for pack in packs for need in pack}


def _divided(
    pack: Contents, in_left: set[Hashable], in_right: set[Hashable]
) -> tuple[Contents, Contents]:
    """Split the elements by the half of the sources that they come from."""
    if in_right.issuperset(pack):
        return (), pack
    return tuple(e for e in pack if e in in_left), tuple(e for e in pack if e not in in_left)


@cache
def _simplest(picks: Picks) -> tuple[int, ...]:
    """Widen the lanes and fill the spare ones, towards a pattern that is one instruction."""
    if len(picks) > 2:
        pairs = [_merged_pair(low, high) for low, high in zip(picks[::2], picks[1::2])]
        if all(len(options) <= 1 for options in pairs):
            return _simplest(tuple(next(iter(options), None) for options in pairs))
    for pattern in _simple_patterns(len(picks)):
        if all(pick in (None, lane) for pick, lane in zip(picks, pattern)):
            return pattern
    return tuple(lane if pick is None else pick for lane, pick in enumerate(picks))


def _merged_pair(low: int | None, high: int | None) -> set[int]:
    """Return the double-width picks that two neighbouring lanes need. They merge if one will do."""
    if (low is not None and low % 2 == 1) or (high is not None and high % 2 == 0):
        return {0, 1}
    return {pick // 2 for pick in (low, high) if pick is not None}


@cache
def _simple_patterns(lanes: int) -> dict[tuple[int, ...], None]:
    """Return the picks that SSE2 does in one instruction, as an ordered set."""
    patterns = zipping(lanes)
    if lanes <= 4:
        # With four lanes or two, each half of the result may be any lanes of one input.
        halves = list(product(range(lanes), repeat=lanes // 2))
        for low, high in product(halves, halves):
            for low_start, high_start in ((0, lanes), (lanes, 0), (0, 0)):
                patterns.append((*(p + low_start for p in low), *(p + high_start for p in high)))
    return dict.fromkeys(patterns)
