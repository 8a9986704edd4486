"""The C that leaves Python: a file and its header, or the parts of an extension module."""

from __future__ import annotations

from typing import NamedTuple
from zlib import crc32

from codegen.describe.access import Access
from codegen.describe.copy import Copy
from codegen.describe.origin import Origin
from codegen.emit.access import render_access
from codegen.emit.lines import fitted
from codegen.emit.names import GUARD_PREFIX
from codegen.emit.templates import render
from codegen.emit.tree.signature import Signature
from codegen.targets import Target


class Extension(NamedTuple):
    """What cffi needs to compile a module."""

    source: str
    declarations: str
    flags: tuple[str, ...] = ()


def copy_header(
    request: Copy, target: Target, signature: Signature, stack_bytes: int, buffer_bytes: int
) -> str:
    header = render(
        "copy_export.h.j2",
        title=f"{request}, for {target.name}.",
        guard=_guard(signature.name, f"{request}{signature.lengths or ''}"),
        request=request,
        instructions=target.instructions,
        signature=signature,
        origin=signature.origin,
        stack_bytes=stack_bytes,
        buffer_bytes=buffer_bytes,
    )
    return fitted(header)


def access_header(request: Access, name: str, origin: Origin) -> str:
    guard, title = _guard(name, request.label), f"{request.label}."
    return render_access(
        request, name, "access_export.h.j2", origin=origin, title=title, guard=guard
    )


def _guard(name: str, request: str) -> str:
    """Return an include guard. Its checksum tells apart two kernels of the same name."""
    return f"{GUARD_PREFIX}{name}_{crc32(request.encode()):08X}_H"
