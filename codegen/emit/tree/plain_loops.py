"""A kernel that is optimised for size: each nest's own loops, with no panels and no strips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import constants, defining, names_in, with_unused
from codegen.emit.tree.expand import SHARE, preamble, zeros_for
from codegen.emit.tree.nodes import Body, Call, Function, If, Let, Parameter, Pointer, Statement
from codegen.emit.tree.signature import Signature
from codegen.emit.tree.tile import TileFunctions
from codegen.lower.geometry import loop_name
from codegen.plan.strategies.kinds import Strategy, Tiled
from codegen.plan.strategies.plan import Plan
from codegen.symbolic import Operation, Size, Variable


def plain_loops(plans: Sequence[Plan], signature: Signature) -> Body:
    """Each plan has one strategy, whose tile divides its extents."""
    tiles, start = TileFunctions(), tuple(preamble(plans, signature))
    known = {statement.name for statement in start if isinstance(statement, Let)}
    loops: Body = ()
    for number, plan in enumerate(plans, 1):
        name = f"tile_{number}" if plans[1:] else "tile"
        nest = _nest(plan.choices[0].strategy, tiles, name, signature.tables)
        sizes = defining(named for named in constants(nest) if named.name not in known)
        if tests := plan.geometry.conditions:
            loops += (If(Operation("&&", tests), (*sizes, nest)),)
        else:  # each nest has its own meanings for these names
            loops += (If(1, (*sizes, nest)),) if sizes and plans[1:] else (*sizes, nest)

    bytewise = Let("from", Pointer("src"), "reads"), Let("to", Pointer("dst"), "writes")
    body = (*start, *(let for let in bytewise if let.name in names_in(loops)), *loops)
    given = tuple(Parameter(*cast(Any, parameter)) for parameter in signature.parameters)
    whole = Function(signature.name, "whole", given, with_unused(given, body))
    # To share the work out would take a division, so the first share is all of it.
    everything = Call(Variable(whole.name), tuple(Pointer(name) for name, _ in given))
    first = (If(Operation("==", (Variable(SHARE[0].name), 0)), (everything,)),)
    share = Function(f"{whole.name}_part", "share", given + SHARE, with_unused(SHARE, first))
    return (*zeros_for(plans, list(tiles)), *tiles, whole, share)


def _nest(
    strategy: Strategy, tiles: TileFunctions, name: str, tables: tuple[str, ...]
) -> Statement:
    """Only a conversion needs a function for its tile."""
    geometry = strategy.geometry
    steps: list[Size] = list(strategy.boxes.tile)
    run: Size = geometry.lane
    if not isinstance(strategy, Tiled) and geometry.common_run != run:
        steps[0], run = geometry.extents[0], geometry.common_run
    walked = [n for n in geometry.loops if steps[n] != geometry.extents[n]]
    index = [Variable(loop_name(n)) if n in walked else 0 for n in geometry.loops]
    src = Pointer("from", geometry.src.offset(index)) if geometry.src.is_in_memory else None
    dst = Pointer("to", geometry.dst.offset(index))
    statement: Statement
    if isinstance(strategy, Tiled) and (formula := geometry.formula):
        at = geometry.values.offset(index)
        values = (Pointer(table, at if table in formula.varying else 0) for table in tables)
        statement = tiles.call(strategy, name, (src or Pointer("zeros"), dst, *values))
    elif src:
        statement = nodes.CopyRow(nodes.Way.MEMCPY, src, dst, run)
    else:
        statement = nodes.ZeroRow(dst, run)
    for n in walked:
        statement = nodes.For(loop_name(n), 0, geometry.extents[n], steps[n], (statement,))
    return statement
