"""The key under which equal copies share one compiled kernel and one tuning record."""

from __future__ import annotations

from codegen.describe.copy import Copy
from codegen.lower.geometry import in_lanes
from codegen.lower.pieces import lower


def nest_key(request: Copy) -> str:
    """Return text that determines the kernel's C signature, its behaviour and its plans.

    The nests are counted in lanes, as the planner sees them, so four bytes that stay together
    equal one 4-byte item. Axis names, labels and the dtype of a plain copy play no part.
    """
    nests = [in_lanes(nest) for nest in lower(request) if nest.bytes != 0]
    # An empty copy has no nest, but its function still takes the formula's tables.
    return repr((request.size_arrays, request.formula, nests))
