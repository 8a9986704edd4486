"""Print a kernel's tree of statements as one C file."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.describe.copy import Copy
from codegen.emit.convert import ConversionFunctions, LaneType
from codegen.emit.helpers import Helpers
from codegen.emit.lines import fitted
from codegen.emit.templates import render
from codegen.emit.tree import prefetch
from codegen.emit.tree.analysis import walk
from codegen.emit.tree.nodes import Body, For
from codegen.emit.tree.schedule import COMBINER_ROWS
from codegen.emit.tree.scratch import buffer_bytes
from codegen.emit.tree.signature import Signature
from codegen.plan.choose import Alternatives
from codegen.plan.explain import summary
from codegen.targets import Target

DEEP_NEST = 9
"""Past this many nested loops, the time that gcc spends on their counters doubles with each."""

FOR_SIZE = "Plain loops, for the least code. Compile with -Os. The first share is all the work."

LOCALITIES = {1: 3, 2: 2}
"""How `__builtin_prefetch` names each level of cache."""


def render_copy(
    module: Body, request: Copy, plans: Sequence[Alternatives], target: Target, signature: Signature
) -> str:
    statements, conversions = list(walk(module)), None
    if request.formula and plans:
        conversions = ConversionFunctions(
            request.formula, target.instructions, statements, signature.prefix
        )
    is_small = signature.optimize == "size"
    source = render(
        "copy.c.j2",
        module=module,
        request=request,
        instructions=target.instructions,
        signature=signature,
        summary=[FOR_SIZE] if is_small else summary(plans),
        index_type="intptr_t" if is_small else "int64_t",
        is_deep=request.is_fixed and _depth(module) > DEEP_NEST,
        helpers=Helpers.of(statements, conversions),
        conversions=conversions,
        prefix=signature.prefix,
        heap_bytes=buffer_bytes(module) if signature.use == "python" else 0,
        shuffled_as=LaneType.for_shuffle,
        prefetch=prefetch,
        locality=LOCALITIES[target.machine.prefetch_level],
        combiner_rows=COMBINER_ROWS,
    )
    return source if signature.use == "python" else fitted(source)


def _depth(body: Body) -> int:
    """Return how deeply the loops nest."""
    return max((isinstance(s, For) + _depth(getattr(s, "body", ())) for s in body), default=0)
