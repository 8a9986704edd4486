"""The stages that every conversion's formula is put together from.

A formula has at most one stage of arithmetic. Clipping may follow, and then rounding to an integer.
`quantize` rounds by itself, because it adds the zero point after rounding.
"""

from __future__ import annotations

from math import isinf
from typing import Any

import numpy as np

from codegen.describe import arithmetic
from codegen.describe.arithmetic import Stage, at_least, at_most, low_bits, no_nan, off_ties
from codegen.describe.formula import Formula


def _within(x: Any, least: Any, most: Any) -> Any:
    """Saturate `x`, and replace NaN by 0."""
    return at_most(at_least(no_nan(x), least), most)


@Stage
def normalize(x: Any, mean: Any, std: Any) -> Any:
    return (x - mean) / std


@Stage
def affine(x: Any, scale: Any, offset: Any) -> Any:
    return x * scale + offset


@Stage
def add(x: Any, *, offset: Any) -> Any:
    return x + offset


@Stage
def quantize(x: Any, scale: Any, zero_point: Any, *, least: Any, most: Any) -> Any:
    return low_bits(_within(x / scale, least - zero_point, most - zero_point)) + zero_point


@Stage
def quantize_away(x: Any, scale: Any, zero_point: Any, *, least: Any, most: Any) -> Any:
    steps = _within(x / scale, least - zero_point, most - zero_point)
    return low_bits(off_ties(steps)) + zero_point


@Stage
def quantize_to_float(x: Any, scale: Any, zero_point: Any) -> Any:
    return x / scale + zero_point


@Stage
def quantize_keeping_sign(x: Any, scale: Any, zero_point: Any, *, zero: Any) -> Any:
    """Subtracting +0 keeps a quotient of -0, which adding +0 would not."""
    return x / scale - (zero - zero_point)


@Stage
def dequantize(x: Any, scale: Any, zero_point: Any) -> Any:
    return (x - zero_point) * scale


@Stage
def dequantize_symmetric(x: Any, scale: Any) -> Any:
    return x * scale


@Stage
def multiply(x: Any, alpha: Any) -> Any:
    return alpha * x


@Stage
def accumulate(x: Any, y: Any, as_stored: Any, alpha: Any, beta: Any) -> Any:
    return as_stored(alpha * x) + as_stored(beta * y)


@Stage
def multiply_complex(x: Any, ix: Any, alpha: Any, alpha_imag: Any) -> Any:
    return alpha * x + alpha_imag * ix


@Stage
def accumulate_complex(
    x: Any, ix: Any, y: Any, iy: Any, alpha: Any, alpha_imag: Any, beta: Any, beta_imag: Any
) -> Any:
    return (alpha * x + alpha_imag * ix) + (beta * y + beta_imag * iy)


@Stage
def clip_low(x: Any, *, low: Any) -> Any:
    return at_least(x, low)


@Stage
def clip_high(x: Any, *, high: Any) -> Any:
    return at_most(x, high)


@Stage
def round_even(x: Any, *, least: Any, most: Any) -> Any:
    return low_bits(_within(x, least, most))


@Stage
def round_away(x: Any, *, least: Any, most: Any) -> Any:
    return low_bits(off_ties(_within(x, least, most)))


@Stage
def round_down(x: Any, *, least: Any, most: Any) -> Any:
    return arithmetic.low_bits_down(_within(x, least, most))


@Stage
def round_wide_even(x: Any) -> Any:
    return arithmetic.nearest(x)


@Stage
def round_wide_away(x: Any) -> Any:
    return arithmetic.plus_half(x)


@Stage
def round_wide_down(x: Any) -> Any:
    return arithmetic.stepped_below(arithmetic.nearest(x), x)


SCALINGS = normalize, affine, quantize_to_float, dequantize, dequantize_symmetric
"""The stages of arithmetic that give a float."""

QUANTIZINGS = {"even": quantize, "away": quantize_away}

ROUNDINGS = {
    "even": (round_even, round_wide_even),
    "away": (round_away, round_wide_away),
    "down": (round_down, round_wide_down),
}
"""The first of each pair is for integers that fit a float's fraction. After the second, the cast
to the integer saturates."""

UPDATES = multiply, accumulate, multiply_complex, accumulate_complex


def clipped(formula: Formula, low: float, high: float, are_values: bool = False) -> Formula:
    """Add a stage for each bound that is finite in the working precision.

    The bounds are compiled in, unless `are_values` leaves them to each call.
    """
    with np.errstate(over="ignore"):
        bounds = np.array([low, high], formula.work.name).tolist()
    if bounds[0] == np.inf or bounds[1] == -np.inf:
        raise ValueError(f"clip {(low, high)} holds no number that is finite as a {formula.work}")
    for stage, bound in zip((clip_low, clip_high), bounds):
        formula = formula if isinf(bound) else formula.then(stage, *() if are_values else [bound])
    return formula


def rounded(formula: Formula, rounding: str) -> Formula:
    """Round and saturate to an integer destination. Other types are rounded by their cast."""
    if not formula.dst.is_integer:
        return formula
    narrow, wide = ROUNDINGS[rounding]
    if formula.dst.size < formula.work.size:
        return formula.then(narrow, *formula.dst.limits)
    return formula.then(wide)
