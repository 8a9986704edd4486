"""A tile: the box of lanes that is loaded, shuffled in registers and stored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

from codegen.plan.tiles.shuffles import Network
from codegen.symbolic import Size

Index: TypeAlias = tuple[int, ...]
Pieces: TypeAlias = tuple[Index, ...]
"""A vector is loaded or stored in equal pieces. This has the index of each one's first lane.

A vector of zeros has no pieces.
"""


@dataclass(frozen=True)
class Tile:
    counts: Index
    """How many steps of each loop it covers, repeats included."""
    width: int
    """The bytes in a vector, or in the one `memcpy` of a scalar tile."""
    segment: int = 0
    """The bytes within which a shuffle moves lanes."""
    loads: tuple[Pieces, ...] = ()
    network: Network = Network()  # noqa: RUF009
    stores: tuple[Pieces, ...] = ()
    converted: tuple[Pieces, ...] = ()
    """For each vector that is converted, as loaded or as stored, the index of each of its lanes."""
    repeats: int = 1
    repeated_loop: int | None = None
    """A small tile is unrolled: its function is called `repeats` times along this loop."""
    moves: Pieces = ()
    """Where each `memcpy` starts, in a scalar tile that has several."""
    unzips: int = 1
    """How many neighbouring loads are one NEON structure load, such as `ld3`."""
    zips: int = 1
    """How many neighbouring stores are one structure store, such as `st3`."""

    @property
    def is_scalar(self) -> bool:
        return not self.loads or self.width == 1

    @property
    def once(self) -> Tile:
        """The tile without its repeats."""
        if (loop := self.repeated_loop) is None:
            return self
        counts = moved(self.counts, loop, self.counts[loop] // self.repeats - self.counts[loop])
        return replace(self, counts=counts, repeats=1, repeated_loop=None)


def moved(index: Index, loop: int, steps: int) -> Index:
    return (*index[:loop], index[loop] + steps, *index[loop + 1 :])


def may_reach(size: Size, least: int) -> bool:
    """Return whether `size` is at least `least`, or is left to run time and so may be."""
    return not isinstance(size, int) or size >= least
