"""The types, macros and small functions that a tree needs, to be defined above it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from codegen.emit.convert import ConversionFunctions, LaneType
from codegen.emit.tree import nodes
from codegen.emit.tree.nodes import Statement
from codegen.targets import SEGMENT

SHORT_PICKS = 4
"""A shuffle with this few picks is clear enough when spelled out, and gets no macro."""

Pattern = tuple[int, tuple[int, ...]]
"""A shuffle's width and picks."""


@dataclass
class Helpers:
    names: set[str] = field(default_factory=set)
    """The names of the statements, the ways to copy a row and the kinds of buffer that are used."""
    widths: set[int] = field(default_factory=set)
    """The sizes, in bytes, of the untyped vectors that are used."""
    lane_types: set[LaneType] = field(default_factory=set)
    shuffled: set[LaneType] = field(default_factory=set)
    """The vector types that are shuffled. gcc needs an integer type for each one's picks."""
    concats: set[int] = field(default_factory=set)
    """Widths that are put together from two halves."""
    splits: set[tuple[int, int]] = field(default_factory=set)
    """(pieces, bytes in each) of vectors that are stored in pieces."""
    unzipped: set[tuple[int, int]] = field(default_factory=set)
    """(vectors, bytes in a lane) of structure loads."""
    zipped: set[tuple[int, int]] = field(default_factory=set)
    """(vectors, bytes in a lane) of structure stores."""
    spaced: set[tuple[int, int]] = field(default_factory=set)
    """(pieces, bytes in each) of vectors that are loaded from evenly spaced places."""
    patterns: dict[Pattern, str] = field(default_factory=dict)
    """The names of the long shuffles that are made more than once."""
    outlined: set[str] = field(default_factory=set)
    """The schedules that must not be inlined, or they would compete for registers and stack."""
    heap_bytes: int = 0

    @property
    def has_vectors(self) -> bool:
        """Whether the C uses vector extensions. If not, it must suit any C99 compiler."""
        return bool(self.lane_types or self.widths - {1})

    def qualifiers(self, function: nodes.Function) -> str:
        """Return what precedes the function's return type in C. Public functions have nothing."""
        if function.role == "tile":
            return "ALWAYS_INLINE " if self.has_vectors else "static inline "
        if function.role == "schedule":
            return "NEVER_INLINE " if function.name in self.outlined else "static "
        return ""

    @classmethod
    def of(
        cls, statements: Iterable[Statement], *converting: ConversionFunctions | None
    ) -> Helpers:
        helpers, uses, schedules = cls(), Counter[Pattern](), list[nodes.Function]()
        for statement in statements:
            helpers._add(statement)
            if isinstance(statement, nodes.Shuffle):
                uses[statement.width, statement.picks] += 1
            elif isinstance(statement, nodes.Function) and statement.role == "schedule":
                schedules.append(statement)
        for (width, picks), count in uses.items():
            if count > 1 and len(picks) > SHORT_PICKS:
                name = _purpose(width, picks) or f"MIX{len(helpers.patterns) + 1}"
                helpers.patterns[width, picks] = f"{name}_{LaneType.for_shuffle(width, len(picks))}"
        for conversions in filter(None, converting):
            helpers.widths |= conversions.widths
            helpers.lane_types |= conversions.lane_types
            helpers.shuffled |= conversions.shuffled
        helpers.lane_types |= helpers.shuffled
        are_rivals = len(schedules) > 1 and helpers.has_vectors
        helpers.outlined = {
            f.name for f in schedules if are_rivals or nodes.Buffer in map(type, f.body)
        }
        return helpers

    def _add(self, statement: Statement) -> None:
        self.names.add(type(statement).__name__)
        match statement:
            case nodes.Load(_, width, pieces):
                if statement.spacing is not None:
                    piece = width // len(pieces)
                    self.spaced |= {(2**n, piece) for n in range(1, len(pieces).bit_length())}
                halves = {width >> level for level in range((len(pieces) or 1).bit_length())}
                self.widths |= halves
                self.concats |= halves - {min(halves)}
            case nodes.LoadUnzipped(names, lane):
                self.widths.add(SEGMENT)
                self.unzipped.add((len(names), lane))
            case nodes.StoreZipped(vectors, lane):
                self.zipped.add((len(vectors), lane))
            case nodes.Shuffle(width=width, picks=picks):
                self.shuffled.add(LaneType.for_shuffle(width, len(picks)))
            case nodes.Store(_, width, pieces, is_nontemporal):
                self.widths.add(width // len(pieces))
                self.splits |= {(len(pieces), width // len(pieces))} if pieces[1:] else set()
                self.names |= {"NONTEMPORAL_STORE"} if is_nontemporal else set()
            case nodes.Buffer(storage=nodes.Storage.VECTORS, count=width):
                self.widths.add(width)
            case nodes.Buffer(storage=nodes.Storage.HEAP, count=count):
                self.heap_bytes = max(self.heap_bytes, count)
            case nodes.Buffer(storage=kind) | nodes.CopyRow(way=kind):
                self.names.add(kind.name)


def _purpose(width: int, picks: tuple[int, ...]) -> str:
    """Return ZIP_LOW or ZIP_HIGH if the shuffle is that zip, and otherwise "".

    A zip takes a lane from each input in turn, from one half of every 16-byte segment.
    """
    lanes = len(picks)
    segment = max(lanes * SEGMENT // width, 2)
    low = [n - n % segment + n % segment // 2 + n % 2 * lanes for n in range(lanes)]
    high = [pick + segment // 2 for pick in low]
    return {tuple(low): "ZIP_LOW", tuple(high): "ZIP_HIGH"}.get(picks, "")
