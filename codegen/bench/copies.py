"""The copy limit: the fastest straight copy, on the contenders' own buffers and threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from codegen.bench.timing import Run, check_writes, take_turns
from codegen.build.host import choose_target
from codegen.call.arrays import Array
from codegen.call.library import load_library, pointer
from codegen.call.threads import run_together
from codegen.render.templates import render
from codegen.targets import Target


def race_with_copies(
    contenders: Mapping[str, Run], src: Array, dst: Array, threads: int, *, settle: bool = False
) -> dict[str, float]:
    """The contenders' seconds, and as `"copy"` the least for copying the bytes `src` to `dst`."""
    copies = straight_copies(src, dst, threads)
    check_writes(copies, dst, src)
    seconds = take_turns({**contenders, **copies}, settle=settle)
    limit = min(seconds.pop(name) for name in copies)
    return seconds | {"copy": limit}


def straight_copies(src: Array, dst: Array, threads: int) -> dict[str, Run]:
    target = choose_target(None)

    def prepare(name: str, src: Array, dst: Array) -> Run:
        return partial(getattr(_library(target), name), pointer(src), pointer(dst), src.nbytes)

    return {name: shared_out(partial(prepare, name), src, dst, threads) for name in _names(target)}


def shared_out(prepare: Callable[[Array, Array], Run], src: Array, dst: Array, threads: int) -> Run:
    """Give a one-thread contender its threads, by cutting the outermost axis that cuts evenly."""
    if threads == 1 or dst.ndim == 0:
        return prepare(src, dst)
    even = (axis for axis, n in enumerate(dst.shape) if n % threads == 0 or n >= 8 * threads)
    axis = next(even, int(np.argmax(dst.shape)))
    pieces = zip(np.array_split(src, threads, axis), np.array_split(dst, threads, axis))
    return partial(run_together, [prepare(*piece) for piece in pieces])


def _names(target: Target) -> Iterator[str]:
    yield "library_copy"
    if target.widths:
        yield "vector_copy"
    if target.streams:
        yield "streaming_copy"


@cache
def _library(target: Target) -> Any:
    declarations = render("straight_copies.h.j2", names=_names(target))
    return load_library(render("straight_copies.c.j2", target=target), declarations, target)
