"""A conversion as a few passes over a buffer, for the stock kernels.

Each cast leads to or from a type that holds its numbers exactly, and each stage is a pass of its
own. So the library has one for each dtype and stage, and not for each combination, and the results
are those of a specialised kernel.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise, product

from codegen.describe.arithmetic import Stage
from codegen.describe.formula import Formula
from codegen.describe.numbers import COMPLEX, FLOAT32, FLOAT64, FLOATS, NARROW, REALS, Number
from codegen.describe.stages import QUANTIZINGS, ROUNDINGS, SCALINGS, UPDATES, clip_high, clip_low

MOST_PASSES = 11
"""A swap, three casts, four stages, two casts and a swap."""

MOST_TABLES = 6

PASS_ITEMS = 64
"""A pass works on whole groups of at most this many."""

FUSED = ("uint8", "int8")
"""Pixels and quantised weights are widened in the first stage's own pass, which saves a sixth."""

_UINT8, _INT8 = map(Number.named, FUSED)


@cache
def passes_of(formula: Formula) -> tuple[Formula, ...]:
    """Their constants are arguments. Packed items come and go with a byte each."""
    src, dst = (replace(number, is_packed=False) for number in (formula.src, formula.dst))
    if not formula.stages:
        if src.size == dst.size == 1 and (src == dst or (src.is_integer and dst.is_integer)):
            widens = [Formula(src, _INT8)] * (src.bits < dst.bits)
            return (*widens, *_masking(formula.dst)) or (Formula(_UINT8, _INT8),)
        return _casts(src, dst)
    if formula.stages[0] in UPDATES:
        return (formula,)
    work, first = formula.work, formula.stages[0]
    takes, gives = _widened(src), work
    if not (takes.name in FUSED and work == FLOAT32 and first.values and not first.gives_bits):
        takes = work
    if formula.gives_bits:
        gives = _unsigned(dst.size if work == FLOAT32 else 4)
    stops = [takes, *[work] * (len(formula.stages) - 1), gives]
    stages = (_pass(stage, *ends, work) for stage, ends in zip(formula.stages, pairwise(stops)))
    if src.parts > 1:
        stages = (replace(one, src=_complex(work), dst=_complex(work)) for one in stages)
        takes = gives = _complex(work)
    if formula.gives_bits and gives.size == dst.size:
        return (*_casts(src, takes), *stages, *_masking(formula.dst), *_swap(dst))
    return (*_casts(src, takes), *stages, *_casts(gives, dst))


def pass_name(formula: Formula) -> str:
    ends = (f"{n.name}{'_swapped' * n.is_swapped}" for n in (formula.src, formula.dst))
    stage = formula.stages[0].name if formula.stages else "cast"
    return f"{stage}_{'_to_'.join(ends)}"


def all_passes() -> list[Formula]:
    return list(dict.fromkeys(one for formula in _formulas() for one in passes_of(formula)))


def _formulas() -> Iterator[Formula]:
    """Enough to need every pass."""
    numbers = list(map(Number.named, (*REALS, *NARROW, *COMPLEX)))
    for src, dst in product(numbers, numbers):
        if src.parts <= dst.parts:
            yield Formula(replace(src, is_swapped=src.size > 1), dst)
    stages = chain(SCALINGS, QUANTIZINGS.values(), *ROUNDINGS.values(), (clip_low, clip_high))
    for stage, work in product(stages, (FLOAT32, FLOAT64)):
        ends = [(name, work.name) for name in (*FUSED, work.name)]
        if stage.gives_bits:
            ends = [(work.name, name) for name in ("int16", *NARROW) if "int" in name]
        elif stage.name.startswith("clip"):
            ends += [(_complex(work).name,) * 2]
        for pair in ends:
            yield Formula(Number.named(pair[0]), Number.named(pair[1]), (stage,), work)
    for stage, is_swapped in product(UPDATES, (False, True)):
        for name in COMPLEX if "ix" in stage.parameters else FLOATS:
            number = replace(Number.named(name), is_swapped=is_swapped)
            yield Formula.between(number, number).then(stage)


def _pass(stage: Stage, takes: Number, gives: Number, work: Number) -> Formula:
    """It takes each of its values once for every item, so they may follow any axes."""
    return Formula(takes, gives, (stage,), work, varying=stage.values)


def _casts(src: Number, dst: Number) -> tuple[Formula, ...]:
    first, last = replace(src, is_swapped=False), replace(dst, is_swapped=False)
    stops = [first, last]
    if first != last and src.parts == 1:
        wide = _widened(first)
        stops[1:1] = [wide, _between(wide, last.part), last.part] if wide != last else []
    casts = (Formula(*pair) for pair in pairwise(stops) if pair[0] != pair[1])
    return (*_swap(src), *casts, *_swap(dst))


def _between(src: Number, dst: Number) -> Number:
    if src == dst:
        return src
    if src.is_integer and dst.is_integer:  # these wrap
        return Number.named("int32") if dst.size <= 4 else dst
    if src.is_integer and dst.name in NARROW:  # what rounds on the way is far too large
        return FLOAT32
    if src.size == 8:
        return src
    return FLOAT64 if src.name in ("int32", "uint32") and dst != FLOAT32 else FLOAT32


def _widened(number: Number) -> Number:
    return _INT8 if number.is_integer and number.bits < 8 else number


def _masking(dst: Number) -> tuple[Formula, ...]:
    """Return the pass that clears the bits above a narrow item. Packing drops them by itself."""
    is_needed = dst.bits < 8 and not dst.is_packed
    return (Formula(_UINT8, Number.named(f"uint{dst.bits}")),) if is_needed else ()


def _swap(number: Number) -> tuple[Formula, ...]:
    bits = replace(number, is_swapped=False) if number.parts > 1 else _unsigned(number.size)
    return (Formula(replace(bits, is_swapped=True), bits),) if number.is_swapped else ()


def _unsigned(size: int) -> Number:
    return Number.named(f"uint{8 * size}")


def _complex(part: Number) -> Number:
    return Number.named(f"complex{16 * part.size}")
