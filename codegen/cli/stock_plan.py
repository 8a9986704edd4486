"""`explain --stock`: the plan that a plain call gets, in the words of templates/stock/plan.h.j2."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

from codegen.build.host import require_runnable
from codegen.build.loader import ffi
from codegen.build.stock import load_stock
from codegen.call.kernel import Kernel
from codegen.call.stock import Stock
from codegen.describe.arguments import row_major


def explain_stock(kernel: Kernel) -> Iterator[str]:
    """Yield the lines of the plan for the copy that `kernel` does, between dense arrays."""
    request, target = kernel._request, kernel._target
    if None in request.fixed_shape:
        raise ValueError("--stock needs every extent in --shape, since a plan is for one shape")
    require_runnable(target)  # The planner is part of the library.
    stored = (request.storage_shape(side, request.shape) for side in (0, 1))
    src, dst = map(row_major, stored, request.item_bytes)
    yield f"target   {target.name}, in the stock kernels"
    kernels = Stock(load_stock(target), target.machine)
    for plan in kernels.plan(replace(request, strides=(src, dst))):
        yield from _lines(plan)


def _lines(plan: Any) -> Iterator[str]:
    s = plan.schedule
    if not s.rank:
        yield "loops    none, as the array is empty"
        return
    groups = {"unit": s.first_row, "row": s.first_column, "column": s.first_outer, "outer": s.rank}
    yield "loops    outermost first; strides in bytes"
    yield f"{'extent':>27}{'src stride':>12}{'dst stride':>12}"
    for n in reversed(range(s.rank)):
        loop, group = plan.loop[n], next(name for name, end in groups.items() if n < end)
        yield f"{'':9}{group:6}{loop.extent:12}{loop.stride[0]:12}{loop.stride[1]:12}"
    steps = [loop.extent for loop in plan.loop[s.first_column : s.first_outer]]
    columns = prod(steps[:-1]) * s.panel
    yield f"mover    {ffi.string(s.mover).decode()}"
    yield f"window   {s.window} of the row's {s.row_units} units"
    yield f"panel    {columns} columns, in blocks of {min(s.block, columns)}"
    if s.piece:
        yield f"prefetch {min(s.piece, columns)} columns ahead"
    if plan.request.conversion:
        yield f"converts {'before' if s.converts_first else 'after'} the mover"
    way = "from registers" if s.is_direct else "from a stage" if s.is_staged else "in place"
    yield f"stores   {way}{', past the cache' * s.is_nontemporal}"
