"""The last stages of a formula, which bring its result into the destination's type."""

from __future__ import annotations

from math import isinf
from typing import Any

import numpy as np

from codegen.describe import arithmetic
from codegen.describe.arithmetic import Stage, at_least, at_most, low_bits, no_nan, off_ties
from codegen.describe.formula import Formula


def within(x: Any, least: Any, most: Any) -> Any:
    """NaN counts as 0."""
    return at_most(at_least(no_nan(x), least), most)


@Stage
def clip_low(x: Any, *, low: Any) -> Any:
    return at_least(x, low)


@Stage
def clip_high(x: Any, *, high: Any) -> Any:
    return at_most(x, high)


@Stage
def round_even(x: Any, *, least: Any, most: Any) -> Any:
    return low_bits(within(x, least, most))


@Stage
def round_away(x: Any, *, least: Any, most: Any) -> Any:
    return low_bits(off_ties(within(x, least, most)))


@Stage
def round_wide_even(x: Any) -> Any:
    return arithmetic.nearest(x)


@Stage
def round_wide_away(x: Any) -> Any:
    return arithmetic.plus_half(x)


def clipped(formula: Formula, low: float, high: float, are_values: bool = False) -> Formula:
    """A bound that is infinite in the working precision is none.

    The others are compiled in, unless `are_values` leaves them to each call.
    """
    with np.errstate(over="ignore"):
        bounds = np.array([low, high], formula.work.name).tolist()
    if bounds[0] == np.inf or bounds[1] == -np.inf:
        raise ValueError(f"clip {(low, high)} holds no number that is finite as a {formula.work}")
    for stage, bound in zip((clip_low, clip_high), bounds):
        formula = formula if isinf(bound) else formula.then(stage, *() if are_values else [bound])
    return formula


def rounded(formula: Formula, rounding: str) -> Formula:
    """To the destination's integers, saturated. Other types round as they are cast to."""
    if not formula.dst.is_integer:
        return formula
    if formula.dst.size < formula.work.size:
        return formula.then(round_even if rounding == "even" else round_away, *formula.dst.limits)
    return formula.then(round_wide_even if rounding == "even" else round_wide_away)
