"""A conversion as C sees it: functions that each convert a run of neighbouring items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from codegen.describe.formula import Formula
from codegen.plan.casts import (
    INLINE_STEPS,
    Step,
    held_as,
    items_per_run,
    lanes_at_once,
    pipeline_of,
    rounding_steps,
    size_of,
)
from codegen.render.signature import Tables
from codegen.render.templates import render
from codegen.render.tile import Run
from codegen.targets import Target

Pattern = tuple[int, ...]
"""For each item of a run, where its values are in the tables."""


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
    """One register's worth of a run."""

    first: int
    values: Pattern

    @property
    def is_uniform(self) -> bool:
        return len(set(self.values)) == 1

    @property
    def is_consecutive(self) -> bool:
        return self.values == tuple(range(self.values[0], self.values[-1] + 1))


@dataclass(frozen=True)
class RunFunction:
    """`head` widens all its lanes at once and `tail` narrows them; the rest goes by chunks."""

    name: str
    whole: Lanes
    lanes: Lanes
    chunks: tuple[Chunk, ...]
    head: tuple[Step, ...]
    decode: tuple[Step, ...]
    encode: tuple[Step, ...]
    tail: tuple[Step, ...]

    # Two forms for 32-byte vectors, where gcc needs twice the instructions for the plain ones.

    @property
    def widens_by_lanes(self) -> bool:
        last = [(step.name, size_of(step.takes), size_of(step.gives)) for step in self.head[-1:]]
        return self.lanes.count == 8 and last == [("cast", 2, 4)]

    @property
    def narrows_by_shuffles(self) -> bool:
        steps = [(step.name, step.gives) for step in self.tail]
        is_two_registers = (self.lanes.count, self.whole.count) == (8, 16)
        return is_two_registers and steps == [("cast", "u16"), ("cast", "u8")]


class ConversionFunctions:
    """Those of one file: one for each pattern of values among its tiles' runs."""

    def __init__(
        self, formula: Formula, target: Target, runs: Sequence[Run], converts_rows: bool
    ) -> None:
        self.formula, self.target = formula, target
        self._functions: dict[Pattern, RunFunction] = {}
        self._row: tuple[int, str, str] | None = None
        for run in runs:
            self.name_for(run.pattern)
        if converts_rows:
            items = items_per_run(formula, target, target.widths[0])
            self._row = items * formula.dst.size, self.name_for((0,) * items), self.name_for((0,))

    def name_for(self, pattern: Pattern) -> str:
        if pattern not in self._functions:
            alike = sum(len(other) == len(pattern) for other in self._functions)
            name = f"convert{len(pattern)}{f'_{alike + 1}' if alike else ''}"
            self._functions[pattern] = self._function(name, pattern)
        return self._functions[pattern].name

    def source(self, tables: Tables, reads_zeros: bool) -> str:
        functions = self._functions.values()
        used = {(f.lanes, step): None for f in functions for step in f.decode + f.encode}
        return render(
            "convert.c.j2",
            formula=self.formula,
            target=self.target,
            tables=tables,
            pipeline=pipeline_of(self.formula),
            rounding=rounding_steps(self.formula),
            work=held_as(self.formula.work),
            functions=functions,
            lane_counts=dict.fromkeys(function.lanes for function in functions),
            functions_of_steps=[(v, step) for v, step in used if step.name not in INLINE_STEPS],
            row=self._row,
            zero_bytes=reads_zeros * max(map(len, self._functions)) * self.formula.src.size,
            size_of=size_of,
        )

    def _function(self, name: str, pattern: Pattern) -> RunFunction:
        pipeline = pipeline_of(self.formula)
        count = lanes_at_once(self.formula, self.target, len(pattern))
        values = tuple(at for at in pattern for _ in range(self.formula.src.parts))

        def narrow_steps(steps: Sequence[Step], end: str) -> int:
            def is_narrow(step: Step) -> bool:
                is_integer = step.name in INLINE_STEPS and "f" not in step.takes + step.gives
                return count > 1 and is_integer and size_of(getattr(step, end)) < pipeline.widest

            return len(list(takewhile(is_narrow, steps)))

        head = narrow_steps(pipeline.decode, "takes")
        tail = len(pipeline.encode) - narrow_steps(pipeline.encode[::-1], "gives")
        return RunFunction(
            name,
            whole=Lanes(len(values)),
            lanes=Lanes(count),
            chunks=tuple(Chunk(at, values[at : at + count]) for at in range(0, len(values), count)),
            head=pipeline.decode[:head],
            decode=pipeline.decode[head:],
            encode=pipeline.encode[:tail],
            tail=pipeline.encode[tail:],
        )
