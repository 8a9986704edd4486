"""An array's strides as a pattern, which all the crops of an image share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from codegen.symbolic import Input, Size, Variable, typical

LONG_AXIS = 16
"""A run-time extent is planned as if it were this long. Shorter ones are worth fixing."""

SMALL_PITCH = 32
"""Items up to so many bytes apart are loaded with their gaps, so their stride is worth fixing."""


SIZE_ARRAYS = "shape", "src_strides", "dst_strides"
"""The arguments that give a kernel what is left to run time, in the order of its `inputs`."""

LISTED_STRIDE = 2**40
"""One axis may have this source stride, which means that `src_offsets` has each step's place.

It is the axis of separate arrays. It must be short, and the others must span under half of this.
"""

SRC_OFFSETS = "src_offsets"
"""The argument that holds each separate array's offset from `src`, in bytes."""


class RunTimeStride(Input):
    """A stride that is an argument. It may be anything: negative, zero or tiny."""


class Step(NamedTuple):
    axis: int
    sign: int
    size: int | str | None
    """In bytes; or which entry of an argument has it; or `None` if it leaves no gap."""


Spacing: TypeAlias = tuple[Step, ...]
"""The axes that move in memory, nearest first."""


def spacing_of(
    extents: Sequence[int], strides: Sequence[int], item_bytes: int, inputs: list[int] | None
) -> Spacing:
    """With `inputs`, each long stride with a gap is left to run time, and is added to those."""
    steps, span = [], item_bytes
    for size, axis in sorted((abs(stride), axis) for axis, stride in enumerate(strides)):
        if size and extents[axis] > 1:
            given: int | str | None = None if size == span else size
            if given and inputs is not None and size > SMALL_PITCH:
                given = f"shape[{len(inputs)}]"
                inputs.append(size)
            steps.append(Step(axis, 1 if strides[axis] > 0 else -1, given))
            span = size * extents[axis]
    return tuple(steps)


def partial_spacing(strides: Sequence[int | None], item_bytes: int, side: str) -> Spacing:
    """Of a layout that leaves something to run time. Later axes are taken to be the nearer ones."""
    steps = [
        Step(axis, 1, f"{side}_strides[{axis}]")
        if stride is None
        else Step(axis, 1 if stride > 0 else -1, abs(stride))
        for axis, stride in enumerate(strides)
        if stride != 0
    ]
    return tuple(sorted(steps, key=lambda step: (step.size != item_bytes, -step.axis)))


def spaced_strides(
    spacing: Spacing, shape: Sequence[Size], item_bytes: int, side: str
) -> tuple[Size, ...]:
    strides: list[Size] = [0] * len(shape)
    span: Size = item_bytes
    for axis, sign, size in spacing:
        if isinstance(size, str):
            span = RunTimeStride(f"{side}_stride{axis}", Variable(size, 2 * typical(span)))
        elif size:
            span = size
        strides[axis] = sign * span
        span *= shape[axis]
    return tuple(strides)


def run_time_extent(axis: int) -> Input:
    return Input(f"n{axis}", Variable(f"shape[{axis}]", LONG_AXIS))


def size_arrays(inputs: Sequence[int]) -> dict[str, Sequence[int]]:
    """`shape` may be all of `inputs`. A kernel that takes strides has a third of them for each.

    A kernel for separate arrays takes no sizes, so its `inputs` are those arrays' offsets.
    """
    rank = len(inputs) // 3
    return {name: inputs[at * rank :] for at, name in enumerate(SIZE_ARRAYS)} | {
        SRC_OFFSETS: inputs
    }


def input_values(inputs: Sequence[int]) -> dict[str, int]:
    """By the name that each has in C."""
    arrays = size_arrays(inputs).items()
    return {f"{name}[{at}]": n for name, values in arrays for at, n in enumerate(values)}
