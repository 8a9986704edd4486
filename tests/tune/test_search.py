"""The search and the fit, against made-up timings."""

from collections import Counter
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
import pytest

from codegen.describe.requests import describe_transpose
from codegen.describe.sizes import Sizes
from codegen.plan.choose import choose_plans
from codegen.plan.schedule import Measured, Schedule
from codegen.targets import INTEL_SERVER, MIB, TARGETS, ZEN_4, Machine
from codegen.tune import fit, search
from tests.support.arrays import assert_same, random_array
from tests.support.effort import slow_but
from tests.support.plans import interpret, shrunken

LARGE, _ = describe_transpose((1, 0), "f4", (4000, 4000))


class Simulation:
    """A kernel is a function that returns the seconds that its schedules are said to take."""

    def __init__(self, monkeypatch, seconds_of):
        self.now, self.built, self._seconds_of = 0, [], seconds_of
        monkeypatch.setattr(search, "timed", lambda kernel: kernel())
        monkeypatch.setattr(search, "gains", self._gains)
        monkeypatch.setattr(search, "perf_counter", lambda: self.now)

    def winner(self, request=LARGE, target=TARGETS["avx2"], shape=(), deadline=3600, earlier=()):
        searching = search.Search(request, target, Sizes(shape), True, self.build, lambda *_: None)
        return searching.winner(deadline, 2, earlier)

    def build(self, candidates):
        self.now += 0.3 * ((len(candidates) + 1) // 2)
        self.built += candidates
        return [partial(self._seconds_of, schedules) for schedules in candidates]

    def _gains(self, kernels, rounds):
        seconds = [kernel() for kernel in kernels]
        self.now += rounds * sum(seconds)
        return [seconds[0] / own for own in seconds]


def test_gains_that_need_several_changes_are_found(monkeypatch):
    def seconds_of(schedules):
        gains = sum(
            (one.src_prefetch == "") + one.follows_dst + (one.row == 512) for one in schedules
        )
        return 0.01 * 0.8**gains

    (found,) = Simulation(monkeypatch, seconds_of).winner()
    assert (found.src_prefetch, found.follows_dst, found.row) == ("", True, 512)


def test_a_gain_that_a_new_race_does_not_confirm_is_dropped(monkeypatch):
    races = Counter()

    def seconds_of(schedules):
        """Every candidate is lucky in its step and among the finalists."""
        races[schedules] += 1
        return 0.005 if schedules and races[schedules] <= 2 else 0.01

    assert Simulation(monkeypatch, seconds_of).winner() == ()


def test_an_earlier_winner_stays_until_another_beats_it(monkeypatch):
    earlier = (Schedule(row=192),)
    simulation = Simulation(monkeypatch, lambda schedules: 0.01 / (1 + (schedules == earlier)))
    assert simulation.winner(earlier=earlier) == earlier


@pytest.mark.parametrize("seconds", [3, 5, 10])
@pytest.mark.parametrize("each", [0.001, 0.02])
def test_it_keeps_to_its_time(monkeypatch, seconds, each):
    simulation = Simulation(monkeypatch, lambda one: each / (1 + len(str(one)) % 3 / 9))
    simulation.winner(deadline=seconds)
    assert simulation.now <= seconds
    assert len(simulation.built) >= seconds


@pytest.mark.parametrize("target", slow_but(["avx2"], ["avx512", "avx2", "neon", "portable"]))
@pytest.mark.parametrize("fixed", slow_but([True], [False, True]))
def test_every_plan_that_is_tried_is_right_for_every_shape(monkeypatch, target, fixed):
    shape, target = (96, 50), shrunken(TARGETS[target])
    request, _ = describe_transpose((1, 0), "u2", shape if fixed else None)
    simulation = Simulation(monkeypatch, lambda *_: 0.01)
    simulation.winner(request, target, shape)
    assert len(simulation.built) >= 5
    for schedules in simulation.built:
        plans = choose_plans(request, target, [Measured(True, schedules)])
        for sides in [shape] if fixed else [shape, (300, 5), (3, 2)]:
            src = random_array(sides, "u2")
            dst = np.zeros(sides[::-1], "u2")
            interpret(request, plans, src, dst, sides)
            assert_same(dst, src.T)


@pytest.mark.parametrize("usual", [INTEL_SERVER, Machine()])
def test_the_fit_recovers_from_another_makers_parameters(usual):
    true = Machine(private_cache=2 * MIB, shared_cache=4 * MIB)

    def speed(machine):
        ratios = (
            np.divide(1 + a, 1 + b) for a, b in zip(*(vars(m).values() for m in (machine, true)))
        )
        return 0.9 ** sum(abs(np.log2(ratio)) for ratio in ratios)

    def race(holder, challenger):
        return speed(challenger) / speed(holder)

    assert fit.fitted(INTEL_SERVER, usual, race, inf, lambda *_: None) == true


def test_the_fit_finds_parameters_that_pay_only_together():
    def race(holder, challenger):
        return 1.2 if challenger == ZEN_4 else 0.9

    assert fit.fitted(INTEL_SERVER, INTEL_SERVER, race, inf, lambda *_: None) == ZEN_4


def test_the_fit_keeps_the_usual_machine_unless_another_beats_it():
    earlier = replace(Machine(), shared_cache=2 * MIB)
    assert fit.fitted(earlier, Machine(), lambda *_: 1.02, inf, lambda *_: None) == Machine()
