"""The stages that every conversion's formula is put together from.

A formula has at most one stage of arithmetic. Clipping may follow, and then rounding to an integer.
"""

from __future__ import annotations

from math import isinf
from typing import Any, NamedTuple

import numpy as np

from codegen.describe import arithmetic
from codegen.describe.arithmetic import Stage, at_least, at_most, low_bits, nearest
from codegen.describe.formula import Formula

normalize = Stage("normalize", lambda x, mean, std: (x - mean) / std)
affine = Stage("affine", lambda x, scale, offset: x * scale + offset)
dequantize = Stage("dequantize", lambda x, scale, zero_point: (x - zero_point) * scale)
dequantize_symmetric = Stage("dequantize_symmetric", lambda x, scale: x * scale)

# This adds the zero point, and `zero` decides what becomes of a quotient of -0 where that point is
# 0. Subtracting +0 keeps the sign, and subtracting -0 drops it.
quantize_to_float = Stage(
    "quantize_to_float", lambda x, scale, zero_point, *, zero: x / scale - (zero - zero_point)
)

SCALINGS = normalize, affine, dequantize, dequantize_symmetric, quantize_to_float
"""The stages of arithmetic that take a real float and give one."""

add = Stage("add", lambda x, *, offset: x + offset)
clip_low = Stage("clip_low", lambda x, *, low: at_least(x, low))
clip_high = Stage("clip_high", lambda x, *, high: at_most(x, high))

UPDATES = (
    Stage("multiply", lambda x, alpha: alpha * x),
    Stage(
        "accumulate",
        lambda x, y, as_stored, alpha, beta: as_stored(alpha * x) + as_stored(beta * y),
    ),
    Stage("multiply_complex", lambda x, ix, alpha, alpha_imag: alpha * x + alpha_imag * ix),
    Stage(
        "accumulate_complex",
        lambda x, ix, y, iy, alpha, alpha_imag, beta, beta_imag: (
            (alpha * x + alpha_imag * ix) + (beta * y + beta_imag * iy)
        ),
    ),
)
"""`Accumulate`'s stages, for real and then complex numbers, each without and then with beta."""


class Rounding(NamedTuple):
    """The stages that round in one way. All of them take NaN to 0, and saturate."""

    narrow: Stage
    """For an integer that fits the fraction of the working float."""
    wide: Stage
    """For any other integer. The cast that follows does the saturating."""
    quantize: Stage
    """This divides first, and adds the zero point after rounding."""


def _rounding(name: str, to_low_bits: Any, to_whole: Any) -> Rounding:
    """Make the stages from two functions that round: one for small numbers, and one for any."""

    def narrow(x: Any, *, least: Any, most: Any) -> Any:
        return to_low_bits(at_most(at_least(arithmetic.no_nan(x), least), most))

    def quantize(x: Any, scale: Any, zero_point: Any, *, least: Any, most: Any) -> Any:
        return narrow(x / scale, least=least - zero_point, most=most - zero_point) + zero_point

    return Rounding(
        Stage(f"round_{name}", narrow),
        Stage(f"round_wide_{name}", lambda x: to_whole(x)),
        Stage(f"quantize_{name}", quantize),
    )


ROUNDINGS = {
    "even": _rounding("even", low_bits, nearest),
    "away": _rounding("away", lambda x: low_bits(arithmetic.off_ties(x)), arithmetic.plus_half),
    "down": _rounding(
        "down", arithmetic.low_bits_down, lambda x: arithmetic.stepped_below(nearest(x), x)
    ),
}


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
    if formula.dst.size < formula.work.size:
        return formula.then(ROUNDINGS[rounding].narrow, *formula.dst.limits)
    return formula.then(ROUNDINGS[rounding].wide)
