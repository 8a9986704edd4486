"""The statements that a kernel is made of. templates/statements.c.j2 has a macro for each.

The fields `name` and `names` define variables. Each `Size` and `Pointer` uses variables.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from codegen.emit.tree.signature import Kind, Parameter
from codegen.symbolic import Size, Variable
from codegen.targets import LINE, SEGMENT


@dataclass(frozen=True)
class Pointer:
    name: str
    offset: Size = 0
    """In bytes, or in entries of a table."""
    is_address: bool = False
    """Whether `name` is a vector or a struct, and not itself a pointer."""

    def __add__(self, offset: Size) -> Pointer:
        return Pointer(self.name, self.offset + offset, self.is_address)


@dataclass(frozen=True)
class Statement:
    pass


Body: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True)
class Function(Statement):
    """The `whole` copy calls its `share`, which picks a `schedule`, which calls a `tile`."""

    name: str
    role: Literal["tile", "schedule", "share", "whole"]
    parameters: tuple[Parameter, ...]
    body: Body


Storage: TypeAlias = Literal["bytes", "combiner", "runs", "offsets"]

_BYTES_IN = {"bytes": 1, "combiner": LINE + 8, "runs": 8, "offsets": 8}


@dataclass(frozen=True)
class Buffer(Statement):
    """Scratch memory for `count` things.

    They are bytes; or places in a write-combining buffer, each the partial last line of a row and
    its address; or the addresses of runs to prefetch; or source offsets.
    """

    name: str
    storage: Storage
    count: int
    place: Pointer | None = None
    """Where it lies, if not on the stack."""

    @property
    def bytes(self) -> int:
        """Its size, rounded up to whole lines."""
        return -(-self.count * _BYTES_IN[self.storage] // LINE) * LINE


@dataclass(frozen=True)
class Table(Statement):
    """A conversion's values, compiled in."""

    name: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Zeros(Statement):
    """The constant source that block padding is converted from."""

    name: str
    count: int


@dataclass(frozen=True)
class Vectors(Statement):
    """Uninitialised vectors, for conversions to write."""

    names: tuple[str, ...]
    width: int


@dataclass(frozen=True)
class Let(Statement):
    """Most kinds give `value` a name and a type. Three work something out from it:

    - `to_line` is the bytes from the pointer `value` to the start of a cache line.
    - `heap` is an allocation of `value` bytes, which must be released.
    - `lookahead` is a cursor that prefetches the runs in the buffer `value`.
    """

    name: str
    value: Size | Pointer
    kind: Kind | Literal["to_line", "heap", "lookahead"] = "size"


@dataclass(frozen=True)
class SetEntry(Statement):
    table: Variable
    index: Size
    value: Size


@dataclass(frozen=True)
class For(Statement):
    name: str
    start: Size
    stop: Size
    step: Size
    body: Body = ()
    is_unrolled: bool = False


@dataclass(frozen=True)
class ForPieces(For):
    """Each piece ends at `<name>_end`. A remainder shorter than `least` joins the last piece."""

    least: int = 1

    @property
    def names(self) -> tuple[str, str]:
        return self.name, f"{self.name}_end"


@dataclass(frozen=True)
class ForTiles(For):
    """The last step is moved back, so that it ends at `stop` and overlaps the one before."""


@dataclass(frozen=True)
class Call(Statement):
    function: Variable
    arguments: tuple[Size | Pointer, ...]


@dataclass(frozen=True)
class Helper(Statement):
    """Calls one of the functions that the templates define."""

    function: Literal["list_run", "spread_over", "prefetch", "release_scratch"]
    arguments: tuple[Size | Pointer, ...]


@dataclass(frozen=True)
class If(Statement):
    condition: Size
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class Return(Statement):
    pass


@dataclass(frozen=True)
class Ignore(Statement):
    """Tells the compiler that parameters are unused on purpose."""

    parameters: tuple[Variable, ...]


@dataclass(frozen=True)
class Load(Statement):
    """A vector of equal pieces, each in memory or in a narrower vector. With none it is zeros."""

    name: str
    width: int
    pieces: tuple[Pointer, ...]
    is_kept: bool = False
    """Whether the compiler must load it just once."""
    is_listed: bool = False
    """Whether the pieces' offsets may come from a table. Each piece is then loaded from its own
    address. Given its distance from the first, gcc would compute that and then add it back."""

    @property
    def spacing(self) -> list[Size]:
        """How far each later piece lies from the first, if they are in memory and not listed."""
        later = (piece for piece in self.pieces[1:] if not (piece.is_address or self.is_listed))
        return [piece.offset - self.pieces[0].offset for piece in later]


@dataclass(frozen=True)
class LoadUnzipped(Statement):
    """NEON's `ld2` to `ld4`: deals lanes of `lane` bytes out to a few vectors in turn."""

    names: tuple[str, ...]
    lane: int
    src: Pointer
    width = SEGMENT


@dataclass(frozen=True)
class StoreZipped(Statement):
    """NEON's `st2` to `st4`: stores a lane from each vector in turn."""

    vectors: tuple[Variable, ...]
    lane: int
    dst: Pointer


@dataclass(frozen=True)
class Shuffle(Statement):
    """Lane i of the result is lane `picks[i]` of `left` followed by `right`."""

    name: str
    width: int
    left: Variable
    right: Variable
    picks: tuple[int, ...]


@dataclass(frozen=True)
class Unpack(Statement):
    """Brings one field of each byte to its low bits. The conversion ignores those above."""

    name: str
    width: int
    packed: Variable
    shift: int


@dataclass(frozen=True)
class Pack(Statement):
    """Each byte gets the low `bits` of each vector, the first vector's lowest."""

    name: str
    width: int
    fields: tuple[Variable, ...]
    bits: int


@dataclass(frozen=True)
class Store(Statement):
    vector: Variable
    width: int
    pieces: tuple[Pointer, ...]
    is_nontemporal: bool = False


@dataclass(frozen=True)
class Convert(Statement):
    """Applies the formula to a group of neighbouring items."""

    src: Pointer
    dst: Pointer
    tables: tuple[Pointer, ...]
    pattern: tuple[int, ...]
    """For each item, where its values are in the tables that vary."""


Way: TypeAlias = Literal["memcpy", "copy_row", "copy_nontemporal", "copy_combined", "convert_row"]
"""The C functions that copy a row."""


@dataclass(frozen=True)
class CopyRow(Statement):
    way: Way
    src: Pointer
    dst: Pointer
    bytes: Size
    more: tuple[Size | Pointer, ...] = ()
    """The combiner and the row's place in it, or the conversion's tables."""


@dataclass(frozen=True)
class ZeroRow(Statement):
    dst: Pointer
    bytes: Size


@dataclass(frozen=True)
class Prefetch(Statement):
    """Asks for the line at this address, which may lie outside its buffer."""

    address: Pointer


@dataclass(frozen=True)
class Fence(Statement):
    """Flushes the write-combining buffer, if any, and completes all non-temporal stores."""

    combiner: Pointer | None = None
