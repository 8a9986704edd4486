"""The offset, read and write functions of a layout."""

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
    addressing: Addressing
    dtype: np.dtype[Any]
    axes: str | None
    label: str
    size_arrays: tuple[str, ...]
    """The arguments that end each function: `shape`, `strides`, both or neither."""
    has_inverse: bool = True


def describe_access(layout: Layout) -> Access:
    addressing = addressing_of(checked_layout(layout))
    return Access(addressing, layout.dtype, layout.axes, label(layout), left_to_run_time(layout))


def describe_run_time_access(layout: Layout) -> tuple[Access, tuple[int, ...]]:
    """Functions for all layouts of this rank, blocks and item size; and their `shape` argument.

    It holds the extents, then the strides, then the base.
    """
    own = fixed_addressing(layout)
    digits = [own.digits[position] for position in logical_order(order_of(layout))]
    values = (*own.shape, *(digit.stride for digit in digits), own.base)
    inputs = (Variable(f"shape[{position}]") for position in range(len(values)))
    general = Addressing(
        own.item_bytes,
        shape=tuple(next(inputs) for _ in own.shape),
        digits=tuple(digit._replace(extent=digit.block, stride=next(inputs)) for digit in digits),
        base=next(inputs),
    )
    raw = np.dtype((np.void, own.item_bytes))
    text = f"A view of rank {layout.rank}, whose strides and base follow its extents in shape"
    return Access(general, raw, None, text, ("shape",), has_inverse=False), tuple(
        map(typical, values)
    )
