"""The route through the stock kernels, which take any copy. The C is in templates/stock/."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from codegen.build import log
from codegen.build.host import choose_target, require_runnable, target_setting
from codegen.build.loader import HEADER, Library, ffi, pointer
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

_NO_MEMORY = "there is no memory for the buffers of a copy, some 100 KiB"

_NO_FIELDS: tuple[int, tuple[int, ...], int, int] = -1, (), 1, 0
"""The last fields of a `struct conversion` when neither side packs several items in a byte."""


class Planned(NamedTuple):
    """One call of the stock kernels."""

    plan: Any
    """A `struct plan`."""
    src_base: int
    dst_base: int
    zeros: Array | None
    """One item of zeros, which a nest that only writes padding reads in place of the source."""
    constants: Any
    """Pointers to a formula's constants, which follow the call's own tables."""
    conversion: Any
    """The `struct conversion` that the plan points to. Holding it here keeps it alive."""


class Stock:
    """The loaded library, with the description of this machine that its planner goes by."""

    def __init__(self, library: Library, machine: Machine) -> None:
        self.library = library
        self.machine = library.new("struct machine *", machine.for_stock)
        self._conversion = lru_cache(maxsize=256)(self._new_conversion)

    def copy_unplanned(self, dst: Array, src: Array) -> None:
        """Plan and copy in one call of C, which reads the shape and strides from the arrays."""
        fields = id(dst) + HEADER, id(src) + HEADER
        if not self.library.copy_arrays(self.machine, *fields, src.itemsize):
            raise MemoryError(_NO_MEMORY)

    def plan(self, copy: Copy) -> list[Planned]:
        """Plan the copy. C lowers a copy with no blocks by itself, and Python lowers any other."""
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

    def prepare(self, plans: Sequence[Planned]) -> Move:
        moves = list(map(self._prepare_one, plans))
        return moves[0] if len(moves) == 1 else lambda *given: [move(*given) for move in moves]

    def _prepare_one(self, planned: Planned) -> Move:
        library, run = self.library, self.library.stock
        plan, src_base, dst_base, zeros, constants, _ = planned

        def move(dst: Array, src: Array, tables: Sequence[Array], threads: int) -> None:
            read, written = pointer(src if zeros is None else zeros), pointer(dst)
            if src_base or dst_base:
                read, written = read + src_base, written + dst_base
            values = [*map(pointer, tables), *constants] if tables or constants else ffi.NULL
            failures = planned.plan.failures  # `planned` holds what the plan points to.
            if threads == 1:
                run(read, written, plan, values)
            else:
                threaded_call(
                    library, "stock", (read, written, plan, values), threads, dst.nbytes
                )()
            if plan.failures != failures:
                raise MemoryError(_NO_MEMORY)

        return move

    def plan_nests(self, copy: Copy) -> list[Planned]:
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

    def _plan_nest(self, nest: Nest) -> Planned:
        loops, fields = nest.loops, _packed_fields(nest)
        axes = (
            [loop.extent for loop in loops],
            [0 if nest.is_zeros else loop.src_stride for loop in loops],
            [loop.dst_stride * fields[2] or 1 for loop in loops],
            [loop.value_stride for loop in loops],
        )
        padding = next(((at, n.dst_zeros) for at, n in enumerate(loops) if n.dst_zeros), ())
        request = nest.item_bytes, len(loops), False, nest.value_base, *padding
        return self._planned(request, axes, nest.formula, fields)._replace(
            src_base=typical(nest.src_base),
            dst_base=typical(nest.dst_base),
            zeros=np.zeros(nest.item_bytes, np.uint8) if nest.is_zeros else None,
        )

    def _planned(
        self,
        request: tuple[Any, ...],
        axes: tuple[Any, ...],
        formula: Formula | None,
        fields: tuple[Any, ...] = _NO_FIELDS,
    ) -> Planned:
        """`request` is the last fields of a `struct request`. `axes` is `plan_copy`'s lists."""
        conversion, constants = self._conversion(formula, fields) if formula else (ffi.NULL, ())
        plan = self.library.new(
            "struct plan *", ((self.machine, conversion, *request), (), 0, 0, 0, request[1] + 1)
        )
        self.library.plan_copy(plan, *axes)
        return Planned(plan, 0, 0, None, constants, conversion)

    def _new_conversion(self, formula: Formula, fields: tuple[Any, ...]) -> tuple[Any, list[Any]]:
        """Return a `struct conversion`, and a table of one value for each constant."""
        passes, given = passes_of(formula), [*formula.values, *dict(formula.constants)]
        tables = [(name, name in one.varying) for one in passes for name in one.values]
        conversion = (
            [getattr(self.library, pass_name(one)) for one in passes],
            [*accumulate((len(one.values) for one in passes[:-1]), initial=0)],
            len(tables),
            [given.index(name) for name, _ in tables],
            [int(is_spread) for _, is_spread in tables],
            [int(name in formula.varying) for name, _ in tables],
            *(formula.work.size, formula.dst.size, formula.reads_dst, *fields),
        )
        constants = [
            ffi.from_buffer(np.array([n], formula.work.name)) for _, n in formula.constants
        ]
        return self.library.new("struct conversion *", conversion), constants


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

_misses, _next_try = 0, 0


def loaded_stock() -> Stock | None:
    """Return the kernels loaded last. Reading `CODEGEN_TARGET` takes as long as a small copy."""
    return next(reversed(_loaded.values()), None) or stock()


def stock() -> Stock | None:
    """Return the stock kernels for the current target, or warn once and return `None`.

    A failure may be temporary, so later calls try again. They try less and less often, because each
    attempt may run the compiler.
    """
    global _misses, _next_try
    if (setting := target_setting()) not in _loaded:
        require_runnable(target := choose_target(None))
        _misses += 1
        try:
            if _misses >= _next_try:
                _loaded[setting] = Stock(load_stock(target), target.machine)
        except Exception as error:  # even a fault of ours: numpy can still give the result
            _next_try = 2 * _misses**2
            log.warn_once("tensor-codegen uses numpy, which is slower", error)
    return _loaded.get(setting)
