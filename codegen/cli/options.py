"""The options that commands share, read as people type them."""

import re
from decimal import Decimal
from typing import Annotated

import typer

from codegen.cli.dtypes import parse_dtype
from codegen.quoting import quoted
from codegen.targets import TARGETS

PERM = typer.Option(help="The input's axes in the output's order, as in numpy: 0,2,3,1.")
DTYPE = typer.Option(
    help="A numpy dtype or a fixed-width C type, such as float32 or uint8_t.",
    callback=lambda text: text and parse_dtype(text),
)
SHAPE = typer.Option(help="The extents: 1,3,224,224. Write n for one known at run time.")

TargetOption = Annotated[
    str | None, typer.Option(help=f"{', '.join(TARGETS)}. By default the best that runs here.")
]

_BRACKETED = re.compile(r"\((.*)\)|\[(.*)\]", re.DOTALL)
_SEPARATOR = re.compile(r"\s*[,xX\N{MULTIPLICATION SIGN}]\s*|\s+")
_INTEGER = re.compile(r"[-+]?\d{1,30}")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i)?)?(?:b|bytes?)?")


def parse_size(text: str, what: str) -> int:
    """Read a number of bytes.

    >>> parse_size("2 gb", "memory"), parse_size("1.5KiB", "memory")
    (2000000000, 1536)
    """
    if not (match := _SIZE.fullmatch(text.strip().lower())):
        raise ValueError(f"{what} {quoted(text)} is not a size such as 1GB, 512M or 1.5GiB")
    number, prefix, binary = match.groups("")
    power = ("", "k", "m", "g", "t").index(prefix)
    return int(Decimal(number) * (1024 if binary else 1000) ** power)


def parse_integers(text: str, what: str) -> list[int]:
    return [_integer(entry, what, text, "an integer") for entry in _entries(text)]


def parse_shape(text: str) -> list[int | None]:
    return _partly_known(text, "shape", "an extent")


def parse_strides(text: str | None, what: str) -> list[int | None] | None:
    return None if text is None else _partly_known(text, what, "a stride")


def _partly_known(text: str, what: str, each: str) -> list[int | None]:
    expected = f"{each}, or n for one known at run time"
    return [
        None if entry.lower() in ("n", "none") else _integer(entry, what, text, expected)
        for entry in _entries(text)
    ]


def _entries(text: str) -> list[str]:
    """Split `1,3,8`, `1x3x8`, `(1, 3, 8)` or `[1 3 8]`."""
    text = text.strip()
    if bracketed := _BRACKETED.fullmatch(text):
        text = (bracketed[1] or bracketed[2] or "").strip()
    if re.search(
        r"\d,\d{3}\s*[xX\N{MULTIPLICATION SIGN}]|[xX\N{MULTIPLICATION SIGN}]\s*\d+,\d", text
    ):
        raise ValueError(f"{quoted(text)} mixes commas with x; write numbers without separators")
    return _SEPARATOR.split(text.removesuffix(",").rstrip()) if text else []


def _integer(entry: str, what: str, whole: str, expected: str) -> int:
    if not _INTEGER.fullmatch(entry):
        raise ValueError(f"{what} {quoted(whole)} holds {quoted(entry)}, which is not {expected}")
    return int(entry)
