"""Render: print a plan as C. Everything was decided before; this only names and formats."""

from __future__ import annotations

from codegen.describe import Transpose
from codegen.plan import Plan
from codegen.plan.explain import summary
from codegen.render.templates import constants, render, sizes_in
from codegen.render.tile import VectorHelpers, tile_function
from codegen.symbolic import FUNCTIONS

DEFAULT_NAME = "transpose"


def render_transpose(request: Transpose, plan: Plan, name: str = DEFAULT_NAME) -> str:
    schedules = [choice.schedule for choice in plan.choices]
    tiles = [tile_function(plan.geometry, schedule) for schedule in schedules]
    formulas = [*sizes_in(plan.choices), *(constant.value for constant in constants(plan.choices))]
    return render(
        "transpose.c.j2",
        name=name,
        request=request,
        plan=plan,
        target=plan.target,
        summary=summary(plan),
        tiles=tiles,
        helpers=VectorHelpers.of([tile for tile in tiles if tile]),
        streams=any(schedule.method.streams for schedule in schedules),
        prefetches=any(schedule.lookahead for schedule in schedules),
        operations={call for call in FUNCTIONS if any(f"{call}(" in str(f) for f in formulas)},
    )
