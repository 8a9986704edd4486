"""Where a kernel's buffers lie, and how much stack it takes."""

from __future__ import annotations

from dataclasses import replace

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import walk
from codegen.emit.tree.nodes import Body, Buffer, Function, Pointer, Statement, Storage
from codegen.targets import KIB, LINE, SEGMENT

FRAMES = 3 * KIB
"""Saved registers and what a compiler spills by unrolling: up to 2.5 KiB under clang."""

SPILLED_NAME = 24
"""A compiler keeps a name's products with the strides too."""


def off_the_stack(function: Function) -> Function:
    """With its buffers carved from the heap. Python's threads may have only 32 KiB of stack."""
    body = list(function.body)
    buffers = [(at, s) for at, s in enumerate(body) if isinstance(s, Buffer) and s.bytes]
    if not buffers:
        return function
    used, scratch = 0, Pointer("scratch")
    for at, buffer in buffers:
        body[at] = replace(buffer, of=replace(scratch, offset=used))
        used += _room(buffer)
    body.append(nodes.Helper("release_scratch", (scratch,)))  # No return follows the buffers.
    body.insert(buffers[0][0], Buffer((scratch.name,), Storage.HEAP, used))
    return replace(function, body=tuple(body))


def stack_bytes(module: Body) -> tuple[int, int]:
    """For an optimised build: a bound, and the part of it that is buffers."""
    functions = [statement for statement in module if isinstance(statement, Function)]
    buffers = max(sum(_room(s) for s in f.body if isinstance(s, Buffer)) for f in functions)
    tiles, others = (
        [f for f in functions if (f.role == "tile") == is_tile] for is_tile in (True, False)
    )
    spills = (
        max((sum(map(_spill, walk([f]))) for f in some), default=0) for some in (tiles, others)
    )
    return FRAMES + buffers + sum(spills), buffers


def _room(buffer: Buffer) -> int:
    return buffer.bytes + -buffer.bytes % LINE


def _spill(statement: Statement) -> int:
    """A tile's vectors are all live at once, before and after a round of shuffles."""
    match statement:
        case nodes.Load(width=width) | Buffer(storage=Storage.VECTORS, count=width):
            return 2 * width
        case nodes.LoadUnzipped(names):
            return 2 * SEGMENT * len(names)
        case nodes.Convert():
            return LINE
        case nodes.ForPieces() | nodes.ForTiles():
            return 2 * SPILLED_NAME
    return SPILLED_NAME * isinstance(statement, nodes.Let | nodes.For)
