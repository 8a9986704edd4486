"""The C that leaves Python: a file and its header, or the parts of an extension module."""

from __future__ import annotations

from typing import NamedTuple
from zlib import crc32

from codegen.describe.access import Access
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import row_major
from codegen.describe.relayout import Relayout
from codegen.describe.transpose import Transpose
from codegen.render.access import render_access
from codegen.render.names import GUARD_PREFIX
from codegen.render.signature import Signature
from codegen.render.templates import render
from codegen.symbolic import Size, coefficient, product, symbols, total
from codegen.targets import Target


class Pair(NamedTuple):
    """NAME.c and NAME.h."""

    source: str
    header: str


class Extension(NamedTuple):
    """What cffi needs to compile a module."""

    source: str
    declarations: str
    flags: tuple[str, ...] = ()


def copy_pair(
    request: Transpose | Relayout, target: Target, signature: Signature, source: str
) -> Pair:
    src_bytes, dst_bytes = _buffer_bytes(request)
    header = render(
        "copy_export.h.j2",
        title=f"{request}, for {target.name}.",
        guard=_guard(signature.name, str(request)),
        request=request,
        target=target,
        signature=signature,
        src_bytes=src_bytes,
        dst_bytes=dst_bytes,
    )
    return Pair(_with_header(source, signature.name), header)


def access_pair(request: Access, name: str) -> Pair:
    header = render_access(
        request,
        name,
        "access_export.h.j2",
        title=f"{request.label}.",
        guard=_guard(name, request.label),
        buffer_bytes=_span(request.addressing),
    )
    return Pair(_with_header(render_access(request, name, has_header=True), name), header)


def _buffer_bytes(request: Transpose | Relayout) -> tuple[Size, Size]:
    if isinstance(request, Relayout):
        return request.src.nbytes, request.dst.nbytes
    items = product(request.shape)
    return items * request.dtype.itemsize, items * request.dst_item_bytes


def _span(addressing: Addressing) -> Size:
    """The bytes that a buffer needs, as a formula where extents are left to run time."""
    if not symbols(addressing.shape) or 0 in addressing.shape:
        return addressing.nbytes
    digits, item = addressing.digits, addressing.item_bytes
    extents = [digit.extent for digit in digits]
    if tuple(digit.stride for digit in digits) == row_major(extents, item):
        return total((product((item, *extents)), addressing.base))
    steps = ((d.extent - 1) * d.stride for d in digits if coefficient(d.stride) > 0)
    return total((*steps, addressing.base + item))


def _guard(name: str, request: str) -> str:
    """With the name alone, one header would silently stand in for another of that name."""
    return f"{GUARD_PREFIX}{name}_{crc32(request.encode()):08X}_H"


def _with_header(source: str, name: str) -> str:
    comment, end, code = source.partition("*/")
    return render("export.c.j2", comment=comment + end, name=name, code=code)
