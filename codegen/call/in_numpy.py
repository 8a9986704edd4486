"""A relayout as numpy does it, for arrays too small to be worth a compile."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from codegen.call.arrays import Array, opaque
from codegen.describe.addressing import Addressing
from codegen.symbolic import typical


def relayout_in_numpy(src: Array, source: Addressing, dst: Array, destination: Addressing) -> None:
    """Each array has the shape of its storage."""
    data: Any = (*(slice(typical(size)) for size in source.shape), ...)
    items = opaque(src).transpose(source.logical_order).reshape(_padded_shape(source))[data]
    if (shape := _padded_shape(destination)) != items.shape:
        items, unpadded = np.zeros(shape, items.dtype), items
        items[data] = unpadded
    digits = opaque(dst).transpose(destination.logical_order)
    np.copyto(digits, items.reshape(digits.shape))


def _padded_shape(addressing: Addressing) -> tuple[int, ...]:
    return tuple(
        prod(typical(digit.extent) for digit in addressing.digits if digit.axis == axis)
        for axis in range(len(addressing.shape))
    )
