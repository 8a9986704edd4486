"""Alignment peeling: shift a walk along the destination, so that its stores are whole cache lines.

A *slab* is an unbroken run of the destination. The walk starts `skew` lanes into each slab, where
the first line begins, and covers its whole lines. The partial lines at its two ends are moved lane
by lane, so a slab must be long.

A long row is a slab by itself. Shorter rows form one with the loops around them, and a tile may
then reach from one row into the next. Its source offsets are no longer a stride apart, so it looks
them up in a table.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from codegen.describe.digits import Digit
from codegen.lower.geometry import Geometry
from codegen.plan.tiles.tile import Tile
from codegen.symbolic import Named, Size, Variable, product, total, typical
from codegen.targets import KIB, LINE

SHORTEST_SLAB = 8 * KIB
"""In a shorter slab, the two ends cost more than the alignment saves."""

TO_LINE = Variable("to_line")
"""The bytes from the destination's first item to the start of a cache line."""


class Slab(NamedTuple):
    """An unbroken run of the destination, made of one row or of several that follow each other."""

    geometry: Geometry
    """The nest's loops. Loop 0 walks one row. If several short loops were fused to make that row,
    the others keep their places with an extent of 1, so that no loop's number changes."""
    last: int = 0
    """The number of the loop that steps from row to row, or 0 if the slab is a single row."""

    @property
    def lanes(self) -> int:
        return typical(product(self.geometry.extents[: self.last + 1]))

    @property
    def skew(self) -> Size:
        """The lanes before the first cache line starts, which only the running kernel knows."""
        return Named("skew", TO_LINE // self.geometry.dst.lane)

    @property
    def covered(self) -> Size:
        """The lanes in the slab's whole lines."""
        in_line = LINE // self.geometry.dst.lane
        return in_line * Named("lines", (self.lanes - self.skew) // in_line)

    def bytes_left(self, index: Sequence[Size]) -> Size:
        """Return the bytes from this place in the destination to the end of the whole lines."""
        dst = self.geometry.dst
        passed = total(dst.strides[loop] * index[loop] for loop in range(self.last + 1))
        return (self.skew + self.covered) * dst.lane - passed


def find_slab(geometry: Geometry, tile: Tile) -> Slab | None:
    """Return the slab with the fewest loops that is long enough, if this tile can walk one."""
    src, dst, extents = geometry.src, geometry.dst, list(map(typical, geometry.extents))
    if not geometry.is_fixed or dst.chain[:1] != (0,) or any(dst.padding) or src.listed == 0:
        return None
    if extents[0] * dst.lane >= SHORTEST_SLAB and dst.has_even_rows:
        return Slab(geometry)

    loads_along_row = src.run(tile.counts) != src.run((1, *tile.counts[1:]))
    if loads_along_row or geometry.is_packed or any(src.padding) or src.listed is not None:
        return None
    for last in dst.chain[1:]:
        row = prod(extents[:last]) * dst.lane
        if row % LINE == 0 and row * extents[last] >= SHORTEST_SLAB and _may_wrap(geometry, last):
            return Slab(_fused(geometry, last), last)
        if tile.counts[last] > 1:  # The tile's columns cannot be part of its row.
            break
    return None


def _may_wrap(geometry: Geometry, last: int) -> bool:
    """Return whether a tile may reach past the slab's last row, into one that does not exist.

    It loads that row's lanes and drops them. They lie between the source's first and last item,
    provided that the step from row to row is the shortest of the slab's source strides.
    """
    strides = list(map(typical, geometry.src.strides[: last + 1]))
    return 0 < strides[last] == min(strides) and not any(geometry.values.strides[: last + 1])


def _fused(geometry: Geometry, last: int) -> Geometry:
    """Fuse the loops before `last` into one row, whose end wraps into the next step of `last`."""
    extents: Any = geometry.extents
    digits = tuple(
        Digit(0, extents[n] if n < last else 0, prod(extents[:n]), stride=stride)
        for n, stride in enumerate(geometry.src.strides[: last + 1])
    )
    fused = prod(extents[:last]), *[1] * (last - 1), *extents[last:]
    src, dst, values = (
        replace(
            side, extents=fused, strides=(side.strides[0], *[0] * (last - 1), *side.strides[last:])
        )
        for side in (geometry.src, geometry.dst, geometry.values)
    )
    src = replace(src, listed=0, digits=digits)
    return replace(geometry, extents=fused, src=src, dst=dst, values=values)
