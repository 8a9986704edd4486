"""A kernel that is optimised for size: each nest's own loops, with no panels and no strips."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from codegen.emit.tree.analysis import constants, defining, names_in, with_unused
from codegen.emit.tree.expand import SHARE, forwarding, if_needed, preamble, with_zeros
from codegen.emit.tree.nodes import Body, Function, If, Let, Pointer
from codegen.emit.tree.prefetch import Lookahead
from codegen.emit.tree.schedule import writing_rows
from codegen.emit.tree.signature import Signature
from codegen.emit.tree.tile import TileFunctions
from codegen.emit.tree.walks import nested, walk_tiles, whole_box
from codegen.plan.choose import Alternatives
from codegen.plan.plan import Plan
from codegen.symbolic import Operation, Variable


def plain_loops(nests: Sequence[Alternatives], signature: Signature) -> Body:
    """Return the whole kernel. Each nest has one plan, whose tile divides its extents."""
    tiles = TileFunctions(signature.prefix)
    start = tuple(preamble(nests, signature, [plan.nest.conditions for (plan,) in nests]))
    known = {statement.name for statement in start if isinstance(statement, Let)}
    loops: Body = ()
    for (plan,) in nests:
        nest = _nest(plan, tiles, signature)
        sizes = defining(named for named in constants(nest) if named.name not in known)
        loops += if_needed(plan.nest, sizes + nest, is_alone=len(nests) == 1)
    bytewise = Let("from", Pointer("src"), "reads"), Let("to", Pointer("dst"), "writes")
    body = (*start, *(let for let in bytewise if let.name in names_in(loops)), *loops)
    given = signature.parameters
    whole = Function(signature.name, "whole", given, with_unused(given, body))
    # Sharing the work out would take a division, so the first share is all of it.
    # A parameter with the kernel's name would hide the function that is called.
    *own, part, parts = (
        p._replace(name=f"{p.name}_") if p.name == whole.name else p for p in given + SHARE
    )
    first = (If(Operation("==", (Variable(part.name), 0)), (forwarding(whole, own),)),)
    body = with_unused((part, parts), first)
    share = Function(f"{whole.name}_part", "share", (*own, part, parts), body)
    return with_zeros((*tiles.defined.values(), whole, share), nests, signature)


def _nest(plan: Plan, tiles: TileFunctions, signature: Signature) -> Body:
    geometry, whole = plan.geometry, whole_box(plan)
    src = replace(geometry.src, name="from" if geometry.src.is_in_memory else signature.zeros)
    dst = replace(geometry.dst, name="to")
    if plan.schedule.walk == "rows":
        return writing_rows(plan, whole, whole, src, dst, Lookahead())
    loops, corner = walk_tiles(plan, whole, geometry.loops)
    return nested(loops, tiles.moving(plan, corner, src, dst))
