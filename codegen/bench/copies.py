"""The copy limit: the fastest straight copy, on the contenders' own buffers and threads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from codegen.bench.timing import Run, check_writes, take_turns
from codegen.build.host import choose_target
from codegen.call.arrays import Array
from codegen.call.crew import threaded_call
from codegen.call.library import ffi, load_library, pointer
from codegen.render.signature import Signature, Tables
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
    """With threads, each comes in a kernel's parts, and in one long part a thread."""
    target = choose_target(None)
    arguments = pointer(src), pointer(dst), ffi().new("int64_t[]", [src.nbytes])
    return {
        f"{name} {nbytes}": threaded_call(_library(target), name, arguments, threads, nbytes)
        for name in _names(target)
        for nbytes in {0, src.nbytes * (threads > 1)}
    }


def _names(target: Target) -> Iterator[str]:
    yield "library_copy"
    if target.widths:
        yield "vector_copy"
    if target.streams:
        yield "streaming_copy"


@cache
def _library(target: Target) -> Any:
    values = {"signature": Signature("", True, Tables()), "names": list(_names(target))}
    source = render("straight_copies.c.j2", target=target, **values)
    return load_library(source, render("crew.h.j2", **values), target)
