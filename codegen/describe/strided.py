"""A copy between two actual arrays, as plain values that are quick to put together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from codegen.describe.converter import Follow
from codegen.describe.copy import Copy, with_strides
from codegen.describe.formula import Formula
from codegen.describe.order import Orders, permuting


class StridedCopy(NamedTuple):
    dtype: np.dtype[Any]
    """The source's."""
    shape: tuple[int, ...]
    """In items, without padding."""
    src_strides: tuple[int, ...]
    dst_strides: tuple[int, ...]
    formula: Formula | None = None
    follows: tuple[Follow, ...] = ()
    orders: Orders | None = None
    """Which axis each stride belongs to. Without them, both arrays have the axes of `shape`."""
    is_listed: bool = False
    """Whether the first axis counts separate arrays, whose offsets come with each call."""

    @property
    def request(self) -> Copy:
        orders = self.orders or permuting(tuple(range(len(self.shape))))
        dense = Copy(self.dtype, self.shape, orders, self.formula, self.follows)
        request, _ = with_strides(dense, self.shape, self.src_strides, self.dst_strides)
        return replace(request, is_listed=True) if self.is_listed else request
