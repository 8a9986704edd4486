"""A conversion as C functions, each of which converts a group of neighbouring items.

A group fills a vector on its narrower side, and so may need several registers on the way.
Each register's worth is a *chunk*. This module decides how a group is loaded and stored, and how
each chunk gets its values. templates/convert.c.j2 has a macro for each of those ways.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from codegen.describe.formula import Formula
from codegen.emit.tree.nodes import Convert, CopyRow, Statement, Way
from codegen.plan.tiles.casts import (
    Step,
    for_vectors,
    held_as,
    items_per_group,
    lanes_at_once,
    pipeline_of,
    rounding_steps,
    size_of,
)
from codegen.targets import InstructionSet

_ALSO_USES = {"from_half": "u32", "to_half": "u32", "round_to_odd": "u64", "fit_to_double": "u64"}
"""These steps of templates/casts.c.j2 have temporaries of a third type, which needs a typedef."""

_ON_BITS = {"off_ties", "nearest", "plus_half"}
"""The operations of templates/operations.c.j2 that need an integer type."""

Pattern = tuple[int, ...]
"""For each item of a group, where its values are in the tables."""


class LaneType(NamedTuple):
    """A vector type, such as f32x8."""

    kind: str
    bits: int
    lanes: int

    @classmethod
    def for_shuffle(cls, width: int, lanes: int) -> LaneType:
        """Floating types get better shuffle instructions, and a shuffle changes no bit."""
        bits = 8 * width // lanes
        return cls("f" if bits >= 32 else "u", bits, lanes)

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}x{self.lanes}"


@dataclass(frozen=True)
class Lanes:
    """Gives the C type for this many lanes of a kind such as "f32". One lane is plain C99."""

    count: int

    @property
    def is_vector(self) -> bool:
        return self.count > 1

    def __getitem__(self, kind: str) -> str:
        if self.is_vector:
            return f"{kind}x{self.count}"
        integer = f"{'u' if kind[0] == 'u' else ''}int{kind[1:]}_t"
        return {"f32": "float", "f64": "double"}.get(kind, integer)

    def bytes_of(self, kind: str) -> int:
        return self.count * size_of(kind)

    def type_of(self, kind: str) -> LaneType:
        return LaneType(kind[0], 8 * size_of(kind), self.count)


class Lookup(NamedTuple):
    """How one chunk reads a table: "one" entry, "consecutive" entries, or "listed" ones."""

    table: str
    way: str
    entries: Pattern

    @classmethod
    def of(cls, table: str, entries: Pattern) -> Lookup:
        is_run = entries == tuple(range(entries[0], entries[-1] + 1))
        way = "one" if len(set(entries)) == 1 else "consecutive" if is_run else "listed"
        return cls(table, way, entries)


class GroupFunction(NamedTuple):
    """The C function that converts one group.

    It takes the steps of `head`, which widen the whole group at once. Then each chunk goes through
    `decode`, the formula and `encode`. Last, the steps of `tail` narrow the whole group at once.
    """

    name: str
    whole: Lanes
    lanes: Lanes
    """The lanes of one chunk, where `whole` has those of the group."""
    chunks: list[list[Lookup]]
    head: tuple[Step, ...]
    decode: tuple[Step, ...]
    encode: tuple[Step, ...]
    tail: tuple[Step, ...]
    loading: str
    storing: str
    widens_by_lookups: bool
    """Whether NEON's table lookups stand in for `head`, which spreads 16 bytes over 4 vectors."""


class ConversionFunctions:
    """A function for each pattern of values in a tree, and the types that those functions use."""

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
        self.inputs = {"x": "src", "y": "dst"} if formula.reads_dst else {"x": "src"}
        numbers = formula.src, formula.dst, *[formula.work] * len(formula.stages)
        self.uses_floats = not all(number.is_integer for number in numbers)
        self.is_complex = "ix" in formula.parameters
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
        self.step_functions = [(v, step) for v, step in used if not step.is_inline]
        self.widths: set[int] = set()
        self.lane_types: set[LaneType] = set()
        self.shuffled: set[LaneType] = set()
        for function in functions:
            if function.lanes.is_vector:
                self._add_types(function)

    def name_of(self, lanes: Lanes, step: Step) -> str:
        """Name a step's function. Some steps may come twice in one cast, for different types."""
        may_repeat = step.name.startswith(("swap", "widen", "narrow"))
        return f"{self.prefix}{step.name}{lanes.count}{f'_{step.takes}' * may_repeat}"

    def _function(self, name: str, pattern: Pattern) -> GroupFunction:
        formula, pipeline = self.formula, self.pipeline
        count = lanes_at_once(formula, self.instructions, len(pattern))
        entries = tuple(at for at in pattern for _ in range(formula.src.parts))
        chunks = [
            [
                Lookup.of(table, entries[at : at + count] if table in formula.varying else (0,))
                for table in formula.values
            ]
            for at in range(0, len(entries), count)
        ]

        def narrow_steps(steps: Sequence[Step], end: str) -> tuple[Step, ...]:
            def is_narrow(step: Step) -> bool:
                is_integer = step.is_inline and "f" not in step.takes + step.gives
                return count > 1 and is_integer and size_of(getattr(step, end)) < pipeline.widest

            return tuple(takewhile(is_narrow, steps))

        def are_casts(steps: Sequence[Step], *kinds: str) -> bool:
            return [(step.name, step.gives) for step in steps] == [("cast", n) for n in kinds]

        decode, encode = (
            for_vectors(steps, count, self.instructions)
            for steps in (pipeline.decode, pipeline.encode)
        )
        head, tail = narrow_steps(decode, "takes"), narrow_steps(encode[::-1], "gives")[::-1]
        storing = plain = "vectors" if count > 1 else "scalars"
        if formula.dst.parts > formula.src.parts:
            storing = f"complex_{plain}"
        elif (count, len(chunks)) == (8, 2) and are_casts(tail, "u16", "u8"):
            storing = "low_bytes"  # gcc needs twice the instructions for those casts on AVX2.
        elif tail:
            storing = "narrowed"
        is_quartered = (count, len(chunks)) == (4, 4) and are_casts(head, "u16", "u32")
        return GroupFunction(
            name,
            Lanes(len(entries)),
            Lanes(count),
            chunks,
            head,
            decode[len(head) :],
            encode[: len(encode) - len(tail)],
            tail,
            loading="load_widened" if head else f"load_{plain}",
            storing=storing,
            widens_by_lookups=is_quartered and self.instructions.builtins == "arm",
        )

    def _add_types(self, f: GroupFunction) -> None:
        """Note the vector types that the function's C will name, and no others."""
        lanes, takes, gives = f.lanes, self.pipeline.takes, self.pipeline.gives
        tail = () if f.storing == "low_bytes" else f.tail
        at_once = {kind for step in f.head + tail for kind in (step.takes, step.gives)}
        by_chunk = {f.head[-1].gives if f.head else takes, *(step.takes for step in tail[:1])}
        for step in f.decode + f.encode + self.rounding * self.formula.reads_dst:
            by_chunk |= {step.takes, step.gives, _ALSO_USES.get(step.name, step.takes)}
            if lanes.count >= {"from_half": 8, "to_half": 16}.get(step.name, 2 * lanes.count):
                by_chunk.add("i16")  # x86's builtins for float16 take this type.
            if step.name == "swap_by_shuffle":
                self.shuffled.add(LaneType("u", 8, lanes.bytes_of(step.takes)))
        if self.operations.keys() & _ON_BITS:
            by_chunk.add(f"u{self.work[1:]}")
        if self.is_complex:
            self.shuffled.add(lanes.type_of(self.work))
        if f.storing == "complex_vectors":
            self.shuffled.add(lanes.type_of(gives))
        if f.storing == "low_bytes":
            self.shuffled |= {LaneType("u", 8, 32), LaneType("u", 32, 8)}
            self.widths.add(32)
        if any(lookup.way == "consecutive" for chunk in f.chunks for lookup in chunk):
            self.widths.add(lanes.bytes_of(self.work))
        self.widths.add((f.whole if f.head else lanes).bytes_of(takes))
        self.widths.add((f.whole if f.tail else lanes).bytes_of(gives))
        self.lane_types |= {*map(f.whole.type_of, at_once), *map(lanes.type_of, by_chunk)}
