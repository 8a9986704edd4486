"""Name a nest's loops after the axes that they walk, where the request names those."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.describe.addressing import Addressing, Digit
from codegen.describe.copy import Copy
from codegen.emit.tree.nodes import Body, Function
from codegen.lower.geometry import Geometry, Side, loop_name
from codegen.plan.strategies.plan import Plan
from codegen.symbolic import Size, magnitude, typical

LETTERS = 26
"""Further loops do not go by one letter."""


def axis_names(module: Body, request: Copy, plans: Sequence[Plan]) -> dict[str, dict[str, str]]:
    """For each strategy's function, what stands for each loop's letter."""
    functions = (s.name for s in module if isinstance(s, Function) and s.role == "strategy")
    geometries = (plan.geometry for plan in plans for _ in plan.choices)
    return {
        function: _names(request, geometry)
        for function, geometry in zip(functions, geometries)
        if request.orders.axes and len(geometry.loops) <= LETTERS
    }


def _names(request: Copy, geometry: Geometry) -> dict[str, str]:
    """Merged axes are `h_w`, and blocks of 8 channels `c_by8`. What is no axis has a number."""
    names: dict[str, str] = {}
    for loop in geometry.loops:
        sides = (request.dst, geometry.dst), (request.src, geometry.src)
        digits = next(filter(None, (_walked(*side, loop) for side in sides)), [])
        name = "_".join(dict.fromkeys(request.orders.axes[d.axis].lower() for d in digits[::-1]))
        if len(digits) == 1 and digits[0].weight > 1:
            name += f"_by{digits[0].weight}"
        names[loop_name(loop)] = name if name and name not in names.values() else f"loop{loop}"
    return names


def _walked(addressing: Addressing, side: Side, loop: int) -> list[Digit]:
    """The digits that a loop goes through in one buffer, nearest first."""
    digits = {magnitude(d.stride): d for d in addressing.digits if d.extent != 1 and d.stride != 0}
    stride: Size = magnitude(side.strides[loop])
    span = typical(stride * side.extents[loop])
    if stride == side.lane and stride not in digits:  # a lane of several items
        stride = addressing.item_bytes
    walked: list[Digit] = []
    while side.is_in_memory and stride in digits and (not walked or typical(stride) < span):
        walked.append(digits.pop(stride))
        stride *= walked[-1].extent
    return walked
