"""How a nest lies in its two buffers: which loops have short strides, and which are contiguous."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import gcd
from typing import Any

from codegen.cached import cached_property
from codegen.describe.digits import Order, offset_along
from codegen.describe.formula import Formula
from codegen.describe.sizes import LISTED_STRIDE, SMALL_PITCH
from codegen.lower.nest import Loop, Nest
from codegen.symbolic import (
    Operation,
    Size,
    Variable,
    coefficient,
    divide_exactly,
    magnitude,
    product,
    symbols,
    total,
    typical,
)
from codegen.targets import LINE, SEGMENT


@dataclass(frozen=True)
class Side:
    """The loops as one buffer sees them. A loop is identified by its position in the nest."""

    name: str
    lane: int
    """The size of a lane in this buffer, in bytes. `Geometry` explains lanes."""
    extents: tuple[Size, ...]
    padding: tuple[int, ...]
    """The steps of each loop that lie past its extent in this buffer, as block padding."""
    strides: tuple[Size, ...]
    base: Size
    is_in_memory: bool = True
    """False for a source of zeros, all of whose lanes are read from one place."""
    has_gaps: bool = False
    """Whether the padding is really the gap between a view's items. The buffer may then end
    right after its last item, so the last gap must not be read."""
    listed: int | None = None
    """The loop whose offsets are looked up in a table, since they are not a stride apart."""
    digits: Order = ()
    """The digits that give that table. Without them the table is the argument `src_offsets`."""

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The loops whose stride in this buffer is not 0, from the shortest stride up."""
        moving = (loop for loop, stride in enumerate(self.strides) if stride != 0)
        return tuple(sorted(moving, key=lambda loop: abs(typical(self.strides[loop]))))

    @cached_property
    def chain(self) -> tuple[int, ...]:
        """The first loops of `order`, as far as they walk contiguous memory."""
        chain = []
        span: Size = self.lane
        for loop in self.order:
            if magnitude(self.strides[loop]) != span or loop == self.listed:
                break
            chain.append(loop)
            span *= self.padded_extents[loop]
        return tuple(chain)

    @property
    def padded_extents(self) -> tuple[Size, ...]:
        return tuple(extent + more for extent, more in zip(self.extents, self.padding))

    @property
    def has_even_rows(self) -> bool:
        """Whether every fixed outer stride is a whole number of cache lines."""
        return not any(stride % LINE for stride in self.strides[1:] if isinstance(stride, int))

    @property
    def run_bytes(self) -> Size:
        """The length of the contiguous runs that `chain` walks."""
        return product((self.lane, *(self.padded_extents[loop] for loop in self.chain)))

    @property
    def has_forward_rows(self) -> bool:
        return (
            self.is_in_memory and bool(self.chain) and not any(map(self.runs_backwards, self.chain))
        )

    def padding_with(self, loop: int, steps: Size) -> int:
        """Return the padding after `steps` steps of a loop: none, unless they reach its end."""
        return self.padding[loop] if steps == self.extents[loop] else 0

    def gap(self, steps: Sequence[Size]) -> int:
        """Return how many lanes may lie past the buffer, in a box with these steps of each loop."""
        return self.padding_with(self.order[0], steps[self.order[0]]) if self.has_gaps else 0

    def padded(self, counts: Sequence[int]) -> tuple[int, ...]:
        return tuple(count + self.padding_with(loop, count) for loop, count in enumerate(counts))

    @property
    def steps(self) -> tuple[Size, ...]:
        """What one step of each loop adds to an offset. It is 0 for the `listed` loop."""
        strides = enumerate(self.strides)
        return tuple(n * (self.is_in_memory and loop != self.listed) for loop, n in strides)

    def linear_offset(self, index: Sequence[Size]) -> Size:
        return total((*reversed([step * at for step, at in zip(self.steps, index)]), self.base))

    def offset(self, index: Sequence[Size]) -> Size:
        listed = 0 if self.listed is None else self.listed_offset(index[self.listed])
        return self.linear_offset(index) + listed

    def listed_offset(self, position: Size) -> Size:
        if self.digits:
            return offset_along(self.digits, position)
        return Operation("[]", (Variable("src_offsets"), position))

    def run(self, counts: Sequence[int]) -> int:
        """Return how many lanes are contiguous in a box with this many steps of each loop."""
        lanes, sides = 1, self.padded(counts)
        for loop in self.chain:
            lanes *= sides[loop]
            if counts[loop] != self.extents[loop]:
                break
        return lanes

    def runs_backwards(self, loop: int) -> bool:
        return coefficient(self.strides[loop]) < 0


@dataclass(frozen=True)
class Geometry:
    """A nest counted in lanes, the widest power-of-two pieces that move unbroken.

    A 12-byte item is three 4-byte lanes, and a pair of floats that stay together is one 8-byte
    lane. From here on an odd item and a short common run are the same thing: an innermost loop.

    Where there is a conversion, a lane is one item, and each side has its own size for it.
    """

    extents: tuple[Size, ...]
    src: Side
    dst: Side
    values: Side
    """The conversion's tables, counted in entries."""
    formula: Formula | None
    bytes: Size
    field_strides: tuple[int, ...] = ()
    conditions: tuple[Size, ...] = ()
    names: tuple[str, ...] = field(default=(), compare=False)
    """What each loop is called in the C."""

    @classmethod
    def of(cls, nest: Nest) -> Geometry:
        moved, gapless = nest.bytes, in_lanes(nest)
        nest = _with_gaps(gapless)

        def each(field: str) -> tuple[Any, ...]:
            return tuple(getattr(loop, field) for loop in nest.loops)

        extents, src = each("extent"), each("src_stride")
        listed = src.index(LISTED_STRIDE) if nest.is_listed and LISTED_STRIDE in src else None
        return cls(
            extents,
            Side(
                "src",
                nest.item_bytes,
                extents,
                each("src_spare"),
                src,
                nest.src_base,
                is_in_memory=not nest.is_zeros,
                has_gaps=nest != gapless,
                listed=listed,
            ),
            Side(
                "dst",
                nest.dst_item_bytes,
                extents,
                each("dst_zeros"),
                each("dst_stride"),
                nest.dst_base,
            ),
            Side("value", 1, extents, (0,) * len(extents), each("value_stride"), nest.value_base),
            nest.formula,
            moved,
            each("field_stride"),
            nest.conditions,
            tuple(map(_loop_name, range(len(extents)))),
        )

    @property
    def is_packed(self) -> bool:
        return bool(self.formula and self.formula.is_packed)

    @cached_property
    def field_loops(self) -> tuple[int, ...]:
        """The loops over the items of a packed byte, on either side. A tile takes them whole."""
        dst = self.dst
        return tuple(
            n
            for n in (self.loops if self.is_packed else ())
            if self.field_strides[n] or (dst.strides[n] == 0 and dst.padded_extents[n] != 1)
        )

    def field(self, index: Sequence[int]) -> int:
        """Return which item of its byte this is in a packed source."""
        steps = zip(index, self.extents, self.field_strides)
        return sum(step * (at if step > 0 else at + 1 - typical(n)) for at, n, step in steps)

    @property
    def lane(self) -> int:
        """The size of a shuffled lane. Tiles shuffle in the narrower of a conversion's types."""
        return min(self.src.lane, self.dst.lane)

    @property
    def wide_side(self) -> Side:
        """The side with the wider type. Converting next to it keeps the shuffles narrow."""
        only_unpacks = self.formula and self.formula.per_byte[0] > self.formula.per_byte[1] == 1
        return self.dst if self.dst.lane > self.src.lane or only_unpacks else self.src

    @property
    def updates(self) -> bool:
        return bool(self.formula and self.formula.reads_dst)

    @property
    def loops(self) -> range:
        return range(len(self.extents))

    @cached_property
    def is_fixed(self) -> bool:
        return not symbols((*self.extents, *self.src.strides, *self.dst.strides))

    @property
    def is_plain(self) -> bool:
        """Whether it copies from one array, with no conversion and no padding."""
        is_padded = any((*self.src.padding, *self.dst.padding))
        return not (self.formula or is_padded) and self.src.listed is None

    @cached_property
    def source_order(self) -> tuple[int, ...]:
        """All loops, from the shortest source stride up. Broadcast loops come last."""
        return (*self.src.order, *(loop for loop in self.loops if loop not in self.src.order))

    @cached_property
    def common_run(self) -> Size:
        """How many bytes, on the narrower side, are contiguous in both buffers."""
        is_common = all(side.strides[:1] == (side.lane,) for side in (self.src, self.dst))
        return self.lane * self.extents[0] if is_common else self.lane

    @property
    def next_run(self) -> int | None:
        """The loop that leads from one common run to its neighbour in the source."""
        # Loop 0 is the run itself, and `filter` skips it.
        return None if self.common_run == self.lane else next(filter(None, self.source_order), None)


def in_lanes(nest: Nest) -> Nest:
    """Return the same copy with a lane as its item. A conversion's items are lanes already."""
    if nest.formula:
        return nest
    run, loops = Loop(nest.item_bytes, 1, 1), list(nest.loops)
    if loops and loops[0].continues(run):
        run = replace(run, extent=run.extent * loops.pop(0).extent)
    lane = gcd(coefficient(run.extent), SEGMENT, _small_pitch(loops, run.extent))
    if run.extent != lane:
        loops.insert(0, Loop(divide_exactly(run.extent, lane), lane, lane))
    return replace(nest, item_bytes=lane, loops=tuple(loops))


def _with_gaps(nest: Nest) -> Nest:
    """Treat a small gap between the source's items as padding, which tiles load and drop.

    RGBA read as RGB has a fourth step in its loop of channels. One channel has no such loop, so it
    gets one of a single step.
    """
    loops, lane = list(nest.loops), nest.item_bytes
    is_packed = nest.formula and nest.formula.is_packed
    if nest.is_zeros or is_packed or any(loop.src_spare for loop in loops):
        return nest
    at = next((n for n, loop in enumerate(loops) if magnitude(loop.src_stride) == lane), len(loops))
    inner = loops.pop(at) if at < len(loops) else Loop(1, lane, 0)
    pitch = _small_pitch(loops, inner.extent * lane)
    if not pitch or pitch % lane:
        return nest
    loops.insert(at, replace(inner, src_spare=pitch // lane - typical(inner.extent)))
    return replace(nest, loops=tuple(loops))


def _small_pitch(loops: Sequence[Loop], run_bytes: Size) -> int:
    """Return the distance between the source's runs if it leaves a small, fixed gap, or else 0."""
    strides = (magnitude(loop.src_stride) for loop in loops if loop.src_stride != 0)
    pitch = min(strides, key=typical, default=0)
    if isinstance(pitch, int) and isinstance(run_bytes, int) and run_bytes < pitch <= SMALL_PITCH:
        return pitch
    return 0


def _loop_name(loop: int) -> str:
    """Return `a` for the destination's innermost loop, then `b`, and `a_1` after `z`."""
    lap, letter = divmod(loop, 26)
    return f"{chr(ord('a') + letter)}{f'_{lap}' if lap else ''}"
