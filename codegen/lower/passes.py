"""A conversion as a few passes over a buffer, for the stock kernels.

Each pass leads to or from a type that holds its numbers exactly. So the library has one for each
dtype, and not for each pair, and the results are those of a specialised kernel.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise, product

import numpy as np

from codegen.describe.conversions import Accumulate, Dequantize, Normalize, Quantize
from codegen.describe.formula import FLOAT32, FLOAT64, Formula, Number
from codegen.describe.values import QUANTISED, REALS

MOST_PASSES = 5
"""Swap, widen, the formula, narrow, swap."""

MOST_TABLES = 4

PASS_ITEMS = 64
"""A pass works on whole groups of at most this many."""

FUSED = ("uint8", "int8")
"""Pixels and quantised weights are widened in the formula's own pass, which saves a sixth."""

INT32, BFLOAT16 = Number("int32", 4), Number("bfloat16", 2)


@cache
def passes_of(formula: Formula) -> tuple[Formula, ...]:
    if formula.macro is None:
        return _casts(formula.src, formula.dst)
    if not is_spread(formula):
        return (formula,)
    gives = _native(formula.dst) if formula.gives_bits else formula.work
    takes = formula.src if formula.src.name in FUSED else formula.work
    arithmetic = replace(formula, src=takes, dst=gives)
    return (*_casts(formula.src, takes), arithmetic, *_casts(gives, formula.dst))


def is_spread(formula: Formula) -> bool:
    """Whether its values may follow an axis, so that its pass takes some for each item."""
    return formula.macro not in (None, "accumulate")


def pass_name(formula: Formula) -> str:
    ends = (f"{n.name}{'_swapped' * n.is_swapped}" for n in (formula.src, formula.dst))
    how = dict(formula.options).get("rounding", "onto" * formula.reads_dst)
    return "_".join(filter(None, (formula.macro or "cast", str(how), "_to_".join(ends))))


def all_passes() -> list[Formula]:
    return list(dict.fromkeys(one for formula in _formulas() for one in passes_of(formula)))


def _formulas() -> Iterator[Formula]:
    """Enough to need every pass. None takes ml_dtypes, which a build may lack."""
    reals = [BFLOAT16 if name == "bfloat16" else Number.of(np.dtype(name)) for name in REALS]
    for src, dst in product(reals, reals):
        yield Formula(replace(src, is_swapped=src.size > 1), dst)
    single = np.dtype(np.float32)
    for name in (*FUSED, "int16"):
        yield Normalize(0, 1)._formula(np.dtype(name))
        yield Dequantize(1)._formula(np.dtype(name))
    for dtype, rounding in product(QUANTISED, ("even", "away")):
        yield Quantize(1, dtype=dtype, rounding=rounding)._formula(single)
    for beta, order, kind in product((0, 1), "<>", ("f2", "f4", "f8", "c8", "c16")):
        yield (formula := Accumulate(1, beta)._formula(np.dtype(order + kind)))
        if kind == "f2":
            brain = replace(BFLOAT16, is_swapped=formula.src.is_swapped)
            yield replace(formula, src=brain, dst=brain)


def _casts(src: Number, dst: Number) -> tuple[Formula, ...]:
    first, last = _native(src), _native(dst)
    stops = [first, _between(first, last), last]
    casts = (Formula(*pair) for pair in pairwise(stops) if pair[0] != pair[1])
    return (*_swap(src), *casts, *_swap(dst))


def _between(src: Number, dst: Number) -> Number:
    if src == dst:
        return src
    if "int" in src.name and "int" in dst.name:  # these wrap
        return INT32 if dst.size <= 4 else dst
    if src.size == 8:
        return src
    return FLOAT64 if src.name in ("int32", "uint32") and dst != FLOAT32 else FLOAT32


def _swap(number: Number) -> tuple[Formula, ...]:
    bits = Number(f"uint{8 * number.size}", number.size)
    return (Formula(replace(bits, is_swapped=True), bits),) if number.is_swapped else ()


def _native(number: Number) -> Number:
    return replace(number, is_swapped=False)
