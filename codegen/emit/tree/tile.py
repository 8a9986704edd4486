"""A tile as statements: indices become byte offsets, and picks spread over the whole vector."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import names_in
from codegen.emit.tree.nodes import Body, Buffer, Function, Parameter, Pointer, Statement, Storage
from codegen.emit.tree.skew import bytes_left
from codegen.lower.geometry import Side
from codegen.plan.strategies.blocking import Scratch
from codegen.plan.strategies.kinds import Tiled, Writes
from codegen.plan.tiles.casts import items_per_group
from codegen.plan.tiles.shuffles import Shuffle
from codegen.plan.tiles.tile import Index, Pieces, Tile
from codegen.symbolic import Operation, Size, Variable, if_less, total, typical
from codegen.targets import LINE, SEGMENT

WIDEST_LANE = 8
"""C has no vectors of wider items."""

REPEAT = Variable("repeat")
TO_SEAM = Variable("to_seam")
"""How many of the tile's steps along the innermost loop lie before the next seam."""
JUMP = Variable("jump")
LEFT = Variable("left")
"""The bytes from a skewed tile's corner to the end of its slab."""


class TileFunctions:
    """A kernel's tiles. Run-time strides are parameters, so strategies share each function."""

    def __init__(self) -> None:
        self._defined: dict[tuple[tuple[Parameter, ...], Body], Function] = {}

    def __iter__(self) -> Iterator[Function]:
        return iter(self._defined.values())

    def call(
        self, strategy: Tiled, name: str, pointers: Sequence[Pointer], corner: Sequence[Size] = ()
    ) -> Statement:
        """Moves the tile at `pointers`: the source, the destination and a conversion's tables."""
        geometry, tile = strategy.geometry, strategy.tile
        converts = bool(geometry.formula) and not (geometry.updates and strategy.stage)
        tables = tuple(pointer.name for pointer in pointers[2:] if converts)
        if not (tile.loads or tile.moves or converts or tile.repeats > 1):
            return nodes.CopyRow(nodes.Way.MEMCPY, pointers[0], pointers[1], tile.width)
        passed: dict[str, Size] = {}

        def as_parameters(side: Side, scratch: Scratch | None) -> Iterator[Size]:
            names = (f"{side.name}_stride{'' if n == 1 else n}" for n in count(1))
            strides = scratch.strides if scratch else side.short_strides
            for stride, steps in zip(strides, side.padded(tile.counts)):
                if steps > 1 and not isinstance(stride, int):
                    passed[name := next(names)] = stride
                    stride = Variable(name)
                yield stride if steps > 1 else 0

        def defined(name: str, body: Body) -> tuple[Variable, list[str]]:
            strides = sorted(names_in(body) & passed.keys(), key=list(passed).index)
            parameters = (
                Parameter("src", "reads"),
                Parameter("dst", "writes"),
                *(Parameter(table, "table") for table in tables),
                *(Parameter(stride, "size") for stride in strides),
            )
            function = Function(name, "tile", parameters, body)
            return Variable(self._defined.setdefault((parameters, body), function).name), strides

        src = tuple(as_parameters(geometry.src, strategy.packed))
        dst = tuple(as_parameters(geometry.dst, strategy.stage))
        if not strategy.packed:
            distances = geometry.src.to_arrays(corner, tile.counts)
            passed |= {f"to_array{n}": distance for n, distance in enumerate(distances)}
        jump: Size = 0
        if geometry.src.seam and not strategy.packed:
            passed[TO_SEAM.name], jump = geometry.src.seam.after(corner)
        if not isinstance(jump, int):
            passed[JUMP.name], jump = jump, JUMP
        if strategy.skews:
            passed[LEFT.name] = bytes_left(strategy, corner)
        mover = _Mover(strategy, src, dst, tables, converts, jump)
        function, strides = defined(name, tuple(mover.statements()))
        if tile.repeats > 1:
            nearer = REPEAT * total(tile.repeat_step[n] * dst[n] for n in strategy.slab)
            sizes = (LEFT - nearer if name == LEFT.name else Variable(name) for name in strides)
            once = nodes.Call(function, (*mover.repeated(REPEAT), *sizes))
            # Arm pairs the loads and the stores of neighbouring groups.
            is_unrolled = not tile.is_scalar or (
                converts and strategy.instructions.builtins == "arm"
            )
            loop = nodes.For(REPEAT.name, 0, tile.repeats, 1, (once,), is_unrolled)
            function, strides = defined(f"repeated_{name}", (loop,))
        return nodes.Call(function, (*pointers[: 2 + len(tables)], *(passed[n] for n in strides)))


@dataclass(frozen=True)
class _Mover:
    """Moves one tile, between two buffers with these strides."""

    strategy: Tiled
    src: Sequence[Size]
    dst: Sequence[Size]
    tables: tuple[str, ...]
    converts: bool
    jump: Size

    def statements(self) -> Iterator[Statement]:
        geometry, tile = self.strategy.geometry, self.strategy.tile
        if not tile.loads and self.converts:
            yield self._convert(Pointer("src"), Pointer("dst"), tile.converted[0])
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
        bypasses = self.strategy.writes is Writes.NONTEMPORAL and not self.strategy.stage
        fields: dict[tuple[Pointer, ...], list[Variable]] = {}
        for number, (vector, pieces) in enumerate(zip(tile.network.results, tile.stores)):
            if self.converts and widens:
                yield from self._converted_store(f"v{vector}", pieces, tile.converted[number])
            else:
                places = tuple(map(self._written, pieces))
                fields.setdefault(places, []).append(Variable(f"v{vector}"))
        for number, (places, vectors) in enumerate(fields.items()):
            if geometry.formula and geometry.formula.dst.is_packed:
                bits = geometry.formula.dst.bits
                yield nodes.Pack(f"bytes{number}", tile.width, tuple(vectors), bits)
                vectors = [Variable(f"bytes{number}")]
            store = nodes.Store(vectors[0], tile.width, places, bypasses)
            yield self._within_slab(store, tile.stores[number][0])

    def _within_slab(self, store: nodes.Store, cell: Index) -> Statement:
        strategy, last = self.strategy, self.strategy.slab[-1]
        is_last_row = strategy.skews and cell[last] + 1 == strategy.tile.once.counts[last]
        if not (is_last_row and store.is_nontemporal):
            return store
        return nodes.If(Operation("<=", (cell[last] * self.dst[last] + LINE, LEFT)), (store,))

    def repeated(self, number: Variable) -> Iterator[Pointer]:
        """The pointers of that repeat."""
        geometry, step = self.strategy.geometry, self.strategy.tile.repeat_step
        yield Pointer("src", number * _offset(step, self.src))
        yield Pointer("dst", number * _offset(step, self.dst))
        varying = geometry.formula.varying if geometry.formula else ()
        for name in self.tables:
            yield Pointer(name, number * _offset(step, geometry.values.strides) * (name in varying))

    def _load(self, number: int, pieces: Pieces) -> Iterator[Statement]:
        geometry, tile, name = self.strategy.geometry, self.strategy.tile, f"v{number}"
        field = geometry.field(pieces[0]) if pieces else 0
        loaded = f"{name}_packed" if field else name
        yield nodes.Load(loaded, tile.width, tuple(map(self._read, pieces)), is_kept(tile, number))
        if field and geometry.formula:
            yield nodes.Unpack(
                name, tile.width, Variable(loaded), field * geometry.formula.src.bits
            )

    @property
    def _converts_padding(self) -> bool:
        formula = self.strategy.geometry.formula
        return bool(formula and formula.converts_padding)

    def _read(self, cell: Index) -> Pointer:
        jump = if_less(cell[0], TO_SEAM, 0, self.jump) if any(cell[:1]) else 0
        listed = self.strategy.geometry.src.listed
        if listed is not None and cell and cell[listed] and not self.strategy.packed:
            jump = Variable(f"to_array{cell[listed]}")
        return Pointer("src", _offset(cell, self.src) + jump)

    def _written(self, cell: Index) -> Pointer:
        return Pointer("dst", _offset(cell, self.dst))

    def _groups(self, pieces: Pieces, cells: Pieces) -> list[Pieces]:
        formula, instructions = self.strategy.geometry.formula, self.strategy.instructions
        assert formula is not None
        items = items_per_group(formula, instructions, len(cells) // (len(pieces) or 1))
        return [cells[at : at + items] for at in range(0, len(cells), items)]

    def _converted_load(self, name: str, pieces: Pieces, cells: Pieces) -> Iterator[Statement]:
        groups, width = self._groups(pieces, cells), self.strategy.tile.width
        names = [f"{name}_{n}" for n in range(len(groups))] if groups[1:] else [name]
        parts = tuple(Pointer(part, is_address=True) for part in names)
        yield Buffer(tuple(names), Storage.VECTORS, width // len(groups))
        for part, group in zip(parts, groups):
            yield self._convert(self._read(group[0]) if pieces else Pointer("zeros"), part, group)
        if groups[1:]:
            yield nodes.Load(name, width, parts)

    def _converted_store(self, name: str, pieces: Pieces, cells: Pieces) -> Iterator[Statement]:
        groups, dst = self._groups(pieces, cells), self.strategy.geometry.dst

        def is_padding(cell: Index) -> bool:
            return any(
                more and at >= typical(n) for at, n, more in zip(cell, dst.extents, dst.padding)
            )

        for number, group in enumerate(groups):
            start = Pointer(name, number * self.strategy.tile.width // len(groups), is_address=True)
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
        side = self.strategy.geometry.values
        moving = [(loop, side.extents[loop], typical(side.strides[loop])) for loop in side.order]
        values = [
            sum(
                step * (min(c[loop], n - 1) if isinstance(n, int) else c[loop])
                for loop, n, step in moving
            )
            for c in cells
        ]
        varying = getattr(self.strategy.geometry.formula, "varying", ())
        tables = tuple(Pointer(name, min(values) * (name in varying)) for name in self.tables)
        return nodes.Convert(src, dst, tables, tuple(at - min(values) for at in values))


def is_kept(tile: Tile, load: int) -> bool:
    """Return whether to force one load. gcc would repeat it for each use, across two lines."""
    uses = sum(load in (step.left, step.right) for step in tile.network.shuffles)
    return tile.width > SEGMENT and len(tile.loads[load]) == 1 and uses > 1


def shuffles_of(tile: Tile) -> Iterator[Statement]:
    for number, step in enumerate(tile.network.shuffles, len(tile.loads)):
        inputs = Variable(f"v{step.left}"), Variable(f"v{step.right}")
        yield nodes.Shuffle(f"v{number}", tile.width, *inputs, _in_every_segment(step, tile))


def structure_loads(
    tile: Tile, lane: int, place: Callable[[Index], Pointer]
) -> Iterator[Statement]:
    for first in range(0, sum(map(bool, tile.loads)), tile.unzips) if tile.unzips > 1 else ():
        names = tuple(f"v{first + way}" for way in range(tile.unzips))
        yield nodes.LoadUnzipped(names, lane, place(tile.loads[first][0]))


def structure_stores(
    tile: Tile, lane: int, place: Callable[[Index], Pointer]
) -> Iterator[Statement]:
    for first in range(0, len(tile.stores), tile.zips) if tile.zips > 1 else ():
        vectors = (Variable(f"v{n}") for n in tile.network.results[first : first + tile.zips])
        yield nodes.StoreZipped(tuple(vectors), lane, place(tile.stores[first][0]))


def _offset(index: Index, strides: Sequence[Size]) -> Size:
    return total(stride * at for stride, at in zip(strides, index))


def _in_every_segment(shuffle: Shuffle, tile: Tile) -> Shuffle:
    parts = max(tile.segment // len(shuffle.picks) // WIDEST_LANE, 1)
    narrow = [pick * parts + part for pick in shuffle.picks for part in range(parts)]
    lanes, segments = len(narrow), tile.width // tile.segment
    picks = (
        (pick // lanes * segments + segment) * lanes + pick % lanes
        for segment in range(segments)
        for pick in narrow
    )
    return Shuffle(shuffle.left, shuffle.right, tuple(picks))
