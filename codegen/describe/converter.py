"""A conversion applied to one input: its formula, and the values that go with the input's axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar
from weakref import ref

import numpy as np

from codegen.cached import remember
from codegen.describe.arguments import fits, row_major
from codegen.describe.conversion import Conversion
from codegen.describe.conversions import Cast
from codegen.describe.formula import Formula
from codegen.describe.numbers import COMPLEX, REALS, Number
from codegen.describe.order import Orders, packed_axis, straight
from codegen.describe.values import Along, Blocks, Table
from codegen.quoting import quoted
from codegen.symbolic import typical

Extent = TypeVar("Extent", bound="int | None")


class Follow(NamedTuple):
    """How the values follow one axis: each `block` steps of it move `step` entries in a table."""

    step: int = 0
    block: int = 1


class Converter(NamedTuple):
    """A conversion for inputs of one dtype and rank. With no formula, items move as they are.

    Shapes count items, and not packed bytes. The first four fields are all that a prepared call
    depends on, and they hold no values.
    """

    result: np.dtype[Any]
    formula: Formula | None = None
    follows: tuple[Follow, ...] = ()
    """One for each axis, or none if each table holds a single value."""
    warns: bool = False
    """Whether it replaces numpy's own cast, and so must report overflow as `np.errstate` says."""
    blocks: tuple[int | None, ...] = ()
    """For each axis of the user's input, how many steps share a value. `None` means all."""
    fitting: tuple[tuple[int, range], ...] = ()
    """Each axis that the values follow, with the extents that need exactly that many values."""
    tables: tuple[Table, ...] = ()
    """A flat array for each of the formula's values."""
    made_by: Callable[[], Conversion | None] = lambda: None
    """Returns the conversion. A converter that outlives one call must hold it: see `keeping`.

    It is a weak reference in the converters that a conversion caches. A strong one would form a
    cycle, and large tables would outlive their last use.
    """

    def keeping(self, convert: Conversion | None) -> Converter:
        """Return this converter with a strong reference to its conversion."""
        return self._replace(made_by=lambda: convert)

    @property
    def conversion(self) -> Conversion | None:
        return self.made_by()

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(follow.step for follow in self.follows)

    @property
    def per_byte(self) -> tuple[int, int]:
        return self.formula.per_byte if self.formula else (1, 1)

    @property
    def is_linear(self) -> bool:
        """Whether each step of an axis is one stride, in both arrays and in the tables."""
        return self.per_byte == (1, 1) and all(follow.block == 1 for follow in self.follows)

    def unpacked(self, stored: Sequence[Extent]) -> tuple[Extent, ...]:
        """Return the shape of the items that an input of this shape holds."""
        return _with_last(stored, self.per_byte[0], 1, self.conversion)

    def packed(self, items: Sequence[Extent]) -> tuple[Extent, ...]:
        """Return the shape of the result that holds items of this shape."""
        return _with_last(items, 1, self.per_byte[1], self.conversion)

    def check_shape(self, shape: Sequence[int | None]) -> None:
        for axis, extents in self.fitting:
            if (extent := shape[axis]) is None or extent not in extents:
                self._refuse_misfits(shape)

    def _refuse_misfits(self, shape: Sequence[int | None]) -> None:
        convert = self.conversion
        assert convert is not None
        wanted = tuple(n and -(-n // block) for n, block in zip(shape, self.blocks) if block)
        shapes = {name: table.shape for name, table in convert._tables.items() if table.ndim}
        for name, given in (shapes or {"scale": ()}).items():
            if not fits(wanted, given):
                needs = f"shape {tuple(shape)} needs {name} of shape {wanted}".replace("None", "?")
                raise ValueError(
                    f"{type(convert).__name__}'s {name} has shape {given}, but in blocks of "
                    f"{self.blocks}, {needs}"
                    if convert.block_size
                    else f"{type(convert).__name__} has {given[0]} values for axis "
                    f"{convert._axis!r}, whose extent is {wanted[0]}; {needs}"
                )
        if len({*shapes.values()}) > 1:
            raise ValueError(f"the values have shapes {shapes}; each needs one for every block")

    def check_output(self, out: object) -> None:
        if out is None and self.formula and self.formula.reads_dst:
            raise ValueError(f"{quoted(self.conversion)} adds to what out holds, so it needs out")

    def for_orders(self, orders: Orders | None) -> Converter:
        """Return a converter in which no block of values ends inside a packed byte.

        `None` stands for orders that keep the axes as they are.
        """
        given, made = self.per_byte
        if not (orders or self.follows) or given == made == 1:
            return self
        for per_byte in (given, 1), (1, made):
            axis = packed_axis(orders or straight(len(self.follows)), per_byte)
            if axis is not None and self.follows and self.follows[axis].block % max(per_byte):
                self = self._unblocked(axis)
        return self

    def packing_apart(self) -> tuple[Converter, Converter]:
        """Return a converter that gives each item a byte, and one that packs those bytes."""
        assert self.formula is not None
        loose, byte = replace(self.formula.dst, is_packed=False), np.dtype(np.uint8)
        first = self._replace(result=byte, formula=replace(self.formula, dst=loose))
        bits = Number.named(f"uint{loose.bits}", is_packed=True)
        return first, Converter(self.result, Formula(Number.of(byte), bits))

    def split(self, shape: tuple[int, ...], into: tuple[int, ...]) -> Converter:
        """Return the converter for the input after a reshape has split its axes."""
        if not self.follows:
            return self
        if isinstance(follows := _split(self.follows, shape, into), int):
            return self._unblocked(follows).split(shape, into)
        return self.following(follows)

    def following(self, follows: Sequence[Follow]) -> Converter:
        return self._replace(follows=tuple(follows) if any(f.step for f in follows) else ())

    def starting_at(self, corner: Sequence[int]) -> Converter:
        """Return the converter for the slice that starts at index `corner`. No axis has blocks."""
        first = sum(at * follow.step for at, follow in zip(corner, self.follows))
        return self._with_tables(lambda table: table[first:]) if first else self

    def values_at(self, positions: Sequence[Any]) -> Sequence[Table]:
        """Look up the values for an array of indices on each axis. They broadcast as those do."""
        at = sum(n // block * step for n, (step, block) in zip(positions, self.follows) if step)
        return self._with_tables(lambda table: table[at]).tables

    def _with_tables(self, change: Any) -> Converter:
        """Apply `change` to each table that follows an axis."""
        assert self.formula is not None
        named, varying = zip(self.formula.values, self.tables), self.formula.varying
        return self._replace(tables=tuple(change(t) if n in varying else t for n, t in named))

    def _unblocked(self, axis: int) -> Converter:
        """Repeat the values, so that every step of this axis has its own."""
        (step, block), outer = self.follows[axis], self.follows[:axis]
        if block == 1:
            return self
        wider = (Follow(follow.step * block, follow.block) for follow in outer)
        repeated = self._with_tables(lambda t: np.repeat(t.reshape(-1, step), block, 0).ravel())
        return repeated._replace(follows=(*wider, Follow(step), *self.follows[axis + 1 :]))


@lru_cache(maxsize=256)
def _split(
    whole: tuple[Follow, ...], shape: tuple[int, ...], into: tuple[int, ...]
) -> tuple[Follow, ...] | int:
    """Return a `Follow` for each axis of `into`, which is `shape` with some of its axes split.

    If a split cuts through the blocks of values along an axis, return the number of that axis.
    """
    follows = [Follow()] * len(into)
    for axis, (step, block) in enumerate(whole if all(shape) else ()):
        item = prod(shape[axis + 1 :])
        for part, extent in enumerate(into):
            # One step of this part is `weight` steps of the axis, if it belongs to the axis.
            weight = prod(into[part + 1 :]) // item
            if extent == 1 or not 1 <= weight < shape[axis] or block % (weight * extent) == 0:
                continue
            is_even = weight * extent % block == 0 or weight * extent == shape[axis]
            if weight % block == 0:
                follows[part] = Follow(weight // block * step)
            elif block % weight == 0 and is_even:
                follows[part] = Follow(step, block // weight)
            else:
                return axis
    return tuple(follows)


def _with_last(shape: Sequence[Any], times: int, over: int, convert: object) -> tuple[Any, ...]:
    """Return `shape` with its last extent multiplied by `times / over`, and rounded up."""
    if times == over:
        return tuple(shape)
    if not shape:
        raise ValueError(f"{quoted(convert)} packs along a last axis, which shape () lacks")
    return *shape[:-1], shape[-1] and -(-shape[-1] * times // over)


def converter_for(
    convert: Conversion | None,
    dtype: np.dtype[Any],
    rank: int,
    names: Sequence[str] | None = None,
    perm: tuple[int, ...] = (),
) -> Converter:
    """Apply a conversion to a dtype and a rank. `names` are the input's axes, if it has names.

    With `perm`, the values follow the axes of the input's transposed view. `check_shape` still
    takes the input's own shape.
    """
    if convert is None:
        return Converter(dtype)
    try:
        known = convert._converters
    except AttributeError:
        kinds = ", ".join(kind.__name__ for kind in Conversion.__subclasses__())
        raise TypeError(
            f"convert {quoted(convert)} is not a conversion; make one of {kinds}"
        ) from None
    # The cache is the conversion's own, since equal conversions may differ in the sign of a zero.
    # A dtype with metadata is never cached, since `==` ignores the metadata.
    converter: Converter | None = known.get(key := (dtype, rank, names, perm))
    if converter is None or dtype.metadata:
        structure = convert._structure, convert._shortcut, key
        if (shared := _structures.get(structure)) is None:
            shared = _without_values(convert, *key)[1:-2]  # the fields from `formula` to `fitting`
            remember(_structures, structure, shared, MAX_STRUCTURES)
        tables = []
        if formula := shared[0]:
            given = convert._values(dtype, formula)
            tables = [given[name].ravel() for name in formula.values]
        converter = Converter._make((convert._result(dtype), *shared, (*tables,), ref(convert)))
        if not dtype.metadata:
            remember(known, key, converter, MAX_CONVERTERS)
    return converter


_structures: dict[object, Any] = {}
"""The fields of a converter that conversions share if they differ only in their values."""

MAX_STRUCTURES = 256
MAX_CONVERTERS = 16
"""Each conversion keeps at most this many converters, since each may hold a copy of its tables."""


def _without_values(
    convert: Conversion,
    dtype: np.dtype[Any],
    rank: int,
    names: Sequence[str] | None,
    perm: tuple[int, ...],
) -> Converter:
    if (formula := convert._formula(dtype)) is None:
        return Converter(dtype)
    blocks, tables = block_sizes(convert._axis, convert.block_size, rank, names), convert._tables
    shapes = {table.shape for table in tables.values() if table.ndim}
    if not (blocks and (shapes or convert.block_size)):
        return Converter(dtype, formula)
    followed = [(axis, block) for axis, block in enumerate(blocks) if block]
    if len(shapes) != 1 or len(counts := shapes.pop()) != len(followed):
        # No shape fits such tables, and `check_shape` says what is wrong with them.
        return Converter(dtype, formula, blocks=blocks, fitting=((0, range(0)),))
    follows, fitting = [Follow()] * rank, []
    for (axis, block), count, step in zip(followed, counts, row_major(counts, 1)):
        fitting.append((axis, range(max(block * (count - 1) + 1, 0), block * count + 1)))
        if count > 1:
            follows[axis] = Follow(typical(step), block)
    varying = tuple(name for name in formula.values if name in tables and tables[name].size > 1)
    formula = replace(formula, varying=varying)
    if perm:
        follows = [follows[n] for n in perm]
    return Converter(dtype, formula, blocks=blocks, fitting=(*fitting,)).following(follows)


@lru_cache(maxsize=256)
def numpys_cast(src: np.dtype[Any], dst: np.dtype[Any], casting: Any) -> Converter | None:
    """Return the converter that does what `np.copyto` does.

    `None` means that we have none for these dtypes, or that `casting` forbids the cast.
    """
    if not np.can_cast(src, dst, casting):
        return None
    if src == dst:
        return Converter(dst) if is_all_data(src) else None
    is_undefined = src.kind not in "iub" and dst.kind in "iu"  # C and numpy differ out of range.
    takes = (*REALS, *COMPLEX) if dst.kind == "c" else REALS
    if is_undefined or src.name not in takes or dst.name not in takes:
        return None
    return Converter(dst, Cast(dst)._formula(src), warns=True)


@lru_cache(maxsize=256)
def is_all_data(dtype: np.dtype[Any]) -> bool:
    """Return whether numpy copies every byte: there is no reference, and no record's padding."""
    fields: Any = dtype.fields
    end = 0 if dtype.names else dtype.itemsize
    for field, offset, *_ in sorted(
        (fields[name] for name in dtype.names or ()), key=itemgetter(1)
    ):
        if offset != end or not is_all_data(field.base):
            return False
        end += field.itemsize
    return end == dtype.itemsize > 0 and not dtype.hasobject and dtype.names != ()


def block_sizes(
    along: Along,
    size: Blocks,
    rank: int,
    names: Sequence[str] | None = None,
) -> tuple[int | None, ...]:
    """Return, for each axis, how many steps share a value. `None` means all of them.

    The result is empty if neither an axis nor a block size is given.
    """
    axis = _position(along, rank, names)
    if isinstance(size, tuple):
        if len(size) != rank:
            raise ValueError(
                f"block_size {size} has {len(size)} sizes, for an input of {rank} axes"
            )
        return size
    if axis is None:
        return ()
    # Without blocks, the other axes share each value. With them, as in ONNX, each step has its own.
    return tuple((size or 1) if other == axis else size and 1 for other in range(rank))


def axis_named(name: str, names: Sequence[str]) -> int | None:
    """Find an axis by its name. Another case will do, if only one axis then matches."""
    exact = [axis for axis, known in enumerate(names) if known == name]
    found = exact or [axis for axis, known in enumerate(names) if known.upper() == name.upper()]
    return found[0] if len(found) == 1 else None


def _position(axis: Along, rank: int, names: Sequence[str] | None) -> int | None:
    if isinstance(axis, str):
        if not (named := ", ".join(filter(None, names or ()))):
            raise ValueError(
                f"axis {quoted(axis)} is a name, but these axes have none; give its number"
            )
        if (position := axis_named(axis, names or ())) is None:
            raise ValueError(f"axis {quoted(axis)} is none of the input's named axes: {named}")
        return position
    if axis is not None and not -rank <= axis < rank:
        raise np.exceptions.AxisError(
            f"axis {quoted(axis)} is out of range for an input of {rank} axes"
        )
    return None if axis is None else axis % rank
