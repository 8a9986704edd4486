"""Break a cast into steps that are each defined for every input, in scalar and in vector C.

Types go by short names: u16, i32, f64. A bool, a narrow number and anything byte-swapped is held as
an unsigned integer. Integers change size by a factor of two at a time, because gcc compiles larger
factors badly, unless the instruction set does it all in one instruction.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from codegen.describe.formula import Formula
from codegen.describe.numbers import NARROW, SMALL_FLOATS, Number
from codegen.targets import InstructionSet

INLINE_STEPS = ("cast", "reinterpret", "swap16", "nonzero", "drop_sign", "low", "signed", "times")
"""These are C expressions, with no comparison or builtin, so their vectors may be longer than a
register. Each other step is a C function."""

FEWEST_RESIZED = 8
"""gcc takes a vector of fewer lanes apart to resize it in one step."""

_HALF = SMALL_FLOATS["float16"]


@dataclass(frozen=True)
class Step:
    """A macro of templates/lanes.j2 if it is inline, and otherwise of templates/casts.c.j2."""

    name: str
    takes: str
    gives: str
    limits: tuple[int, ...] = ()
    """For `saturate`: the integer's bounds as the float can hold them, and its true upper bound.

    Other steps have a `SmallFloat` here, a number of bits, or a power of two.
    """

    @property
    def is_inline(self) -> bool:
        return self.name in INLINE_STEPS


@dataclass(frozen=True)
class Pipeline:
    """What happens to each real number: `decode`, the formula's stages, then `encode`."""

    takes: str
    decode: tuple[Step, ...]
    encode: tuple[Step, ...]
    gives: str

    @property
    def middle(self) -> str:
        return self.decode[-1].gives if self.decode else self.takes

    @property
    def widest(self) -> int:
        return max(map(size_of, (self.takes, *(s.gives for s in self.decode + self.encode))))


@cache
def pipeline_of(formula: Formula) -> Pipeline:
    src, dst = formula.src.part, formula.dst.part
    if not formula.stages:
        route = _route(src, dst)
        sizes = [src.size, *(size_of(step.gives) for step in route.steps)]
        cut = sizes.index(max(sizes))
        return Pipeline(held_as(src), route.steps[:cut], route.steps[cut:], route.kind)
    if formula.gives_bits:
        route = _Route(held_as(formula.work))
        route.to_bits()
        route.wrap(dst)
        if dst.is_swapped:
            route.swap()
    else:
        route = _route(formula.work, dst, has_long_nans=src.size > 1 and not src.is_integer)
    decode = _route(src, formula.work)
    decode.then("reinterpret", held_as(formula.work))
    return Pipeline(held_as(src), decode.steps, route.steps, route.kind)


def for_vectors(
    steps: Sequence[Step], lanes: int, instructions: InstructionSet
) -> tuple[Step, ...]:
    """Return the steps in the form that suits vectors of this many lanes.

    Bytes are swapped by one shuffle, if the instruction set has it. Consecutive integer casts
    become one step, where gcc then finds the single instruction for it.
    """

    def kind(step: Step) -> str | None:
        if step.name != "cast" or "f" in step.takes + step.gives or lanes < FEWEST_RESIZED:
            return None
        name = "widen" if size_of(step.gives) > size_of(step.takes) else "narrow"
        return name if name in instructions.resizes else None

    merged: list[Step] = []
    for name, group in groupby(steps, kind):
        run = list(group)
        merged += [Step(name, run[0].takes, run[-1].gives)] if name else run
    shuffles = lanes > 1 and instructions.shuffles_bytes
    return tuple(
        replace(step, name="swap_by_shuffle") if shuffles and step.name == "swap" else step
        for step in merged
    )


def lanes_at_once(formula: Formula, instructions: InstructionSet, items: int) -> int:
    """Return how many real numbers of these neighbouring items one register works on at once."""
    widest = pipeline_of(formula).widest
    lanes = min(items * formula.src.parts, max(instructions.widths, default=0) // widest)
    return lanes if lanes * widest >= min(instructions.widths, default=1) else 1


def items_per_group(formula: Formula, instructions: InstructionSet, adjacent: int) -> int:
    """Return enough items to fill a register in the widest step, and 16 bytes in the narrowest."""
    segment = min(instructions.widths, default=1) // min(formula.src.size, formula.dst.size)
    register = lanes_at_once(formula, instructions, adjacent) // formula.src.parts
    return min(adjacent, max(segment, register))


def rounding_steps(formula: Formula) -> tuple[Step, ...]:
    """Return the steps from the formula's working precision to the destination's, and back."""
    dst = replace(formula.dst.part, is_swapped=False)
    return _route(formula.work, dst).steps + _route(dst, formula.work).steps


def size_of(kind: str) -> int:
    return int(kind[1:]) // 8


def held_as(number: Number) -> str:
    """Return the short name of the C type that holds this number's bits."""
    is_plain = number.name not in ("bool", *SMALL_FLOATS, *NARROW) and not number.is_swapped
    return f"{number.name[0] if is_plain else 'u'}{8 * number.size}"


@dataclass
class _Route:
    """The steps so far, and the type that they end in."""

    kind: str
    steps: tuple[Step, ...] = ()

    def then(self, name: str, gives: str | None = None, limits: tuple[int, ...] = ()) -> None:
        gives = gives or self.kind
        if gives != self.kind or name not in ("cast", "reinterpret"):
            self.steps += (Step(name, self.kind, gives, limits),)
            self.kind = gives

    def to_bits(self) -> None:
        self.then("reinterpret", f"u{self.kind[1:]}")

    def resize(self, size: int) -> None:
        while (now := size_of(self.kind)) != size:
            self.then("cast", f"{self.kind[0]}{16 * now}" if now < size else f"u{4 * now}")

    def wrap(self, dst: Number) -> None:
        """Keep the low bits of an integer. Packing drops the high ones by itself."""
        if dst.bits < 8 and not dst.is_packed:
            self.then("low", limits=(dst.bits,))
        self.resize(dst.size)

    def swap(self) -> None:
        self.to_bits()
        self.then("swap16" if self.kind == "u16" else "swap")


def _route(src: Number, dst: Number, has_long_nans: bool = True) -> _Route:
    """Return the steps from one real type to another.

    A long NaN is a float32 NaN with bits set in its low half. Rounding one to bfloat16 could carry
    into the sign, so that step needs an extra test unless the source can make no such NaN.
    """
    route = _Route(held_as(src))
    if src.is_swapped:
        route.swap()
        route.then("reinterpret", held_as(replace(src, is_swapped=False)))
    if src.name != dst.name:
        if src.name in NARROW:
            _from_narrow(route, src)
        if "bool" in (src.name, dst.name):
            route.to_bits()
            if "float" in src.name:
                route.then("drop_sign")
            route.then("nonzero")
        elif src.name == "float16":
            route.then("from_half", "f32")
        elif src.name == "bfloat16":
            route.resize(4)
            route.then("from_brain", "f32")
        if "float" in dst.name:
            _to_float(route, dst, has_long_nans)
        else:
            _to_integer(route, dst)
    elif src.is_packed:  # Unpacking leaves the next item in the high bits.
        route.wrap(dst)
    if dst.is_swapped:
        route.swap()
    return route


def _from_narrow(route: _Route, src: Number) -> None:
    """Widen a narrow number. A float goes through float16, which most CPUs widen in hardware."""
    if src.is_integer:
        route.then("low", limits=(src.bits,))
        if src.name[0] == "i":
            route.then("signed", "i8", (src.bits,))
        return
    form = SMALL_FLOATS[src.name]
    route.resize(2)
    route.then("as_half", limits=form)
    route.then("from_half", "f32")
    if form.bias < _HALF.bias:
        route.then("times", limits=(_HALF.bias - form.bias,))


def _to_float(route: _Route, dst: Number, has_long_nans: bool) -> None:
    if size_of(route.kind) < 4:
        route.resize(4)
        route.then("reinterpret", "i32")
    elif dst.name == "bfloat16" and route.kind[0] != "f":
        if size_of(route.kind) == 8:
            route.then("fit_to_double")
        route.then("cast", "f64")
    if route.kind == "f64" and dst.size <= 2:
        route.then("round_to_odd")  # Otherwise a first rounding could make a tie for the second.
    route.then("cast", "f64" if dst.size == 8 else "f32")
    if dst.name == "float16":
        route.then("to_half", "u16", _HALF)
    elif dst.name == "bfloat16":
        route.then("to_brain" if has_long_nans else "round_to_brain", "u32")
    elif dst.name in NARROW:
        route.then("to_narrow", "u32", SMALL_FLOATS[dst.name])
    route.resize(dst.size)


def _to_integer(route: _Route, dst: Number) -> None:
    if route.kind[0] == "f":
        whole = f"{dst.name[0]}{8 * dst.size}" if dst.size >= 4 else "i32"
        if dst.size == 8:
            route.then("cast", "f64")
        least, most = dst.limits
        lost = max(most.bit_length() - (24 if route.kind == "f32" else 53), 0)
        route.then("saturate", whole, (least, most >> lost << lost, most))
    route.wrap(dst)
