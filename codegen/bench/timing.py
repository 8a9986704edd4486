"""A fair way to time contenders.

Memory bandwidth on a shared machine swings within seconds, so they take turns over several rounds
on the same buffers, and only ratios within one run mean much.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import ceil
from random import Random
from time import perf_counter
from typing import TypeAlias

import numpy as np

from codegen.call.arrays import Array, aligned_empty

Run: TypeAlias = Callable[[], object]

ROUNDS = 7
TURN_SECONDS = 0.004
"""Quick calls are repeated for this long, far above the clock's resolution."""
PAGE = 4096


def random_bytes(count: int) -> Array:
    """A page-aligned buffer, all of it touched."""
    buffer = aligned_empty([count], np.dtype(np.uint8), PAGE)
    buffer[:] = np.random.default_rng(0).integers(256, size=count, dtype=np.uint8)
    return buffer


def check_writes(runs: Mapping[str, Run], result: Array, expected: Array) -> None:
    """Run each once over wrong bytes."""
    for name, run in runs.items():
        np.invert(expected, out=result)
        run()
        check_result(name, result, expected)


def check_result(name: str, result: object, expected: object) -> None:
    if not np.array_equal(np.asarray(result), np.asarray(expected)):
        raise RuntimeError(f"the {name} contender gave a wrong result, so it is not timed")


def take_turns(runs: Mapping[str, Run]) -> dict[str, float]:
    """The median seconds for a call of each."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    shuffled = Random(0).sample  # or each would always inherit the caches from the same one
    for _ in range(ROUNDS):
        for name, run in shuffled(list(runs.items()), len(runs)):
            # The last contender may have streamed the buffers out of the cache, so a quick one
            # gets them back first.
            seconds = _timed(run, 1)
            if seconds < 2 * TURN_SECONDS:
                seconds = _timed(run, ceil(TURN_SECONDS / _timed(run, 2)))
            times[name].append(seconds)
    return {name: float(np.median(seconds)) for name, seconds in times.items()}


def _timed(run: Run, calls: int) -> float:
    start = perf_counter()
    for _ in range(calls):
        run()
    return max(perf_counter() - start, 1e-9) / calls
