"""The statements that an aligned walk adds. plan/alignment.py explains it."""

from __future__ import annotations

from codegen.emit.tree.nodes import Body, For, If, SetEntry
from codegen.emit.tree.tile import TileFunctions
from codegen.emit.tree.tile_body import ROWS
from codegen.emit.tree.walks import Box, corner_of, nested, whole_box
from codegen.plan.plan import Plan
from codegen.plan.schedule import Schedule
from codegen.symbolic import Operation, Variable

LANE = Variable("lane")


def filling_table(plan: Plan, panel: Box) -> Body:
    """Work out the source offset of each lane in the panel's part of the row."""
    if not plan.table_entries:
        return ()
    at = Variable("listed")
    entry = SetEntry(Variable(ROWS), at - panel[0].start, plan.geometry.src.listed_offset(at))
    return (For(at.name, *panel[0], 1, (entry,)),)


def slab_ends(plan: Plan, panel: Box, tiles: TileFunctions) -> Body:
    """Move the partial lines at both ends of each slab whose last lines are in this panel."""
    if not (slab := plan.slab):
        return ()
    geometry, inner = plan.geometry, slab.last + 1
    single = Plan(geometry, plan.target, Schedule(tile="one lane"))
    corner, loops = [LANE, *[0] * slab.last, *corner_of(panel)[inner:]], []
    for loop in reversed(geometry.loops[inner:]):
        if panel[loop].length != single.tile.counts[loop]:
            corner[loop] = Variable(geometry.names[loop])
            loops.append(For(geometry.names[loop], *panel[loop], 1))

    move = tiles.moving(single, tuple(corner))
    head = For(LANE.name, 0, slab.skew, 1, move)
    tail = For(LANE.name, slab.skew + slab.covered, slab.lanes, 1, move)
    stops = ((own.stop, whole.stop) for own, whole in zip(panel[:inner], whole_box(plan)))
    tests = tuple(Operation("==", pair) for pair in stops if pair[0] != pair[1])
    ends = nested(loops, (head, tail))
    return (If(Operation("&&", tests), ends),) if tests else ends
