"""A fair way to time contenders.

Memory bandwidth on a shared machine swings within seconds, so they take turns over several rounds
on the same buffers, and only ratios within one run mean much.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import ceil
from random import Random
from time import perf_counter, process_time, sleep
from typing import TypeAlias

import numpy as np

from codegen.call.arrays import Array, aligned_empty

Run: TypeAlias = Callable[[], object]

ROUNDS = 7
TURN_SECONDS = 0.004
"""Quick calls are repeated for this long, far above the clock's resolution."""
PAGE = 4096
TICK_SECONDS = 0.01
"""The system may add up other threads' CPU time no more often than this."""
MOST_TICKS = 50
"""OpenMP's threads may spin for 0.2 s. One that is still busy after this will never rest."""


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


def take_turns(runs: Mapping[str, Run], *, settle: bool = False) -> dict[str, float]:
    """The median seconds for a call of each. `settle` if any leaves threads spinning."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    shuffled = Random(0).sample  # or each would always inherit the caches from the same one
    for _ in range(ROUNDS):
        for name, run in shuffled(list(runs.items()), len(runs)):
            if settle:
                wait_for_idle_threads()
            times[name].append(_turn(run))
    return {name: float(np.median(seconds)) for name, seconds in times.items()}


def least_seconds(run: Run) -> float:
    """A quick estimate, for choosing between ways to do one thing."""
    return min(_turn(run) for _ in range(3))


def wait_for_idle_threads() -> None:
    """Pools spin for more work: that speeds their owner's next call, and slows anyone else's."""
    for _ in range(MOST_TICKS):
        before = process_time()
        sleep(TICK_SECONDS)
        if process_time() - before < TICK_SECONDS / 10:
            return


def _turn(run: Run) -> float:
    # The last contender may have streamed the buffers out of the cache, so a quick one gets them
    # back first.
    seconds = _timed(run, 1)
    if seconds < 2 * TURN_SECONDS:
        return _timed(run, ceil(TURN_SECONDS / _timed(run, 2)))
    return seconds


def _timed(run: Run, calls: int) -> float:
    start = perf_counter()
    for _ in range(calls):
        run()
    return max(perf_counter() - start, 1e-9) / calls
