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
from codegen.plan.legality import unmet_requirement
from codegen.plan.schedule import Measured
from codegen.plan.tiles.choose import TILES
from codegen.symbolic import evaluate
from codegen.targets import KIB, LINE, TARGETS
from tests.support.interpreter import Interpreter, Memory, Place

SCHEDULE_FIELDS = {
    "tile": ["cheapest", *TILES],
    "walk": ["direct", "staged", "rows"],
    "stores": ["cached", "nontemporal", "combined"],
    "src_prefetch": ["", "strip", "panel"],
    "dst_prefetch": ["", "strip", "panel"],
    "row": [1, 24, 64, 128, 300],
    "panel": [1, 500, 2048, 8192],
    "packs": [False, False, True],
    "follows_dst": [False, True],
    "aligns": [False, True],
}
"""What a drawn schedule may hold. Rows and panels are small, so that small arrays have several."""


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


def chosen(plans, sizes=(), past_line=0):
    """The one of a nest's plans that a kernel takes for this shape, or for these `Sizes`."""
    sizes = sizes if isinstance(sizes, Sizes) else Sizes(sizes)
    values = sizes.entries | {"to_line": -past_line % LINE}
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


def drawn_plans(request, target, random, **wanted):
    """Give each nest a random legal schedule, as a tuning winner would. It has the `wanted` fields,
    unless the nest allows no such schedule."""

    def schedule_for(plan):
        for draw in range(5000):
            fields = {name: random.choice(values) for name, values in SCHEDULE_FIELDS.items()}
            drawn = plan.changed(**fields | (wanted if draw < 100 else {}))
            if not unmet_requirement(drawn):
                return drawn.schedule
        raise AssertionError(f"nothing is legal for {request}")

    schedules = tuple(schedule_for(plans[0]) for plans in choose_plans(request, target))
    return choose_plans(request, target, [Measured(False, schedules), Measured(True, schedules)])
