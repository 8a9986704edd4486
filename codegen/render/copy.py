"""The C for a transpose or a relayout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from codegen.describe.relayout import Relayout
from codegen.describe.transpose import Transpose
from codegen.plan import Choice, Plan
from codegen.plan.explain import summary
from codegen.plan.methods import DST_ALIGNMENT
from codegen.render.templates import constants, render, sizes_in
from codegen.render.tile import TileFunction, VectorHelpers, tile_function
from codegen.symbolic import FUNCTIONS
from codegen.targets import Target


@dataclass(frozen=True)
class Branch:
    """One schedule of one nest. Its functions' names end in `suffix`."""

    choice: Choice
    tile: TileFunction | None
    suffix: str


def render_copy(
    request: Transpose | Relayout, plans: Sequence[Plan], target: Target, name: str
) -> str:
    choices = [choice for plan in plans for choice in plan.choices]
    suffixes = (f"_{number}" if len(choices) > 1 else "" for number in count(1))
    nests = [
        [Branch(c, tile_function(plan.geometry, c.schedule), next(suffixes)) for c in plan.choices]
        for plan in plans
    ]
    formulas = [*sizes_in(choices), *(constant.value for constant in constants(choices))]
    return render(
        "copy.c.j2",
        name=name,
        request=request,
        target=target,
        summary=summary(plans),
        nests=nests,
        open_extents=constants([plan.nest.bytes for plan in plans]),
        conditions=[choice.conditions for choice in choices],
        helpers=VectorHelpers.of([branch.tile for nest in nests for branch in nest if branch.tile]),
        streams=any(choice.schedule.method.streams for choice in choices),
        prefetches=any(choice.schedule.lookahead for choice in choices),
        tests_alignment=DST_ALIGNMENT in formulas,
        is_deep=request.is_fixed and any(choice.schedule.is_deep for choice in choices),
        operations={call for call in FUNCTIONS if any(f"{call}(" in str(f) for f in formulas)},
    )
