"""The C for a layout's offset, read and write functions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.describe.access import Access
from codegen.describe.origin import UNKNOWN, Origin
from codegen.emit.templates import render
from codegen.lower.inverse import Division, plan_inverse
from codegen.symbolic import Size, Variable, symbols, total

ROWS_AHEAD = 32
"""How far ahead rows of indices are prefetched: about the time that memory takes to answer."""

ROWS_AT_ONCE = 256
"""A gather prefetches this many items, then copies them. Their lines fit the first-level cache."""

CACHED_INDICES = 1024 * 1024
"""A result of more entries than this, at 8 bytes each, is past the cache."""

STREAMS = 4
"""Hardware prefetchers run ahead of several streams at once, and give up on many."""


@dataclass(frozen=True)
class NamedDivision:
    name: Variable
    division: Division

    @property
    def position(self) -> Size:
        """What the digit adds to its axis's index."""
        digit = self.division.digit
        return (
            digit.extent - 1 - self.name if self.division.is_flipped else self.name
        ) * digit.weight


def render_access(
    request: Access,
    name: str,
    template: str = "access.c.j2",
    has_header: bool = False,
    origin: Origin = UNKNOWN,
    is_small: bool = False,
    **more: object,
) -> str:
    """With `has_header`, the C file leaves the unchecked functions to its header.

    With `is_small`, batches are plain loops.
    """
    addressing = request.addressing
    letters = (request.axes or "").lower() or [f"i{n}" for n in range(len(addressing.shape))]
    axes = [Variable(letter) for letter in letters]
    blocked = {digit.axis for digit in addressing.digits if digit.block}
    divisions = []
    is_planned = request.has_inverse and "strides" not in request.size_arrays
    inverse = plan_inverse(addressing) if is_planned else None
    for division in inverse.divisions if inverse else ():
        digit = division.digit
        suffix = f"_by{digit.weight}" if digit.axis in blocked else ""
        divisions.append(NamedDivision(Variable(f"{axes[digit.axis]}{suffix}"), division))

    offset = addressing.offset(axes)
    used = set(symbols([offset]))
    unused = [str(axis) for axis in axes if axis not in used]
    unused += (n for n in request.size_arrays if not any(s.name.startswith(f"{n}[") for s in used))
    return render(
        template,
        name=name,
        request=request,
        addressing=addressing,
        axes=axes,
        offset=offset,
        unused=unused,
        blocked=blocked,
        inverse=inverse,
        divisions=divisions,
        index=[
            total(named.position for named in divisions if named.division.digit.axis == axis)
            for axis in range(len(axes))
        ],
        c_type=_c_type(request.dtype),
        has_header=has_header,
        origin=origin,
        is_small=is_small,
        tuning={
            "ahead": ROWS_AHEAD,
            "batch": ROWS_AT_ONCE,
            "cached": CACHED_INDICES,
            "streams": STREAMS,
        },
        **more,
    )


def _c_type(dtype: np.dtype[Any]) -> str | None:
    """float16 is given as its bits. `None` is for what C has no type for."""
    bits = 8 * dtype.itemsize
    if not dtype.isnative or dtype.kind not in "biufmM" or bits > 64:
        return None
    if dtype.kind == "f" and bits >= 32:
        return "float" if bits == 32 else "double"
    return f"int{bits}_t" if dtype.kind in "imM" else f"uint{bits}_t"
