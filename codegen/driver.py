"""The stages, from a request to its C.

    describe -> lower -> choose -> expand -> render -> build -> call

Each takes and gives frozen values, and none but build touches a compiler or the disk. `Program`, in
call/specialised.py, imports this on first use: kernels that are in the cache need none of it.
"""

from collections.abc import Sequence

from codegen.describe.copy import Copy
from codegen.describe.measured import Measured
from codegen.emit.copy import render_copy
from codegen.emit.export import copy_header
from codegen.emit.tree.expand import expand
from codegen.emit.tree.nodes import Body
from codegen.emit.tree.plain_loops import plain_loops
from codegen.emit.tree.scratch import stack_bytes
from codegen.emit.tree.signature import Signature
from codegen.emit.tree.verify import verify
from codegen.lower.pieces import lower
from codegen.plan.choose import choose_plans
from codegen.plan.smallest import smallest_plans
from codegen.plan.strategies.plan import Plan
from codegen.plan.variants import with_measured
from codegen.targets import Target


def plan(request: Copy, target: Target, measured: Sequence[Measured] = ()) -> tuple[Plan, ...]:
    nests = lower(request)  # loops over bytes: no later stage knows an axis
    plans = choose_plans(nests, target)  # for each nest, a tile and a strategy
    for found in measured:
        plans = with_measured(plans, target, found)
    return plans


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
    return copy_header(request, target, signature, stack_bytes(module))


def _expanded(
    request: Copy, target: Target, signature: Signature, measured: Sequence[Measured]
) -> tuple[tuple[Plan, ...], Body]:
    """The plans, and the kernel as a tree of statements."""
    if signature.optimize == "size":
        plans = tuple(smallest_plans(lower(request, guesses=False)))
        return plans, plain_loops(plans, signature)
    plans = plan(request, target, measured)
    return plans, expand(plans, signature)
