"""The types, macros and small functions that some C mentions, to be defined above it."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Helpers:
    words: frozenset[str]
    widths: list[int]
    """Of plain vectors, in bytes."""
    lane_types: list[tuple[str, int, int]]
    """(kind, bits, lanes), as in f32x8."""
    shuffled: frozenset[str]
    """The lane types that need a type for their picks."""
    joins: list[int]
    """Widths that are put together from two halves."""
    splits: list[tuple[int, int]]
    """(pieces, bytes in each) of vectors that are stored in pieces."""


def helpers_in(code: str) -> Helpers:
    words = frozenset(re.findall(r"\w+", code))

    def matching(pattern: str) -> list[re.Match[str]]:
        return [found for word in words if (found := re.fullmatch(pattern, word))]

    joins = {int(found[1]) for found in matching(r"join(\d+)")}
    splits = {(int(found[1]), int(found[2])) for found in matching(r"store(\d+)x(\d+)")}
    widths = {int(found[1]) for found in matching(r"vec(\d+)")}
    widths |= joins | {width // 2 for width in joins} | {width for _, width in splits}
    return Helpers(
        words,
        sorted(widths),
        sorted((t[1], int(t[2]), int(t[3])) for t in matching(r"([fiu])(\d+)x(\d+)")),
        frozenset(re.findall(r"SHUFFLE\((\w+)", code)),
        sorted(joins),
        sorted(splits),
    )
