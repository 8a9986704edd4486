"""Where a kernel's buffers lie, and how much stack it takes."""

from __future__ import annotations

from dataclasses import replace

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import walk
from codegen.emit.tree.nodes import Body, Buffer, Function, Pointer, Statement, Storage
from codegen.targets import KIB, LINE, SEGMENT

FRAMES = 3 * KIB
"""The stack for saved registers and for spills in unrolled loops. clang takes up to 2.5 KiB."""

SPILLED_NAME = 24
"""The stack for one variable, and for its products with the strides, which a compiler keeps."""


def off_the_stack(function: Function) -> Function:
    """Move a function's buffers to the heap. Python's threads may have only 32 KiB of stack."""
    body = list(function.body)
    buffers = [(at, s) for at, s in enumerate(body) if isinstance(s, Buffer) and s.bytes]
    if not buffers:
        return function
    used, scratch = 0, Pointer("scratch")
    for at, buffer in buffers:
        body[at] = replace(buffer, of=scratch + used)
        used += _room(buffer)
    body.append(nodes.Helper("release_scratch", (scratch,)))  # No return follows the buffers.
    body.insert(buffers[0][0], Buffer((scratch.name,), Storage.HEAP, used))
    return replace(function, body=tuple(body))


def stack_bytes(module: Body) -> tuple[int, int]:
    """Return the most stack that an optimised build takes, and how much of that is buffers."""
    functions = [statement for statement in module if isinstance(statement, Function)]
    buffers = max(sum(_room(s) for s in f.body if isinstance(s, Buffer)) for f in functions)
    spills = {"tile": 0, "other": 0}  # A call runs one tile's function and one schedule's.
    for function in functions:
        kind = "tile" if function.role == "tile" else "other"
        spills[kind] = max(spills[kind], sum(map(_spill, walk([function]))))
    return FRAMES + buffers + sum(spills.values()), buffers


def _room(buffer: Buffer) -> int:
    """Return the buffer's bytes, rounded up to whole lines."""
    return buffer.bytes + -buffer.bytes % LINE


def _spill(statement: Statement) -> int:
    """Return the bytes that it may spill. A vector is live both before and after its shuffles."""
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
