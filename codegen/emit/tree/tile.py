"""Define a C function for each distinct tile, and call it at a given corner."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from codegen.emit.tree.analysis import names_in
from codegen.emit.tree.nodes import Body, Call, CopyRow, For, Function, Let, Pointer
from codegen.emit.tree.signature import Parameter
from codegen.emit.tree.tile_body import LEFT, ROWS, TileBody, entry
from codegen.emit.tree.walks import Box, Index, pointer_to, rebased
from codegen.lower.geometry import Side
from codegen.plan.plan import Plan
from codegen.symbolic import Size, Variable

REPEAT = Variable("repeat")


def table_at(src: Side, panel: Box, corner: Index) -> Pointer | None:
    """Return the first source offset that a tile at this corner looks up, if it has a table."""
    if src.listed is None or not panel:
        return None
    if src.digits:
        return Pointer(ROWS, corner[0] - panel[0].start)
    return Pointer("src_offsets", corner[src.listed])


class TileFunctions:
    """The tile functions of one kernel. Plans whose tiles have the same body share a function."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.defined: dict[Body, Function] = {}

    def moving(self, plan: Plan, corner: Index, src: Side, dst: Side, panel: Box = ()) -> Body:
        """Return the statements that move the tile at `corner`, with all its repeats.

        `src` and `dst` are the buffers that it reads and writes, which may be scratch memory.
        """
        tile = plan.tile
        index = tuple(
            at + REPEAT * step * (loop == tile.repeated_loop)
            for loop, (at, step) in enumerate(zip(corner, tile.once.counts))
        )
        if table := table_at(src, panel, index):  # The tile adds the offsets that it looks up.
            src = replace(src, strides=src.steps, listed=None)
        if tile.repeats == 1:
            return (self._move(plan, index, src, dst, table),)
        # Unless the repeats share named pointers, gcc works out each one's address from scratch.
        named = rebased(src, "tile_src", corner), rebased(dst, "tile_dst", corner)
        move = self._move(plan, index, *named, table)
        # Arm pairs the loads and the stores of neighbouring conversions, so scalar ones unroll too.
        is_paired = bool(plan.tile_formula) and plan.target.instructions.builtins == "arm"
        return (
            Let("tile_src", pointer_to(src, corner), "reads"),
            Let("tile_dst", pointer_to(dst, corner), "writes"),
            For(REPEAT.name, 0, tile.repeats, 1, (move,), is_paired or not tile.is_scalar),
        )

    def _move(
        self, plan: Plan, corner: Index, src: Side, dst: Side, table: Pointer | None
    ) -> Call | CopyRow:
        geometry, tile, formula = plan.geometry, plan.tile, plan.tile_formula
        reads, writes = pointer_to(src, corner), pointer_to(dst, corner)
        if not (tile.loads or tile.moves or formula):  # A single `memcpy` needs no function.
            listed = entry(table.name, table.offset) if table else 0
            return CopyRow("memcpy", reads + listed, writes, tile.width)

        passed: dict[Parameter, Size | Pointer] = {}
        if formula:
            for name in formula.values:
                first = geometry.values.offset(corner) if name in formula.varying else 0
                passed[Parameter(name, "table")] = Pointer(name, first)
        if table:
            passed[Parameter(ROWS, "shape")] = table
        if plan.slab:
            passed[Parameter(LEFT.name, "size")] = plan.slab.bytes_left(corner)

        def strides_of(buffer: Side, array: Side) -> Iterator[Size]:
            """A run-time stride becomes a parameter, even where a stage's fixed one is passed."""
            names = (f"{array.name}_stride{'' if n == 1 else n}" for n in count(1))
            for stride, own, steps in zip(
                buffer.steps, array.steps, array.padded(tile.once.counts)
            ):
                if steps > 1 and not isinstance(own, int):
                    passed[Parameter(name := next(names), "size")] = stride
                    stride = Variable(name)
                yield stride

        src_strides, dst_strides = strides_of(src, geometry.src), strides_of(dst, geometry.dst)
        body = tuple(TileBody(plan, [*src_strides], [*dst_strides], bool(table), self._prefix))
        names = names_in(body)
        used = {parameter: value for parameter, value in passed.items() if parameter.name in names}
        suffix = f"_{len(self.defined) + 1}" if self.defined else ""
        parameters = Parameter("src", "reads"), Parameter("dst", "writes"), *used
        new = Function(f"{self._prefix}tile{suffix}", "tile", parameters, body)
        function = self.defined.setdefault(body, new)
        return Call(Variable(function.name), (reads, writes, *used.values()))
