"""Split a conversion into a few passes over a buffer, for the stock kernels.

A pass is a cast, or a stage of the formula. Each cast leads to or from a type that holds its
numbers exactly, so the results are those of a specialised kernel. The library thus needs a pass for
each dtype and each stage, and not for each combination. Only the commonest combinations are fused.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise, product

from codegen.describe import stages
from codegen.describe.arithmetic import Stage
from codegen.describe.formula import Formula
from codegen.describe.numbers import ANY_REAL, COMPLEX, FLOAT32, FLOAT64, FLOATS, NARROW, Number
from codegen.describe.stages import ROUNDINGS, SCALINGS, UPDATES

MOST_PASSES = 11
"""A swap, three casts, four stages, two casts and a swap."""

MOST_TABLES = 6

PASS_ITEMS = 64
"""A pass works on whole groups of at most this many items."""

_SHORT_FLOATS = FLOATS[:3]

FUSED: dict[tuple[Stage, ...], tuple[str, ...]] = {
    (stages.normalize,): ("uint8", "int8", "uint16", "int16"),
    (stages.affine,): ("uint8", "int8", "uint16", "int16"),
    (stages.dequantize,): ("uint8", "int8"),
    (stages.dequantize_symmetric,): ("uint8", "int8", "float8_e4m3fn"),
    (ROUNDINGS["even"].quantize,): _SHORT_FLOATS,
    **{(stages.affine, rounding.narrow): _SHORT_FLOATS for rounding in ROUNDINGS.values()},
}
"""From these dtypes, a formula that starts with these stages widens its items in the same pass. If
it has no other stage, it also narrows bytes to a 16-bit float. Every pass that is saved is
one store and one load less for each vector."""

_UINT8, _INT8 = Number.named("uint8"), Number.named("int8")


@cache
def passes_of(formula: Formula) -> tuple[Formula, ...]:
    """Return the passes. They take constants as values, and packed items with a byte each."""
    src, dst = (replace(number, is_packed=False) for number in (formula.src, formula.dst))
    if not formula.stages:
        if src.size == dst.size == 1 and (src == dst or (src.is_integer and dst.is_integer)):
            widening = [Formula(src, _INT8)] * (src.bits < dst.bits)
            return (*widening, *_masking(formula.dst)) or (Formula(_UINT8, _INT8),)
        return _casts(src, dst)
    if formula.stages[0] in UPDATES:
        return (formula,)
    work = _complex(formula.work) if src.parts > 1 else formula.work
    takes = gives = work
    groups: list[tuple[Stage, ...]] = [(stage,) for stage in formula.stages]
    if formula.gives_bits:
        gives = _unsigned(dst.size if work == FLOAT32 else 4)
    for first in formula.stages[:1], formula.stages[:2]:
        if work == FLOAT32 and _widened(src).name in FUSED.get(first, ()):
            takes = replace(_widened(src), is_swapped=False)
            groups[: len(first)] = [first]
    if takes.size == len(groups) == 1 and dst.name in _SHORT_FLOATS:
        gives = replace(dst, is_swapped=False)
    ends = pairwise([takes, *[work] * (len(groups) - 1), gives])
    arithmetic = (_pass(*pair, group, formula.work) for pair, group in zip(ends, groups))
    if formula.gives_bits and gives.size == dst.size:
        return *_casts(src, takes), *arithmetic, *_masking(formula.dst), *_swap(dst)
    return *_casts(src, takes), *arithmetic, *_casts(gives, dst)


def pass_name(formula: Formula) -> str:
    ends = (f"{n.name}{'_swapped' * n.is_swapped}" for n in (formula.src, formula.dst))
    return f"{'_'.join(map(str, formula.stages)) or 'cast'}_{'_to_'.join(ends)}"


def all_passes() -> list[Formula]:
    return list(dict.fromkeys(one for formula in _formulas() for one in passes_of(formula)))


def _formulas() -> Iterator[Formula]:
    """Yield enough formulas to need every pass."""
    numbers = list(map(Number.named, (*ANY_REAL, *COMPLEX)))
    for src, dst in product(numbers, numbers):
        if src.parts <= dst.parts:
            yield Formula(replace(src, is_swapped=src.size > 1), dst)
    clips = stages.clip_low, stages.clip_high
    alone = chain(SCALINGS, *ROUNDINGS.values(), clips)
    for stage, work in product(alone, (FLOAT32, FLOAT64)):
        yield from _from_each((work.name,), (stage,), work)
        if stage in clips:
            yield Formula(_complex(work), _complex(work), (stage,), work)
    for first, sources in FUSED.items():
        yield from _from_each(sources, first, FLOAT32)
    for stage, is_swapped in product(UPDATES, (False, True)):
        for name in COMPLEX if "ix" in stage.parameters else FLOATS:
            number = replace(Number.named(name), is_swapped=is_swapped)
            yield Formula.between(number, number).then(stage)


def _from_each(
    sources: tuple[str, ...], group: tuple[Stage, ...], work: Number
) -> Iterator[Formula]:
    results = ("int8", "int16") if Formula(work, work, group).gives_bits else _SHORT_FLOATS
    for src, dst in product(sources, results):
        yield Formula(Number.named(src), Number.named(dst), group, work)


def _pass(takes: Number, gives: Number, group: tuple[Stage, ...], work: Number) -> Formula:
    """The pass takes each value once for every item, so the values may follow any axes."""
    return Formula(takes, gives, group, work, varying=group[0].values)


def _casts(src: Number, dst: Number) -> tuple[Formula, ...]:
    first, last = replace(src, is_swapped=False), replace(dst, is_swapped=False)
    stops = [first, last]
    if first != last and all(n.is_integer and n.bits >= 8 for n in stops):
        # Casts between integers wrap, so only a source that is widened needs its true sign. Every
        # other type is given a fixed sign, which lets several casts share one pass.
        takes = first if src.size < dst.size else _unsigned(src.size)
        stops = [takes, Number.named(f"int{dst.bits}")]
    elif first != last and src.parts == 1:
        wide = _widened(first)
        stops[1:1] = [wide, _between(wide, last.part), last.part] if wide != last else []
    casts = (Formula(*pair) for pair in pairwise(stops) if pair[0] != pair[1])
    return (*_swap(src), *casts, *_swap(dst))


def _between(src: Number, dst: Number) -> Number:
    """Return a type that a cast can go through without changing its result."""
    if src == dst:
        return src
    if src.is_integer and dst.is_integer:  # These wrap, so only the low bits matter.
        return Number.named("int32") if dst.size <= 4 else dst
    if src.is_integer and dst.name in NARROW:  # An integer that float32 rounds overflows anyway.
        return FLOAT32
    if src.size == 8 or (src.is_integer and dst.name in ("bool", "float64")):
        return src
    return FLOAT64 if src.name in ("int32", "uint32") and dst != FLOAT32 else FLOAT32


def _widened(number: Number) -> Number:
    return _INT8 if number.is_integer and number.bits < 8 else number


def _masking(dst: Number) -> tuple[Formula, ...]:
    """Return the pass that clears the bits above a narrow item. Packing drops them by itself."""
    is_needed = dst.bits < 8 and not dst.is_packed
    return (Formula(_UINT8, Number.named(f"uint{dst.bits}")),) if is_needed else ()


def _swap(number: Number) -> tuple[Formula, ...]:
    """Return the pass that reverses each number's bytes, if it is byte-swapped."""
    bits = replace(number, is_swapped=False) if number.parts > 1 else _unsigned(number.size)
    return (Formula(replace(bits, is_swapped=True), bits),) if number.is_swapped else ()


def _unsigned(size: int) -> Number:
    return Number.named(f"uint{8 * size}")


def _complex(part: Number) -> Number:
    return Number.named(f"complex{16 * part.size}")
