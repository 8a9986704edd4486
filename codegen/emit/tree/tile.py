"""Define a C function for each distinct tile, and call it at a given corner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

from codegen.emit.tree.analysis import names_in
from codegen.emit.tree.nodes import Body, Call, CopyRow, Function, Let, Pointer, Way
from codegen.emit.tree.signature import Parameter
from codegen.emit.tree.tile_body import LEFT, ROWS, TileBody, entry
from codegen.emit.tree.walks import Box, Index, nested, offset_in, walk_repeats
from codegen.lower.geometry import Side
from codegen.plan.boxes import Scratch
from codegen.plan.plan import Plan
from codegen.symbolic import Size, Variable


def table_at(plan: Plan, panel: Box, corner: Sequence[Size]) -> Pointer | None:
    """Return the first source offset that a tile at this corner looks up, if it has a table."""
    src = plan.geometry.src
    if src.listed is None or plan.packed or not panel:
        return None
    if src.digits:
        return Pointer(ROWS, corner[0] - panel[0].start)
    return Pointer("src_offsets", corner[src.listed])


class TileFunctions:
    """The tile functions of one kernel. Plans whose tiles have the same body share a function."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._defined: dict[Body, Function] = {}

    def __iter__(self) -> Iterator[Function]:
        return iter(self._defined.values())

    def moving(
        self,
        plan: Plan,
        corner: Index,
        panel: Box = (),
        strip: Box = (),
        buffers: tuple[str, str] = ("src", "dst"),
    ) -> Body:
        """Return the statements that move the tile at `corner`, with all its repeats."""
        geometry, table = plan.geometry, table_at(plan, panel, corner)

        def pointers(index: Index) -> tuple[Pointer, Pointer]:
            """The tile's function adds any offsets that it looks up in the table."""
            offset_of = geometry.src.linear_offset if table else geometry.src.offset
            src = Pointer(buffers[0], offset_of(index))
            dst = Pointer(buffers[1], geometry.dst.offset(index))
            if plan.packed:
                src = Pointer("packed", offset_in(panel, plan.packed.strides, index))
            if plan.stage:
                dst = Pointer("stage", offset_in(strip, plan.stage.strides, index))
            return src, dst

        src, dst = pointers(corner)
        loops, repeat = walk_repeats(plan, corner)
        if not loops:
            return (self._move(plan, corner, src, dst, table),)
        # Unless the repeats share named pointers, gcc works out each one's address from scratch.
        named = Let("tile_src", src, "reads"), Let("tile_dst", dst, "writes")
        later_src, later_dst = pointers(repeat)
        src = Pointer("tile_src", later_src.offset - src.offset)
        dst = Pointer("tile_dst", later_dst.offset - dst.offset)
        move = self._move(plan, repeat, src, dst, table_at(plan, panel, repeat))
        return *named, *nested(loops, (move,))

    def _move(
        self, plan: Plan, corner: Index, src: Pointer, dst: Pointer, table: Pointer | None
    ) -> Call | CopyRow:
        geometry, tile, formula = plan.geometry, plan.tile, plan.tile_formula
        if not (tile.loads or tile.moves or formula):  # A single `memcpy` needs no function.
            listed = entry(table.name, table.offset) if table else 0
            return CopyRow(Way.MEMCPY, src + listed, dst, tile.width)

        passed: dict[Parameter, Size | Pointer] = {}
        if formula:
            for name in formula.values:
                first = geometry.values.offset(corner) if name in formula.varying else 0
                passed[Parameter(name, "table")] = Pointer(name, first)
        if table:
            passed[Parameter(ROWS, "shape")] = table
        if plan.slab:
            passed[Parameter(LEFT.name, "size")] = plan.slab.bytes_left(corner)

        def strides_of(side: Side, scratch: Scratch | None) -> Iterator[Size]:
            """A run-time stride becomes a parameter, even where a stage's fixed one is passed."""
            names = (f"{side.name}_stride{'' if n == 1 else n}" for n in count(1))
            strides = scratch.strides if scratch else side.steps
            for stride, own, steps in zip(strides, side.steps, side.padded(tile.once.counts)):
                if steps > 1 and not isinstance(own, int):
                    passed[Parameter(name := next(names), "size")] = stride
                    stride = Variable(name)
                yield stride

        src_strides = tuple(strides_of(geometry.src, plan.packed))
        dst_strides = tuple(strides_of(geometry.dst, plan.stage))
        body = tuple(TileBody(plan, src_strides, dst_strides, bool(table), self._prefix))
        names = names_in(body)
        used = {parameter: value for parameter, value in passed.items() if parameter.name in names}
        return Call(Variable(self._function(body, *used).name), (src, dst, *used.values()))

    def _function(self, body: Body, *others: Parameter) -> Function:
        """Return the function with this body, which is defined the first time."""
        suffix = f"_{len(self._defined) + 1}" if self._defined else ""
        parameters = Parameter("src", "reads"), Parameter("dst", "writes"), *others
        function = Function(f"{self._prefix}tile{suffix}", "tile", parameters, body)
        return self._defined.setdefault(body, function)
