"""Find a copy's fastest schedules by hill climbing: change one thing, and keep it if it gains."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from heapq import nlargest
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
from codegen.tune.turns import CONFIRMED_GAIN, TURN_SECONDS, Contender, Report, gains, timed
from codegen.tune.variants import ASPECTS, Variants

Build: TypeAlias = Callable[[Sequence[Schedules]], list[Contender | None]]
"""Compiles a kernel for each candidate and checks its bytes. One that fails is `None`."""

STEP_GAIN = 1.02
"""The search moves to a candidate that seems to gain this much."""

STEP_SECONDS, STEP_ROUNDS = 0.25, 2
FINAL_SECONDS, FINAL_ROUNDS = 0.5, 7
"""A race takes about this long, but has at least this many rounds."""

FINALISTS = 5
"""A step has too few rounds to tell close candidates apart, so the best few race again."""

MINOR_NEST = 8
"""A nest with less than an eighth of the bytes keeps its default."""


class Candidate(NamedTuple):
    gain: float
    """Its speed over the default's."""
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
        self._build, self._report = build, report
        nests = choose_plans(request, target)
        values = sizes.entries | {TO_LINE.name: not starts_on_line}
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
        (kernel,) = build([()])
        assert kernel
        self._default = self._best = Candidate(1, (None,) * len(nests), kernel)
        self._turn_seconds = max(min(timed(kernel), timed(kernel)), 1.5 * TURN_SECONDS)
        self._tried: list[Candidate] = []

    def winner(self, deadline: float, at_once: int, earlier: Schedules) -> Schedules:
        """Return the best schedules, or `()` if none beats the default.

        `at_once` kernels compile in parallel, and that many are tried however short the time is.
        `earlier` is the winner of an earlier search, which this one must beat.
        """
        deadline -= 2 * FINAL_SECONDS + (FINALISTS + 3) * FINAL_ROUNDS * self._turn_seconds
        if earlier:
            self._step([earlier])
        count, seconds_each = at_once, 0.0
        for aspect, number in self._steps():
            start, best = perf_counter(), self._best.schedules
            if seconds_each and (count := int((deadline - start) / seconds_each)) < 1:
                break
            untried = islice(self._variants[number].untried(best[number], aspect), count)
            if batch := [(*best[:number], one, *best[number + 1 :]) for one in untried]:
                self._step(batch)
                seconds_each = (perf_counter() - start) / (len(batch) + -len(batch) % at_once)
        return self._confirmed()

    def _steps(self) -> Iterator[tuple[str, int]]:
        """Go round the nests and the aspects, until a whole round has found nothing new to try."""
        before = -1
        while before < len(self._tried):
            before = len(self._tried)
            yield from product(ASPECTS, self._variants)

    def _step(self, batch: Sequence[Schedules]) -> None:
        built = (
            Candidate(1, one, kernel) for one, kernel in zip(batch, self._build(batch)) if kernel
        )
        raced = self._race(self._best, list(built), STEP_SECONDS, STEP_ROUNDS)
        leader = max(raced, key=_gain, default=self._best)
        if leader.gain >= STEP_GAIN * self._best.gain:
            self._best = leader
        self._tried += raced
        self._report(len(self._tried), None)

    def _confirmed(self) -> Schedules:
        """Race the finalists, and then the best once more, as its time was the luckiest of many."""
        leaders = self._tried
        for count in FINALISTS, 1:
            leaders = nlargest(count, leaders, key=_gain)
            leaders = self._race(self._default, leaders, FINAL_SECONDS, FINAL_ROUNDS)
        is_confirmed = leaders and leaders[0].gain >= CONFIRMED_GAIN
        self._report(len(self._tried), leaders[0].gain if is_confirmed else 1)
        return leaders[0].schedules if is_confirmed else ()

    def _race(
        self, holder: Candidate, others: Sequence[Candidate], seconds: float, rounds: int
    ) -> list[Candidate]:
        """Time `others` against `holder`, and return them with their new gains."""
        kernels = [one.kernel for one in (holder, *others)]
        rounds = max(int(seconds / self._turn_seconds / len(kernels)), rounds)
        speeds = gains(kernels, rounds)[1:] if others else []
        return [one._replace(gain=speed * holder.gain) for one, speed in zip(others, speeds)]


def _gain(candidate: Candidate) -> float:
    return candidate.gain
