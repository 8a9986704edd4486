"""Time offsets, their inverse and gather. Every contender checks its indices and allocates."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from codegen.bench.harness import Contender, Race, check_result
from codegen.bench.results import OURS
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.call.access import access_kernel
from codegen.call.view import Reader
from codegen.describe.arguments import Array
from codegen.describe.layout import Layout
from codegen.emit.templates import render
from codegen.targets import TARGETS

SHAPE = (8, 64, 56, 56)
COUNT = 1_000_000


def access_races(count: int = COUNT) -> Iterator[Race]:
    random = np.random.default_rng(0)
    array = random.random(SHAPE, np.float32)
    rows = random.integers(SHAPE, size=(count, len(SHAPE)))
    # numpy gets the forms that suit it: a contiguous array for each axis, and items, not bytes.
    columns = tuple(rows.T.copy())
    numbers = np.ravel_multi_index(columns, SHAPE)
    offsets = numbers * array.itemsize
    access, reader = access_kernel(Layout.of(array)), Reader(array)

    def race(name: str, ours: Contender, given: Array, numpy: Contender, expected: Array) -> Race:
        contenders: dict[str, Contender] = {
            OURS: ours,
            "generic": partial(_generic, name, array, given, expected),
        }
        for who, contender in contenders.items():
            check_result(who, contender(), expected)
        return Race(name, given.nbytes + expected.nbytes, contenders | {"numpy": numpy})

    ravel = partial(np.ravel_multi_index, columns, SHAPE)
    unravel = partial(np.unravel_index, numbers, SHAPE)
    fancy = partial(array.__getitem__, columns)
    yield race("offsets", partial(access.offsets, rows), rows, ravel, offsets)
    yield race("indices", partial(access.indices, offsets), offsets, unravel, rows)
    yield race("gather", partial(reader.gather, rows), rows, fancy, fancy())

    index = tuple(rows[0].tolist())
    check_result(OURS, reader[index], array[index])
    contenders = {OURS: lambda: reader[index], "generic": None, "numpy": lambda: array[index]}
    yield Race("one item", array.itemsize, contenders)


def _generic(function: str, array: Array, given: Array, like: Array) -> Array:
    result = np.empty_like(like)
    lists = [ffi.new("int64_t[]", values) for values in (array.shape, array.strides)]
    layout = (array.itemsize, array.ndim, *lists)
    run = getattr(_library(), f"generic_{function}")
    if run([(pointer(array), *layout)], pointer(given), pointer(result), len(given)) < len(given):
        raise IndexError(f"generic_{function} met a bad row")
    return result


@cache
def _library() -> Any:
    source, declarations = (render(f"generic_access.{kind}.j2") for kind in "ch")
    return load_library(source, declarations, TARGETS["portable"])
