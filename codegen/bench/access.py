"""Time offsets, their inverse and gather. Every contender checks its indices and allocates."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from codegen.bench.timing import Run, check_result, take_turns
from codegen.call.access import access_kernel
from codegen.call.arrays import Array
from codegen.call.library import ffi, load_library, pointer
from codegen.call.view import Reader
from codegen.describe.layout import Layout
from codegen.render.templates import render
from codegen.targets import TARGETS

SHAPE = (8, 64, 56, 56)
COUNT = 1_000_000


def measure_access(count: int = COUNT) -> Iterator[tuple[str, dict[str, float]]]:
    """Each operation's seconds for `"specialised"`, `"generic"` and `"numpy"`."""
    random = np.random.default_rng(0)
    array = random.random(SHAPE, np.float32)
    rows = random.integers(SHAPE, size=(count, len(SHAPE)))
    # numpy gets the forms that suit it: a contiguous array for each axis, and items, not bytes.
    columns = tuple(rows.T.copy())
    numbers = np.ravel_multi_index(columns, SHAPE)
    offsets = numbers * array.itemsize
    access, reader = access_kernel(Layout.of(array)), Reader(array)

    def race(specialised: Run, generic: Run, numpy: Run, expected: Array) -> dict[str, float]:
        runs = {"specialised": specialised, "generic": generic}
        for name, run in runs.items():
            check_result(name, run(), expected)
        return take_turns(runs | {"numpy": numpy})

    def generic(function: str, given: Array, like: Array) -> Run:
        return partial(_generic, function, array, given, like)

    ravel = partial(np.ravel_multi_index, columns, SHAPE)
    unravel = partial(np.unravel_index, numbers, SHAPE)
    fancy = partial(array.__getitem__, columns)
    values = fancy()
    yield (
        "offsets",
        race(partial(access.offsets, rows), generic("offsets", rows, offsets), ravel, offsets),
    )
    yield (
        "indices",
        race(partial(access.indices, offsets), generic("indices", offsets, rows), unravel, rows),
    )
    yield (
        "gather",
        race(partial(reader.gather, rows), generic("gather", rows, values), fancy, values),
    )

    index = tuple(rows[0].tolist())
    check_result("specialised", reader[index], array[index])
    yield (
        "one item",
        take_turns({"specialised": lambda: reader[index], "numpy": lambda: array[index]}),
    )


def _generic(function: str, array: Array, given: Array, like: Array) -> Array:
    result = np.empty_like(like)
    lists = [ffi().new("int64_t[]", values) for values in (array.shape, array.strides)]
    layout = (array.itemsize, array.ndim, *lists)
    run = getattr(_library(), f"generic_{function}")
    if run([(pointer(array), *layout)], pointer(given), pointer(result), len(given)) < len(given):
        raise IndexError(f"generic_{function} met a bad row")
    return result


@cache
def _library() -> Any:
    source, declarations = (render(f"generic_access.{kind}.j2") for kind in "ch")
    return load_library(source, declarations, TARGETS["portable"])
