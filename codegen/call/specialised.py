"""The route through a specialised kernel, and when a one-call function gets one.

A copy starts on numpy or the stock kernels. As in a tiered JIT, a counter adds up the time that its
repeats take, and it gets a specialised kernel once that would have repaid the compile.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from math import prod
from threading import Thread
from typing import Any

import numpy as np

from codegen.build import log
from codegen.build.cache import Recipe, disk_cache, has_compiler
from codegen.build.host import choose_target
from codegen.build.library import is_built, load_described
from codegen.build.loader import HEADER, ITEMS, ffi, pointer
from codegen.build.records import read_record
from codegen.cached import cached_property
from codegen.call.stock import Move, stock
from codegen.call.threads import threaded_call
from codegen.describe.arguments import Array
from codegen.describe.copy import Copy
from codegen.describe.sizes import Sizes
from codegen.emit.templates import render
from codegen.emit.tree.signature import Signature, signature_of
from codegen.lower.key import nest_key
from codegen.plan.schedule import Measured, Schedule
from codegen.quoting import quoted
from codegen.symbolic import evaluate
from codegen.system.settings import setting
from codegen.system.undisturbed import start_thread, undisturbed
from codegen.targets import Target

NAME = "kernel"

COMPILE_AFTER_SECONDS = 0.2
"""A copy is compiled once its repeats have taken this long, which is what a compile costs."""

FIRST_LOOK_SECONDS = 0.02
"""After this long, the disk cache is searched for the kernel, which takes about half as long.
Another process may build it later, so the search is repeated each time that the count doubles."""

MODES = ("background", "wait", "never")


driver = partial(import_module, "codegen.driver")
"""The generator takes as long to import as numpy does, and most programs never need it."""


@dataclass(frozen=True)
class Program:
    """One copy for one target: its plans, its C and its library, each made when first needed."""

    request: Copy
    target: Target
    measured: tuple[Measured, ...] = ()

    @property
    @undisturbed
    def explanation(self) -> Any:
        return driver().explain(self.request, self.target, self.measured)

    @undisturbed
    def source(self, signature: Signature) -> str:
        return str(driver().generate(self.request, self.target, signature, self.measured))

    @undisturbed
    def header(self, signature: Signature) -> str:
        return str(driver().header(self.request, self.target, signature, self.measured))

    @property
    def is_built(self) -> bool:
        return is_built(self._identity, self.target)

    @property
    def recipe(self) -> Recipe:
        signature = signature_of(self.request, NAME, use="python")
        declarations = partial(render, "kernel.h.j2", signature=signature, names=[NAME])
        return Recipe(self._identity, self.target, partial(self.source, signature), declarations)

    @cached_property
    def library(self) -> Any:
        return load_described(self.recipe)

    def prepare(self, sizes: Sizes, tables: Sequence[Array]) -> Move:
        """Return a move for arrays of these sizes, and for tables as long as these."""
        size_arrays = self._size_arrays(sizes, tables)
        if walk := self._stock_walk(sizes):
            return walk
        library, kernel = self.library, getattr(self.library, f"{NAME}_on_arrays")

        def move(dst: Array, src: Array, tables: Any, threads: int) -> Any:
            arrays = (src, dst) + size_arrays + tables  # noqa: RUF005 (`*` would build a list)
            if threads == 1:
                return kernel(id(arrays) + ITEMS, HEADER)
            return threaded_call(library, NAME, [*map(pointer, arrays)], threads, dst.nbytes)()

        return move

    def bind(
        self, src: Array, dst: Array, sizes: Sizes, tables: Sequence[Array], threads: int
    ) -> Callable[[], Any]:
        """Return the C call with all its arguments fixed. The caller must keep the arrays alive."""
        # An argument that owns its memory keeps the sizes alive for as long as the call lives.
        owned = [ffi.new("int64_t[]", one.tolist()) for one in self._size_arrays(sizes, tables)]
        if walk := self._stock_walk(sizes):
            return partial(walk, dst, src, tables, threads)
        arguments = pointer(src), pointer(dst), *owned, *map(pointer, tables)
        return threaded_call(self.library, NAME, arguments, threads, dst.nbytes)

    def _stock_walk(self, sizes: Sizes) -> Move | None:
        """Return the stock kernels' move, for a large copy whose sizes were left to run time.

        Past the cache, the right walk depends on every extent and stride. The generator did not
        know them, and the stock kernels' planner does. A schedule that was measured still wins. So
        does a conversion's own kernel, which overlaps its arithmetic with its loads and stores.
        """
        request, values = self.request, sizes.entries
        # A schedule counts as measured for this copy if it was tuned past the cache. If only the
        # strides are left to run time, every schedule was tuned at this very size.
        has_one_size = None not in request.fixed_shape
        is_tuned = any(one.schedules and (one.is_first or has_one_size) for one in self.measured)
        if request.is_fixed or request.formula or is_tuned or self.target != choose_target(None):
            return None
        shape = tuple(evaluate(extent, values) for extent in request.shape)
        if prod(shape) * sum(request.item_bytes) < 2 * self.target.machine.past_cache_from:
            return None
        src, dst = (side and tuple(evaluate(n, values) for n in side) for side in request.strides)
        fixed = replace(request, fixed_shape=shape, strides=(src, dst))
        return kernels.prepare(kernels.plan_nests(fixed)) if (kernels := stock()) else None

    @cached_property
    def _identity(self) -> str:
        measured = (str(one) for one in self.measured if any(one.schedules))
        return "; ".join([nest_key(self.request), *measured])

    def _size_arrays(self, sizes: Sizes, tables: Sequence[Array]) -> tuple[Array, ...]:
        request, needed = self.request, 1
        extents = [evaluate(extent, sizes.entries) for extent in request.shape]
        # The C does not check the length of its tables, so a wrong step must be caught here.
        if (formula := request.formula) and all(extents):
            for extent, (step, block) in zip(extents, request.follows):
                needed += step * ((extent - 1) // block)
            varying = [len(t) for name, t in zip(formula.values, tables) if name in formula.varying]
            if (given := min(varying, default=1)) < needed:
                raise ValueError(f"{request} reads {needed} values, but was given {given}")
        # The offsets of separate arrays change with each call, so they come with the tables.
        arrays = (getattr(sizes, name) for name in request.size_arrays)
        return tuple(np.array(array, np.int64) for array in arrays if array is not None)


program_for = lru_cache(maxsize=256)(Program)
"""Equal requests share a program, so a kernel that is made again is ready at once."""


def remembered(request: Copy, target: Target) -> Program:
    """Return the program, with whatever has been measured for it on this machine."""
    found = (read_measured(request, target, is_first) for is_first in (False, True))
    return program_for(request, target, tuple(filter(None, found)))


def read_measured(request: Copy, target: Target, is_first: bool) -> Measured | None:
    if (record := read_record(tuning_subject(request, target, is_first))) is None:
        return None
    return Measured(is_first, tuple(fields and Schedule(*fields) for fields in record))


def tuning_subject(request: Copy, target: Target, is_first: bool) -> object:
    return disk_cache().context, target.name, nest_key(request), is_first


class TieringCounter:
    """The time that all repeats of one lowered nest have taken."""

    _compiling: Thread | None = None
    """Only one kernel compiles in the background at a time."""

    def __init__(self) -> None:
        self._seconds, self._next_look, self._has_warned = 0.0, FIRST_LOOK_SECONDS, False
        self._outcome: Program | Exception | None = None

    def add(self, seconds: float, request: Copy, target: Target) -> Program | None:
        """Count the time, start a compile once it is due, and return the kernel if it is loaded."""
        self._seconds += seconds
        if self._outcome is None and self._seconds >= self._next_look:
            self._look(remembered(request, target))
        if not isinstance(outcome := self._outcome, Exception):
            return outcome
        if not self._has_warned:
            self._has_warned = True
            log.warn_once("tensor-codegen goes on without a specialised kernel", outcome)
        return None

    def _look(self, program: Program) -> None:
        mode, is_due = compile_mode(), self._seconds >= COMPILE_AFTER_SECONDS
        self._next_look = 2 * self._seconds
        if not is_due:
            self._next_look = min(self._next_look, COMPILE_AFTER_SECONDS)
        is_due = is_due and mode != "never" and has_compiler()
        if program.is_built or (is_due and mode == "wait"):
            self._load(program)
        elif is_due and self._compiling and self._compiling.is_alive():
            self._next_look = self._seconds + FIRST_LOOK_SECONDS
        elif is_due:
            TieringCounter._compiling = start_thread(
                partial(self._load, program), "codegen-compile"
            )

    def _load(self, program: Program) -> None:
        try:
            self._outcome = program.library and program
        except Exception as error:  # even a fault of ours: the stock kernels give the result
            self._outcome = error


@lru_cache(maxsize=256)
def counter_for(key: str, target: Target) -> TieringCounter:
    return TieringCounter()


def compile_mode() -> str:
    given = setting("CODEGEN_COMPILE")
    if (mode := given.lower() or MODES[0]) not in MODES:
        raise ValueError(
            f"CODEGEN_COMPILE {quoted(given)} is unknown; choose from {', '.join(MODES)}"
        )
    return mode
