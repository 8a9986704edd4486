"""The C that leaves Python: a file and its header, or the parts of an extension module."""

from __future__ import annotations

from typing import NamedTuple
from zlib import crc32

from codegen.describe.access import Access
from codegen.describe.arguments import row_major
from codegen.describe.copy import Copy
from codegen.describe.digits import Addressing
from codegen.describe.origin import Delivery, Origin
from codegen.emit.access import render_access
from codegen.emit.lines import fitted
from codegen.emit.names import GUARD_PREFIX
from codegen.emit.templates import render
from codegen.emit.tree.signature import Signature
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


def copy_header(
    request: Copy, target: Target, signature: Signature, stack_bytes: tuple[int, int]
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
        src_bytes=_span(request.src),
        dst_bytes=_span(request.dst),
    )
    return fitted(header)


def access_source(request: Access, delivery: Delivery, origin: Origin) -> str:
    return render_access(
        request,
        delivery.name,
        has_header=delivery.has_header,
        origin=origin,
        is_small=delivery.optimize == "size",
    )


def access_pair(request: Access, delivery: Delivery, origin: Origin) -> Pair:
    header = render_access(
        request,
        delivery.name,
        "access_export.h.j2",
        origin=origin,
        title=f"{request.label}.",
        guard=_guard(delivery.name, request.label),
        buffer_bytes=_span(request.addressing),
    )
    return Pair(access_source(request, delivery, origin), header)


def _span(addressing: Addressing) -> Size:
    """Return the bytes that a buffer needs, as an expression over any run-time sizes."""
    digits, item = addressing.digits, addressing.item_bytes
    if not symbols((*addressing.shape, *(d.stride for d in digits))) or 0 in addressing.shape:
        return addressing.nbytes
    extents = [digit.extent for digit in digits]
    if tuple(digit.stride for digit in digits) == row_major(extents, item):
        return total((product((item, *extents)), addressing.base))
    steps = ((d.extent - 1) * d.stride for d in digits if coefficient(d.stride) > 0)
    return total((*steps, addressing.base + item))


def _guard(name: str, request: str) -> str:
    """Return an include guard. Its checksum tells apart two kernels of the same name."""
    return f"{GUARD_PREFIX}{name}_{crc32(request.encode()):08X}_H"
