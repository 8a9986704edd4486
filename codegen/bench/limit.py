"""The copy limit: the fastest straight copy, on the contenders' own buffers and threads."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from codegen.bench.harness import Contender, check_result
from codegen.build.host import choose_target
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.call.threads import threaded_call
from codegen.describe.arguments import Array
from codegen.emit.templates import render
from codegen.emit.tree.signature import Signature
from codegen.targets import Target


def straight_copies(src: Array, dst: Array, threads: int) -> list[Contender]:
    """Each is checked. With threads it comes in a kernel's parts, and in one part a thread."""
    target, copies = choose_target(None), []
    arguments = pointer(src), pointer(dst), ffi.new("int64_t[]", [src.nbytes])
    for name, nbytes in product(_names(target), {0, src.nbytes * (threads > 1)}):
        copies.append(threaded_call(_library(target), name, arguments, threads, nbytes))
        np.invert(src, out=dst)
        copies[-1]()
        check_result(name, dst, src)
    return list(copies)


def _names(target: Target) -> Iterator[str]:
    yield "library_copy"
    if target.instructions.widths:
        yield "vector_copy"
    if target.instructions.has_nontemporal_stores:
        yield "nontemporal_copy"


@cache
def _library(target: Target) -> Any:
    values = {"signature": Signature("", ("shape",)), "names": list(_names(target))}
    source = render("straight_copies.c.j2", instructions=target.instructions, **values)
    return load_library(source, render("pool.h.j2", **values), target)
