"""The extents and strides that a kernel leaves to run time, and the arrays that carry them to C."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from codegen.symbolic import Input, Size, Variable, typical

LONG_AXIS = 16
"""Tiles are chosen as if a run-time extent were this long. A shorter axis is worth fixing."""

SMALL_PITCH = 32
"""Items at most this many bytes apart are loaded with their gaps, if their stride is fixed."""

LISTED_STRIDE = 2**40
"""This source stride marks an axis that counts separate arrays, as in `stack`.

The place of each array is then looked up in `src_offsets`. The axis must be short and run forwards
in the destination, and the other axes must span less than half of this stride.
"""


class Sizes(NamedTuple):
    """What a call passes to a kernel's C, by parameter name. All but `shape` are in bytes."""

    shape: Sequence[int] | None = None
    src_strides: Sequence[int] | None = None
    dst_strides: Sequence[int] | None = None
    src_offsets: Sequence[int] | None = None

    @property
    def entries(self) -> dict[str, int]:
        """All the values, each by the expression that reads it in C, such as `shape[2]`."""
        arrays = self._asdict().items()
        return {f"{name}[{at}]": n for name, array in arrays for at, n in enumerate(array or ())}


NO_SIZES = Sizes()


class RunTimeStride(Input):
    """A stride that is an argument. It may be anything: negative, zero or tiny."""


def run_time_extent(axis: int) -> Input:
    return Input(f"n{axis}", Variable(f"shape[{axis}]", LONG_AXIS))


def run_time_stride(side: str, axis: int, inner_span: Size) -> RunTimeStride:
    """Return a stride that is an argument, given the span of the axes that should lie inside it.

    Loops are sorted by their typical strides, so this one's is larger than that span.
    """
    argument = Variable(f"{side}_strides[{axis}]", 2 * abs(typical(inner_span)))
    return RunTimeStride(f"{side}_stride{axis}", argument)
