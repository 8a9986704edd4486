"""Race loops over views against the same loops indexed by hand, in C and in numba.

The C loops are in templates/view_loops.c.j2. In numba, a loop is indexed by hand when it takes the
contiguous numpy arrays that hold the items, and works out the positions in those arrays itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from codegen.bench.harness import Call, Job, Options, Writes, as_bytes
from codegen.bench.results import SPECIALISED
from codegen.build.library import load_library
from codegen.build.loader import ffi
from codegen.call.access import access_kernel
from codegen.call.one_call import relayout
from codegen.call.view import View
from codegen.describe.arguments import Array
from codegen.describe.layout import Layout
from codegen.emit.templates import render
from codegen.targets import InstructionSet, Target

FILTERS = (256, 64, 3, 3)
MAPS = (1, 64, 56, 56)


class Side(NamedTuple):
    """A loop's source or its result."""

    storage: Array
    layout: Layout
    position: Callable[..., tuple[int, ...]]
    """Turns the index (n, c, h, w) into an index of `storage`."""


def jobs(_: Options) -> Iterator[Job]:
    builds = ["-O2", "-O3"] + ["numba"] * bool(find_spec("numba"))
    for build, dtype in product(builds, ("float32", "uint8")):
        for title, source, wanted in _loops(dtype):
            loop, result = title.split()[0], wanted._replace(storage=wanted.storage.copy())
            make = _in_numba if build == "numba" else partial(_in_c, build)
            ours, by_hand = make(loop, source, result)
            name, check = f"{title}, {dtype}, {build}", Writes(result.storage.view, wanted.storage)
            yield Job(name, 0, {SPECIALISED: ours}, {"by hand": [by_hand]}, check)


def _loops(dtype: str) -> Iterator[tuple[str, Side, Side]]:
    """Yield each loop's title, which starts with its name, its source and the result to expect."""

    def stored(items: Array, order: str = "NCHW", position: Any = _same) -> Side:
        layout = Layout(items.shape, items.dtype, axes="NCHW", order=order)
        return Side(relayout(items, "NCHW", order), layout, position)

    # The items are small whole numbers, so that float32 adds them up exactly.
    random = np.random.default_rng(0)
    filters, maps = (random.integers(50, size=shape).astype(dtype) for shape in (FILTERS, MAPS))
    ohwi = stored(filters, "NHWC", lambda o, i, h, w: (o, h, w, i))
    yield "copy of filters to OHWI", stored(filters), ohwi

    padded = np.pad(maps, [(0, 0), (0, 0), (1, 1), (1, 1)])
    inner = Layout(MAPS, dtype, strides=padded.strides, base=sum(padded.strides[2:]))
    total = stored(maps.sum(dtype=f"{maps.dtype.kind}4", keepdims=True))
    yield "sum of padded NCHW", Side(padded, inner, lambda n, c, h, w: (n, c, h + 1, w + 1)), total

    pooled = maps.reshape(*MAPS[:2], -1, 2, MAPS[3] // 2, 2).max(axis=(3, 5))
    blocked = partial(stored, order="NCHW8c", position=lambda n, c, h, w: (n, c // 8, h, w, c % 8))
    yield "pooling of NCHW8c", blocked(maps), blocked(pooled)


def _same(n: int, c: int, h: int, w: int) -> tuple[int, ...]:
    return n, c, h, w


def _in_c(level: str, loop: str, source: Side, result: Side) -> Iterator[Call]:
    """The exported views leave every extent and every pitch to run time."""
    src, dst = source.layout, result.layout
    strides = src.strides and (None, None, None, src.dtype.itemsize)
    accessors = [
        access_kernel(replace(layout, shape=(None,) * 4, base=0)).emit(name)
        for name, layout in (("source", replace(src, strides=strides)), ("result", dst))
    ]
    item, total = ("float" if s.dtype.kind == "f" else f"{s.dtype}_t" for s in (src, dst))
    code = render("view_loops.c.j2", loop=loop, accessors=accessors, item=item, result=total)
    # The same short loop can take 1.6 times as long where it happens to straddle two cache lines.
    target = Target(InstructionSet("portable", flags=(level, "-falign-loops=64")))
    names = "through_views", "by_hand"
    parameters = "void *, void *, int64_t *, int64_t *, int64_t *"
    library = load_library(code, "".join(f"void {name}({parameters});" for name in names), target)
    buffers = [ffi.from_buffer(as_bytes(s.storage)[s.layout.base :]) for s in (source, result)]
    for name in names:
        yield partial(getattr(library, name), *buffers, src.shape, dst.shape, src.strides or ())


def _in_numba(loop: str, source: Side, result: Side) -> Iterator[Call]:
    jit = import_module("numba").njit
    views = [View(side.storage, side.layout) for side in (source, result)]
    for buffers, positions in (
        (views, (_same, _same)),
        ((source.storage, result.storage), (source.position, result.position)),
    ):
        yield partial(
            jit(_python_loops(*map(jit, positions))[loop]), *buffers, *source.layout.shape
        )


def _python_loops(source_at: Any, result_at: Any) -> dict[str, Any]:
    """Return the loops by name. numba inlines the two functions that give an item's position."""

    def copy(src: Any, dst: Any, outputs: int, inputs: int, rows: int, columns: int) -> None:
        for o in range(outputs):
            for h in range(rows):
                for w in range(columns):
                    for i in range(inputs):
                        dst[result_at(o, i, h, w)] = src[source_at(o, i, h, w)]

    def add_up(src: Any, dst: Any, batches: int, channels: int, rows: int, columns: int) -> None:
        total = 0
        for n in range(batches):
            for c in range(channels):
                for h in range(rows):
                    for w in range(columns):
                        total += src[source_at(n, c, h, w)]
        dst[0, 0, 0, 0] = total

    def pool(src: Any, dst: Any, batches: int, channels: int, rows: int, columns: int) -> None:
        for n in range(batches):
            for c in range(channels):
                for h in range(rows // 2):
                    for w in range(columns // 2):
                        dst[result_at(n, c, h, w)] = max(
                            src[source_at(n, c, 2 * h, 2 * w)],
                            src[source_at(n, c, 2 * h, 2 * w + 1)],
                            src[source_at(n, c, 2 * h + 1, 2 * w)],
                            src[source_at(n, c, 2 * h + 1, 2 * w + 1)],
                        )

    return {"copy": copy, "sum": add_up, "pooling": pool}
