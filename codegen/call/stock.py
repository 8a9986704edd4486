"""The route through the stock kernels, which take any copy. The C is in templates/stock/."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import gcd
from typing import Any, TypeAlias, cast

import numpy as np

from codegen.build import log
from codegen.build.host import choose_target, require_runnable, target_setting
from codegen.build.loader import HEADER, ITEMS, Library, ffi
from codegen.build.stock import load_stock
from codegen.call.threads import threaded_call
from codegen.describe.arguments import Array
from codegen.describe.copy import Copy
from codegen.describe.digits import logical_order
from codegen.describe.formula import Formula
from codegen.describe.order import straight
from codegen.lower.nest import Nest, zeros_apart
from codegen.lower.passes import pass_name, passes_of
from codegen.lower.pieces import lower
from codegen.symbolic import typical
from codegen.targets import SEGMENT, Machine

Move: TypeAlias = Callable[[Any, Any, Sequence[Array], int], object]
"""A route, prepared for one copy. It takes `dst`, `src`, the tables and a count of threads."""

PADDED_RUN = 256
"""A run and the padding after it are written in one pass if together they have so few items."""

NO_MEMORY = "there is no memory for the buffers of a copy, some 100 KiB"

_NO_FIELDS: tuple[int, tuple[int, ...], int, int] = -1, (), 1, 0
"""The last fields of a `struct conversion` when neither side packs several items in a byte."""


class Stock:
    """The loaded library, with the description of this machine that its planner goes by."""

    def __init__(self, library: Library, machine: Machine) -> None:
        self.library, self.parameters = library, machine.for_stock
        self.machine = library.new("struct machine *", self.parameters)
        self._conversion = lru_cache(maxsize=256)(self._new_conversion)

    def copy_unplanned(self, dst: Array, src: Array) -> None:
        """Plan and copy in one call of C, which reads the shape and strides from the arrays."""
        arrays = src, dst
        if not self.library.copy_arrays(self.machine, id(arrays) + ITEMS, HEADER, src.itemsize):
            raise MemoryError(NO_MEMORY)

    def run(self, name: str, plan: Any, arrays: tuple[Any, ...], threads: int, nbytes: int) -> None:
        """Call one of the library's functions that take a plan and numpy arrays."""
        threaded_call(self.library, name, (plan, id(arrays) + ITEMS, HEADER), threads, nbytes)()

    def plan(self, copy: Copy) -> list[Any]:
        """Return a `struct plan` for each loop nest of the copy.

        C lowers a copy with no blocks by itself, and Python lowers any other.
        """
        shape, formula, follows, orders = copy.fixed_shape, copy.formula, copy.follows, copy.orders
        src_strides, dst_strides = cast(Any, copy.strides)
        if formula and (formula.is_packed or any(follow.block > 1 for follow in follows)):
            return self.plan_nests(copy)
        if orders is not straight(len(shape)):
            if len(src_strides) + len(dst_strides) > 2 * len(shape):
                return self.plan_nests(copy)
            src_strides = tuple([src_strides[n] for n in logical_order(orders.source)])
            dst_strides = tuple([dst_strides[n] for n in logical_order(orders.destination)])
        steps = ([step for step, _ in follows] or [0] * len(shape)) if formula else ffi.NULL
        request = copy.dtype.itemsize, len(shape), copy.is_listed
        return [self._planned(request, (shape, src_strides, dst_strides, steps), formula)]

    def prepare(self, plans: Sequence[Any]) -> Move:
        for plan, following in pairwise(plans):
            plan.next = following
        run = self.library.stock

        def move(dst: Array, src: Array, tables: Sequence[Array], threads: int) -> None:
            arrays, first = (src, dst, *tables), plans[0]  # The list keeps the others alive.
            failures = first.failures
            if threads == 1:  # This spares a small copy the two calls of `self.run`.
                run(first, id(arrays) + ITEMS, HEADER)
            else:
                self.run("stock", first, arrays, threads, dst.nbytes)
            if first.failures != failures:
                raise MemoryError(NO_MEMORY)

        return move

    def plan_nests(self, copy: Copy) -> list[Any]:
        """Lower the copy in Python, and plan each of its nests.

        Padding is written with the items beside it, if converting a zero gives the value that the
        padding should hold. Otherwise it becomes a nest of its own.
        """
        formula, nests = copy.formula, list[Nest]()
        keeps_zeros = not formula or not formula.stages or formula.converts_padding
        for nest in lower(copy, guesses=False):  # Every size is known, and every nest runs.
            runs = [typical(loop.extent) + loop.dst_zeros for loop in nest.loops if loop.dst_zeros]
            is_short = all(run <= PADDED_RUN and nest.item_bytes <= SEGMENT for run in runs)
            nests += [nest] if not runs or (keeps_zeros and is_short) else zeros_apart(nest)
        return list(map(self._plan_nest, nests))

    def _plan_nest(self, nest: Nest) -> Any:
        loops, fields = nest.loops, _packed_fields(nest)
        # An item may be longer than the library's array of zeros, so one more loop cuts it up.
        item = gcd(nest.item_bytes, SEGMENT) if nest.is_zeros else nest.item_bytes
        reads, per_byte = not nest.is_zeros, fields[2]
        axes = [
            (n.extent, n.src_stride * reads, n.dst_stride * per_byte or 1, n.value_stride)
            for n in loops
        ]
        axes.append((nest.item_bytes // item, 0, item, 0))
        padding = next(((at, n.dst_zeros) for at, n in enumerate(loops) if n.dst_zeros), ())
        start = typical(nest.src_base), typical(nest.dst_base), nest.value_base
        request = item, len(axes), False, nest.is_zeros, start, *padding
        return self._planned(request, tuple(zip(*axes)), nest.formula, fields)

    def _planned(
        self,
        request: tuple[Any, ...],
        axes: tuple[Any, ...],
        formula: Formula | None,
        fields: tuple[Any, ...] = _NO_FIELDS,
    ) -> Any:
        """`request` is the last fields of a `struct request`. `axes` is `plan_copy`'s lists."""
        conversion = self._conversion(formula, fields) if formula else ffi.NULL
        whole = {"request": (self.machine, conversion, *request), "loop": request[1] + 1}
        self.library.plan_copy(plan := self.library.new("struct plan *", whole), *axes)
        return plan

    def _new_conversion(self, formula: Formula, fields: tuple[Any, ...]) -> Any:
        passes = passes_of(formula)
        tables: dict[str, tuple[float, ...]] = {
            name: (n, name in formula.varying, 0, 0) for n, name in enumerate(formula.values)
        }
        for name, digits in formula.constants:
            tables[name] = -1, False, *[np.array(digits, formula.work.name).item()] * 2
        used = [tables[name] for one in passes for name in one.values]
        conversion = (
            [getattr(self.library, pass_name(one)) for one in passes],
            [*accumulate((len(one.values) for one in passes[:-1]), initial=0)],
            *(len(used), used, formula.work.size, formula.dst.size, formula.reads_dst, *fields),
        )
        return self.library.new("struct conversion *", conversion)


def _packed_fields(nest: Nest) -> tuple[Any, ...]:
    """Return the last fields of a `struct conversion`, which say how each side is packed."""
    axis, shifts, fields, bits = _NO_FIELDS
    if formula := nest.formula:
        bits = formula.dst.bits * formula.dst.is_packed
        for at, loop in enumerate(nest.loops):
            count = typical(loop.extent)
            if loop.field_stride and formula.src.is_packed:
                positions = range(count)[:: loop.field_stride]
                axis, shifts = at, tuple(field * formula.src.bits for field in positions)
            if loop.dst_stride == 0 and bits:
                fields *= count + loop.dst_zeros
    return axis, shifts, fields, bits


_loaded: dict[str, Stock] = {}
"""The stock kernels that are loaded, by the value of `CODEGEN_TARGET`."""

_latest: Stock | None = None
_misses, _next_try = 0, 0


def loaded_stock() -> Stock | None:
    """Return the kernels loaded last. Reading `CODEGEN_TARGET` takes as long as a small copy."""
    return _latest or stock()


def stock() -> Stock | None:
    """Return the stock kernels for the current target, or warn once and return `None`.

    A failure may be temporary, so later calls try again. They try less and less often, because each
    attempt may run the compiler.
    """
    global _latest, _misses, _next_try
    if (setting := target_setting()) not in _loaded:
        require_runnable(target := choose_target(None))
        _misses += 1
        try:
            if _misses >= _next_try:
                _latest = _loaded[setting] = Stock(load_stock(target), target.machine)
        except Exception as error:  # even a fault of ours: numpy can still give the result
            _next_try = 2 * _misses**2
            log.warn_once("tensor-codegen uses numpy, which is slower", error)
    return _loaded.get(setting)
