"""A copy as nested loops, in one canonical form."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from codegen.symbolic import Size, coefficient, product, typical


@dataclass(frozen=True)
class Loop:
    """One level of a copy. Strides are in bytes."""

    extent: Size
    src_stride: Size
    dst_stride: Size
    src_spare: int = 0
    """Further steps that may be read, to fill a vector: the source's block padding."""
    dst_zeros: int = 0
    """Further steps that are written as zero: the destination's block padding."""

    @property
    def is_ragged(self) -> bool:
        return bool(self.src_spare or self.dst_zeros)

    def continues(self, inner: Loop) -> bool:
        """Whether the two loops walk both buffers as one longer loop would."""
        spans = inner.extent * inner.src_stride, inner.extent * inner.dst_stride
        return (self.src_stride, self.dst_stride) == spans and not (
            self.is_ragged or inner.is_ragged
        )


@dataclass(frozen=True)
class Nest:
    """A copy in canonical form: loops go innermost first, by rising, positive `dst_stride`."""

    item_bytes: int
    loops: tuple[Loop, ...]
    src_base: Size = 0
    dst_base: Size = 0
    is_zeros: bool = False
    """Whether it writes zeros and reads nothing. Its source strides then equal the others."""

    @property
    def bytes(self) -> Size:
        """How many it writes."""
        return product((self.item_bytes, *(loop.extent + loop.dst_zeros for loop in self.loops)))


def zeros_apart(nest: Nest) -> tuple[Nest, Nest]:
    """A nest with `dst_zeros`, as a plain copy and a nest of zeros."""
    padded = next(loop for loop in nest.loops if loop.dst_zeros)
    first_zero = nest.dst_base + padded.extent * padded.dst_stride
    copied = (replace(loop, dst_zeros=0) for loop in nest.loops)
    zeroed = (Loop(n.dst_zeros or n.extent, n.dst_stride, n.dst_stride) for n in nest.loops)
    return (
        canonical_nest(nest.item_bytes, copied, nest.src_base, nest.dst_base),
        replace(canonical_nest(nest.item_bytes, zeroed, first_zero, first_zero), is_zeros=True),
    )


def canonical_nest(
    item_bytes: int, loops: Iterable[Loop], src_base: Size = 0, dst_base: Size = 0
) -> Nest:
    """Drop unit loops, walk the destination forwards, sort and merge."""
    forwards = []
    for loop in loops:
        if loop.extent == 0 or item_bytes == 0:
            return Nest(0, ())
        if coefficient(loop.dst_stride) < 0:
            src_base += (loop.extent - 1) * loop.src_stride
            dst_base += (loop.extent - 1) * loop.dst_stride
            loop = Loop(loop.extent, -loop.src_stride, -loop.dst_stride)
        if loop.extent != 1 or loop.is_ragged:
            forwards.append(loop)

    merged: list[Loop] = []
    for loop in sorted(forwards, key=lambda loop: typical(loop.dst_stride)):
        if merged and loop.continues(merged[-1]):
            merged[-1] = replace(merged[-1], extent=merged[-1].extent * loop.extent)
        else:
            merged.append(loop)
    return Nest(item_bytes, tuple(merged), src_base, dst_base)
