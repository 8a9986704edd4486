"""A tile as a function, in which its indices have become byte offsets, and the calls of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby
from operator import itemgetter

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import names_in
from codegen.emit.tree.nodes import Body, Buffer, Function, Parameter, Pointer, Statement, Storage
from codegen.emit.tree.vectors import is_kept, shuffles_of, structure_loads, structure_stores
from codegen.emit.tree.walks import Box, offset_in
from codegen.lower.geometry import Side
from codegen.plan.boxes import Scratch
from codegen.plan.plan import Plan
from codegen.plan.tiles.casts import items_per_group
from codegen.plan.tiles.tile import Index, Pieces
from codegen.symbolic import Operation, Size, Variable, total, typical
from codegen.targets import LINE

REPEAT = Variable("repeat")

ROWS = "rows"
"""The table of a listed loop's source offsets."""

LEFT = Variable("left")
"""The bytes from an aligned tile's corner to the end of its slab's whole lines."""


def table_at(plan: Plan, panel: Box, corner: Sequence[Size]) -> Pointer | None:
    """Return the first entry that a tile at this corner looks up, if it has a table."""
    src = plan.geometry.src
    if src.listed is None or plan.packed or not panel:
        return None
    return (
        Pointer(ROWS, corner[0] - panel[0].start)
        if src.digits
        else Pointer("src_offsets", corner[src.listed])
    )


def _corner_pointers(
    plan: Plan, corner: tuple[Size, ...], panel: Box, strip: Box, buffers: tuple[str, str]
) -> tuple[Pointer, Pointer]:
    """Return where a tile reads and writes. It adds any offsets that it looks up by itself."""
    geometry, has_table = plan.geometry, table_at(plan, panel, corner)
    src = Pointer(
        buffers[0], (geometry.src.linear_offset if has_table else geometry.src.offset)(corner)
    )
    dst = Pointer(buffers[1], geometry.dst.offset(corner))
    return (
        Pointer("packed", offset_in(panel, plan.packed.strides, corner)) if plan.packed else src,
        Pointer("stage", offset_in(strip, plan.stage.strides, corner)) if plan.stage else dst,
    )


class TileFunctions:
    """A kernel's tiles. Run-time strides are parameters, so that plans can share a function."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._defined: dict[tuple[tuple[Parameter, ...], Body], Function] = {}

    def __iter__(self) -> Iterator[Function]:
        return iter(self._defined.values())

    def moving(
        self,
        plan: Plan,
        corner: tuple[Size, ...],
        panel: Box = (),
        strip: Box = (),
        left: Size | None = None,
        buffers: tuple[str, str] = ("src", "dst"),
    ) -> Body:
        """Return the statements that move the tile at `corner`, with all its repeats."""
        geometry, tile, formula = plan.geometry, plan.tile, plan.geometry.formula
        src, dst = _corner_pointers(plan, corner, panel, strip, buffers)
        named: Body = ()
        if tile.repeats > 1:
            corner = tuple(at + REPEAT * step for at, step in zip(corner, tile.repeat_step))
            named = nodes.Let("tile_src", src, "reads"), nodes.Let("tile_dst", dst, "writes")
            later = _corner_pointers(plan, corner, panel, strip, buffers)
            src = Pointer("tile_src", later[0].offset - src.offset)
            dst = Pointer("tile_dst", later[1].offset - dst.offset)
            if left is not None and plan.slab:
                left -= REPEAT * _offset(tile.repeat_step[: plan.slab.last + 1], geometry.dst.steps)

        table = table_at(plan, panel, corner)
        passed: dict[Parameter, Size | Pointer] = {}
        converts = bool(formula) and not (geometry.updates and plan.stage)
        for name in formula.values if formula and converts else ():
            entry = geometry.values.offset(corner) if formula and name in formula.varying else 0
            passed[Parameter(name, "table")] = Pointer(name, entry)
        if table:
            passed[Parameter(ROWS, "shape")] = table
        if left is not None:
            passed[Parameter(LEFT.name, "size")] = left

        def as_parameters(side: Side, scratch: Scratch | None) -> Iterator[Size]:
            names = (f"{side.name}_stride{'' if n == 1 else n}" for n in count(1))
            strides, counts = scratch.strides if scratch else side.steps, tile.once.counts
            for stride, own, steps in zip(strides, side.steps, side.padded(counts)):
                if steps > 1 and not isinstance(own, int):
                    passed[Parameter(name := next(names), "size")] = stride
                    stride = Variable(name)
                yield stride if steps > 1 else 0

        strides = (
            tuple(as_parameters(geometry.src, plan.packed)),
            tuple(as_parameters(geometry.dst, plan.stage)),
        )
        if tile.loads or tile.moves or converts:
            mover = _Mover(plan, *strides, converts, bool(table), left is not None, self._prefix)
            move = self._call(tuple(mover.statements()), src, dst, passed)
        else:
            listed = _entry(table.name, table.offset) if table else 0
            src = replace(src, offset=src.offset + listed)
            move = nodes.CopyRow(nodes.Way.MEMCPY, src, dst, tile.width)
        # Arm pairs the loads and the stores of neighbouring groups, so it unrolls scalar tiles too.
        is_unrolled = not tile.is_scalar or (
            converts and plan.target.instructions.builtins == "arm"
        )
        loop = nodes.For(REPEAT.name, 0, tile.repeats, 1, (move,), is_unrolled)
        return (*named, loop) if named else (move,)

    def _call(
        self, body: Body, src: Pointer, dst: Pointer, passed: dict[Parameter, Size | Pointer]
    ) -> Statement:
        """Define a function with this body, unless there is one, and pass it what it uses."""
        names = names_in(body)
        used = {parameter: value for parameter, value in passed.items() if parameter.name in names}
        parameters = Parameter("src", "reads"), Parameter("dst", "writes"), *used
        number = len(self._defined) + 1
        function = Function(
            f"{self._prefix}tile{f'_{number}' * (number > 1)}", "tile", parameters, body
        )
        function = self._defined.setdefault((parameters, body), function)
        return nodes.Call(Variable(function.name), (src, dst, *used.values()))


@dataclass(frozen=True)
class _Mover:
    """Writes the body of a tile's function, for two buffers with these strides."""

    plan: Plan
    src: Sequence[Size]
    dst: Sequence[Size]
    converts: bool
    has_table: bool
    is_masked: bool
    """Whether its last line may lie past the end of a slab."""
    prefix: str

    def statements(self) -> Iterator[Statement]:
        geometry, tile = self.plan.geometry, self.plan.tile
        if not tile.loads and self.converts:
            yield self._convert(self._read(()), Pointer("dst"), tile.converted[0])
        elif not tile.loads:
            for cell in tile.moves or [()]:
                yield nodes.CopyRow(
                    nodes.Way.MEMCPY, self._read(cell), self._written(cell), tile.width
                )
        widens = geometry.wide_side is geometry.dst
        yield from structure_loads(tile, geometry.lane, self._read)
        for number, pieces in enumerate(tile.loads):
            if tile.unzips > 1 and pieces:
                continue
            if self.converts and not widens and (pieces or self._converts_padding):
                yield from self._converted_load(f"v{number}", pieces, tile.converted[number])
            else:
                yield from self._load(number, pieces)
        yield from shuffles_of(tile)
        if tile.zips > 1:
            yield from structure_stores(tile, geometry.lane, self._written)
            return
        bypasses = self.plan.stores_from_registers
        fields: dict[tuple[Pointer, ...], list[Variable]] = {}
        for number, (vector, pieces) in enumerate(zip(tile.network.results, tile.stores)):
            if self.converts and widens:
                yield from self._converted_store(f"v{vector}", pieces, tile.converted[number])
            else:
                places = tuple(map(self._written, pieces))
                fields.setdefault(places, []).append(Variable(f"v{vector}"))
        stores = []
        for number, (places, vectors) in enumerate(fields.items()):
            if geometry.formula and geometry.formula.dst.is_packed:
                bits = geometry.formula.dst.bits
                yield nodes.Pack(f"bytes{number}", tile.width, tuple(vectors), bits)
                vectors = [Variable(f"bytes{number}")]
            stores.append(nodes.Store(vectors[0], tile.width, places, bypasses))
        tests = (self._within_slab(pieces[0]) for pieces in tile.stores)
        for test, alike in groupby(zip(tests, stores), itemgetter(0)):
            body = tuple(store for _, store in alike)
            yield from [nodes.If(test, body)] if test else body

    def _within_slab(self, cell: Index) -> Size | None:
        """Return the test that a store needs. Only the last line of the last row can be outside."""
        slab, counts, lane = self.plan.slab, self.plan.tile.once.counts, self.plan.geometry.dst.lane
        if not (slab and self.is_masked and cell[slab.last] + 1 == counts[slab.last]):
            return None
        end = cell[slab.last] * self.dst[slab.last] + counts[0] * lane
        return Operation("<=", (end, LEFT)) if (counts[0] - cell[0]) * lane <= LINE else None

    def _load(self, number: int, pieces: Pieces) -> Iterator[Statement]:
        geometry, tile, name = self.plan.geometry, self.plan.tile, f"v{number}"
        field = geometry.field(pieces[0]) if pieces else 0
        loaded = f"{name}_packed" if field else name
        yield nodes.Load(loaded, tile.width, tuple(map(self._read, pieces)), is_kept(tile, number))
        if field and geometry.formula:
            yield nodes.Unpack(
                name, tile.width, Variable(loaded), field * geometry.formula.src.bits
            )

    @property
    def _converts_padding(self) -> bool:
        formula = self.plan.geometry.formula
        return bool(formula and formula.converts_padding)

    def _read(self, cell: Index) -> Pointer:
        listed = self.plan.geometry.src.listed
        row = (
            _entry(ROWS, cell[listed] if cell else 0)
            if self.has_table and listed is not None
            else 0
        )
        return Pointer("src", _offset(cell, self.src) + row)

    def _written(self, cell: Index) -> Pointer:
        return Pointer("dst", _offset(cell, self.dst))

    def _groups(self, pieces: Pieces, cells: Pieces) -> list[Pieces]:
        formula, instructions = self.plan.geometry.formula, self.plan.target.instructions
        assert formula is not None
        items = items_per_group(formula, instructions, len(cells) // (len(pieces) or 1))
        return [cells[at : at + items] for at in range(0, len(cells), items)]

    def _converted_load(self, name: str, pieces: Pieces, cells: Pieces) -> Iterator[Statement]:
        groups, width = self._groups(pieces, cells), self.plan.tile.width
        names = [f"{name}_{n}" for n in range(len(groups))] if groups[1:] else [name]
        parts = tuple(Pointer(part, is_address=True) for part in names)
        yield Buffer(tuple(names), Storage.VECTORS, width // len(groups))
        for part, group in zip(parts, groups):
            yield self._convert(
                self._read(group[0]) if pieces else Pointer(f"{self.prefix}zeros"), part, group
            )
        if groups[1:]:
            yield nodes.Load(name, width, parts)

    def _converted_store(self, name: str, pieces: Pieces, cells: Pieces) -> Iterator[Statement]:
        groups, dst = self._groups(pieces, cells), self.plan.geometry.dst

        def is_padding(cell: Index) -> bool:
            return any(
                more and at >= typical(n) for at, n, more in zip(cell, dst.extents, dst.padding)
            )

        for number, group in enumerate(groups):
            start = Pointer(name, number * self.plan.tile.width // len(groups), is_address=True)
            place = self._written(group[0])
            yield self._convert(start, place, group)
            # Zeros that were shuffled in before a conversion are zeros no longer.
            for is_zero, lanes in groupby(enumerate(group), lambda lane: is_padding(lane[1])):
                if is_zero and not self._converts_padding:
                    numbers = [lane for lane, _ in lanes]
                    first = replace(place, offset=place.offset + numbers[0] * dst.lane)
                    yield nodes.ZeroRow(first, len(numbers) * dst.lane)

    def _convert(self, src: Pointer, dst: Pointer, cells: Pieces) -> nodes.Convert:
        # Block padding takes the values of its axis's last step, as the tables end there.
        side = self.plan.geometry.values
        moving = [(loop, side.extents[loop], typical(side.strides[loop])) for loop in side.order]
        values = [
            sum(
                step * (min(c[loop], n - 1) if isinstance(n, int) else c[loop])
                for loop, n, step in moving
            )
            for c in cells
        ]
        formula = self.plan.geometry.formula
        assert formula is not None
        tables = tuple(Pointer(n, min(values) * (n in formula.varying)) for n in formula.values)
        return nodes.Convert(src, dst, tables, tuple(at - min(values) for at in values))


def _entry(table: str, index: Size) -> Size:
    return Operation("[]", (Variable(table), index))


def _offset(index: Sequence[Size], strides: Sequence[Size]) -> Size:
    return total(stride * at for stride, at in zip(strides, index))
