"""Races. A suite only says who races, on what."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from time import process_time, sleep

import numpy as np

from codegen.bench.results import COPY, NAMES, Timing
from codegen.call.memory import on_a_page
from codegen.describe.arguments import Array
from codegen.tune.turns import Contender as Contender
from codegen.tune.turns import take_turns, timed, warm_turn

TICK_SECONDS = 0.01
"""The system may add up other threads' CPU time no more often than this."""
MOST_TICKS = 50
"""OpenMP's threads may spin for 0.2 s. One that is still busy after this will never rest."""
WIDE_SPREAD = 1.5
"""Rounds that differ by this factor could reverse most of the comparisons that are made here."""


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
    """Whether a turn is `cold_calls` calls, with no warming and no more repeats."""
    cold_calls: int = 1
    average: Callable[[list[float]], float] | None = None
    """For a race whose rounds do different work. Otherwise the median round counts."""

    def timed(self) -> Timing:
        entrants = [*filter(None, self.contenders.values()), *self.limits]

        def turn(entrant: Contender) -> float:
            self.before_turn()
            return timed(entrant, self.cold_calls) if self.is_cold else warm_turn(entrant)

        times = dict(zip(entrants, take_turns(entrants, self.rounds, turn, self.name)))
        average = self.average or median
        rounds = {name: times[entrant] for name, entrant in self.contenders.items() if entrant}
        if self.limits:
            rounds[COPY] = min((times[limit] for limit in self.limits), key=average)
        seconds: dict[str, float | None] = dict.fromkeys(self.contenders)
        seconds.update({name: average(each) for name, each in rounds.items()})
        notes = self.details(), "" if self.average else unsteadiness_warning(rounds)
        return Timing(self.name, self.nbytes, seconds, ". ".join(filter(None, notes)))


def unsteadiness_warning(rounds: Mapping[str, Sequence[float]]) -> str:
    """Return a warning if some contender's times for the same work disagree widely, or else ""."""

    def spread(name: str) -> float:
        times = sorted(rounds[name])
        # A single slow round is common, and does not move the median of three or more.
        return times[-2 if len(times) > 2 else -1] / times[0]

    if spread(worst := max(rounds, key=spread)) < WIDE_SPREAD:
        return ""
    return (
        f"Warning: the rounds of {NAMES.get(worst, worst)!r} differ {spread(worst):.1f}x, "
        "so these figures are unreliable. Is the machine busy?"
    )


def random_bytes(count: int) -> Array:
    """A page-aligned buffer, all of it touched."""
    buffer = on_a_page(count)
    buffer[:] = np.random.default_rng(0).integers(256, size=count, dtype=np.uint8)
    return buffer


def check_result(name: str, result: object, expected: object) -> None:
    if not np.array_equal(np.asarray(result), np.asarray(expected)):
        raise RuntimeError(f"the {name} contender gave a wrong result, so it is not timed")


def least_seconds(contender: Contender) -> float:
    """A quick estimate, for choosing between ways to do one thing."""
    return min(warm_turn(contender) for _ in range(3))


def wait_for_idle_threads() -> None:
    """Pools spin for more work: that speeds their owner's next call, and slows anyone else's."""
    for _ in range(MOST_TICKS):
        before = process_time()
        sleep(TICK_SECONDS)
        if process_time() - before < TICK_SECONDS / 10:
            return
