"""Integer arithmetic over values that may be known only at run time.

A `Size` is a plain `int` wherever it can be, and otherwise an expression that prints as C. Sums and
products have one canonical form, so `==` tells whether two loops merge for every shape.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import TypeAlias

Size: TypeAlias = "int | Expression"


class Expression:
    """A size that is not known yet.

    Python rounds a quotient down and C towards zero, so only divide values that cannot be negative.
    """

    def __add__(self, other: Size) -> Size:
        return total((self, other))

    def __mul__(self, other: Size) -> Size:
        return product((self, other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return other + -self

    def __floordiv__(self, other: Size) -> Size:
        return self if other == 1 else Operation("/", (self, other))

    def __rfloordiv__(self, other: Size) -> Size:
        return Operation("/", (other, self))

    def __mod__(self, other: Size) -> Size:
        return 0 if other == 1 else Operation("%", (self, other))

    def __rmod__(self, other: Size) -> Size:
        return Operation("%", (other, self))


@dataclass(frozen=True)
class Variable(Expression):
    """An argument or a loop counter. The planner compares its choices as if it were `typical`."""

    name: str
    typical: int = 0

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Named(Expression):
    """A value that C computes once, into a constant whose name is unique in its function."""

    name: str
    value: Size = field(compare=False)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Input(Named):
    """A constant that holds one entry of a size array, such as `n2` for `shape[2]`.

    Requests are cache keys, so two inputs are equal only if they read the same entry.
    """

    value: Variable = field(compare=True)


@dataclass(frozen=True)
class Derived(Named):
    """A value in a nest that follows from run-time sizes, such as a count of blocks.

    Nests are cache keys, so the value is part of equality, as it is for an `Input`.
    """

    value: Size = field(compare=True)
    typical: int = 0
    """The planner compares its choices as if this were the value."""


@dataclass(frozen=True)
class Operation(Expression):
    """An operator, by its key in `ARITHMETIC`, and its operands."""

    sign: str
    operands: tuple[Size, ...]

    def __str__(self) -> str:
        if self.sign == "[]":
            return "{}[{}]".format(*self.operands)
        if self.sign == "if_less":
            return "({} < {} ? {} : {})".format(*self.operands)
        if self.sign == "&&" and self.operands[1:]:
            return " && ".join(f"({t})" if _is(t, "||") else str(t) for t in self.operands)
        if self.sign in _TESTS:
            return f" {self.sign} ".join(map(str, self.operands))
        if self.sign == "+":
            terms = sorted(self.operands, key=lambda term: coefficient(term) < 0)
            return " + ".join(map(str, terms)).replace("+ -", "- ")
        if self.sign == "*":
            text = " * ".join(_bracketed(factor, "+/%") for factor in self.operands)
            return text.replace("-1 * ", "-", 1) if self.operands[0] == -1 else text
        dividend, divisor = self.operands
        return f"{_bracketed(dividend, '+')} {self.sign} {_bracketed(divisor, '+*/%')}"


def named(name: str, value: Size) -> Size:
    """Give `value` a name, unless it is a number or has one already."""
    return Named(name, value) if isinstance(value, Operation) else value


def product(factors: Iterable[Size]) -> Size:
    """Multiply into the canonical form: one integer, followed by the other factors in order."""
    coefficient, unknown = _factors(factors)
    if coefficient == 0 or not unknown:
        return coefficient
    unknown.sort(key=str)
    if len(unknown) == 1 and _is(unknown[0], "+"):
        return total(coefficient * term for term in _flattened("+", unknown))
    return _operation("*", unknown if coefficient == 1 else [coefficient, *unknown])


def total(terms: Iterable[Size]) -> Size:
    """Add, and collect the terms that differ only in their integer factor."""
    constant, like_terms = 0, dict[tuple[Size, ...], int]()
    for term in _flattened("+", terms):
        if isinstance(term, int):
            constant += term
        else:
            count, factors = _factors([term])
            like_terms[tuple(factors)] = like_terms.get(tuple(factors), 0) + count
    unknown = [product((count, *factors)) for factors, count in like_terms.items() if count]
    return _operation("+", [*unknown, constant] if constant or not unknown else unknown)


def coefficient(size: Size) -> int:
    """Return the integer factor of `size`, such as -4 for `-4 * n`."""
    return size if isinstance(size, int) else _factors([size])[0]


def divide_exactly(size: Size, divisor: int) -> Size:
    """Return `size / divisor`. The divisor must divide the coefficient of `size`."""
    known, unknown = _factors([size])
    return product((known // divisor, *unknown))


def if_less(a: Size, b: Size, then: Size, otherwise: Size) -> Size:
    if isinstance(gap := b - a, int):
        return then if gap > 0 else otherwise
    return then if then == otherwise else Operation("if_less", (a, b, then, otherwise))


def ceil_divide(size: Size, divisor: Size) -> Size:
    if isinstance(divisor, int) and coefficient(size) % divisor == 0:
        return divide_exactly(size, divisor)
    return (size + divisor - 1) // divisor


def magnitude(stride: Size) -> Size:
    """Drop the sign of the coefficient. A run-time stride may still turn out to be negative."""
    return -stride if coefficient(stride) < 0 else stride


def evaluate(size: Size, values: Mapping[str, int]) -> int:
    """Return the value of `size`. A variable that `values` lacks takes its typical value."""
    if isinstance(size, int):
        return size
    if isinstance(size, Variable):
        return values.get(size.name, size.typical)
    if isinstance(size, Derived) and not any(
        s.name in values for s in symbols([size], expand=True)
    ):
        return size.typical
    if isinstance(size, Named):
        return values[size.name] if size.name in values else evaluate(size.value, values)
    assert isinstance(size, Operation)
    return ARITHMETIC[size.sign](*(evaluate(operand, values) for operand in size.operands))


def typical(size: Size) -> int:
    return evaluate(size, {})


def symbols(sizes: Iterable[Size], *, expand: bool = False) -> list[Variable | Named]:
    """Return the variables and named values that `sizes` use.

    With `expand`, also look inside named values, and list each after the symbols that it uses.
    """
    found: dict[Variable | Named, Variable | Named] = {}

    def visit(size: Size) -> None:
        if isinstance(size, Operation):
            for operand in size.operands:
                visit(operand)
        elif isinstance(size, Variable | Named) and found.get(size) is not size:
            if expand and isinstance(size, Named):
                visit(size.value)
                known = found.get(size, size)
                if isinstance(known, Named) and known.value != size.value:
                    raise ValueError(f"{size} stands for both {known.value} and {size.value}")
            found[size] = size

    for size in sizes:
        visit(size)
    return list(found)


_TESTS: dict[str, Callable[..., int]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "||": lambda *tests: any(tests),
    "&&": lambda *tests: all(tests),
}
ARITHMETIC: dict[str, Callable[..., int]] = _TESTS | {
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: prod(factors),
    "/": operator.floordiv,
    "%": operator.mod,
    "[]": operator.getitem,
    "if_less": lambda a, b, then, otherwise: then if a < b else otherwise,
}


def _is(size: Size, *signs: str) -> bool:
    return isinstance(size, Operation) and size.sign in signs


def _factors(sizes: Iterable[Size]) -> tuple[int, list[Size]]:
    """Split the product of `sizes` into its integer factor and a list of its other factors."""
    known, unknown = 1, list[Size]()
    for factor in _flattened("*", sizes):
        if isinstance(factor, int):
            known *= factor
        else:
            unknown.append(factor)
    return known, unknown


def _flattened(sign: str, sizes: Iterable[Size]) -> list[Size]:
    flat: list[Size] = []
    for size in sizes:
        flat += size.operands if isinstance(size, Operation) and size.sign == sign else [size]
    return flat


def _operation(sign: str, operands: Iterable[Size]) -> Size:
    first, *rest = operands
    return Operation(sign, (first, *rest)) if rest else first


def _bracketed(size: Size, looser: str) -> str:
    return f"({size})" if _is(size, *looser) else str(size)
