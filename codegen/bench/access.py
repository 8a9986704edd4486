"""The first table of the `access` suite: offsets, their inverse and gather.

Every contender checks its indices and allocates its result.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from codegen.bench.harness import Job, Options, WithCheck, returns
from codegen.bench.results import SPECIALISED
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
TITLE = f"Access to float32 {SHAPE} at {COUNT:,} random indices, on one thread."


def jobs(_: Options, count: int = COUNT) -> Iterator[Job]:
    random = np.random.default_rng(0)
    array = random.random(SHAPE, np.float32)
    rows = random.integers(SHAPE, size=(count, len(SHAPE)))
    # numpy gets the forms that suit it: a contiguous array for each axis, and items, not bytes.
    columns = tuple(rows.T.copy())
    numbers = np.ravel_multi_index(columns, SHAPE)
    offsets = numbers * array.itemsize
    access, reader = access_kernel(Layout.of(array)), Reader(array)
    source, declarations = (render(f"generic_access.{kind}.j2") for kind in "ch")
    library = load_library(source, declarations, TARGETS["portable"])

    def generic(name: str, given: Array, like: Array) -> Array:
        result = np.empty_like(like)
        lists = [ffi.new("int64_t[]", values) for values in (array.shape, array.strides)]
        layout = [(pointer(array), array.itemsize, array.ndim, *lists)]
        getattr(library, f"generic_{name}")(layout, pointer(given), pointer(result), count)
        return result

    ravel = WithCheck(partial(np.ravel_multi_index, columns, SHAPE), returns(numbers))
    unravel = WithCheck(partial(np.unravel_index, numbers, SHAPE), returns(columns))
    for ours, given, expected, in_numpy in (
        (access.offsets, rows, offsets, ravel),
        (access.indices, offsets, rows, unravel),
        (reader.gather, rows, array.take(numbers), partial(array.__getitem__, columns)),
    ):
        name, nbytes = ours.__name__, given.nbytes + expected.nbytes
        calls = {
            SPECIALISED: partial(ours, given),
            "generic": partial(generic, name, given, expected),
        }
        yield Job(name, nbytes, calls, {"numpy": [in_numpy]}, returns(expected))

    index = tuple(rows[0].tolist())
    in_c, by_numpy = {SPECIALISED: lambda: reader[index]}, {"numpy": [lambda: array[index]]}
    yield Job("one item", array.itemsize, in_c, by_numpy, returns(array[index]))
