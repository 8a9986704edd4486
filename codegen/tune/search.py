"""Find a copy's fastest plan by changing one thing at a time, as long as the time lasts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from time import perf_counter
from typing import NamedTuple, TypeAlias

from codegen.describe.copy import Copy
from codegen.describe.measured import Measured, Settings
from codegen.driver import plan
from codegen.plan.variants import Variants, value_of
from codegen.symbolic import total
from codegen.targets import Target
from codegen.tune.turns import TURN_SECONDS, Contender, gains, timed

Build: TypeAlias = Callable[[Sequence[Measured]], list[Contender | None]]
"""Compiles plans, and checks their bytes. It gives `None` for one that fails."""

Report: TypeAlias = Callable[[int, float | None], object]
"""Is told how many plans have been tried, and at the end the gain that was confirmed."""

STEP_GAIN = 1.02
"""A change is followed if it seems to gain this much."""

CONFIRMED_GAIN = 1.03
"""The winner replaces the estimate if it gains this much in a new race."""

STEP_SECONDS, STEP_ROUNDS = 0.25, 2
FINAL_SECONDS, FINAL_ROUNDS = 0.5, 7
"""A race takes about so long, but has at least so many rounds."""

HEAT_PLANS, HEAT_ROUNDS = 5, 7
"""Before the final, the best so many race each other. They get more rounds if time is left."""

MINOR_NEST = 8
"""A nest with less than one part in so many of the bytes keeps the estimate."""


class Entrant(NamedTuple):
    gain: float
    plan: Measured
    kernel: Contender


class Search:
    def __init__(
        self, request: Copy, target: Target, arrays: Measured, build: Build, report: Report
    ) -> None:
        """`arrays` has no settings, so it also stands for the estimate."""
        self._request, self._arrays, self._build, self._report = request, arrays, build, report
        geometries = [one.geometry for one in plan(request, target)]
        running = [g for g in geometries if all(value_of(test, arrays) for test in g.conditions)]
        nbytes = total(geometry.bytes for geometry in running)
        self._nests = {
            number: Variants(geometry, target, nbytes, arrays)
            for number, geometry in enumerate(geometries)
            if geometry in running
            and MINOR_NEST * value_of(geometry.bytes, arrays) >= value_of(nbytes, arrays)
        }
        self._best = arrays._replace(settings=(None,) * len(geometries), is_trial=True)
        (estimate,) = build([arrays])
        assert estimate
        self._estimate = self._fastest = estimate
        self._turn = max(min(timed(estimate), timed(estimate)), 1.5 * TURN_SECONDS)
        self._tried, self._gain = 0, 1.0
        self._entrants: list[Entrant] = []

    def winner(self, deadline: float, at_once: int, earlier: Measured | None) -> Measured:
        """`at_once` plans compile together, and that many are tried however short the time."""
        count, each, closing = at_once, 0.0, 0.0
        for number, candidates in self._steps():
            if each:
                # The winner is compiled again, with the estimate's strategies for other arrays.
                compile_seconds = each * at_once * (1 if self._request.is_fixed else 3)
                closing = compile_seconds + max(FINAL_SECONDS, 3 * FINAL_ROUNDS * self._turn)
                count = int((deadline - perf_counter() - closing - self._heat_seconds) / each)
            if count < 1:
                break
            start, taken = perf_counter(), self._nests[number].take(candidates, count)
            if taken:
                self._step(number, taken)
                each = (perf_counter() - start) / (len(taken) + -len(taken) % at_once)
        best = self._best_of_heat(deadline - perf_counter() - closing)
        return self._confirmed([best._replace(is_trial=False), earlier or self._arrays])

    @property
    def _heat_seconds(self) -> float:
        return HEAT_PLANS * HEAT_ROUNDS * self._turn

    def _steps(self) -> Iterator[tuple[int, Iterator[Settings]]]:
        """Goes round until nothing is left that differs from the best in one thing."""
        before = -1
        while before < (before := self._tried):
            for change, (number, variants) in product(Variants.CHANGES, self._nests.items()):
                yield number, change(variants, self._best.settings[number] or variants.estimated)

    def _step(self, number: int, candidates: Sequence[Settings]) -> None:
        others = self._best.settings
        plans = [
            self._best._replace(settings=(*others[:number], settings, *others[number + 1 :]))
            for settings in candidates
        ]
        entrants = self._race(self._fastest, plans, STEP_SECONDS, STEP_ROUNDS)
        self._entrants += (one._replace(gain=one.gain * self._gain) for one in entrants)
        if entrants and entrants[0].gain >= STEP_GAIN:
            self._gain *= entrants[0].gain
            _, self._best, self._fastest = entrants[0]
        self._tried += len(plans)
        self._report(self._tried, None)

    def _best_of_heat(self, seconds: float) -> Measured:
        """A step has too few rounds to tell the best few apart."""
        leaders = sorted(self._entrants, key=_slowness)[:HEAT_PLANS]
        rounds = min(int(seconds / self._turn / HEAT_PLANS), 4 * HEAT_ROUNDS)
        if len(leaders) < 2 or rounds < STEP_ROUNDS:
            return self._best
        speeds = gains([one.kernel for one in leaders], rounds)
        return leaders[speeds.index(max(speeds))].plan

    def _confirmed(self, finalists: Sequence[Measured]) -> Measured:
        """Its time so far was the luckiest of many."""
        plans = [one for one in dict.fromkeys(finalists) if any(one.settings)]
        entrants = self._race(self._estimate, plans, FINAL_SECONDS, FINAL_ROUNDS)
        is_confirmed = entrants and entrants[0].gain >= CONFIRMED_GAIN
        self._report(self._tried, entrants[0].gain if is_confirmed else 1)
        return entrants[0].plan if is_confirmed else self._arrays

    def _race(
        self, holder: Contender, plans: Sequence[Measured], seconds: float, rounds: int
    ) -> list[Entrant]:
        """The fastest first."""
        built = {one: kernel for one, kernel in zip(plans, self._build(plans)) if kernel}
        rounds = max(int(seconds / self._turn / (len(built) + 1)), rounds)
        speeds = gains([holder, *built.values()], rounds)[1:] if built else []
        return sorted(map(Entrant, speeds, built, built.values()), key=_slowness)


def _slowness(entrant: Entrant) -> float:
    return -entrant.gain
