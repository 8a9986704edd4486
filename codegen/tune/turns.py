"""Time contenders against each other. Tuning and the benchmark both use this.

Memory bandwidth on a shared machine swings within seconds, so contenders take turns over several
rounds on the same buffers, and only ratios within one race mean much.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import ceil
from random import Random
from time import perf_counter
from typing import TypeAlias

import numpy as np

Contender: TypeAlias = Callable[[], object]

Report: TypeAlias = Callable[[int, float | None], object]
"""A search calls this with how many candidates it has tried, and at the end with their gain."""

CONFIRMED_GAIN = 1.03
"""A winner replaces the default only if it gains this much in a new race."""

TURN_SECONDS = 0.004
"""Quick calls are repeated for this long, far above the clock's resolution."""


def take_turns(
    contenders: Sequence[Contender],
    rounds: Iterable[object],
    turn: Callable[[Contender], float],
    seed: str = "",
) -> list[list[float]]:
    """Return each contender's seconds in each round."""
    times: list[list[float]] = [[] for _ in contenders]
    # In a fixed order, each contender would always find the caches as the same rival left them.
    shuffled = Random(seed).sample
    for _ in rounds:
        for number in shuffled(range(len(times)), len(times)):
            times[number].append(turn(contenders[number]))
    return times


def gains(contenders: Sequence[Contender], rounds: int) -> list[float]:
    """Return each contender's speed over the first's: the median of the ratios in each round."""
    times = take_turns(contenders, range(rounds), warm_turn)
    return [float(np.median(np.divide(times[0], seconds))) for seconds in times]


def warm_turn(contender: Contender) -> float:
    """Return the seconds of one call. A quick call is repeated, after a few that warm the cache."""
    seconds = timed(contender)
    if seconds < 2 * TURN_SECONDS:
        return timed(contender, ceil(TURN_SECONDS / timed(contender, 2)))
    return seconds


def timed(contender: Contender, calls: int = 1) -> float:
    start = perf_counter()
    for _ in range(calls):
        contender()
    return max(perf_counter() - start, 1e-9) / calls
