"""The plans that take the least code: a lane or a row at a time, whatever the arrays' size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from codegen.lower.geometry import Geometry
from codegen.lower.nest import Nest, zeros_apart
from codegen.plan.sketch import Sketch
from codegen.plan.strategies.kinds import Direct, Rows, Strategy, Zeros
from codegen.plan.strategies.plan import Choice, Plan
from codegen.plan.tiles.scalar_tiles import scalar_tiles, single_lane
from codegen.targets import TARGETS


def smallest_plans(nests: Sequence[Nest]) -> Iterator[Plan]:
    for nest in nests:
        if nest.bytes == 0:
            continue
        geometry = Geometry.of(nest)
        if not any(scalar_tiles(geometry)):
            yield from smallest_plans(zeros_apart(nest))
        else:
            sketch = Sketch(geometry, TARGETS["portable"], single_lane(geometry), _kind(geometry))
            yield Plan((Choice(sketch.strategy()),))


def _kind(geometry: Geometry) -> type[Strategy]:
    if geometry.formula:
        return Direct
    if not geometry.src.is_in_memory:
        return Zeros
    return Direct if geometry.common_run == geometry.lane else Rows
