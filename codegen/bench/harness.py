"""The harness that checks and times every suite.

A suite is data: titled tables of jobs, listed in `suites.py`. A `Job` names its contenders and
says how to check them. `race` checks each one, and then lets them take turns on the same buffers.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median
from time import process_time, sleep
from typing import Any, NamedTuple

import numpy as np

from codegen.bench.cases import Case
from codegen.bench.results import LABELS, Timing
from codegen.call.memory import on_a_page
from codegen.call.route import forget_calls, stop_counting
from codegen.describe.arguments import Array
from codegen.tune.turns import take_turns, warm_turn

Call = Callable[[], object]

Check = Callable[[Call], bool]
"""Makes the call, and returns whether its result was right. See `Writes` and `returns`."""

MALLOC_OFFSET = 16
"""How far past a page boundary glibc puts a large block, and so `np.empty` a large array."""

TICK_SECONDS = 0.01
"""The system may add up other threads' CPU time no more often than this."""

MOST_TICKS = 50
"""OpenMP's threads may spin for 0.2 s. One that is still busy after this will never rest."""

WIDE_SPREAD = 1.5
"""Rounds that differ by this factor could reverse most of the comparisons that are made here."""


class WithCheck(NamedTuple):
    """A call that needs a check of its own, for example because it writes to another buffer."""

    call: Call
    check: Check


Ways = Iterable[Call | WithCheck]


class Job(NamedTuple):
    """One piece of work, with its inputs made and bound to each contender."""

    name: str
    nbytes: int
    ours: Mapping[str, Call | WithCheck]
    """By the keys of `results.LABELS`. A wrong result from one of these stops the run."""
    rivals: Mapping[str, Ways]
    """Every way in which each rival can do the job, of which its fastest counts. A rival with no
    way shows as n/a. One that raises or is wrong gets a warning."""
    check: Check
    details: str = ""


class Options(NamedTuple):
    """What the command line asks of a suite."""

    threads: int = 1
    peers: Sequence[str] = ()
    """The libraries that `--peers` found."""
    unaligned: bool = False
    tuning_seconds: float = 0
    cases: Sequence[Case] = ()
    """The user's cases, which replace the built-in ones."""


Jobs = Callable[[Options], Iterable[Job | Timing]]
"""Makes a table's jobs one at a time. It gives the `Timing` in place of a job that has to be raced
in a new process."""


def race(job: Job, rounds: int = 7, turn: Callable[[Call], float] = warm_turn) -> Timing:
    """Check every contender, and then time them. `turn` times one call in one round."""

    def checked(name: str, way: Call | WithCheck) -> Call:
        call, check = way if isinstance(way, WithCheck) else (way, job.check)
        require_right(check(call), name, job.name)
        return call

    ways = {name: [checked(name, way)] for name, way in job.ours.items()}
    for name, offered in job.rivals.items():
        ways[name] = []
        try:
            for way in offered:
                ways[name].append(checked(name, way))
        except Exception as error:  # Each library has its own, and none is worth losing a long run.
            warnings.warn(f"{name} failed on {job.name}: {error}", RuntimeWarning, stacklevel=2)
    calls = list(chain(*ways.values()))
    times = dict(zip(calls, take_turns(calls, range(rounds), turn, job.name)))
    by_name = {name: [times[call] for call in each] for name, each in ways.items()}
    return median_timing(job.name, job.nbytes, by_name, job.details)


def median_timing(
    name: str, nbytes: int, times: Mapping[str, Sequence[Sequence[float]]], details: str = ""
) -> Timing:
    """Take the median of each contender's fastest way. `times` is by contender, way and round."""
    best = {who: sorted(min(ways, key=median)) for who, ways in times.items() if ways}
    # The slowest round is left out of the spread, since it cannot move a median of three or more.
    spread, who = max((each[-1 - (len(each) > 2)] / each[0], who) for who, each in best.items())
    if spread >= WIDE_SPREAD:
        details += (
            f"{details and '. '}Warning: the rounds of {LABELS.get(who, who)!r} differ "
            f"{spread:.1f}x, so these figures are unreliable. Is the machine busy?"
        )
    seconds = {who: median(best[who]) if who in best else None for who in times}
    return Timing(name, nbytes, seconds, details)


def turn_after_idling(call: Call) -> float:
    """Time a turn once other threads rest. Thread pools spin for more work after a call, which
    speeds up their owner's next call and slows down anyone else's."""
    for _ in range(MOST_TICKS):
        before = process_time()
        sleep(TICK_SECONDS)
        if process_time() - before < TICK_SECONDS / 10:
            break
    return warm_turn(call)


@dataclass
class Writes:
    """The check that a call leaves the expected bytes in a contiguous output."""

    output: Callable[[], Array]
    """Returns a view of the output, as `array.view` does. Some libraries forbid holding one."""
    expected: Array
    is_updated: bool = False
    """Whether the call also reads the output, which then starts as all ones."""

    def __call__(self, call: Call) -> bool:
        # Every byte starts wrong, so a call cannot pass on what the call before it wrote.
        np.invert(as_bytes(self.expected), out=as_bytes(self.output()))
        if self.is_updated:
            self.output()[...] = 1
        call()
        return np.array_equal(as_bytes(self.output()), as_bytes(self.expected))

    def roughly(self, call: Call) -> bool:
        """Allow for rounding: OpenCV multiplies by 1 / std, and numpy may fuse a product."""
        out = self.output().ravel()
        is_float = out.dtype.kind in "fc"
        return self(call) or (
            is_float and np.allclose(out, as_bytes(self.expected).view(out.dtype), 1e-5, 1e-5)
        )


def returns(expected: object) -> Check:
    """Make the check that a call returns this array, or this dict of arrays, bit for bit."""

    def contents(result: Any) -> object:
        arrays = map(np.asarray, result.values() if isinstance(result, dict) else [result])
        return [(array.shape, array.tobytes()) for array in arrays]

    return lambda call: contents(call()) == contents(expected)


def require_right(is_right: bool, contender: str, job: str) -> None:
    if not is_right:
        raise RuntimeError(f"the {contender} contender gave a wrong result for {job}")


def without_compiling(call: Call) -> Call:
    """Keep a plain call on the route of its first use, however often the race repeats it.

    Use this last when making a job, because tuning a kernel undoes it.
    """
    forget_calls()
    for _ in range(2):  # A small copy is prepared only by its second call.
        call()
        stop_counting()
    return call


def random_bytes(count: int) -> Array:
    """Return a page-aligned buffer. All of it is touched, so no page fault is timed."""
    buffer = on_a_page(count)
    buffer[:] = np.random.default_rng(0).integers(256, size=count, dtype=np.uint8)
    return buffer


def as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
