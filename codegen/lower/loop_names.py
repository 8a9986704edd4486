"""Name a nest's loops after the axes that they walk, where the request names those."""

from __future__ import annotations

from dataclasses import replace

from codegen.describe.copy import Copy
from codegen.describe.digits import Addressing, Digit
from codegen.lower.geometry import Geometry, Side
from codegen.symbolic import Size, magnitude, typical


def with_axis_names(geometry: Geometry, request: Copy) -> Geometry:
    """Name merged axes like `h_w` and blocks like `c_by8`. A loop that fits no axis is numbered."""
    if not (letters := request.orders.axes.lower()):
        return geometry
    names: list[str] = []
    for loop in geometry.loops:
        sides = (request.dst, geometry.dst), (request.src, geometry.src)
        digits = next(filter(None, (_walked(*side, loop) for side in sides)), [])
        name = "_".join(dict.fromkeys(letters[digit.axis] for digit in digits[::-1]))
        if len(digits) == 1 and digits[0].weight > 1:
            name += f"_by{digits[0].weight}"
        names.append(name if name and name not in names else f"loop{loop}")
    return replace(geometry, names=tuple(names))


def _walked(addressing: Addressing, side: Side, loop: int) -> list[Digit]:
    """Return the digits that a loop goes through in one buffer, nearest first."""
    digits = {magnitude(d.stride): d for d in addressing.digits if d.extent != 1 and d.stride != 0}
    stride: Size = magnitude(side.strides[loop])
    span = typical(stride * side.extents[loop])
    if stride == side.lane and stride not in digits:  # One lane holds several items.
        stride = addressing.item_bytes
    walked: list[Digit] = []
    while side.is_in_memory and stride in digits and (not walked or typical(stride) < span):
        walked.append(digits.pop(stride))
        stride *= walked[-1].extent
    return walked
