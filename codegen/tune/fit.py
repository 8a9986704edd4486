"""Fit a machine's few parameters, by racing the default plans that they lead to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from time import perf_counter
from typing import TypeAlias

from codegen.targets import INTEL_SERVER, KIB, MIB, ZEN_3, ZEN_4, Machine
from codegen.tune.turns import CONFIRMED_GAIN, Report

Race: TypeAlias = Callable[[Machine, Machine], float]
"""Returns the speed of the second machine's plans over the first's, where the plans differ."""

PRIVATE_CACHES = range(128 * KIB, 4 * MIB + 1)
SHARED_CACHES = range(2 * MIB, 64 * MIB + 1)


def fitted(start: Machine, usual: Machine, race: Race, deadline: float, report: Report) -> Machine:
    """Climb from `start` to the best parameters. Return `usual` unless they beat it in a new race.

    A neighbour must win twice to be followed, since one race can be luck.
    """
    best, seen, longest = start, {start}, 0.0
    while candidate := next((one for one in _neighbours(best) if one not in seen), None):
        if (began := perf_counter()) + 2 * longest > deadline:
            break
        seen.add(candidate)
        if race(best, candidate) >= CONFIRMED_GAIN and race(best, candidate) >= CONFIRMED_GAIN:
            best = candidate
        longest = max(longest, perf_counter() - began)
        report(len(seen) - 1, None)
    gain = race(usual, best)
    report(len(seen) - 1, gain if gain >= CONFIRMED_GAIN else 1)
    return best if gain >= CONFIRMED_GAIN else usual


def _neighbours(machine: Machine) -> Iterator[Machine]:
    # A known machine's parameters pay only together, so each set is tried as a whole first.
    for known in ZEN_4, ZEN_3, INTEL_SERVER, Machine():
        yield replace(known, private_cache=machine.private_cache)
    yield replace(machine, streams_from_registers=not machine.streams_from_registers)
    yield replace(machine, has_far_cache=not machine.has_far_cache)
    yield replace(machine, follows_pages=not machine.follows_pages)
    yield replace(machine, banked_row=0 if machine.banked_row else ZEN_3.banked_row)
    yield replace(machine, prefetch_level=3 - machine.prefetch_level)
    for size in (2 * machine.shared_cache, machine.shared_cache // 2):
        yield replace(machine, shared_cache=size) if size in SHARED_CACHES else machine
    for size in (2 * machine.private_cache, machine.private_cache // 2):
        yield replace(machine, private_cache=size) if size in PRIVATE_CACHES else machine
