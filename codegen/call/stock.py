"""The route through the stock kernels, which take any copy. The C is in templates/stock/."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from codegen.build import log
from codegen.build.host import choose_target, require_runnable, target_setting
from codegen.build.loader import Library, ffi, pointer
from codegen.build.stock import load_stock
from codegen.call.threads import threaded_call
from codegen.describe.arguments import Array
from codegen.describe.formula import Formula
from codegen.describe.order import logical_order
from codegen.describe.strided import StridedCopy
from codegen.lower.nest import Loop, Nest, zeros_apart
from codegen.lower.passes import pass_name, passes_of
from codegen.lower.pieces import lower
from codegen.symbolic import typical
from codegen.targets import Machine

Move: TypeAlias = Callable[[Any, Any, Sequence[Array], int], object]
"""A route, prepared for one copy. It takes `dst`, `src`, the tables and a count of threads."""

PADDED_RUN = 256
"""Up to so many items, a run and the padding after it are written together."""

_NO_FIELDS = -1, (), 1, 0
"""The end of a `struct conversion` that has no packed bytes on either side."""


class Stock:
    def __init__(self, library: Library, machine: Machine) -> None:
        sizes = machine.prefetched_from, machine.past_cache_from
        self.library = library
        self._machine = ffi.new(
            "int64_t[]", [*sizes, machine.prefetch_level, machine.has_far_cache]
        )
        self._conversion = lru_cache(maxsize=256)(self._new_conversion)

    def prepare(self, copy: StridedCopy) -> Move:
        """One request serves a copy with no blocks. Any other takes one for each of its nests."""
        dtype, shape, src_strides, dst_strides, formula, follows, orders, is_listed = copy
        if formula and (formula.is_packed or any(follow.block > 1 for follow in follows)):
            return self._prepare_nests(copy)
        if orders:
            if len(src_strides) + len(dst_strides) > 2 * len(shape):
                return self._prepare_nests(copy)
            src_strides = tuple([src_strides[n] for n in logical_order(orders.source)])
            dst_strides = tuple([dst_strides[n] for n in logical_order(orders.destination)])
        steps = [step for step, _ in follows] if follows else (0,) * len(shape)
        axes = *shape, *src_strides, *dst_strides, *(steps if formula else ())
        return self._request((dtype.itemsize, len(shape), 0, 0, is_listed), axes, formula)

    def _prepare_nests(self, copy: StridedCopy) -> Move:
        """The stage holds zeros for padding, which is then converted with the items."""
        formula, moves = copy.formula, list[Move]()
        keeps_zeros = not formula or not formula.stages or formula.converts_padding
        for nest in lower(copy.request):
            runs = [typical(loop.extent) + loop.dst_zeros for loop in nest.loops if loop.dst_zeros]
            is_together = not runs or (keeps_zeros and runs[0] <= PADDED_RUN)
            moves += map(self._prepare_nest, [nest] if is_together else zeros_apart(nest))
        return lambda *arguments: [move(*arguments) for move in moves]

    def _prepare_nest(self, nest: Nest) -> Move:
        loops, fields = nest.loops, _packed_fields(nest)
        axes = (
            *(loop.extent for loop in loops),
            *(0 if nest.is_zeros else loop.src_stride for loop in loops),
            *(loop.dst_stride * fields[2] or loop.field_stride for loop in loops),
            *(loop.value_stride for loop in loops),
        )
        sizes = nest.item_bytes, len(loops), sum(n.dst_zeros for n in loops), nest.value_base, 0
        move = self._request(sizes, axes, nest.formula, fields, (nest.src_base, nest.dst_base))
        zeros = np.zeros(nest.item_bytes, np.uint8) if nest.is_zeros else None
        return move if zeros is None else lambda dst, _, *others: move(dst, zeros, *others)

    def _request(
        self,
        sizes: tuple[Any, ...],
        axes: Sequence[Any],
        formula: Formula | None,
        fields: tuple[Any, ...] = _NO_FIELDS,
        bases: tuple[Any, Any] = (0, 0),
    ) -> Move:
        """Fill in a `struct request`. `bases` are the offsets of the first items."""
        conversion, constants = self._conversion(formula, fields) if formula else (ffi.NULL, ())
        library, (src_base, dst_base) = self.library, bases
        request = library.new("struct request *", (*sizes, 0, self._machine, conversion, axes))

        def move(dst: Array, src: Array, tables: Sequence[Array], threads: int) -> None:
            failures = request.failures
            read, written = pointer(src) + src_base, pointer(dst) + dst_base
            # Naming `conversion` here also keeps it alive, which the request's pointer does not.
            values = (
                [*map(pointer, tables), *map(pointer, constants)] if conversion or tables else ()
            )
            if threads == 1:
                library.stock(read, written, request, values)
            else:
                arguments = read, written, request, values
                threaded_call(library, "stock", arguments, threads, dst.nbytes)()
            if request.failures != failures:
                raise MemoryError("there is no memory for the buffers of a copy, some 100 KiB")

        return move

    def _new_conversion(self, formula: Formula, fields: tuple[Any, ...]) -> tuple[Any, list[Array]]:
        """A `struct conversion`, and the tables of the formula's constants."""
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
        constants = [np.array([text], formula.work.name) for _, text in formula.constants]
        return self.library.new("struct conversion *", conversion), constants


def _packed_fields(nest: Nest) -> tuple[Any, ...]:
    if not (nest.formula and nest.formula.is_packed):
        return _NO_FIELDS
    src, dst = nest.formula.src, nest.formula.dst
    found = ((at, loop) for at, loop in enumerate(nest.loops) if loop.field_stride)
    at, loop = next(found, (-1, Loop(1, 0, 0, field_stride=1)))
    count = typical(loop.extent)
    if src.is_packed:
        return at, tuple(range(0, count * src.bits, src.bits)[:: loop.field_stride]), 1, 0
    return -1, (), count + loop.dst_zeros, dst.bits


_loaded: dict[str, Stock] = {}
"""For each value of `CODEGEN_TARGET`."""

_misses, _next_try = 0, 0


def stock() -> Stock | None:
    """`None`, after one warning, while they cannot be had.

    A failure may pass, so later calls try again. They do so ever more rarely, as a try may build.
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
