"""The types, macros and small functions that a tree needs, to be defined above it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from codegen.emit.convert import ConversionFunctions, LaneType
from codegen.emit.tree import nodes
from codegen.targets import SEGMENT

SHORT_PICKS = 4
"""A shuffle with this few picks is clear enough when spelled out, and gets no macro."""

Sizes = set[tuple[int, int]]
"""The sizes at which a helper function is used, each as a count of things and the bytes in one."""


@dataclass
class Helpers:
    names: set[str]
    """The names of the statements, the ways to copy a row and the kinds of buffer that are used."""
    widths: set[int]
    """The sizes, in bytes, of the untyped vectors that are used."""
    lane_types: set[LaneType]
    shuffled: set[str]
    """The vector types that are shuffled. gcc needs an integer type for each one's picks."""
    concats: set[int]
    """Widths that are put together from two halves."""
    spaced: Sizes
    """The pieces of vectors that are loaded from evenly spaced places."""
    splits: Sizes
    """The pieces of vectors that are stored in pieces."""
    unzipped: Sizes
    """The vectors and lanes of structure loads."""
    zipped: Sizes
    """The vectors and lanes of structure stores."""
    patterns: dict[tuple[int, tuple[int, ...]], str]
    """The name of each long shuffle that is made more than once, by its width and picks."""
    schedules: list[nodes.Function]

    @classmethod
    def of(
        cls, statements: Iterable[nodes.Statement], *converting: ConversionFunctions | None
    ) -> Helpers:
        found: dict[str, list[Any]] = defaultdict(list)
        for statement in statements:
            found[type(statement).__name__].append(statement)
        names = {*found, *(s.storage for s in found["Buffer"]), *(s.way for s in found["CopyRow"])}
        loads, stores = found["Load"], found["Store"]
        if any(store.is_nontemporal for store in stores):
            names.add("store_nontemporal")
        # A vector of several pieces is joined from two halves, each of which may be joined too.
        concats = {s.width >> n for s in loads for n in range(len(s.pieces).bit_length() - 1)}
        widths = {s.width for s in loads + found["Vectors"] + found["LoadUnzipped"]}
        widths |= {width // 2 for width in concats} | {size for _, size in _pieces(stores)}
        spaced = _pieces(load for load in loads if load.spacing)

        uses = Counter((s.width, s.picks) for s in found["Shuffle"])
        types = {(width, picks): LaneType.for_shuffle(width, len(picks)) for width, picks in uses}
        long = [key for key, count in uses.items() if count > 1 and len(key[1]) > SHORT_PICKS]
        # The conversions have been printed already, so their C shows which types they need.
        text = "".join(conversions.source for conversions in converting if conversions)
        named = re.findall(r"\b([fiu])(\d+)x(\d+)\b", text)
        return cls(
            names,
            widths | set(map(int, re.findall(r"\bvec(\d+)\b", text))),
            {*types.values(), *(LaneType(kind, int(bits), int(n)) for kind, bits, n in named)},
            {*map(str, types.values()), *re.findall(r"SHUFFLE\((\w+)", text)},
            concats,
            # A load of four pieces is made of two loads of two.
            spaced={(n, size) for count, size in spaced for n in (2, count)},
            splits=_pieces(store for store in stores if store.pieces[1:]),
            unzipped={(len(load.names), load.lane) for load in found["LoadUnzipped"]},
            zipped={(len(store.vectors), store.lane) for store in found["StoreZipped"]},
            patterns={
                key: f"{_purpose(*key) or f'MIX{n}'}_{types[key]}" for n, key in enumerate(long, 1)
            },
            schedules=[function for function in found["Function"] if function.role == "schedule"],
        )

    @property
    def has_vectors(self) -> bool:
        """Whether the C uses vector extensions. If not, it must suit any C99 compiler."""
        return bool(self.lane_types or self.widths - {1})

    @property
    def outlined(self) -> list[str]:
        """The schedules that must not be inlined, or they would compete for registers and stack."""
        are_rivals = len(self.schedules) > 1 and self.has_vectors
        return [f.name for f in self.schedules if are_rivals or nodes.Buffer in map(type, f.body)]


def _pieces(vectors: Iterable[nodes.Load | nodes.Store]) -> Sizes:
    return {(len(vector.pieces), vector.width // len(vector.pieces)) for vector in vectors}


def _purpose(width: int, picks: tuple[int, ...]) -> str:
    """Return ZIP_LOW or ZIP_HIGH if the shuffle is that zip, and otherwise "".

    A zip takes a lane from each input in turn, from one half of every 16-byte segment.
    """
    lanes = len(picks)
    segment = max(lanes * SEGMENT // width, 2)
    low = [n - n % segment + n % segment // 2 + n % 2 * lanes for n in range(lanes)]
    high = [pick + segment // 2 for pick in low]
    return {tuple(low): "ZIP_LOW", tuple(high): "ZIP_HIGH"}.get(picks, "")
