"""The language that stages are written in: + - * /, and a few named operations.

A stage is a Python function in that language. Called with arrays, it is the numpy reference. Called
with `Term`s, it gives the expression that templates/conversion.c.j2 prints. Each operation is a
numpy function here, and a macro of the same name in templates/operations.c.j2.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod, wraps
from typing import Any

import numpy as np

INPUTS = ("x", "ix", "y", "iy", "as_stored")
"""The names that a stage may take besides its values and constants. `x` is the item, and `y` is
what the destination holds. For complex numbers, `ix` and `iy` are those times i. `as_stored` is a
function that rounds to the destination's precision."""


@dataclass(frozen=True)
class Term:
    """A variable, or else an operator or an operation with its operands."""

    name: str
    operands: tuple[Term, ...] = ()

    def _with(self, sign: str, other: Term) -> Term:
        return Term(sign, (self, other))

    def __call__(self, *operands: Term) -> Term:
        return Term(self.name, operands)

    __add__, __sub__ = partialmethod(_with, "+"), partialmethod(_with, "-")
    __mul__, __truediv__ = partialmethod(_with, "*"), partialmethod(_with, "/")

    def operations(self) -> dict[str, int]:
        """Return the name of each operation that it uses, with the number of operands."""
        found = {name: n for term in self.operands for name, n in term.operations().items()}
        is_call = self.operands and self.name.isidentifier()
        return found | ({self.name: len(self.operands)} if is_call else {})


class Stage:
    """One step of a formula, given as a function.

    After the `INPUTS` that it needs, the function takes values, which may follow an axis and are
    passed at run time. After a `*` it takes constants, which are compiled in.
    """

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.name, self.function = name, function
        self.parameters, self.constants = names, names[code.co_argcount :]
        self.values = tuple(name for name in names if name not in (*INPUTS, *self.constants))

    def __call__(self, known: dict[str, Any]) -> Any:
        return self.function(**{name: known[name] for name in self.parameters})

    def __repr__(self) -> str:
        return self.name


def _operation(in_numpy: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(in_numpy)
    def apply(x: Any, *more: Any) -> Any:
        return Term(in_numpy.__name__)(x, *more) if isinstance(x, Term) else in_numpy(x, *more)

    return apply


@_operation
def no_nan(x: Any) -> Any:
    return np.where(np.isnan(x), 0, x)


@_operation
def at_least(x: Any, limit: Any) -> Any:
    """Raise `x` to `limit`. NaN stays NaN."""
    return np.where(x < limit, limit, x)


@_operation
def at_most(x: Any, limit: Any) -> Any:
    return np.where(x > limit, limit, x)


@_operation
def low_bits(x: Any) -> Any:
    """Round to the nearest integer, ties to even. `x` must be under 2**22 as a float32.

    The C adds a large constant, which leaves the integer in the low bits of the sum. So the only
    arithmetic that may follow is adding an integer.
    """
    return np.rint(x)


@_operation
def low_bits_down(x: Any) -> Any:
    """As `low_bits`, but round towards minus infinity."""
    return np.floor(x)


@_operation
def stepped_below(x: Any, limit: Any) -> Any:
    """Subtract 1 where `x` is above `limit`. This turns rounding to nearest into `floor`."""
    return np.where(x > limit, x - 1, x)


@_operation
def off_ties(x: Any) -> Any:
    """Set the last bit of the fraction, so that `low_bits` rounds ties away from zero.

    A tie's last bit is 0, so it moves outwards. No other number reaches or crosses a tie.
    """
    return (x.view(f"u{x.itemsize}") | 1).view(x.dtype)


@_operation
def nearest(x: Any) -> Any:
    """Round to the nearest integer, ties to even, at any size."""
    return np.rint(x)


@_operation
def plus_half(x: Any) -> Any:
    """Add just under a half, so that a truncating cast rounds ties away from zero, at any size."""
    return x + np.copysign(np.nextafter(x.dtype.type(0.5), x.dtype.type(0)), x)
