"""Break the long lines of emitted C.

This is done last, because a line's length is known only once it has its indentation and its names.
It turns spaces into line breaks and changes nothing else.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

COLUMNS = 120

_BREAKS = "; ", ", ", " || ", " && ", " ? ", " : ", " = ", " + ", " - ", " / ", " * "
"""Where a line may break. At equal depth in brackets, an earlier entry is the better place."""


def fitted(source: str) -> str:
    """Break long lines at spaces. The opening comment stays, since its command is to be pasted."""
    comment, end, code = source.partition("*/\n")
    lines = code.split("\n")
    pieces = (_broken(line, before.endswith("\\")) for line, before in zip(lines, ["", *lines]))
    return comment + end + "\n".join(piece for line in pieces for piece in line)


def _broken(line: str, is_continued: bool) -> Iterator[str]:
    code = line.lstrip()
    margin = " " * (len(line) - len(code) + 8)
    mark = " \\" if code.startswith("#") or is_continued else ""
    while len(line) > COLUMNS and (at := _best_break(line[: COLUMNS - len(mark)], len(margin))):
        yield line[:at] + mark
        line = margin + line[at + 1 :]
    yield line


def _best_break(line: str, margin: int) -> int:
    """Return the position of the best space to break at, or 0 if there is none.

    The best is inside the fewest brackets. Ties go to the loosest operator, and then to the last.
    """
    depths = list(accumulate((c in "([{") - (c in ")]}") for c in line))
    code = line.partition('"')[0]  # A string cannot be broken.
    places = [
        (depths[at], rank, -at - sign.index(" "))
        for at in range(margin + 1, len(code))
        for rank, sign in enumerate(_BREAKS)
        if code.startswith(sign, at)
    ]
    return -min(places)[-1] if places else 0
