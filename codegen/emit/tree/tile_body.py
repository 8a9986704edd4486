"""The loads, shuffles, conversions and stores inside a tile's function.

A *cell* is the index of one lane within the tile. Here cells become byte offsets from the tile's
corner. Shuffles always work on the narrower type, so a conversion that narrows comes right after
the loads, and one that widens comes right before the stores.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import ge, itemgetter

from codegen.emit.tree import nodes
from codegen.emit.tree.nodes import Pointer, Statement
from codegen.emit.tree.vectors import is_kept, shuffles_of, structure_loads, structure_stores
from codegen.plan.plan import Plan
from codegen.plan.tiles.casts import items_per_group
from codegen.plan.tiles.tile import Index, Pieces
from codegen.symbolic import Operation, Size, Variable, total, typical
from codegen.targets import LINE

ROWS = "rows"
"""The table of source offsets, for a loop whose steps are not a fixed stride apart."""

LEFT = Variable("left")
"""The bytes from a place in the destination to the end of its slab's whole lines."""


class TileBody:
    """Iterate over it to get the statements.

    With `has_table`, the source offsets along the listed loop are looked up in `ROWS`.
    """

    def __init__(
        self, plan: Plan, src: Sequence[Size], dst: Sequence[Size], has_table: bool, prefix: str
    ) -> None:
        self.plan, self.src_strides, self.dst_strides, self.prefix = plan, src, dst, prefix
        self.geometry, self.tile, self.formula = plan.geometry, plan.tile, plan.tile_formula
        self.listed = plan.geometry.src.listed if has_table else None

    def __iter__(self) -> Iterator[Statement]:
        geometry, tile, formula = self.geometry, self.tile, self.formula
        if not tile.loads and formula:
            yield self._convert(self._read(tile.converted[0][0]), Pointer("dst"), tile.converted[0])
        for cell in tile.moves:
            yield nodes.CopyRow("memcpy", self._read(cell), self._written(cell), tile.width)

        widens = geometry.wide_side is geometry.dst
        yield from structure_loads(tile, geometry.lane, self._read)
        for number, pieces in enumerate(tile.loads):
            if formula and not widens and (pieces or formula.converts_padding):
                yield from self._converted_load(number, pieces, tile.converted[number])
            elif tile.unzips == 1 or not pieces:
                yield from self._load(f"v{number}", number, pieces)
        yield from shuffles_of(tile)
        if tile.zips > 1:
            yield from structure_stores(tile, geometry.lane, self._written)
        elif formula and widens:
            for vector, pieces, cells in zip(tile.network.results, tile.stores, tile.converted):
                yield from self._converted_store(f"v{vector}", pieces, cells)
        else:
            yield from self._stores()

    def _read(self, cell: Index) -> Pointer:
        looked_up = 0 if self.listed is None else entry(ROWS, cell[self.listed])
        return Pointer("src", _offset(cell, self.src_strides) + looked_up)

    def _written(self, cell: Index) -> Pointer:
        return Pointer("dst", _offset(cell, self.dst_strides))

    def _load(self, name: str, number: int, pieces: Pieces) -> Iterator[Statement]:
        tile, field = self.tile, self.geometry.field(pieces[0]) if pieces else 0
        loaded = f"{name}_packed" if field else name
        yield nodes.Load(loaded, tile.width, tuple(map(self._read, pieces)), is_kept(tile, number))
        if field and self.formula:
            yield nodes.Unpack(name, tile.width, Variable(loaded), field * self.formula.src.bits)

    def _stores(self) -> Iterator[Statement]:
        """Vectors that go to the same place are the fields of packed bytes."""
        plan, tile, formula = self.plan, self.tile, self.formula
        fields: dict[tuple[Pointer, ...], list[Variable]] = {}
        for vector, pieces in zip(tile.network.results, tile.stores):
            fields.setdefault(tuple(map(self._written, pieces)), []).append(Variable(f"v{vector}"))
        stores = []
        for number, (places, vectors) in enumerate(fields.items()):
            if formula and formula.dst.is_packed:
                yield nodes.Pack(f"bytes{number}", tile.width, tuple(vectors), formula.dst.bits)
                vectors = [Variable(f"bytes{number}")]
            stores.append(nodes.Store(vectors[0], tile.width, places, plan.stores_from_registers))
        tests = (self._within_slab(pieces[0]) for pieces in tile.stores)
        for test, alike in groupby(zip(tests, stores), itemgetter(0)):
            body = tuple(store for _, store in alike)
            yield from [nodes.If(test, body)] if test else body

    def _within_slab(self, cell: Index) -> Size | None:
        """Return the test that guards a store. Only the last row's last line can be past a slab."""
        slab, counts, lane = self.plan.slab, self.tile.once.counts, self.geometry.dst.lane
        if self.plan.stage or not (slab and slab.last) or cell[slab.last] + 1 < counts[slab.last]:
            return None
        end = cell[slab.last] * self.dst_strides[slab.last] + counts[0] * lane
        return Operation("<=", (end, LEFT)) if (counts[0] - cell[0]) * lane <= LINE else None

    def _groups(self, pieces: Pieces, cells: Pieces) -> list[Pieces]:
        """Split a vector's cells into the groups that are converted at once."""
        assert self.formula is not None
        adjacent = len(cells) // (len(pieces) or 1)
        items = items_per_group(self.formula, self.plan.target.instructions, adjacent)
        return [cells[at : at + items] for at in range(0, len(cells), items)]

    def _converted_load(self, number: int, pieces: Pieces, cells: Pieces) -> Iterator[Statement]:
        name, groups, width = f"v{number}", self._groups(pieces, cells), self.tile.width
        names = [f"{name}_{n}" for n in range(len(groups))] if groups[1:] else [name]
        parts = tuple(Pointer(part, is_address=True) for part in names)
        yield nodes.Vectors(tuple(names), width // len(groups))
        if unpacks := self.formula and self.formula.src.is_packed:
            yield from self._load(f"{name}_items", number, pieces)
        for at, (part, group) in enumerate(zip(parts, groups)):
            src = self._read(group[0]) if pieces else Pointer(f"{self.prefix}zeros")
            unpacked = Pointer(f"{name}_items", at * len(group), is_address=True)
            yield self._convert(unpacked if unpacks else src, part, group)
        if groups[1:]:
            yield nodes.Load(name, width, parts)

    def _converted_store(self, name: str, pieces: Pieces, cells: Pieces) -> Iterator[Statement]:
        groups, formula = self._groups(pieces, cells), self.formula

        def is_padding(cell: Index) -> bool:
            return any(map(ge, cell, self.tile.counts))

        for number, group in enumerate(groups):
            start = Pointer(name, number * self.tile.width // len(groups), is_address=True)
            place = self._written(group[0])
            yield self._convert(start, place, group)
            # The conversion has changed the zeros that were shuffled in, so write them again.
            for is_zero, run in groupby(group, is_padding):
                nbytes = len(list(run)) * self.geometry.dst.lane
                if is_zero and formula and not formula.converts_padding:
                    yield nodes.ZeroRow(place, nbytes)
                place += nbytes

    def _convert(self, src: Pointer, dst: Pointer, cells: Pieces) -> nodes.Convert:
        formula, strides = self.formula, self.geometry.values.strides
        assert formula is not None
        # Block padding takes the values of its axis's last step, where the tables end.
        last = [count - 1 for count in self.tile.counts]
        positions = [typical(_offset(map(min, cell, last), strides)) for cell in cells]
        first = min(positions)
        tables = tuple(Pointer(name, first * (name in formula.varying)) for name in formula.values)
        return nodes.Convert(src, dst, tables, tuple(at - first for at in positions))


def entry(table: str, index: Size) -> Size:
    return Operation("[]", (Variable(table), index))


def _offset(index: Iterable[int], strides: Sequence[Size]) -> Size:
    return total(stride * at for stride, at in zip(strides, index) if at)
