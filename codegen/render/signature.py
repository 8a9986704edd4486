"""What a copy's exported functions are called, and what they take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from codegen.describe.relayout import Relayout
from codegen.describe.transpose import Transpose
from codegen.render.templates import plus
from codegen.symbolic import Size


@dataclass(frozen=True)
class Tables:
    """A conversion's values, as C passes them from function to function."""

    names: tuple[str, ...] = ()
    c_type: str = "float"

    def parameters(self, prefix: str = "") -> str:
        return "".join(f", const {self.c_type} *{prefix}{name}" for name in self.names)

    def arguments(self, offset: Size = 0) -> str:
        return "".join(f", {plus(name, offset)}" for name in self.names)


@dataclass(frozen=True)
class Signature:
    name: str
    takes_shape: bool
    tables: Tables
    literals: tuple[tuple[str, ...], ...] = ()
    """Each table's values, where they are compiled in and are not parameters."""
    value_axis: int | None = None
    """The axis that `literals` run along, if its extent is an argument that could outrun them."""

    @property
    def shape_parameter(self) -> str:
        return ", const int64_t *shape" * self.takes_shape

    @property
    def shape_argument(self) -> str:
        return ", shape" * self.takes_shape

    @property
    def parameters(self) -> str:
        tables = "" if self.literals else self.tables.parameters()
        return f"const void *src, void *dst{self.shape_parameter}{tables}"

    @property
    def arguments(self) -> str:
        return f"src, dst{self.shape_argument}{'' if self.literals else self.tables.arguments()}"


def signature_of(
    request: Transpose | Relayout, name: str, values: Sequence[NDArray[Any]] = ()
) -> Signature:
    """With `values` the conversion's are compiled in; without, they are arguments."""
    formula, axis = request.formula, None
    is_double = formula is not None and formula.work.size == 8
    tables = Tables(formula.values if formula else (), "double" if is_double else "float")
    literals = tuple(tuple(_literal(value, is_double) for value in table) for table in values)
    if literals and isinstance(request, Transpose) and request.value_steps:
        axis = request.value_steps.index(1)
        axis = axis if request.fixed_shape[axis] is None else None
    return Signature(name, not request.is_fixed, tables, literals, axis)


def _literal(value: Any, is_double: bool) -> str:
    """numpy prints the shortest digits that read back as the same number."""
    return f"{value!s}{'' if is_double else 'f'}"
