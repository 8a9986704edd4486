"""Find a copy's fastest schedules by changing one thing at a time, until the time is up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from time import perf_counter
from typing import NamedTuple, TypeAlias

from codegen.describe.copy import Copy
from codegen.describe.sizes import Sizes
from codegen.plan.alignment import TO_LINE
from codegen.plan.choose import choose_plans
from codegen.plan.schedule import Schedules
from codegen.symbolic import evaluate
from codegen.targets import Target
from codegen.tune.turns import TURN_SECONDS, Contender, Report, gains, timed
from codegen.tune.variants import RESPECTS, Variants

Build: TypeAlias = Callable[[Sequence[Schedules], bool], list[Contender | None]]
"""Compiles kernels and checks their bytes, giving `None` for one that fails.

The flag says that they are only trials, which need no schedules for other arrays.
"""

STEP_GAIN = 1.02
"""A change is followed if it seems to gain this much."""

CONFIRMED_GAIN = 1.03
"""The winner replaces the default if it gains this much in a new race."""

STEP_SECONDS, STEP_ROUNDS = 0.25, 2
FINAL_SECONDS, FINAL_ROUNDS = 0.5, 7
"""A race takes about so long, but has at least so many rounds."""

HEAT_ENTRANTS, HEAT_ROUNDS = 5, 7
"""Before the final, so many of the best race each other. They get more rounds if time is left."""

MINOR_NEST = 8
"""A nest with less than one part in so many of the bytes keeps its default."""


class Entrant(NamedTuple):
    gain: float
    schedules: Schedules
    kernel: Contender


class Search:
    def __init__(
        self,
        request: Copy,
        target: Target,
        sizes: Sizes,
        starts_on_line: bool,
        build: Build,
        report: Report,
    ) -> None:
        self._request, self._build, self._report = request, build, report
        values, nests = (
            sizes.entries | {TO_LINE.name: not starts_on_line},
            choose_plans(request, target),
        )
        running = {
            number: next(p for p in plans if all(evaluate(c.test, values) for c in p.when))
            for number, plans in enumerate(nests)
            if all(evaluate(test, values) for test in plans[0].nest.conditions)
        }
        nbytes = {number: evaluate(plan.nest.bytes, values) for number, plan in running.items()}
        self._variants = {
            number: Variants(plan, starts_on_line)
            for number, plan in running.items()
            if MINOR_NEST * nbytes[number] >= sum(nbytes.values())
        }
        (default,) = build([()], False)
        assert default
        self._default, self._best = default, Entrant(1, (None,) * len(nests), default)
        self._turn = max(min(timed(default), timed(default)), 1.5 * TURN_SECONDS)
        self._tried, self._entrants = 0, list[Entrant]()

    def winner(self, deadline: float, at_once: int, earlier: Schedules) -> Schedules:
        """`at_once` kernels compile together, and so many are tried however short the time is."""
        count, each, closing = at_once, 0.0, 0.0
        for number, respect in self._steps():
            if each:
                # The winner is compiled again, together with the schedules for other arrays.
                compile_seconds = each * at_once * (1 if self._request.is_fixed else 3)
                closing = compile_seconds + max(FINAL_SECONDS, 3 * FINAL_ROUNDS * self._turn)
                heat = HEAT_ENTRANTS * HEAT_ROUNDS * self._turn
                count = int((deadline - perf_counter() - closing - heat) / each)
            if count < 1:
                break
            start, best = perf_counter(), self._best.schedules
            untried = islice(self._variants[number].untried(best[number], respect), count)
            if candidates := [(*best[:number], one, *best[number + 1 :]) for one in untried]:
                self._step(candidates)
                each = (perf_counter() - start) / (len(candidates) + -len(candidates) % at_once)
        return self._confirmed([self._best_of_heat(deadline - perf_counter() - closing), earlier])

    def _steps(self) -> Iterator[tuple[int, str]]:
        """Go round the nests and the respects, until a whole round has found nothing new to try."""
        before = -1
        while before < (before := self._tried):
            yield from ((number, respect) for respect, number in product(RESPECTS, self._variants))

    def _step(self, candidates: Sequence[Schedules]) -> None:
        kernels, holder = self._build(candidates, True), self._best
        raced = self._race(holder.kernel, candidates, kernels, STEP_SECONDS, STEP_ROUNDS)
        entrants = [one._replace(gain=one.gain * holder.gain) for one in raced]
        if entrants and entrants[0].gain >= STEP_GAIN * holder.gain:
            self._best = entrants[0]
        self._entrants += entrants
        self._tried += len(candidates)
        self._report(self._tried, None)

    def _best_of_heat(self, seconds: float) -> Schedules:
        """Race the best few again, since a step has too few rounds to tell them apart."""
        leaders = sorted(self._entrants, key=_slowness)[:HEAT_ENTRANTS]
        rounds = min(int(seconds / self._turn / HEAT_ENTRANTS), 4 * HEAT_ROUNDS)
        if len(leaders) < 2 or rounds < STEP_ROUNDS:
            return self._best.schedules
        speeds = gains([one.kernel for one in leaders], rounds)
        return leaders[speeds.index(max(speeds))].schedules

    def _confirmed(self, finalists: Sequence[Schedules]) -> Schedules:
        """Race them against the default afresh, since a time so far was the luckiest of many."""
        distinct = [one for one in dict.fromkeys(finalists) if any(one)]
        kernels = self._build(distinct, False)
        entrants = self._race(self._default, distinct, kernels, FINAL_SECONDS, FINAL_ROUNDS)
        is_confirmed = entrants and entrants[0].gain >= CONFIRMED_GAIN
        self._report(self._tried, entrants[0].gain if is_confirmed else 1)
        return entrants[0].schedules if is_confirmed else ()

    def _race(
        self,
        holder: Contender,
        candidates: Sequence[Schedules],
        kernels: Sequence[Contender | None],
        seconds: float,
        rounds: int,
    ) -> list[Entrant]:
        """Return those that were built, each with its speed over the holder's, fastest first."""
        built = {one: kernel for one, kernel in zip(candidates, kernels) if kernel}
        rounds = max(int(seconds / self._turn / (len(built) + 1)), rounds)
        speeds = gains([holder, *built.values()], rounds)[1:] if built else []
        return sorted(map(Entrant, speeds, built, built.values()), key=_slowness)


def _slowness(entrant: Entrant) -> float:
    return -entrant.gain
