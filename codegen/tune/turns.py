"""The one way that anything is timed here.

Memory bandwidth on a shared machine swings within seconds, so contenders take turns over several
rounds on the same buffers, and only ratios within one race mean much.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import ceil
from random import Random
from statistics import median
from time import perf_counter
from typing import TypeAlias

Contender: TypeAlias = Callable[[], object]

Report: TypeAlias = Callable[[int, float | None], object]
"""Is told how many things a search has tried, and at the end the gain that was confirmed."""

TURN_SECONDS = 0.004
"""Quick calls are repeated for this long, far above the clock's resolution."""


def take_turns(
    contenders: Sequence[Contender],
    rounds: Iterable[object],
    turn: Callable[[Contender], float],
    seed: str = "",
) -> list[list[float]]:
    """Each one's seconds in each round."""
    times: list[list[float]] = [[] for _ in contenders]
    shuffled = Random(seed).sample  # or each would always inherit the caches from the same one
    for _ in rounds:
        for number in shuffled(range(len(times)), len(times)):
            times[number].append(turn(contenders[number]))
    return times


def gains(contenders: Sequence[Contender], rounds: int) -> list[float]:
    """Each one's speed over the first's, compared within each round."""
    times = take_turns(contenders, range(rounds), warm_turn)
    return [median(first / own for first, own in zip(times[0], seconds)) for seconds in times]


def warm_turn(contender: Contender) -> float:
    """The one before may have left the buffers out of the cache, so a quick one gets them back."""
    seconds = timed(contender)
    if seconds < 2 * TURN_SECONDS:
        return timed(contender, ceil(TURN_SECONDS / timed(contender, 2)))
    return seconds


def timed(contender: Contender, calls: int = 1) -> float:
    start = perf_counter()
    for _ in range(calls):
        contender()
    return max(perf_counter() - start, 1e-9) / calls
