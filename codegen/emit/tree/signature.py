"""What a copy's exported functions are called, and what they take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from codegen.describe.converter import Converter
from codegen.describe.copy import Copy
from codegen.describe.numbers import literal
from codegen.describe.origin import UNKNOWN, Optimize, Origin
from codegen.emit.tree.nodes import Parameter
from codegen.symbolic import coefficient

Use: TypeAlias = Literal["file", "pair", "python"]
"""A file by itself; one that includes its header; or one with the thread pool's functions."""


@dataclass(frozen=True)
class Signature:
    name: str
    size_arrays: tuple[str, ...]
    tables: tuple[str, ...] = ()
    """The names of a conversion's values."""
    table_bytes: int = 4
    literals: tuple[tuple[str, ...], ...] = ()
    """Each table's values, where they are compiled in and are not parameters."""
    extents: tuple[tuple[int, range], ...] = ()
    """Each entry of `shape` that could outrun `literals`, and what it may be."""
    use: Use = "file"
    origin: Origin = UNKNOWN
    optimize: Optimize = "speed"

    @property
    def prefix(self) -> str:
        """Starts the name of every helper, so that several kernels can share one C file."""
        return f"{self.name}_"

    @property
    def zeros(self) -> str:
        return f"{self.prefix}zeros"

    @property
    def demands(self) -> list[str]:
        """`extents` in words."""
        return [
            f"Nothing is done unless shape[{axis}] is {f'from {n[0]} to ' * (len(n) > 1)}"
            f"{n.stop - 1}, to fit the values."
            for axis, n in self.extents
        ]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        sizes = (Parameter(name, "shape") for name in self.size_arrays)
        tables = (Parameter(name, "table") for name in self.tables if not self.literals)
        return Parameter("src", "reads"), Parameter("dst", "writes"), *sizes, *tables


class StockSignature(NamedTuple):
    name: str
    parameters: tuple[tuple[str, str], ...]


STOCK = StockSignature(
    "stock", (("src", "reads"), ("dst", "writes"), ("plan", "writes"), ("tables", "pointers"))
)
"""templates/stock/plan.h.j2 describes the plan."""


def signature_of(
    request: Copy, name: str, compiled_in: Converter | None = None, use: Use = "file"
) -> Signature:
    """Unless they are compiled in, a conversion's values are arguments."""
    formula = request.formula
    tables, size = (formula.values, formula.work.size) if formula else ((), 4)
    given = compiled_in.tables if compiled_in else ()
    literals = tuple(tuple(map(literal, table)) for table in given)
    extents = []
    for axis, fitting in compiled_in.extents().items() if compiled_in else ():
        if request.fixed_shape[axis] is None:
            per_step = coefficient(request.shape[axis])
            extents.append(
                (axis, range(-(-fitting.start // per_step), -(-fitting.stop // per_step)))
            )
    return Signature(name, request.size_arrays, tables, size, literals, tuple(extents), use)
