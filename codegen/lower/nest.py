"""A copy as nested loops, in one canonical form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

from codegen.describe.formula import Formula
from codegen.symbolic import Size, coefficient, divide_exactly, product, typical


@dataclass(frozen=True)
class Loop:
    """One level of a copy. Strides are in bytes."""

    extent: Size
    src_stride: Size
    dst_stride: Size
    value_stride: int = 0
    """The stride in a conversion's tables, counted in entries."""
    src_spare: int = 0
    """How many more steps may be read to fill a vector, because they are the source's padding."""
    dst_zeros: int = 0
    """How many more steps must be written as zero, because they are the destination's padding."""
    field_stride: int = 0
    """The stride among the items of one packed source byte. `src_stride` is then 0."""

    @property
    def strides(self) -> tuple[Size, Size, int]:
        return self.src_stride, self.dst_stride, self.value_stride

    @property
    def has_padding(self) -> bool:
        return bool(self.src_spare or self.dst_zeros)

    def continues(self, inner: Loop) -> bool:
        """Whether the two loops walk all buffers as one longer loop would."""
        spans = tuple(inner.extent * stride for stride in inner.strides)
        return self.strides == spans and not any(
            n.has_padding or n.field_stride for n in (self, inner)
        )


@dataclass(frozen=True)
class Nest:
    """A copy. In canonical form, loops go innermost first, by rising, positive `dst_stride`.

    The fields of a packed destination come last.
    """

    item_bytes: int
    """The size of an item in the source."""
    loops: tuple[Loop, ...]
    formula: Formula | None = None
    src_base: Size = 0
    dst_base: Size = 0
    value_base: Size = 0
    is_zeros: bool = False
    """Whether it writes padding. Its source is then imaginary zeros, laid out as the result is."""
    conditions: tuple[Size, ...] = ()
    """Tests of run-time extents and strides. The nest runs only if they all hold."""
    is_alternative: bool = False
    """Whether it belongs to a later case of `guesses.cases`, which replaces the first case."""
    is_listed: bool = False
    """Whether the loop whose source stride is `LISTED_STRIDE` counts separate arrays."""

    @property
    def dst_item_bytes(self) -> int:
        return self.formula.dst.size if self.formula else self.item_bytes

    @property
    def bytes(self) -> Size:
        """How many bytes it moves, as the mean of those read and those written."""
        item = (self.item_bytes + self.dst_item_bytes + 1) // 2
        return product((item, *(loop.extent + loop.dst_zeros for loop in self.loops)))


def canonical(nest: Nest) -> Nest:
    """Drop unit loops, walk the destination forwards, sort and merge."""
    forwards = []
    for loop in nest.loops:
        if loop.extent == 0 or nest.item_bytes == 0:
            return Nest(0, ())
        if coefficient(loop.dst_stride) < 0:
            nest = _advanced(nest, loop, loop.extent - 1)
            src, dst, value = loop.strides
            loop = Loop(loop.extent, -src, -dst, -value, field_stride=-loop.field_stride)
        if loop.extent != 1 or loop.has_padding:
            forwards.append(loop)

    merged: list[Loop] = []
    for loop in sorted(forwards, key=lambda loop: typical(loop.dst_stride) or inf):
        if merged and loop.continues(merged[-1]):
            merged[-1] = replace(merged[-1], extent=merged[-1].extent * loop.extent)
        else:
            merged.append(loop)
    return replace(nest, loops=tuple(merged))


def as_padding(nest: Nest) -> Nest:
    """Return a nest that writes padding to the places that this one writes."""
    if nest.formula and nest.formula.converts_padding:
        given, made = nest.item_bytes, nest.dst_item_bytes
        loops = tuple(
            replace(n, src_stride=divide_exactly(n.dst_stride * given, made), src_spare=0)
            for n in nest.loops
        )
    else:
        loops = tuple(Loop(n.extent, n.dst_stride, n.dst_stride) for n in nest.loops)
        nest = replace(nest, item_bytes=nest.dst_item_bytes, formula=None)
    return canonical(replace(nest, loops=loops, src_base=0, is_zeros=True))


def zeros_apart(nest: Nest) -> tuple[Nest, Nest]:
    """Split a nest that has `dst_zeros` into one that copies and one that writes the padding."""
    padded = next(loop for loop in nest.loops if loop.dst_zeros)
    copied = tuple(replace(loop, dst_zeros=0) for loop in nest.loops)
    # Padding takes the values of its axis's last step.
    beyond = replace(padded, extent=padded.dst_zeros, value_stride=0, dst_zeros=0)
    zeroed = tuple(beyond if loop is padded else loop for loop in nest.loops)
    moved = _advanced(_advanced(nest, padded, padded.extent - 1), beyond, 1)
    return canonical(replace(nest, loops=copied)), as_padding(replace(moved, loops=zeroed))


def _advanced(nest: Nest, loop: Loop, steps: Size) -> Nest:
    """Move the start of the nest by this many steps of a loop."""
    return replace(
        nest,
        src_base=nest.src_base + steps * loop.src_stride,
        dst_base=nest.dst_base + steps * loop.dst_stride,
        value_base=nest.value_base + steps * loop.value_stride,
    )
