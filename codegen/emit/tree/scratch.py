"""Where a kernel's buffers lie, and how much stack it takes."""

from __future__ import annotations

from dataclasses import replace

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import walk
from codegen.emit.tree.nodes import Body, Buffer, Function, Pointer, Statement
from codegen.targets import KIB, LINE

FRAMES = 3 * KIB
"""The stack for saved registers and for spills in unrolled loops. clang takes up to 2.5 KiB."""

SPILLED_NAME = 24
"""The stack for one variable, and for its products with the strides, which a compiler keeps."""


def off_the_stack(body: Body) -> Body:
    """Move a function's buffers to the heap. Python's threads may have only 32 KiB of stack."""
    used, scratch, moved = 0, Pointer("scratch"), list(body)
    buffers = [(at, s) for at, s in enumerate(body) if isinstance(s, Buffer)]
    for at, buffer in buffers:
        moved[at] = replace(buffer, place=scratch + used)
        used += buffer.bytes
    if buffers:
        moved.insert(buffers[0][0], nodes.Let(scratch.name, used, "heap"))
        moved.append(nodes.Helper("release_scratch", (scratch,)))  # No return follows the buffers.
    return tuple(moved)


def buffer_bytes(module: Body) -> int:
    """Return the most bytes of buffers that one function has."""
    bodies = (function.body for function in module if isinstance(function, Function))
    return max(sum(s.bytes for s in body if isinstance(s, Buffer)) for body in bodies)


def stack_bytes(module: Body) -> int:
    """Return the most stack that an optimised build takes."""
    spills = {True: 0, False: 0}  # A call runs one tile's function, and one of the others.
    for function in module:
        if isinstance(function, Function):
            is_tile = function.role == "tile"
            spills[is_tile] = max(spills[is_tile], sum(map(_spill, walk(function.body))))
    return FRAMES + buffer_bytes(module) + sum(spills.values())


def _spill(statement: Statement) -> int:
    """Return the bytes that it may spill. A vector is live both before and after its shuffles."""
    match statement:
        case nodes.Load(width=width) | nodes.Vectors(width=width):
            return 2 * width
        case nodes.LoadUnzipped(names):
            return 2 * statement.width * len(names)
        case nodes.Convert():
            return LINE
        case nodes.ForPieces() | nodes.ForTiles():
            return 2 * SPILLED_NAME
    return SPILLED_NAME * isinstance(statement, nodes.Let | nodes.For)
