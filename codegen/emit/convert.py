"""A conversion as C sees it: functions that each convert a group of neighbouring items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from codegen.describe.formula import Formula
from codegen.emit.tree.nodes import Convert, CopyRow, Statement, Way
from codegen.plan.tiles.casts import (
    INLINE_STEPS,
    Step,
    held_as,
    items_per_group,
    lanes_at_once,
    pipeline_of,
    rounding_steps,
    size_of,
    with_resizes,
)
from codegen.targets import InstructionSet

_ALSO_USES = {"from_half": "u32", "to_half": "u32", "round_to_odd": "u64", "fit_to_double": "u64"}
"""The type that a step of templates/casts.c.j2 works in, beside those that it takes and gives."""

_ON_BITS = {"off_ties", "nearest", "plus_half"}
"""The operations of templates/operations.c.j2 that need an integer type."""

FEWEST_RESIZED = 8
"""gcc takes shorter vectors apart."""

Pattern = tuple[int, ...]
"""For each item of a group, where its values are in the tables."""


class LaneType(NamedTuple):
    """As in f32x8."""

    kind: str
    bits: int
    lanes: int

    @classmethod
    def for_shuffle(cls, width: int, lanes: int) -> LaneType:
        """Floating types get better instructions, and no bit changes."""
        bits = 8 * width // lanes
        return cls("f" if bits >= 32 else "u", bits, lanes)

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}x{self.lanes}"


@dataclass(frozen=True)
class Lanes:
    """Names the C types of so many lanes. One lane is plain C99."""

    count: int

    def __getitem__(self, kind: str) -> str:
        if self.count > 1:
            return f"{kind}x{self.count}"
        integer = f"{'u' if kind[0] == 'u' else ''}int{kind[1:]}_t"
        return {"f32": "float", "f64": "double"}.get(kind, integer)


@dataclass(frozen=True)
class Chunk:
    """One register's worth of a group."""

    first: int
    values: Pattern

    @property
    def is_uniform(self) -> bool:
        return len(set(self.values)) == 1

    @property
    def is_consecutive(self) -> bool:
        return self.values == tuple(range(self.values[0], self.values[-1] + 1))


@dataclass(frozen=True)
class GroupFunction:
    """`head` widens all its lanes at once and `tail` narrows them; the rest goes by chunks."""

    name: str
    whole: Lanes
    lanes: Lanes
    chunks: tuple[Chunk, ...]
    head: tuple[Step, ...]
    decode: tuple[Step, ...]
    encode: tuple[Step, ...]
    tail: tuple[Step, ...]

    @property
    def quarters_bytes(self) -> bool:
        """Whether `head` only spreads one vector of bytes over four."""
        steps = [(step.name, step.gives) for step in self.head]
        is_four = (self.lanes.count, self.whole.count) == (4, 16)
        return is_four and steps == [("cast", "u16"), ("cast", "u32")]

    @property
    def narrows_by_shuffles(self) -> bool:
        """For 32-byte vectors, where gcc needs twice the instructions for the plain form."""
        steps = [(step.name, step.gives) for step in self.tail]
        is_two_registers = (self.lanes.count, self.whole.count) == (8, 16)
        return is_two_registers and steps == [("cast", "u16"), ("cast", "u8")]


class ConversionFunctions:
    """One for each pattern of values in a tree, and the types that they use."""

    def __init__(
        self,
        formula: Formula,
        instructions: InstructionSet,
        statements: Sequence[Statement],
        prefix: str = "",
    ) -> None:
        self.formula, self.instructions, self.prefix = formula, instructions, prefix
        self.pipeline, self.rounding = pipeline_of(formula), rounding_steps(formula)
        self.work, self.operations = held_as(formula.work), formula.expression.operations()
        patterns = [statement.pattern for statement in statements if isinstance(statement, Convert)]
        self.row_group: Pattern = ()
        if any(isinstance(s, CopyRow) and s.way is Way.CONVERTED for s in statements):
            self.row_group = (0,) * items_per_group(formula, instructions, instructions.widths[0])
            patterns += [self.row_group, (0,)]
        self.functions: dict[Pattern, GroupFunction] = {}
        for pattern in dict.fromkeys(patterns):
            alike = sum(len(other) == len(pattern) for other in self.functions)
            name = f"{prefix}convert{len(pattern)}{f'_{alike + 1}' if alike else ''}"
            self.functions[pattern] = self._function(name, pattern)
        functions = self.functions.values()
        self.lane_counts = list(dict.fromkeys(function.lanes for function in functions))
        used = dict.fromkeys((f.lanes, step) for f in functions for step in f.decode + f.encode)
        self.step_functions = [(v, step) for v, step in used if step.name not in INLINE_STEPS]
        self.widths: set[int] = set()
        self.lane_types: set[LaneType] = set()
        self.shuffled: set[LaneType] = set()
        for function in functions:
            if function.lanes.count > 1:
                self._add_types(function)

    def _add_types(self, f: GroupFunction) -> None:
        count, whole, formula = f.lanes.count, f.whole.count, self.formula
        takes, gives = self.pipeline.takes, self.pipeline.gives
        tail = () if f.narrows_by_shuffles else f.tail
        at_once = {step.takes for step in f.head + tail} | {step.gives for step in tail}
        at_once |= {step.gives for step in f.head}
        steps = f.decode + f.encode + self.rounding * formula.reads_dst
        by_chunk = {kind for step in steps for kind in (step.takes, step.gives)}
        by_chunk |= {f.head[-1].gives if f.head else takes, *(step.takes for step in tail[:1])}
        for step in steps:
            by_chunk |= {_ALSO_USES.get(step.name, step.takes)}
            if count >= {"from_half": 8, "to_half": 16}.get(step.name, 2 * count):
                by_chunk.add("i16")  # for a builtin
            if step.name == "swap" and self.instructions.shuffles_bytes:
                self.shuffled.add(LaneType("u", 8, count * size_of(step.takes)))
        if self.operations.keys() & _ON_BITS:
            by_chunk.add(f"u{self.work[1:]}")
        if "ix" in formula.parameters:
            self.shuffled.add(LaneType("f", 8 * size_of(self.work), count))
        if formula.dst.parts > formula.src.parts:
            self.shuffled.add(LaneType(gives[0], 8 * size_of(gives), count))
        if f.narrows_by_shuffles:
            self.shuffled |= {LaneType("u", 8, 32), LaneType("f", 32, 8)}
            self.widths.add(32)
        if formula.varying and any(c.is_consecutive and not c.is_uniform for c in f.chunks):
            self.widths.add(count * size_of(self.work))
        self.widths.add((whole if f.head else count) * size_of(takes))
        self.widths.add((whole if f.tail else count) * size_of(gives))
        for kinds, lanes in ((at_once, whole), (by_chunk, count)):
            self.lane_types |= {LaneType(kind[0], 8 * size_of(kind), lanes) for kind in kinds}

    def _function(self, name: str, pattern: Pattern) -> GroupFunction:
        pipeline = self.pipeline
        count = lanes_at_once(self.formula, self.instructions, len(pattern))
        values = tuple(at for at in pattern for _ in range(self.formula.src.parts))

        def narrow_steps(steps: Sequence[Step], end: str) -> int:
            def is_narrow(step: Step) -> bool:
                is_integer = step.name in INLINE_STEPS and "f" not in step.takes + step.gives
                return count > 1 and is_integer and size_of(getattr(step, end)) < pipeline.widest

            return len(list(takewhile(is_narrow, steps)))

        decode, encode = (
            with_resizes(steps, self.instructions) if count >= FEWEST_RESIZED else steps
            for steps in (pipeline.decode, pipeline.encode)
        )
        head = narrow_steps(decode, "takes")
        tail = len(encode) - narrow_steps(encode[::-1], "gives")
        return GroupFunction(
            name,
            whole=Lanes(len(values)),
            lanes=Lanes(count),
            chunks=tuple(Chunk(at, values[at : at + count]) for at in range(0, len(values), count)),
            head=decode[:head],
            decode=decode[head:],
            encode=encode[:tail],
            tail=encode[tail:],
        )
