"""Run a search on scratch buffers, and remember its winner."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from codegen.build import log
from codegen.build.cache import disk_cache
from codegen.build.errors import CompileError
from codegen.build.records import write_record
from codegen.call.memory import PAGE, on_a_page, require_memory
from codegen.call.specialised import Program, program_for, read_measured, tuning_subject
from codegen.describe.arguments import Array
from codegen.describe.copy import Copy
from codegen.describe.measured import Measured
from codegen.quoting import quoted
from codegen.system.cpus import usable_cpus
from codegen.targets import LINE

if TYPE_CHECKING:
    from codegen.tune.search import Report
    from codegen.tune.turns import Contender

SECONDS = 10
MOST_COMPILERS = 4

PATTERN_ITEMS = 262_139
"""The source repeats so many random items. It is a prime, so that no stride hides a wrong place."""

FILL = 0x3C
"""The destination's bytes before a check. In any type, they make an ordinary number."""


def checked_seconds(seconds: Any, given_as: str = "seconds") -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, Real):
        raise TypeError(f"{given_as} {quoted(seconds)} is not a number")
    if not 0 < float(seconds) < inf:
        raise ValueError(f"{given_as} {quoted(seconds)} is not a positive, finite time")
    return float(seconds)


def tuned(program: Program, track: Track, deadline: float, report: Report) -> Program:
    """What `program` had measured for arrays of the other alignment stays."""
    from codegen.tune.search import Search  # here, to keep `import codegen` quick

    request, target, arrays = program.request, program.target, track.arrays
    earlier = read_measured(request, target, arrays.is_aligned)
    search = Search(request, target, arrays, track.kernels, report)
    winner = search.winner(deadline, min(usable_cpus(), MOST_COMPILERS), earlier)
    if (
        winner.settings or read_measured(request, target, arrays.is_aligned) == earlier
    ):  # else another won
        write_record(
            tuning_subject(request, target, arrays.is_aligned), [winner.inputs, winner.settings]
        )
    others = (one for one in program.measured if one.is_aligned != arrays.is_aligned)
    return program_for(
        request, target, tuple(sorted([*others, winner], key=lambda m: m.is_aligned))
    )


class Track:
    """Buffers like a call's own, on which plans are checked and timed."""

    def __init__(
        self,
        program: Program,
        ends: tuple[Array, Array],
        inputs: Sequence[int],
        tables: Sequence[Array],
        threads: int,
    ) -> None:
        src_bytes, dst_bytes = (high - low for low, high in map(byte_bounds, ends))
        require_memory(src_bytes + 2 * dst_bytes, f"tuning on shape {ends[0].shape}")
        (src, source), (dst, self._written) = map(_like, ends)
        _randomise(source, program.request)
        self._program, self._call = program, (src, dst, inputs, tables, threads)
        self._expected: Array | None = None
        self.arrays = Measured(tuple(inputs), dst.ctypes.data % LINE == 0)

    def kernels(self, plans: Sequence[Measured]) -> list[Contender | None]:
        """The first of all is the estimate, whose bytes the others must give."""
        with ThreadPoolExecutor(min(usable_cpus(), MOST_COMPILERS)) as pool:
            kernels = list(pool.map(self._compiled, plans))
        return [k if k and self._is_right(k, plan) else None for k, plan in zip(kernels, plans)]

    def _compiled(self, plan: Measured) -> Contender | None:
        program = replace(self._program, measured=(plan,))
        if not plan.is_trial:
            return program.bind(*self._call)
        try:
            vars(program)["library"] = disk_cache().load_once(program.recipe)
        except CompileError as error:
            log.warning("leaving out %s: %s", plan, error.in_one_line())
            return None
        return program.bind(*self._call)

    def _is_right(self, kernel: Contender, plan: Measured) -> bool:
        self._written.fill(FILL)
        kernel()
        if self._expected is None:
            self._expected = self._written.copy()
        words = len(self._written) // 8 * 8
        parts = (
            (side[:words].view(np.uint64), side[words:]) for side in (self._written, self._expected)
        )
        if not (is_right := all(map(np.array_equal, *parts))):
            log.warning(
                "leaving out %s, which gave wrong bytes for %s", plan, self._program.request
            )
        return is_right


def _like(array: Array) -> tuple[Array, Array]:
    """One with the same strides and the same place in a page, and the bytes that it spans."""
    low, high = byte_bounds(array)
    memory = on_a_page(high - low, low % PAGE)
    start = array.ctypes.data - low
    return np.ndarray(array.shape, array.dtype, memory, start, array.strides), memory


def _randomise(memory: Array, request: Copy) -> None:
    """Random bits would be slow to convert, and their NaNs may differ from plan to plan."""
    random = np.random.default_rng(0)
    if request.formula and request.dtype.kind not in "iub" and request.formula.src.bits >= 8:
        pattern = random.standard_normal(PATTERN_ITEMS).astype(request.dtype).view(np.uint8)
    else:
        pattern = random.integers(256, size=PATTERN_ITEMS, dtype=np.uint8)
    for start in range(0, len(memory), len(pattern)):
        memory[start : start + len(pattern)] = pattern[: len(memory) - start]
