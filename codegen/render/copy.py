"""The C for a transpose or a relayout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from codegen.describe.relayout import Relayout
from codegen.describe.transpose import Transpose
from codegen.plan.choices import Choice, Plan
from codegen.plan.conditions import DST_ALIGNMENT, AtLeast
from codegen.plan.explain import summary
from codegen.render.convert import ConversionFunctions
from codegen.render.helpers import helpers_in
from codegen.render.signature import Signature, Tables
from codegen.render.templates import constants, render, sizes_in
from codegen.render.tile import TileFunction, tile_function
from codegen.symbolic import symbols
from codegen.targets import Target


@dataclass(frozen=True)
class Branch:
    """One schedule of one nest. Its functions' names end in `suffix`."""

    choice: Choice
    tile: TileFunction | None
    tables: Tables
    """Those that its nest uses."""
    source: str
    suffix: str
    conditions: tuple[AtLeast, ...]
    """Empty for a nest's last branch, which is taken untested."""

    @property
    def reads_zeros(self) -> bool:
        runs = self.tile.runs if self.tile else []
        return self.source == "zeros" or any(run.offset is None for run in runs)

    @property
    def tests_alignment(self) -> bool:
        return DST_ALIGNMENT in symbols(sizes_in(self.conditions))

    @property
    def tile_tables(self) -> Tables:
        return Tables() if self.choice.schedule.converts_rows else self.tables


def render_copy(
    request: Transpose | Relayout, plans: Sequence[Plan], target: Target, signature: Signature
) -> str:
    choices = [choice for plan in plans for choice in plan.choices]
    suffixes = (f"_{number}" if len(choices) > 1 else "" for number in count(1))
    nests = [
        [
            Branch(
                choice,
                tile_function(plan.geometry, choice.schedule, target),
                signature.tables if plan.nest.formula else Tables(),
                "zeros" if plan.nest.is_zeros and plan.nest.formula else "src",
                next(suffixes),
                () if choice is plan.choices[-1] else choice.conditions,
            )
            for choice in plan.choices
        ]
        for plan in plans
    ]
    branches = [branch for nest in nests for branch in nest]
    conversions = None
    if request.formula and plans:
        runs = [run for branch in branches if branch.tile for run in branch.tile.runs]
        converts_rows = any(choice.schedule.converts_rows for choice in choices)
        conversions = ConversionFunctions(request.formula, target, runs, converts_rows)
    functions = render(
        "functions.c.j2",
        signature=signature,
        conversions=conversions,
        branches=branches,
        nests=nests,
        open_extents=constants([plan.nest.bytes for plan in plans]),
    )
    return render(
        "copy.c.j2",
        request=request,
        target=target,
        signature=signature,
        summary=summary(plans),
        is_deep=request.is_fixed and any(choice.schedule.is_deep for choice in choices),
        helpers=helpers_in(functions),
        functions=functions,
    )
