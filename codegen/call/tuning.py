"""Run a search on scratch buffers, and remember its winner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from codegen.build import log
from codegen.build.cache import disk_cache
from codegen.build.errors import CompileError
from codegen.build.process import compile_each, compilers_at_once
from codegen.build.records import write_record
from codegen.call.memory import PAGE, on_a_page, require_memory
from codegen.call.specialised import Program, program_for, read_measured, tuning_subject
from codegen.describe.arguments import Array
from codegen.describe.copy import Copy
from codegen.describe.sizes import Sizes
from codegen.plan.schedule import Measured, Schedules
from codegen.quoting import quoted
from codegen.system.undisturbed import undisturbed
from codegen.targets import LINE
from codegen.tune.turns import Contender, Report

SECONDS = 10

PATTERN_ITEMS = 262_139
"""The source repeats this many random items. It is a prime, so no stride hides a wrong place."""

FILL = 0x3C
"""The destination's bytes before a check. In any type, they make an ordinary number."""


def checked_seconds(seconds: Any, given_as: str = "seconds") -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, Real):
        raise TypeError(f"{given_as} {quoted(seconds)} is not a number")
    if not 0 < float(seconds) < inf:
        raise ValueError(f"{given_as} {quoted(seconds)} is not a positive, finite time")
    return float(seconds)


def tuned(program: Program, trials: Trials, deadline: float, report: Report) -> Program:
    """Return the program with a search's winner. It keeps what it had for the other situation."""
    request, target, is_first = program.request, program.target, trials.is_first
    earlier = read_measured(request, target, is_first)
    search = undisturbed(import_module)("codegen.tune.search").Search(
        request, target, trials.sizes, trials.starts_on_line, trials.kernels, report
    )
    winner = search.winner(deadline, compilers_at_once(), earlier.schedules if earlier else ())
    # Finding nothing must not undo what another search has found meanwhile.
    if winner or read_measured(request, target, is_first) == earlier:
        write_record(tuning_subject(request, target, is_first), winner)
    others = (one for one in program.measured if one.is_first != is_first)
    return program_for(request, target, tuple(sorted([*others, Measured(is_first, winner)])))


class Trials:
    """Scratch buffers, laid out like a call's own, on which kernels are checked and timed."""

    def __init__(
        self,
        program: Program,
        ends: tuple[Array, Array],
        sizes: Sizes,
        tables: Sequence[Array],
        threads: int,
    ) -> None:
        src_bytes, dst_bytes = (high - low for low, high in map(byte_bounds, ends))
        require_memory(src_bytes + 2 * dst_bytes, f"tuning on shape {ends[0].shape}")
        (src, source), (dst, self._written) = map(_like, ends)
        _randomise(source, program.request)
        self._program, self._call = program, (src, dst, sizes, tables, threads)
        self._expected = bytearray()
        self.sizes, self.starts_on_line = sizes, dst.ctypes.data % LINE == 0
        is_large = src.nbytes + dst.nbytes >= 2 * program.target.machine.past_cache_from
        self.is_first = is_large if None in program.request.fixed_shape else self.starts_on_line

    def kernels(self, candidates: Sequence[Schedules]) -> list[Contender | None]:
        """The first kernel that is ever built is the default, whose bytes the others must give."""
        kernels = compile_each(self._compiled, candidates)
        return [k if k and self._is_right(k, one) else None for k, one in zip(kernels, candidates)]

    def _compiled(self, schedules: Schedules) -> Contender | None:
        if not schedules:
            return replace(self._program, measured=()).bind(*self._call)
        # With one schedule for both situations there is less C. Nothing is left in the cache.
        both = Measured(False, schedules), Measured(True, schedules)
        program = replace(self._program, measured=both)
        try:
            vars(program)["library"] = disk_cache().load(program.recipe._replace(is_kept=False))
        except CompileError as error:
            log.warning("leaving out %s: %s", schedules, error.in_one_line())
            return None
        return program.bind(*self._call)

    def _is_right(self, kernel: Contender, schedules: Schedules) -> bool:
        self._written.fill(FILL)
        kernel()
        # A bytearray compares by `memcmp`, where numpy would make a temporary array as large.
        self._expected = self._expected or bytearray(self._written.data)
        if not (is_right := self._expected == self._written.data):
            request = self._program.request
            log.warning("leaving out %s, which gave wrong bytes for %s", schedules, request)
        return is_right


def _like(array: Array) -> tuple[Array, Array]:
    """Return a new array with the same strides and offset in its page, and the bytes under it."""
    low, high = byte_bounds(array)
    memory = on_a_page(high - low, low % PAGE)
    start = array.ctypes.data - low
    return np.ndarray(array.shape, array.dtype, memory, start, array.strides), memory


def _randomise(memory: Array, request: Copy) -> None:
    """Fill the source. Floats get ordinary values, because random bits include subnormal numbers,
    which are slow to convert, and NaNs, whose bits may differ from plan to plan."""
    random = np.random.default_rng(0)
    if request.formula and request.dtype.kind not in "iub" and request.formula.src.bits >= 8:
        pattern = random.standard_normal(PATTERN_ITEMS).astype(request.dtype).view(np.uint8)
    else:
        pattern = random.integers(256, size=PATTERN_ITEMS, dtype=np.uint8)
    for start in range(0, len(memory), len(pattern)):
        memory[start : start + len(pattern)] = pattern[: len(memory) - start]
