"""What the conversions share. Each is a frozen value, whose tables are kept as arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from codegen.describe.formula import Formula
from codegen.describe.values import Axis, Table, checked_axis, in_precision
from codegen.pickling import as_call

DType: TypeAlias = np.dtype[Any]

Values: TypeAlias = "float | tuple[float, ...] | Table"
"""How a table reads as an attribute: a number, a tuple for an axis, or an array for blocks."""


@dataclass(frozen=True, eq=False)
class Conversion(ABC):
    """What is done to each item on its way: the base of `Cast`, `Normalize` and the others."""

    if TYPE_CHECKING:
        _tables: dict[str, Table]
        _structure: tuple[object, ...]
        """All that its formula depends on. Conversions that differ only in values share it."""
        _axis: int | str | None
        _converters: dict[object, Any]
    else:

        def __getattr__(self, name):
            if (table := vars(self).get("_tables", {}).get(name)) is None:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            if table.ndim and self._block_size:
                return table
            return vars(self).setdefault(
                name, tuple(table.tolist()) if table.ndim else table.item()
            )

    @abstractmethod
    def _formula(self, src: DType) -> Formula | None:
        """`None` if items of `src` stay as they are."""

    def _result(self, src: DType) -> DType:
        result: DType = vars(self).get("dtype", src)
        return result

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        """All that the formula's stages may name."""
        work = formula.work
        return {name: in_precision(table, name, work) for name, table in self._tables.items()}

    @property
    def _block_size(self) -> int | tuple[int, ...] | None:
        return vars(self).get("block_size")

    def _set(self, tables: dict[str, Table], axis: Axis = None, **options: Any) -> None:
        """Store the checked arguments."""
        shapes, along = [table.shape for table in tables.values()], checked_axis(axis)
        structure = type(self), along, *options.values(), *shapes
        # A layout's letters have no case, but the names in a pattern for `rearrange` do.
        shown = along.upper() if isinstance(along, str) and len(along) == 1 else along
        vars(self).update(
            options, axis=shown, _axis=along, _tables=tables, _structure=structure, _converters={}
        )
        lengths = {*shapes} - {()}
        if (
            options.get("block_size")
            or lengths <= {(1,)}
            or (axis is not None and len(lengths) < 2)
        ):
            return  # With blocks, only the input's shape can tell which table is wrong.
        counts = " and ".join(f"{name} has {len(t)} values" for name, t in tables.items() if t.ndim)
        if axis is None:
            raise ValueError(f"{counts}; say with axis= which axis of the input they follow")
        raise ValueError(f"{counts}; give each one for every step of the axis, or one number")

    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _for_part(self, entries: Mapping[int, slice]) -> Conversion:
        """With only these entries of its tables, by the axis that they follow."""
        if self._block_size:
            part = tuple(entries.get(n, slice(None)) for n in range(max(entries) + 1))
        else:
            part = tuple(entries.values())
        tables = {name: table[part] for name, table in self._tables.items() if table.ndim}
        arguments: dict[str, Any] = self._arguments() | tables
        return type(self)(**arguments)

    def _identity(self) -> tuple[object, ...]:
        def plain(value: Any) -> object:
            is_array = isinstance(value, np.ndarray)
            return (value.shape, (value + np.float64(0)).tobytes()) if is_array else value

        return tuple(map(plain, self._arguments().values()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Conversion) or type(other) is not type(self):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        return as_call(type(self), **self._arguments())
