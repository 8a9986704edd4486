"""From plans to a whole kernel: a function for each plan, and one that chooses among them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

from codegen.emit.tree.analysis import constants, defining, names_in, walk, with_unused
from codegen.emit.tree.nodes import (
    Body,
    Call,
    Convert,
    Function,
    If,
    Pointer,
    Return,
    Statement,
    Table,
    Zeros,
)
from codegen.emit.tree.schedule import PART, PARTS, measuring_to_line, schedule_body
from codegen.emit.tree.scratch import off_the_stack
from codegen.emit.tree.signature import Parameter, Signature
from codegen.emit.tree.tile import TileFunctions
from codegen.lower.geometry import Geometry
from codegen.plan.alignment import TO_LINE
from codegen.plan.choose import Alternatives
from codegen.plan.plan import Plan
from codegen.symbolic import Input, Operation, Size, Variable

SHARE = Parameter(PART.name, "size"), Parameter(PARTS.name, "size")


def expand(nests: Sequence[Alternatives], signature: Signature) -> Body:
    is_numbered = sum(map(len, nests)) > 1
    suffixes = (f"_{number}" if is_numbered else "" for number in count(1))
    tiles, schedules = TileFunctions(signature.prefix), list[Function]()
    tables = (Parameter(name, "table") for name in signature.tables)
    readable = Parameter("src_offsets", "shape"), *tables

    def call_of(plan: Plan) -> Call:
        """Define the plan's function, which takes only the sizes and tables that it reads."""
        body = schedule_body(plan, tiles)
        sizes = {size.name: size for size in constants(body) if isinstance(size, Input)}
        used = names_in(body)
        arrays = [array for array in readable if array.name in used]
        numbers = (Parameter(name, "size") for name in sorted(sizes))
        parameters = *signature.parameters[:2], *numbers, *arrays, *SHARE
        name = f"{signature.prefix}for_each_panel{next(suffixes)}"
        body = off_the_stack(body) if signature.use == "python" else body
        schedules.append(Function(name, "schedule", parameters, with_unused(parameters, body)))
        src = signature.zeros if plan.nest.formula and not plan.nest.src.is_in_memory else "src"
        others = (sizes.get(name) or Variable(name) for name, _ in parameters[1:])
        return Call(Variable(name), (Pointer(src), *others))

    dispatch: Body = ()
    for plans in nests:
        *calls, fallback = map(call_of, plans)
        chosen: Body = (fallback,)
        for plan, call in reversed(list(zip(plans, calls))):
            tests = tuple(condition.test for condition in plan.when)
            chosen = (If(Operation("&&", tests), (call,), chosen),)
        if TO_LINE.name in names_in(chosen):
            chosen = measuring_to_line(plans[0].nest), *chosen
        dispatch += if_needed(plans[0].nest, chosen, is_alone=len(nests) == 1)

    given = signature.parameters
    body = with_unused(given + SHARE, (*preamble(nests, signature, dispatch), *dispatch))
    share = Function(f"{signature.name}_part", "share", given + SHARE, body)
    whole = Function(signature.name, "whole", given, (forwarding(share, given, 0, 1),))
    return with_zeros((*tiles.defined.values(), *schedules, share, whole), nests, signature)


def forwarding(function: Function, given: Sequence[Parameter], *more: Size) -> Call:
    """Return the call that passes the caller's own parameters on."""
    return Call(Variable(function.name), (*(Variable(name) for name, _ in given), *more))


def if_needed(geometry: Geometry, body: Body, is_alone: bool) -> Body:
    """Put a nest's statements under its conditions, or else in a block of their own.

    The block keeps the names that they define from other nests. A single statement defines none.
    """
    if geometry.conditions:
        return (If(Operation("&&", geometry.conditions), body),)
    return body if is_alone or len(body) == 1 else (If(1, body),)


def preamble(
    nests: Sequence[Alternatives], signature: Signature, tests: Sequence[object]
) -> Iterator[Statement]:
    """Yield the compiled-in values, the early returns, and the sizes that `tests` read."""
    yield from map(Table, signature.tables if nests else (), signature.literals)
    for axis, fitting in signature.extents:
        extent, least, most = Variable(f"shape[{axis}]"), fitting.start, fitting.stop - 1
        outside = Operation("||", (Operation("<", (extent, least)), Operation("<", (most, extent))))
        yield If(Operation("!=", (extent, most)) if least == most else outside, (Return(),))
    needed = constants([(plans[0].nest.bytes, plans[0].nest.conditions) for plans in nests])
    if extents := [extent for extent in needed if isinstance(extent, Input)]:
        yield from defining(extents)
        yield If(Operation("||", tuple(Operation("==", (n, 0)) for n in extents)), (Return(),))
    yield from defining(size for size in constants(tests) if size not in extents)


def with_zeros(module: Body, nests: Sequence[Alternatives], signature: Signature) -> Body:
    """Put the buffer of zeros first, if the module converts block padding from one."""
    if signature.zeros not in names_in(module):
        return module
    items = max(len(group.pattern) for group in walk(module) if isinstance(group, Convert))
    return Zeros(signature.zeros, items * nests[0][0].nest.src.lane), *module
