"""A conversion as C functions, each of which converts a group of neighbouring items.

A group fills a vector on its narrower side, and so may need several registers on the way.
Each register's worth is a *chunk*. This module decides how a group is loaded and stored, and how
each chunk gets its values. templates/conversion.c.j2 has a macro for each of those ways.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from codegen.describe.formula import Formula
from codegen.emit.templates import render
from codegen.emit.tree.nodes import Convert, CopyRow, Statement
from codegen.plan.tiles import casts
from codegen.plan.tiles.casts import Step
from codegen.targets import InstructionSet

Pattern = tuple[int, ...]
"""For each item of a group, where its values are in the tables."""


@dataclass(frozen=True, order=True)
class LaneType:
    """A C type, which prints as its name: a vector such as f32x8 or, with one lane, plain C99."""

    kind: str
    bits: int
    lanes: int

    @classmethod
    def for_shuffle(cls, width: int, lanes: int) -> LaneType:
        """Floating types get better shuffle instructions, and a shuffle changes no bit."""
        bits = 8 * width // lanes
        return cls("f" if bits >= 32 else "u", bits, lanes)

    @property
    def bytes(self) -> int:
        return self.bits // 8 * self.lanes

    @property
    def item(self) -> str:
        """The C type of one lane."""
        if self.kind == "f":
            return "float" if self.bits == 32 else "double"
        return f"{'u' * (self.kind == 'u')}int{self.bits}_t"

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}x{self.lanes}" if self.lanes > 1 else self.item


@dataclass(frozen=True)
class Lanes:
    """Gives the type for this many lanes of a kind. Templates write `v["f32"]` as `v.f32`."""

    count: int

    def __getitem__(self, kind: str) -> LaneType:
        return LaneType(kind[0], int(kind[1:]), self.count)


class GroupFunction:
    """The C function that converts one group.

    It takes the steps of `head`, which widen the whole group at once. Then each chunk goes through
    `decode`, the formula and `encode`. Last, the steps of `tail` narrow the whole group at once.
    """

    def __init__(
        self, name: str, formula: Formula, instructions: InstructionSet, pattern: Pattern
    ) -> None:
        pipeline = casts.pipeline_of(formula)
        count = casts.lanes_at_once(formula, instructions, len(pattern))
        entries = tuple(at for at in pattern for _ in range(formula.src.parts))
        self.name, self.whole, self.lanes = name, Lanes(len(entries)), Lanes(count)
        self.chunks = [
            [
                _lookup(table, entries[at : at + count] if table in formula.varying else (0,))
                for table in formula.values
            ]
            for at in range(0, len(entries), count)
        ]

        def narrow_steps(steps: Sequence[Step], end: str) -> tuple[Step, ...]:
            def is_narrow(step: Step) -> bool:
                is_integer = count > 1 and step.is_inline and "f" not in step.takes + step.gives
                return is_integer and casts.size_of(getattr(step, end)) < pipeline.widest

            return tuple(takewhile(is_narrow, steps))

        def are_casts_of_16(steps: Sequence[Step], lanes: int, *kinds: str) -> bool:
            """Return whether the steps only cast 16 items, in chunks of `lanes`, to these kinds."""
            are_casts = [(step.name, step.gives) for step in steps] == [("cast", n) for n in kinds]
            return are_casts and count == lanes and len(entries) == 16

        decode = casts.for_vectors(pipeline.decode, count, instructions)
        encode = casts.for_vectors(pipeline.encode, count, instructions)
        self.head = head = narrow_steps(decode, "takes")
        self.tail = tail = narrow_steps(encode[::-1], "gives")[::-1]
        self.decode, self.encode = decode[len(head) :], encode[: len(encode) - len(tail)]

        plain = "vectors" if count > 1 else "scalars"
        self.loading, self.storing = "load_widened" if head else f"load_{plain}", f"store_{plain}"
        if formula.dst.parts > formula.src.parts:
            self.storing = f"store_complex_{plain}"
        elif are_casts_of_16(tail, 8, "u16", "u8"):
            self.storing = "store_low_bytes"  # On AVX2, gcc's casts take twice the instructions.
        elif tail and count < len(entries) and casts.size_of(tail[0].takes) < pipeline.widest:
            # Each chunk now fills half a register. gcc would join them through memory, and a wide
            # load from two narrow stores has to wait until both have reached the cache.
            self.storing, self.paired = "store_paired", Lanes(2 * count)
        elif tail:
            self.storing = "store_narrowed"
        # NEON's table lookups spread 16 bytes over 4 vectors in fewer instructions than casts do.
        is_quartered = are_casts_of_16(head, 4, "u16", "u32")
        self.widens_by_lookups = is_quartered and instructions.builtins == "arm"


class ConversionFunctions:
    """A function for each pattern of values in these statements. `source` is their C."""

    def __init__(
        self,
        formula: Formula,
        instructions: InstructionSet,
        statements: Sequence[Statement],
        prefix: str,
    ) -> None:
        self.formula = formula
        numbers = formula.src, formula.dst, *[formula.work] * len(formula.stages)
        self.uses_floats = not all(number.is_integer for number in numbers)
        patterns = [statement.pattern for statement in statements if isinstance(statement, Convert)]
        row_group: Pattern = ()
        if any(isinstance(s, CopyRow) and s.way == "convert_row" for s in statements):
            row_group = (0,) * casts.items_per_group(formula, instructions, instructions.widths[0])
            patterns += [row_group, (0,)]
        self.functions: dict[Pattern, GroupFunction] = {}
        for pattern in dict.fromkeys(patterns):
            alike = sum(len(other) == len(pattern) for other in self.functions)
            name = f"{prefix}convert{len(pattern)}{f'_{alike + 1}' if alike else ''}"
            self.functions[pattern] = GroupFunction(name, formula, instructions, pattern)
        functions = self.functions.values()
        self.lane_counts = list(dict.fromkeys(function.lanes for function in functions))

        def name_of(lanes: Lanes, step: Step) -> str:
            """Name a step's function. Some steps come twice in one cast, for different types."""
            may_repeat = step.name.startswith(("swap", "widen", "narrow"))
            return f"{prefix}{step.name}{lanes.count}{f'_{step.takes}' * may_repeat}"

        self.source = render(
            "conversion.c.j2",
            **vars(self),
            instructions=instructions,
            prefix=prefix,
            pipeline=casts.pipeline_of(formula),
            rounding=casts.rounding_steps(formula),
            work=casts.held_as(formula.work),
            inputs={"x": "src", "y": "dst"} if formula.reads_dst else {"x": "src"},
            is_complex="ix" in formula.parameters,
            steps=dict.fromkeys((f.lanes, step) for f in functions for step in f.decode + f.encode),
            name_of=name_of,
            row_group=row_group,
        )


def _lookup(table: str, entries: Pattern) -> tuple[str, str, Pattern]:
    """Return the macro with which a chunk reads these entries of a table, and its arguments."""
    if len(set(entries)) == 1:
        return "one_value", table, entries
    is_run = entries == tuple(range(entries[0], entries[-1] + 1))
    return "consecutive_values" if is_run else "listed_values", table, entries
