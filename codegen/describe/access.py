"""Describe the C functions that find, read and write the items of a layout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.describe.digits import Addressing, logical_order
from codegen.describe.layout import (
    Layout,
    addressing_of,
    checked_layout,
    fixed_addressing,
    label,
    left_to_run_time,
    order_of,
)
from codegen.symbolic import Variable, typical


@dataclass(frozen=True)
class Access:
    """All that determines the C of a layout's access functions."""

    addressing: Addressing
    dtype: np.dtype[Any]
    axes: str | None
    label: str
    size_arrays: tuple[str, ...]
    """The names of the arrays that carry run-time sizes. Each function takes them last."""
    has_inverse: bool = True


def describe_access(layout: Layout) -> Access:
    addressing = addressing_of(checked_layout(layout))
    return Access(addressing, layout.dtype, layout.axes, label(layout), left_to_run_time(layout))


def describe_shared_access(layout: Layout) -> tuple[Access, list[tuple[int, ...]]]:
    """Describe functions that serve every layout with the rank, blocks and item size of this one.

    Also return the `shape`, `strides` and `base` arguments that make them serve `layout`. There is
    a stride for each digit, so a blocked axis has several.
    """
    own = fixed_addressing(layout)
    digits = [own.digits[position] for position in logical_order(order_of(layout))]
    shared = Addressing(
        own.item_bytes,
        tuple(Variable(f"shape[{axis}]") for axis in range(layout.rank)),
        tuple(d._replace(extent=0, stride=Variable(f"strides[{n}]")) for n, d in enumerate(digits)),
        Variable("base[0]"),
    )
    raw, text = np.dtype((np.void, own.item_bytes)), f"Any view of rank {layout.rank}"
    request = Access(shared, raw, None, text, ("shape", "strides", "base"), has_inverse=False)
    sizes = own.shape, [digit.stride for digit in digits], [own.base]
    return request, [tuple(map(typical, array)) for array in sizes]
