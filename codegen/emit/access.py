"""Work out the expressions in a layout's access functions, for the templates to print.

All of those functions are written on top of `NAME_view`. That struct holds the buffer and every
size that is known only at run time, so a loop over a view keeps them in registers. Sizes behind a
pointer would be loaded again after each store, since the store might have changed them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from codegen.describe.access import Access
from codegen.describe.digits import Addressing, Digit, block_of
from codegen.describe.origin import UNKNOWN, Origin
from codegen.emit.lines import fitted
from codegen.emit.templates import render
from codegen.lower.inverse import plan_divisions
from codegen.symbolic import Size, Variable, coefficient, magnitude, symbols

ROWS_AHEAD = 32
"""Indices are prefetched this many rows ahead, which covers the latency of memory."""

ROWS_AT_ONCE = 256
"""A gather prefetches this many items and then copies them. Their lines fit the L1 cache."""

CACHED_INDICES = 1024 * 1024
"""A result with more 8-byte entries than this does not fit the cache, so it bypasses it."""

STREAMS = 4
"""Indices are read at this many places at once, because hardware prefetchers follow several."""

TYPED = "float32", "float64", "int16", "uint16", "int32", "uint32"
"""`_get` and `_set` reach these items through an unaligned pointer of their own type.

With memcpy, a store might change any variable, which keeps loops from being vectorised, and gcc
moves floats through integer registers. Other items use memcpy. They gain nothing from a type, or
programs may hold them as another one: `long long` for `int64_t`, or `_Float16` for its bits.
"""


class ViewStruct(NamedTuple):
    """The C view, and the expressions that use it."""

    fields: dict[str, Size]
    """How each field is computed from the size arrays."""
    extents: dict[Variable, Size]
    offset: Size
    unused: list[Size]
    """The parameters that the offset does not depend on. Compilers would warn of them."""


class Inverse(NamedTuple):
    """How to find the index for an offset by division."""

    integer_type: str
    """Unsigned 32-bit division is cheaper, where the offsets allow it."""
    may_be_zero: list[Size]
    """The extents that are known only at run time. If one is 0, a divisor may be too."""
    lowest: Size
    highest: Size
    divisors: dict[Variable, Size]
    """For each digit, from the largest stride down."""
    positions: list[Size]
    limits: list[tuple[Size, Size]]
    """Pairs of a value and its bound. At or past it, the offset lies in a gap or in padding."""
    is_exact: bool
    """If not, an offset that division fails on is searched for."""


def render_access(
    request: Access,
    name: str,
    template: str = "access.c.j2",
    has_header: bool = False,
    origin: Origin = UNKNOWN,
    is_small: bool = False,
    **more: object,
) -> str:
    """Render one of the access templates.

    With `has_header`, the C file leaves the view and the unchecked functions to its header. With
    `is_small`, batches are plain loops.
    """
    addressing, rank = request.addressing, len(request.addressing.shape)
    axes = list(map(Variable, (request.axes or "").lower() or (f"i{n}" for n in range(rank))))
    # Run-time strides may come in any order, so only a search can invert them.
    is_divisible = "strides" not in request.size_arrays and 0 not in addressing.shape
    inverse = _inverse(addressing, axes) if is_divisible else None
    source = render(
        template,
        name=name,
        request=request,
        addressing=addressing,
        axes=axes,
        sizes=list(request.size_arrays),
        view=_view_struct(addressing, axes),
        inverse=inverse,
        searches=not (inverse and inverse.is_exact),
        c_type=_c_type(request.dtype),
        is_typed=request.dtype in TYPED,
        has_header=has_header,
        origin=origin,
        is_small=is_small,
        rows_ahead=ROWS_AHEAD,
        rows_at_once=ROWS_AT_ONCE,
        cached_rows=CACHED_INDICES // max(rank, 1),
        streams=STREAMS,
        **more,
    )
    return fitted(source)


def _view_struct(addressing: Addressing, axes: Sequence[Variable]) -> ViewStruct:
    fields: dict[str, Size] = {}

    def field(name: str, size: Size) -> Size:
        if isinstance(size, int):
            return size
        fields[name] = size
        return Variable(f"view.{name}")

    # Compilers warn that an unsigned index is never below a literal 0, so 0 becomes a field too.
    extents = {a: field(f"{a}_extent", n or Variable("0")) for a, n in zip(axes, addressing.shape)}
    digits = tuple(
        digit._replace(stride=field(f"{_name(digit, addressing, axes)}_stride", digit.stride))
        for digit in addressing.digits
        if digit.block != 1  # Such a digit is always 0.
    )
    offset = replace(addressing, digits=digits, base=field("base", addressing.base)).offset(axes)
    return ViewStruct(fields, extents, offset, [a for a in axes if a not in symbols([offset])])


def _inverse(addressing: Addressing, axes: Sequence[Variable]) -> Inverse:
    digits, reach, is_exact = plan_divisions(addressing)
    divisors, limits = {}, list[tuple[Size, Size]]()
    index: list[Size] = [0] * len(axes)
    for digit in digits:
        steps = Variable(_name(digit, addressing, axes))
        divisors[steps] = magnitude(digit.stride)
        limits.append((steps, digit.extent))
        is_flipped = coefficient(digit.stride) < 0
        index[digit.axis] += (digit.extent - 1 - steps if is_flipped else steps) * digit.weight
    padded = (axis for axis in range(len(axes)) if block_of(addressing.digits, axis) > 1)
    limits += ((Variable(f"index[{axis}]"), addressing.shape[axis]) for axis in padded)
    return Inverse(
        "uint32_t" if isinstance(reach, int) and reach < 2**31 else "int64_t",
        [extent for extent in addressing.shape if not isinstance(extent, int)],
        addressing.lowest,
        addressing.lowest + reach,
        divisors,
        index,
        limits,
        is_exact,
    )


def _name(digit: Digit, addressing: Addressing, axes: Sequence[Variable]) -> str:
    """Name a digit after its axis. In NCHW8c, `c_by8` counts blocks and `c_by1` their items."""
    is_blocked = block_of(addressing.digits, digit.axis) > 1
    return f"{axes[digit.axis]}_by{digit.weight}" if is_blocked else str(axes[digit.axis])


def _c_type(dtype: np.dtype[Any]) -> str | None:
    """Return the C type of an item, or None if C has none. float16 is given as its bits."""
    bits = 8 * dtype.itemsize
    if not dtype.isnative or dtype.kind not in "biufmM" or bits > 64:
        return None
    if dtype.kind == "f" and bits >= 32:
        return "float" if bits == 32 else "double"
    return f"int{bits}_t" if dtype.kind in "imM" else f"uint{bits}_t"
