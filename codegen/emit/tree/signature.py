"""What a copy's exported functions are called, and what they take."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from codegen.describe.converter import Converter
from codegen.describe.copy import Copy
from codegen.describe.numbers import literal
from codegen.describe.origin import UNKNOWN, Optimize, Origin
from codegen.symbolic import coefficient

Use: TypeAlias = Literal["file", "pair", "python"]
"""A file that stands alone, one that includes its header, or one that Python loads and calls."""


Kind: TypeAlias = Literal["reads", "writes", "shape", "table", "size"]
"""A C type: a pointer to bytes that are read or written, to sizes or to values; or an integer."""


class Parameter(NamedTuple):
    name: str
    kind: Kind


@dataclass(frozen=True)
class Signature:
    name: str
    size_arrays: tuple[str, ...]
    tables: tuple[str, ...] = ()
    """The names of a conversion's values."""
    table_bytes: int = 4
    lengths: tuple[int, ...] = ()
    """How many entries each table has, if the caller of exported C passes them."""
    literals: tuple[tuple[str, ...], ...] = ()
    """Each table's values, where they are compiled in and are not parameters."""
    extents: tuple[tuple[int, range], ...] = ()
    """Each entry of `shape` that could outrun the tables, with the extents that they fit."""
    use: Use = "file"
    origin: Origin = UNKNOWN
    optimize: Optimize = "speed"

    @property
    def prefix(self) -> str:
        """The start of every helper's name, so that several kernels can share one C file."""
        return f"{self.name}_"

    @property
    def zeros(self) -> str:
        return f"{self.prefix}zeros"

    @property
    def table_type(self) -> str:
        return "double" if self.table_bytes == 8 else "float"

    @property
    def demands(self) -> list[str]:
        """What the caller must know about the tables, as sentences for a comment."""
        sentences = [
            f"{name} points to {length} {self.table_type}{'s, in row-major order' * (length != 1)}."
            for name, length in zip(self.tables, self.lengths)
        ]
        return sentences + [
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
    parameters: tuple[Parameter, ...]


STOCK = StockSignature(
    "stock", (Parameter("plan", "writes"), Parameter("arrays", "size"), Parameter("header", "size"))
)
"""templates/stock/plan.h.j2 describes the plan, and templates/ndarray.c.j2 the other two."""


def signature_of(
    request: Copy, name: str, exported: Converter | None = None, use: Use = "file"
) -> Signature:
    """Return the signature of a kernel that Python calls, or of one that is `exported`.

    Python checks a conversion's values and passes them. Exported C has them compiled in, unless the
    conversion was made to take any, and it checks the extents that they depend on.
    """
    formula = request.formula
    tables, size = (formula.values, formula.work.size) if formula else ((), 4)
    signature = Signature(name, request.size_arrays, tables, size, use=use)
    if not (exported and exported.conversion):
        return signature
    extents = []
    for axis, fitting in exported.fitting:
        if request.fixed_shape[axis] is None:
            per_step = coefficient(request.shape[axis])  # `shape` counts packed items in bytes.
            extents.append(
                (axis, range(-(-fitting.start // per_step), -(-fitting.stop // per_step)))
            )
    signature = replace(signature, extents=tuple(extents))
    if exported.conversion._takes_any_values:
        return replace(signature, lengths=tuple(map(len, exported.tables)))
    return replace(signature, literals=tuple(tuple(map(literal, t)) for t in exported.tables))
