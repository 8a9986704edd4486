"""Add special cases for the likely values of run-time sizes.

Vector code must know which items are neighbours, and how long a short axis is. A run-time stride
is usually that of contiguous items, and an axis named C usually has 3 or 4 channels. So a kernel
tests these guesses, and has nests for each of them as well as for the general case.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from codegen.describe.copy import Copy
from codegen.describe.sizes import LONG_AXIS, RunTimeStride
from codegen.symbolic import Derived, Operation, Size, Variable, magnitude, typical

CHANNELS = 3, 4
"""The channel counts of RGB and RGBA. A tile that is made for long axes does not fit so few."""


class Case(NamedTuple):
    """A request with some sizes filled in, and the run-time tests that they are right."""

    request: Copy
    conditions: tuple[Size, ...] = ()


def cases(request: Copy) -> list[Case]:
    """Return cases of which exactly one applies to any call. The first is the most likely."""
    images = list(_with_channels(request))
    no_image = tuple(_negated(*image.conditions) for image in images)
    usual, tests = _without_small_gaps(request)
    if not tests:
        return [Case(request, no_image), *images]
    is_contiguous = Derived("is_contiguous", Operation("&&", tests))
    otherwise = Case(request, (_negated(is_contiguous),))
    return [Case(usual, (is_contiguous, *no_image)), *images, otherwise]


def _negated(test: Size) -> Size:
    return Operation("==", (test, 0))


def _with_channels(request: Copy) -> Iterator[Case]:
    """Yield a case for each usual count of channels, if they are innermost on either side."""
    axis, shape = request.channels, request.fixed_shape
    if axis is None or axis in request.orders.blocked:
        return
    moving = ([d for d in side.digits if d.stride != 0] for side in (request.src, request.dst))
    if any(min(ds, key=lambda d: abs(typical(d.stride))).axis == axis for ds in moving if ds):
        for count in CHANNELS:
            fixed = replace(request, fixed_shape=(*shape[:axis], count, *shape[axis + 1 :]))
            guessed, tests = _without_small_gaps(fixed)
            tests = Operation("==", (Variable(f"shape[{axis}]"), count)), *tests
            yield Case(guessed, (Derived(f"has_{count}_channels", Operation("&&", tests)),))


def _without_small_gaps(request: Copy) -> Case:
    """Guess that a run-time stride continues the short run, or the single item, inside it."""
    guessed = [list(side or ()) for side in request.strides]
    tests: list[Size] = []
    for strides, side in zip(guessed, (request.src, request.dst)):
        span: Size = side.item_bytes
        for axis in sorted(range(len(strides)), key=lambda n: abs(typical(strides[n]))):
            stride, extent = strides[axis], side.digits[axis].extent
            if not isinstance(span, int) or span >= LONG_AXIS * side.item_bytes:
                break
            if isinstance(stride, RunTimeStride) and extent != 1:
                tests.append(Operation("==", (stride.value, span)))
                strides[axis] = span
            if stride != 0 and extent != 1:
                span = magnitude(strides[axis]) * extent
    src, dst = (tuple(strides) or None for strides in guessed)
    return Case(replace(request, strides=(src, dst)), tuple(tests))
