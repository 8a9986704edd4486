"""The base class of the conversions: one set of checks, and one way to build a formula.

Every conversion does the same to an item: unpack it, apply some arithmetic, clip, round, and pack.
A subclass says which of these options it offers, and which stage of arithmetic it uses.

What a formula depends on, the *structure*, is kept apart from the *values*, such as scales. Each
formula is cached by structure, so a conversion with new values is cheap and compiles nothing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from codegen.describe.arguments import plain_dtype
from codegen.describe.formula import Formula
from codegen.describe.numbers import ANY_REAL, FLOAT4, FLOATS, PACKABLE, Number
from codegen.describe.values import (
    Along,
    Blocks,
    Table,
    checked_axis,
    checked_block_size,
    checked_flag,
    checked_table,
    dtype_among,
    in_precision,
    is_moderate,
    is_torch_pairs,
)
from codegen.pickling import as_call

DType: TypeAlias = np.dtype[Any]

Values: TypeAlias = "float | tuple[float, ...] | Table"
"""How a table reads as an attribute: a number, a tuple for an axis, or an array for blocks."""


class Conversion(ABC):
    """What is done to each item on its way: the base of `Cast`, `Normalize` and the others."""

    _TAKES: tuple[str, ...] = ANY_REAL
    _GIVES: tuple[str, ...] = FLOATS
    _DIVISOR = ""
    """The name of the value that must not be 0."""

    _run: ClassVar[Callable[..., Any]]
    """The function that converts an array. call/one_call.py supplies it, since this stage only
    describes a conversion and may not import a later one."""

    packed: object = False
    _unpacks = None
    """The name of the items that each byte of the input holds, if it is packed."""
    _packs: bool
    """Whether an option says that the input or the result has several items in a byte."""
    _shortcut = None
    """A fact about the values that allows a shorter formula, such as that no zero point needs
    subtracting, or `None`. Cached formulas are keyed by it."""
    _takes_any_values = False
    """Whether exported C takes the values as arguments."""

    __dataclass_fields__: Any
    _tables: dict[str, Table]
    _are_moderate = False
    """Whether the values are known to be valid in any precision."""
    _structure: tuple[object, ...]
    _axis: Along
    block_size: Blocks
    _converters: dict[object, Any]

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Turn a table into its attribute on first use, since most programs never read one."""
            if (table := vars(self).get("_tables", {}).get(name)) is None:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            if table.ndim and self.block_size:
                table.setflags(write=False)
                return table
            return vars(self).setdefault(
                name, tuple(table.tolist()) if table.ndim else table.item()
            )

    def __call__(self, a: Any, out: Any = None, *, threads: int | None = None) -> Any:
        """Convert `a`, as `transpose` does with the axes unchanged.

        >>> from codegen import Affine
        >>> Affine(2, 0.5)([1, 2]).tolist()
        [2.5, 4.5]
        """
        return Conversion._run(a, out, self, threads)

    def _set(
        self, given: dict[str, ArrayLike], axis: Any = None, block_size: Any = None, **options: Any
    ) -> None:
        """Check and store the values, and the axes that they follow. `options` come checked."""
        axis, blocks = checked_axis(axis), checked_block_size(block_size, axis)
        tables, are_moderate = {}, True
        shapes: list[tuple[int, ...]] = []
        for name, value in given.items():
            table = checked_table(value, name, blocks)
            # ONNX models may store a single zero point as a list of one.
            if name == "zero_point" and shapes == [()] and table.size == 1 and axis is not None:
                table = table.reshape(())
            if not is_moderate(table, name == self._DIVISOR):
                # Once it passes this check, a table of any other dtype fits float32 too.
                are_moderate &= table.dtype.type is not np.float64
                in_precision(table, name, None, name == self._DIVISOR)
            tables[name] = table
            shapes.append(table.shape)
        vars(self).update(
            options,
            # A layout's letters have no case, but the names in a pattern for `rearrange` do.
            axis=axis.upper() if isinstance(axis, str) and len(axis) == 1 else axis,
            block_size=blocks,
            _axis=axis,
            _packs=bool(options.get("packed") or options.get("unpack")),
            _tables=tables,
            _are_moderate=are_moderate,
            _structure=(type(self), axis, blocks, *options.values(), *shapes),
            _converters={},
        )
        # With blocks, only the input's shape can tell which table is wrong.
        lengths = {*shapes} - {()}
        if not blocks and (lengths - {(1,)} if axis is None else len(lengths) > 1):
            counts = (f"{name} has {len(t)} values" for name, t in tables.items() if t.ndim)
            remedy = "give each one for every step of the axis, or one number"
            if axis is None:
                remedy = "say with axis= which axis of the input they follow"
            raise ValueError(f"{' and '.join(counts)}; {remedy}")

    def _checked_result(self, dtype: Any, packed: object) -> dict[str, Any]:
        """Return the options `dtype` and `packed`. torch's pairs of float4 are always packed."""
        packs, name = checked_flag(packed, "packed"), type(self).__name__
        if is_torch_pairs(dtype):
            return {"dtype": plain_dtype(dtype), "packed": True}
        kinds = (PACKABLE, f"{name} packs") if packs else (self._GIVES, f"{name} gives")
        return {"dtype": dtype_among(dtype, *kinds), "packed": packs}

    @abstractmethod
    def _with_stages(self, formula: Formula) -> Formula:
        """Add this conversion's stages to a formula that only casts."""

    def _formula(self, src: DType) -> Formula | None:
        """Return what is done to items of dtype `src`, or `None` if they stay as they are."""
        name = type(self).__name__
        if is_torch_pairs(src) and self._unpacks in (None, FLOAT4) and FLOAT4 in self._TAKES:
            takes = Number.named(FLOAT4, is_packed=True)
        elif self._unpacks:
            dtype_among(src, ("uint8", "int8"), f"{name} takes packed {self._unpacks} as")
            takes = Number.named(self._unpacks, is_packed=True)
        else:
            takes = Number.of(dtype_among(src, self._TAKES, f"{name} takes"))
        formula = self._with_stages(Formula.between(takes, self._destination(src)))
        return formula if formula.stages or takes != formula.dst or formula.is_packed else None

    def _destination(self, src: Any = None) -> Number:
        dtype = vars(self).get("dtype", src)
        if self.packed is True:
            return Number.named(FLOAT4 if dtype.names else dtype.name, is_packed=True)
        return Number.of(dtype)

    def _result(self, src: DType) -> DType:
        """Return the dtype of the array that holds the results."""
        dtype: DType = vars(self).get("dtype", src)
        return np.dtype(np.uint8) if self.packed is True and not dtype.names else dtype

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        """Return every table that the formula may name, in its working precision."""
        work, tables = formula.work, self._tables.items()
        if self._are_moderate:
            return {name: table.astype(work.name, copy=False) for name, table in tables}
        return {name: in_precision(t, name, work, name == self._DIVISOR) for name, t in tables}

    def _for_export(self, takes_any_values: bool) -> Conversion:
        """Return the conversion that exported C is made from.

        C that takes the values as arguments may not rely on those that it was described with.
        """
        exported = copy(self)
        if takes_any_values:
            vars(exported).update(_shortcut=None, _takes_any_values=True)
        return exported

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def _for_part(self, entries: Mapping[int, slice]) -> Conversion:
        """Return this conversion with only some entries of its tables, given for each axis."""
        if self.block_size:
            part = tuple(entries.get(n, slice(None)) for n in range(max(entries) + 1))
        else:
            part = tuple(entries.values())
        tables = {name: table[part] for name, table in self._tables.items() if table.ndim}
        return type(self)(**self._arguments() | tables)

    def _identity(self) -> tuple[object, ...]:
        """Return the arguments in a hashable form, in which a table's dtype plays no part."""
        return type(self), *(
            (n.shape, (n + np.float64(0)).tobytes()) if isinstance(n, np.ndarray) else n
            for n in self._arguments().values()
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Conversion):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        return as_call(type(self), **self._arguments())
