"""Lower: turn a request into loops over bytes. Later stages know no axes or permutations."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from codegen.describe import Transpose
from codegen.symbolic import Size, coefficient, product, typical


@dataclass(frozen=True)
class Loop:
    """One level of a copy. Strides are in bytes."""

    extent: Size
    src_stride: Size
    dst_stride: Size

    def continues(self, inner: Loop) -> bool:
        """Whether the two loops walk both buffers as one longer loop would."""
        return (self.src_stride, self.dst_stride) == (
            inner.extent * inner.src_stride,
            inner.extent * inner.dst_stride,
        )


@dataclass(frozen=True)
class Nest:
    """A copy in canonical form: loops go innermost first, by rising, positive `dst_stride`."""

    item_bytes: int
    loops: tuple[Loop, ...]
    src_base: Size = 0
    dst_base: Size = 0

    @property
    def bytes(self) -> Size:
        return product((self.item_bytes, *(loop.extent for loop in self.loops)))


def lower_transpose(request: Transpose) -> Nest:
    loops = (
        Loop(request.shape[axis], request.src_strides[axis], dst_stride)
        for axis, dst_stride in zip(request.perm, request.dst_strides)
    )
    return canonical_nest(request.dtype.itemsize, loops)


def canonical_nest(item_bytes: int, loops: Iterable[Loop]) -> Nest:
    """Drop unit loops, walk the destination forwards, sort and merge."""
    src_base: Size = 0
    dst_base: Size = 0
    forwards = []
    for loop in loops:
        if loop.extent == 0 or item_bytes == 0:
            return Nest(0, ())
        if coefficient(loop.dst_stride) < 0:
            src_base += (loop.extent - 1) * loop.src_stride
            dst_base += (loop.extent - 1) * loop.dst_stride
            loop = Loop(loop.extent, -loop.src_stride, -loop.dst_stride)
        if loop.extent != 1:
            forwards.append(loop)

    merged: list[Loop] = []
    for loop in sorted(forwards, key=lambda loop: typical(loop.dst_stride)):
        if merged and loop.continues(merged[-1]):
            merged[-1] = replace(merged[-1], extent=merged[-1].extent * loop.extent)
        else:
            merged.append(loop)
    return Nest(item_bytes, tuple(merged), src_base, dst_base)
