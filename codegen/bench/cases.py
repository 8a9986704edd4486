"""The description of one copy to time, and the JSON files that list such cases."""

import json
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from codegen.describe.arguments import Axes, Shape
from codegen.describe.conversion import Conversion
from codegen.describe.layout import Layout
from codegen.describe.requests import transpose_arguments
from codegen.quoting import quoted
from codegen.targets import MIB

WORKLOADS = Path(__file__).with_name("workloads.json")

MAX_FILE_BYTES = 16 * MIB
"""This holds some 100,000 cases, which would take days to time."""


class Case(NamedTuple):
    name: str
    perm: tuple[int, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """The shape of the source's storage."""
    convert: Conversion | None = None
    flips_last_axis: bool = False
    layouts: tuple[Layout, Layout] | None = None
    """Set for a relayout. If it also converts, other libraries do it as the transpose by `perm`."""

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


def make_case(
    perm: Axes, dtype: DTypeLike, shape: Shape, name: str = "", convert: Conversion | None = None
) -> Case:
    """Check a transpose that is to be timed. It is named after its shape by default."""
    arguments: Any = transpose_arguments(perm, dtype, shape)
    if None in (extents := arguments[2]):
        raise ValueError(f"shape {extents} leaves an extent to run time; timing needs them all")
    case = Case(name or "x".join(map(str, extents)) or "scalar", *arguments)
    if case.nbytes == 0:
        raise ValueError(
            f"shape {extents} of {case.dtype} holds no bytes, so there is nothing to time"
        )
    return case._replace(convert=convert)


def read_cases(path: Path) -> list[Case]:
    """Read `{"cases": [{"name": ..., "shape": ..., "perm": ..., "dtype": ...}, ...]}`."""
    document = read_json(path)
    entries = document.get("cases") if isinstance(document, dict) else document
    if not isinstance(entries, list) or not entries:
        raise ValueError(f'{path} lists no cases; it should hold {{"cases": [...]}}')
    return [_case(entry, f"{path}, case {number}") for number, entry in enumerate(entries, 1)]


def read_json(path: Path) -> object:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES // MIB} MiB, which is the limit")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as JSON: {error}") from None


def _case(entry: object, place: str) -> Case:
    if not isinstance(entry, dict):
        raise ValueError(f"{place}: {quoted(entry)} is not an object with a shape, perm and dtype")
    for key in "shape", "perm", "dtype":
        if entry.get(key) is None:
            raise ValueError(f"{place} has no {quoted(key)}; it has {quoted(list(entry))}")
    name = "" if entry.get("name") is None else str(entry["name"])
    name = name if name.isprintable() else repr(name)
    try:
        return make_case(entry["perm"], entry["dtype"], entry["shape"], name)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}{name and f' ({quoted(name)})'}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise ValueError(f"{quoted(key)} is given twice in one object")
    return members
