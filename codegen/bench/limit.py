"""The copy limit: the fastest straight copy, on the contenders' own buffers and threads."""

from functools import cache
from typing import Any

from codegen.bench.harness import WithCheck, Writes, as_bytes
from codegen.build.host import choose_target
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.call.threads import threaded_call
from codegen.describe.arguments import Array
from codegen.emit.templates import render
from codegen.emit.tree.signature import Signature
from codegen.targets import Target


def straight_copies(src: Array, dst: Array, threads: int = 1) -> list[WithCheck]:
    """Return every way to fill `dst` with the first bytes of `src`.

    With threads, each copy is tried both in a kernel's parts and in one part for each thread.
    """
    library, names = _compiled(choose_target(None))
    arguments = pointer(src), pointer(dst), ffi.new("int64_t[]", [dst.nbytes])
    check = Writes(dst.view, as_bytes(src)[: dst.nbytes])
    return [
        WithCheck(threaded_call(library, name, arguments, threads, nbytes), check)
        for name in names
        for nbytes in {0, dst.nbytes * (threads > 1)}
    ]


@cache
def _compiled(target: Target) -> tuple[Any, list[str]]:
    instructions, names = target.instructions, ["library_copy"]
    if instructions.widths:
        names.append("vector_copy")
    if instructions.has_nontemporal_stores:
        names.append("nontemporal_copy")
    values = {"signature": Signature("", ("shape",)), "names": names}
    source = render("straight_copies.c.j2", instructions=instructions, **values)
    return load_library(source, render("pool.h.j2", **values), target), names
