"""Requests, plans and shrunken machines, for tests that look between the stages."""

from dataclasses import replace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from codegen.call.specialised import Program
from codegen.describe.requests import describe_transpose
from codegen.describe.sizes import Sizes
from codegen.emit.tree.expand import expand
from codegen.emit.tree.signature import signature_of
from codegen.emit.tree.verify import verify
from codegen.plan.choose import choose_plans
from codegen.symbolic import evaluate
from codegen.targets import KIB, LINE, TARGETS
from tests.support.interpreter import Interpreter, Memory, Place


def shrunken(target):
    """Small arrays then go past the cache, in panels that still hold several strips."""
    return target._replace(
        machine=replace(target.machine, private_cache=256 * KIB, shared_cache=512)
    )


def source_of(request, target, name="kernel", compiled_in=None, optimize="speed"):
    signature = replace(signature_of(request, name, compiled_in), optimize=optimize)
    return Program(request, target).source(signature)


def plan_for(perm, dtype, shape, target="avx2", machine=None):
    target = TARGETS[target]._replace(machine=machine or TARGETS[target].machine)
    return choose_plans(describe_transpose(perm, dtype, shape)[0], target)[0]


def chosen(plans, shape, past_line=0):
    """The one of a nest's plans that a kernel takes for these extents."""
    values = Sizes(shape).entries | {"to_line": -past_line % LINE}
    return next(plan for plan in plans if all(evaluate(c.test, values) for c in plan.when))


def span_of(array):
    """The bytes from its lowest item to its highest, and where its first item is in them."""
    low, high = byte_bounds(array)
    corner = array[(*(slice(-1, None) if step < 0 else slice(1) for step in array.strides), ...)]
    start = corner.view((np.void, array.itemsize)).reshape(1).view("u1")
    return np.lib.stride_tricks.as_strided(start, (high - low,), (1,)), array.ctypes.data - low


def interpret(
    request, plans, src, dst, inputs=(), converter=None, parts=1, past_line=0, src_past_line=0
):
    """Runs the kernel from `src` to `dst`, as if each began so many bytes into a line."""
    module = expand(plans, signature_of(request, "kernel"))
    verify(module)
    (reads, first), (writes, start) = span_of(src), span_of(dst)
    memory = Memory(writes.tobytes(), address=LINE * 1001 + past_line - start)
    interpreter = Interpreter(module, converter, request.dtype)
    source = Memory(reads.tobytes(), address=src_past_line - first)
    interpreter.copy("kernel", Place(source, first), Place(memory, start), inputs, parts)
    writes[:] = memory.bytes
    return interpreter
