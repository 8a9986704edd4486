"""When a compile pays.

A call can go three ways, each faster than the last: numpy, a run-time kernel that serves many
shapes, and a kernel for its very shape. As in a tiered JIT, each kernel has a counter, of the time
that it would have saved, and is compiled once that covers the compile. Work that never comes back
then costs no compile, and work that does is slow for about as long as a compile takes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from time import perf_counter

from codegen.build import log
from codegen.build.errors import CompileError
from codegen.build.host import require_runnable
from codegen.call.arrays import Array
from codegen.call.program import Program
from codegen.call.threads import thread_count
from codegen.call.warn import warn_caller
from codegen.describe.copy import Copy
from codegen.targets import Target

COMPILE_SECONDS = 0.25
"""A quick compile. Slower ones are made up for before the next one starts."""

COPY_BYTES_PER_SECOND = 8e9
"""No kernel would save the time that a plain copy takes."""

FIXED_SHAPE_SAVES = 0.15
"""Of the time that the run-time kernel takes."""

FIRST_LOOK_SECONDS = 0.001
"""Another process may build a kernel, so the disk is asked again each time a counter doubles."""

MAX_ROUTES = 256


class TieringCounter:
    balance = 0.0
    """For all counters: the seconds spent copying, less those spent compiling."""
    has_warned = False

    def __init__(self, program: Program) -> None:
        self.program = program
        self.is_ready = self.has_failed = False
        self.would_save = self._next_look = 0.0

    def is_due(self, at_hand: float = 0) -> bool:
        """Whether the kernel is ready, after loading or compiling it if that is due."""
        if self.is_ready or self.has_failed:
            return self.is_ready
        if self.would_save >= self._next_look:
            self._next_look = 2 * self.would_save + FIRST_LOOK_SECONDS
            if self.program.is_built:
                return self._load()
        return (
            min(self.would_save, TieringCounter.balance) + at_hand >= COMPILE_SECONDS
            and self._load()
        )

    def _load(self) -> bool:
        start, self.would_save = perf_counter(), 0.0  # other threads carry on meanwhile
        try:
            self.is_ready = bool(self.program.library)
        except Exception as error:  # even a fault of ours: numpy can still give the result
            self.has_failed = True
            log.info("no kernel for %s: %s", self.program.request, error)
            if not TieringCounter.has_warned:
                TieringCounter.has_warned = True
                cause = error.in_one_line() if isinstance(error, CompileError) else repr(error)
                warn_caller(f"tensor-codegen uses numpy, which is slower: {cause}")
        finally:
            TieringCounter.balance -= perf_counter() - start
        return self.is_ready


class Route:
    """The ways for arrays of one shape, dtype and strides."""

    def __init__(
        self,
        fixed: Copy,
        general: Copy,
        inputs: Sequence[int],
        target: Target,
    ) -> None:
        self._fixed, self._general = counter_for(fixed, target), counter_for(general, target)
        self._inputs = inputs

    @property
    def final_program(self) -> Program | None:
        """The kernel for the very shape, once it is ready."""
        return self._fixed.program if self._fixed.is_ready else None

    def run(
        self,
        src: Array,
        dst: Array,
        tables: Sequence[Array],
        threads: int | None,
        in_numpy: Callable[[], None],
        estimate: Callable[[], float],
    ) -> None:
        """`estimate` gives the seconds that numpy would take, where that is a long time."""
        fixed, general, nbytes = self._fixed, self._general, max(src.nbytes, dst.nbytes)
        count = thread_count(threads, nbytes)
        copy_seconds = nbytes / COPY_BYTES_PER_SECOND
        if fixed.is_due():
            counter = fixed
        elif general.is_due() or general.is_due(estimate() - copy_seconds):
            counter = general
        else:
            counter = None
        start = perf_counter()
        if counter:
            log.debug("%s %s: the kernel for %s", src.dtype, src.shape, counter.program.request)
            counter.program.prepare(src, dst, self._inputs, tables, count)()
        else:
            log.debug("%s %s: numpy, as no compile has paid yet", src.dtype, src.shape)
            in_numpy()
        seconds = perf_counter() - start
        TieringCounter.balance += seconds
        if counter is None:
            general.would_save += max(seconds - copy_seconds, 0)
        if fixed is not general:
            fixed.would_save += FIXED_SHAPE_SAVES * seconds


@lru_cache(maxsize=2 * MAX_ROUTES)
def counter_for(request: Copy, target: Target) -> TieringCounter:
    require_runnable(target)
    return TieringCounter(Program(request, target))
