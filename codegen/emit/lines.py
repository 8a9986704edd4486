"""Fit emitted C to the page. Only here is the length of each name known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from codegen.emit.tree.analysis import family

COLUMNS = 120

_DECLARATION = re.compile(r"( +const (?:int64_t|intptr_t|vec\d+)) (\w+) = (.*);")
_TRAILING_COMMENT = re.compile(r"( *)(\S.*?) +(/\*.*\*/)")
_TOKENS = re.compile(r'"(?:\\.|[^"\\])*"|[(\[{]|[)\]}]|[;,] | (?:\|\||&&|[?:=+*/-]) ')

_BREAKS = ";", ",", "(", "||", "&&", "?", ":", "=", "+", "-", "/", "*"
"""Between as many brackets, the earlier is the better place."""


def laid_out(source: str) -> str:
    """The opening comment stays as it is, since its command is to be pasted."""
    comment, end, code = source.partition("*/\n")
    lines = _joined(code.split("\n"))
    return comment + end + "\n".join(chain(*map(_wrapped, lines, ["", *lines])))


def _joined(lines: Iterable[str]) -> list[str]:
    """Kindred declarations share a line: a piece's two ends, or the shuffles of two vectors.

    >>> _joined([" const int64_t n0 = 1;", " const int64_t n1 = 2;", " const int64_t last = 3;"])
    [' const int64_t n0 = 1, n1 = 2;', ' const int64_t last = 3;']
    """
    joined: list[str] = []
    kind = None
    for line in lines:
        before, kind = kind, None
        if found := _DECLARATION.fullmatch(line):
            start, name, value = found.groups()
            vectors = re.findall(r"\bv\d+\b", value)
            if vectors or "vec" not in start:
                kind = start, vectors or family(name.removesuffix("_end"))
            longer = f"{joined[-1][:-1]}, {name} = {value};" if kind and kind == before else ""
            if 0 < len(longer) <= COLUMNS:
                joined[-1] = longer
                continue
        joined.append(line.lstrip() if line.lstrip().startswith("#") else line)
    return joined


def _wrapped(line: str, before: str) -> Iterator[str]:
    is_continued = before.endswith("\\")
    if len(line) > COLUMNS and not is_continued and (found := _TRAILING_COMMENT.fullmatch(line)):
        yield found[1] + found[3]
        line = found[1] + found[2]
    code = line.lstrip()
    is_header = code.startswith(("if ", "else ", "for ", "FOR_"))
    margin = " " * (len(line) - len(code) + 4 + 4 * is_header)
    mark = " \\" if code.startswith("#") or is_continued else ""
    while len(line) > COLUMNS and (at := _best_break(line, len(margin), COLUMNS - len(mark))):
        yield line[:at].rstrip() + mark
        line = margin + line[at:].lstrip()
    yield line


def _best_break(line: str, margin: int, columns: int) -> int:
    """The least bracketed place, then the loosest, then the last. 0 for none."""
    if line.lstrip().startswith(("/*", "* ", "#error")):
        return 0
    depth, places = 0, list[tuple[int, int, int]]()
    for token in _TOKENS.finditer(line):
        sign = token[0].strip()
        depth += (sign in "([{") - (sign in ")]}")
        at = token.start() + len(token[0].rstrip()) if sign in ";,=(" else token.start()
        is_call = sign == "(" and re.search(r"\w$", line[: token.start()])
        rest_fits = margin + len(line[at:].lstrip()) <= COLUMNS
        is_useful = {"=": rest_fits, "(": is_call and not line.startswith("#")}.get(sign, True)
        if sign in _BREAKS and is_useful and margin < at <= columns:
            places.append((depth, _BREAKS.index(sign), -at))
    return -min(places)[-1] if places else 0
