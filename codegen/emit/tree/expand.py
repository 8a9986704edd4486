"""From plans to a whole kernel: a function for each plan, and one that chooses among them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

from codegen.emit.tree.analysis import constants, defining, names_in, walk, with_unused
from codegen.emit.tree.nodes import (
    Body,
    Buffer,
    Call,
    Convert,
    Function,
    If,
    Parameter,
    Pointer,
    Return,
    Statement,
    Storage,
)
from codegen.emit.tree.schedule import PART, PARTS, measuring_to_line, schedule_body
from codegen.emit.tree.scratch import off_the_stack
from codegen.emit.tree.signature import Signature
from codegen.emit.tree.tile import TileFunctions
from codegen.lower.geometry import Geometry
from codegen.plan.alignment import TO_LINE
from codegen.plan.choose import Alternatives
from codegen.symbolic import Input, Operation, Size, Variable

SHARE = Parameter(PART.name, "size"), Parameter(PARTS.name, "size")


def expand(nests: Sequence[Alternatives], signature: Signature) -> Body:
    is_numbered = sum(map(len, nests)) > 1
    suffixes = (f"_{number}" if is_numbered else "" for number in count(1))
    tiles, functions = TileFunctions(signature.prefix), list[Function]()
    dispatch: Body = ()
    for plans in nests:
        geometry, calls = plans[0].nest, []
        for plan, suffix in zip(plans, suffixes):
            name = f"{signature.prefix}for_each_panel{suffix}"
            function = _schedule_function(name, schedule_body(plan, tiles), signature)
            functions.append(off_the_stack(function) if signature.use == "python" else function)
            is_zeros = geometry.formula and not geometry.src.is_in_memory
            calls.append(_call(function, signature.zeros if is_zeros else "src"))
        chosen: Body = (calls.pop(),)
        for plan, call in zip(plans[-2::-1], calls[::-1]):
            tests = tuple(condition.test for condition in plan.when)
            chosen = (If(Operation("&&", tests), (call,), chosen),)
        if TO_LINE.name in names_in(chosen):
            chosen = measuring_to_line(geometry), *chosen
        dispatch += if_needed(geometry, chosen, needs_scope=bool(nests[1:] and chosen[1:]))

    given = signature.parameters
    body = with_unused(given + SHARE, (*preamble(nests, signature, dispatch), *dispatch))
    share = Function(f"{signature.name}_part", "share", given + SHARE, body)
    everything = Call(Variable(share.name), (*_call(share).arguments[:-2], 0, 1))
    whole = Function(signature.name, "whole", given, (everything,))
    return *zeros_for(nests, tiles, signature), *tiles, *functions, share, whole


def if_needed(geometry: Geometry, body: Body, needs_scope: bool) -> Body:
    """Put a nest's statements under its conditions, or else in a block if they define names."""
    if geometry.conditions:
        return (If(Operation("&&", geometry.conditions), body),)
    return (If(1, body),) if needs_scope else body


def _schedule_function(name: str, body: Body, signature: Signature) -> Function:
    """It takes only those arrays of sizes and values that it reads."""
    arrays = [Parameter(array, "shape") for array in signature.size_arrays]
    arrays += (Parameter(table, "table") for table in signature.tables)
    used = names_in(body)
    read = (parameter for parameter in arrays if parameter.name in used)
    parameters = *signature.parameters[:2], *read, *SHARE
    return Function(name, "schedule", parameters, with_unused(parameters, body))


def _call(function: Function, src: str = "src") -> Call:
    """Pass each parameter the variable of the same name, and the first `src`."""
    others = (Variable(n) if kind == "size" else Pointer(n) for n, kind in function.parameters[1:])
    return Call(Variable(function.name), (Pointer(src), *others))


def preamble(
    nests: Sequence[Alternatives], signature: Signature, tests: Body
) -> Iterator[Statement]:
    """Yield the compiled-in values, the early returns, and the sizes that `tests` read."""
    for name, values in zip(signature.tables if nests else (), signature.literals):
        yield Buffer((name,), Storage.TABLE, values=values)
    for axis, fitting in signature.extents:
        extent, least, most = Variable(f"shape[{axis}]"), fitting.start, fitting.stop - 1
        outside = Operation("||", (Operation("<", (extent, least)), Operation("<", (most, extent))))
        yield If(Operation("!=", (extent, most)) if least == most else outside, (Return(),))
    needed = constants([(plans[0].nest.bytes, plans[0].nest.conditions) for plans in nests])
    if extents := [extent for extent in needed if isinstance(extent, Input)]:
        yield from defining(extents)
        is_empty: list[Size] = [Operation("==", (extent, 0)) for extent in extents]
        yield If(Operation("||", tuple(is_empty)), (Return(),))
    yield from defining(size for size in constants(tests) if size not in extents)


def zeros_for(nests: Sequence[Alternatives], tiles: TileFunctions, signature: Signature) -> Body:
    """Return the buffer of zeros that block padding is converted from, if there is such padding."""
    groups = [statement for statement in walk(tiles) if isinstance(statement, Convert)]
    sources = [plans[0].nest.src for plans in nests if plans[0].nest.formula]
    if any(g.src.name == signature.zeros for g in groups) or not all(
        s.is_in_memory for s in sources
    ):
        longest = max(len(group.pattern) for group in groups)
        return (Buffer((signature.zeros,), Storage.ZEROS, longest * sources[0].lane),)
    return ()
