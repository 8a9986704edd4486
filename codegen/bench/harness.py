"""The one way that anything is timed here. A suite only says who races, on what.

Memory bandwidth on a shared machine swings within seconds, so contenders take turns over several
rounds on the same buffers, and only ratios within one race mean much.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from random import Random
from statistics import median
from time import perf_counter, process_time, sleep
from typing import TypeAlias

import numpy as np

from codegen.bench.results import COPY, Timing
from codegen.call.arrays import Array
from codegen.call.results import aligned_empty

Contender: TypeAlias = Callable[[], object]

TURN_SECONDS = 0.004
"""Quick calls are repeated for this long, far above the clock's resolution."""
PAGE = 4096
TICK_SECONDS = 0.01
"""The system may add up other threads' CPU time no more often than this."""
MOST_TICKS = 50
"""OpenMP's threads may spin for 0.2 s. One that is still busy after this will never rest."""


@dataclass(frozen=True)
class Race:
    name: str
    nbytes: int
    contenders: Mapping[str, Contender | None]
    """`None` for one that cannot take the case."""
    details: Callable[[], str] = str
    """Asked afterwards."""
    limits: Sequence[Contender] = ()
    """Straight copies, of which the fastest counts as the copy limit."""
    rounds: Iterable[object] = range(7)
    before_turn: Callable[[], object] = int
    is_cold: bool = False
    """Whether a turn is one call, with no warming and no repeats."""
    average: Callable[[list[float]], float] = median

    def timed(self) -> Timing:
        entrants = [*filter(None, self.contenders.values()), *self.limits]
        times: dict[Contender, list[float]] = {entrant: [] for entrant in entrants}
        # Or each would always inherit the caches from the same one.
        shuffled = Random(self.name).sample
        for _ in self.rounds:
            for entrant in shuffled(entrants, len(entrants)):
                self.before_turn()
                times[entrant].append(_timed(entrant, 1) if self.is_cold else _turn(entrant))
        seconds = {n: self.average(times[c]) if c else None for n, c in self.contenders.items()}
        if self.limits:
            seconds[COPY] = min(self.average(times[limit]) for limit in self.limits)
        return Timing(self.name, self.nbytes, seconds, self.details())


def random_bytes(count: int) -> Array:
    """A page-aligned buffer, all of it touched."""
    buffer = aligned_empty([count], np.dtype(np.uint8), PAGE)
    buffer[:] = np.random.default_rng(0).integers(256, size=count, dtype=np.uint8)
    return buffer


def check_result(name: str, result: object, expected: object) -> None:
    if not np.array_equal(np.asarray(result), np.asarray(expected)):
        raise RuntimeError(f"the {name} contender gave a wrong result, so it is not timed")


def least_seconds(contender: Contender) -> float:
    """A quick estimate, for choosing between ways to do one thing."""
    return min(_turn(contender) for _ in range(3))


def wait_for_idle_threads() -> None:
    """Pools spin for more work: that speeds their owner's next call, and slows anyone else's."""
    for _ in range(MOST_TICKS):
        before = process_time()
        sleep(TICK_SECONDS)
        if process_time() - before < TICK_SECONDS / 10:
            return


def _turn(contender: Contender) -> float:
    # The last contender may have left the buffers out of the cache, so a quick one gets them
    # back first.
    seconds = _timed(contender, 1)
    if seconds < 2 * TURN_SECONDS:
        return _timed(contender, ceil(TURN_SECONDS / _timed(contender, 2)))
    return seconds


def _timed(contender: Contender, calls: int) -> float:
    start = perf_counter()
    for _ in range(calls):
        contender()
    return max(perf_counter() - start, 1e-9) / calls
