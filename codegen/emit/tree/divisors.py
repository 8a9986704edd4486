"""Prove that every divisor in a kernel is at least 1, by interval analysis.

A caller promises only that the entries of `shape` are not negative and that `parts` is positive. A
run-time stride may be anything. All else must follow from the tests that the kernel itself makes.
"""

from __future__ import annotations

from itertools import product
from typing import TypeAlias

from codegen.emit.tree.analysis import operands
from codegen.emit.tree.nodes import Body, Call, Function, If, Let, Return
from codegen.symbolic import ARITHMETIC, Operation, Size
from codegen.targets import LINE

HUGE = 2**63

Known: TypeAlias = dict[str | Operation, tuple[int, int]]
"""The least and the most that a name or an expression can be."""


def check_divisors(body: Body, outer: Known, strategies: dict[str, Body]) -> None:
    """Raise `ZeroDivisionError` for a divisor that could be zero or negative.

    A strategy is checked where it is called, because it relies on its caller's tests.
    """
    known = dict(outer)
    for statement in body:
        found = [_bounds(operand, known) for operand in operands(statement)]
        match statement:
            case Let(name, _, "to_line"):
                known[name] = 0, LINE - 1
            case Let(name, _, "size") if found:
                # A strategy reads the extents again, and what its caller found still holds.
                known.setdefault(name, found[0])
            case If(test, then, otherwise, attempt):
                taken = (attempt, *then) if attempt else then
                check_divisors(taken, _assuming(test, True, known), strategies)
                check_divisors(otherwise, known, strategies)
                if Return in map(type, then):
                    known = _assuming(test, False, known)
            case Function(name, "strategy", _, inner):
                strategies[name] = inner
            case Call(function):
                check_divisors(strategies.get(function.name, ()), known, strategies)
            case _:
                check_divisors(getattr(statement, "body", ()), known, strategies)


def _assuming(test: Size, holds: bool, known: Known) -> Known:
    """Add the lower bounds that follow from the outcome of a test."""
    match test, holds:
        case (Operation("&&", tests), True) | (Operation("||", tests), False):
            for part in tests:
                known = _assuming(part, holds, known)
            return known
        case (Operation(">=", (size, least)), True) | (Operation("<", (size, least)), False):
            low = max(_bounds(size, known)[0], _bounds(least, known)[0])
        case (Operation("!=", (size, 0)), True) | (Operation("==", (size, 0)), False):
            low = _bounds(size, known)[0] or 1
        case _:
            return known
    return known | {size if isinstance(size, Operation) else str(size): (low, HUGE)}


def _bounds(size: Size, known: Known) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    if not isinstance(size, Operation):
        least = {"shape": 0, "parts": 1}.get(str(size).partition("[")[0], -HUGE)
        return known.get(str(size), (least, HUGE))
    sign, parts = size.sign, [_bounds(operand, known) for operand in size.operands]
    # even_step divides by its unit.
    if (at := {"/": 1, "%": 1, "even_step": 2}.get(sign)) and parts[at][0] < 1:
        raise ZeroDivisionError(f"the divisor {size.operands[at]} could be zero in {size}")
    if size in known:
        return known[size]
    if sign in ("+", "*", "min", "max") or (sign == "/" and parts[0][0] >= 0):
        result = parts[0]
        for part in parts[1:]:
            corners = [ARITHMETIC[sign](a, b) for a, b in product(result, part)]
            result = min(corners), max(corners)
        return result
    if sign == "%" and parts[0][0] >= 0:
        return 0, parts[1][1] - 1
    if sign == "even_step":
        return min(parts[0][0], parts[2][0]), HUGE
    return -HUGE, HUGE
