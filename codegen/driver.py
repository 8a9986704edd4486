"""The stages that turn a request into C.

    describe -> lower -> plan -> emit -> build -> call

Each takes and gives frozen values, and only `build` touches a compiler or the disk. This module is
imported on first use, since a call that runs the stock kernels or a cached one needs none of it.
"""

from __future__ import annotations

from collections.abc import Sequence

from codegen.describe.copy import Copy
from codegen.emit.copy import render_copy
from codegen.emit.export import copy_header
from codegen.emit.tree.expand import expand
from codegen.emit.tree.nodes import Body
from codegen.emit.tree.plain_loops import plain_loops
from codegen.emit.tree.scratch import buffer_bytes, stack_bytes
from codegen.emit.tree.signature import Signature
from codegen.emit.tree.verify import verify
from codegen.plan.choose import Alternatives, choose_plans, smallest_plans
from codegen.plan.explain import Explanation
from codegen.plan.schedule import Measured
from codegen.targets import Target


def explain(request: Copy, target: Target, measured: Sequence[Measured] = ()) -> Explanation:
    return Explanation(choose_plans(request, target, measured), target, bool(measured))


def generate(
    request: Copy, target: Target, signature: Signature, measured: Sequence[Measured] = ()
) -> str:
    plans, module = _expanded(request, target, signature, measured)
    verify(module)
    return render_copy(module, request, plans, target, signature)


def header(
    request: Copy, target: Target, signature: Signature, measured: Sequence[Measured] = ()
) -> str:
    _, module = _expanded(request, target, signature, measured)
    return copy_header(request, target, signature, stack_bytes(module), buffer_bytes(module))


def _expanded(
    request: Copy, target: Target, signature: Signature, measured: Sequence[Measured]
) -> tuple[tuple[Alternatives, ...], Body]:
    """Return the plans for each nest, and the whole kernel as a tree of statements."""
    if signature.optimize == "size":
        plans = smallest_plans(request)
        return plans, plain_loops(plans, signature)
    plans = choose_plans(request, target, measured)
    return plans, expand(plans, signature)
