"""From plans to a whole kernel: a function for each strategy, and one that chooses among them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, cast

from codegen.emit.tree.analysis import constants, defining, names_in, walk, with_unused
from codegen.emit.tree.nodes import (
    Body,
    Buffer,
    Call,
    Convert,
    Function,
    If,
    Let,
    Parameter,
    Pointer,
    Return,
    Statement,
    Storage,
)
from codegen.emit.tree.scratch import off_the_stack
from codegen.emit.tree.signature import Signature
from codegen.emit.tree.strategy import PART, PARTS, measuring_alignment, strategy_function
from codegen.emit.tree.tile import TileFunctions
from codegen.plan.strategies.conditions import AtLeast
from codegen.plan.strategies.plan import Plan
from codegen.symbolic import Input, Operation, Size, Variable, named

SHARE = Parameter(PART.name, "size"), Parameter(PARTS.name, "size")


def expand(plans: Sequence[Plan], signature: Signature) -> Body:
    is_numbered = sum(len(plan.choices) for plan in plans) > 1
    suffixes = (f"_{number}" if is_numbered else "" for number in count(1))
    sizes = tuple(Parameter(name, "shape") for name in signature.size_arrays)
    start = tuple(preamble(plans, signature))
    known = {statement.name for statement in start if isinstance(statement, Let)}
    tiles, functions = TileFunctions(), list[Function]()
    dispatch: list[Statement] = []
    tested: list[AtLeast] = []
    for plan in plans:
        geometry = plan.geometry
        tables = tuple(Parameter(name, "table") for name in signature.tables if geometry.formula)
        parameters = Parameter("src", "reads"), Parameter("dst", "writes"), *sizes, *tables, *SHARE
        source = Pointer("zeros" if geometry.formula and not geometry.src.is_in_memory else "src")
        branches: list[If] = []
        for choice, suffix in zip(plan.choices, suffixes):
            tests = () if choice is plan.choices[-1] else choice.conditions
            quick = [test for test in tests if _is_quick(test, known)]
            own = [test for test in tests if test not in quick]
            if not plans[1:]:
                quick = [_with_bytes_named(test, geometry.bytes) for test in quick]
            function = strategy_function(choice.strategy, own, suffix, parameters, tiles)
            function = _without_unused(function)
            functions.append(off_the_stack(function) if signature.use == "python" else function)
            call = _call(function, source)
            applies = Operation("&&", tuple(test.as_size for test in quick)) if quick else 1
            branches.append(If(applies, (), attempt=call) if own else If(applies, (call,)))
            tested += quick
        chosen = branches[-1].body
        for branch in reversed(branches[:-1]):
            chosen = (replace(branch, otherwise=chosen),)
        is_needed = Operation("&&", geometry.conditions)
        dispatch += [If(is_needed, chosen)] if geometry.conditions else chosen

    given = tuple(Parameter(*cast(Any, parameter)) for parameter in signature.parameters)
    inputs = constants([(test.value, test.least) for test in tested])
    start += (*defining(n for n in inputs if n.name not in known), *measuring_alignment(tested))
    body = with_unused(given + SHARE, (*start, *dispatch))
    share = Function(f"{signature.name}_part", "share", given + SHARE, body)
    everything = Call(Variable(share.name), (*_call(share).arguments[:-2], 0, 1))
    whole = Function(signature.name, "whole", given, (everything,))
    return (*zeros_for(plans, list(tiles)), *tiles, *functions, share, whole)


def _call(function: Function, first: Pointer | None = None) -> Call:
    """Each parameter gets its namesake, but perhaps the first."""
    arguments = [Variable(n) if kind == "size" else Pointer(n) for n, kind in function.parameters]
    return Call(Variable(function.name), (first or arguments[0], *arguments[1:]))


def _without_unused(function: Function) -> Function:
    """It takes only those arrays of sizes that it reads."""
    used = names_in(function.body)
    kept = tuple(p for p in function.parameters if p.kind != "shape" or p.name in used)
    return replace(function, parameters=kept)


def _is_quick(test: AtLeast, known: set[str]) -> bool:
    """Whether it needs none of the sizes that a strategy works out for itself."""
    needed = constants(test.value, test.least)
    return all(isinstance(constant, Input) or constant.name in known for constant in needed)


def _with_bytes_named(test: AtLeast, nbytes: Size) -> AtLeast:
    return replace(test, value=named("bytes", nbytes)) if test.value == nbytes else test


def preamble(plans: Sequence[Plan], signature: Signature) -> Iterator[Statement]:
    """The values that are compiled in, and the shapes for which there is nothing to do."""
    for name, values in zip(signature.tables if plans else (), signature.literals):
        yield Buffer((name,), Storage.TABLE, values=values)
    for axis, fitting in signature.extents:
        extent, least, most = Variable(f"shape[{axis}]"), fitting.start, fitting.stop - 1
        outside = Operation("||", (Operation("<", (extent, least)), Operation("<", (most, extent))))
        yield If(Operation("!=", (extent, most)) if least == most else outside, (Return(),))
    needed = constants([(plan.geometry.bytes, plan.geometry.conditions) for plan in plans])
    if extents := [extent for extent in needed if isinstance(extent, Input)]:
        yield from defining(extents)
        is_empty: list[Size] = [Operation("==", (extent, 0)) for extent in extents]
        yield If(Operation("||", tuple(is_empty)), (Return(),))
    tested = constants([plan.geometry.conditions for plan in plans])
    yield from defining(count for count in tested if count not in extents)


def zeros_for(plans: Sequence[Plan], functions: Sequence[Function]) -> Iterator[Buffer]:
    """What block padding is converted from."""
    groups = [statement for statement in walk(functions) if isinstance(statement, Convert)]
    converting = [plan.geometry.src for plan in plans if plan.geometry.formula]
    if any(g.src.name == "zeros" for g in groups) or not all(s.is_in_memory for s in converting):
        longest = max(len(group.pattern) for group in groups)
        yield Buffer(("zeros",), Storage.ZEROS, longest * converting[0].lane)
