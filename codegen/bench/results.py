"""What a run found, and the figures that follow from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

PLAIN = "stock"
"""A one-call function with nothing compiled, on buffers aligned as `np.empty` aligns them."""
OURS = "specialised"
TUNED = "tuned"
COPY = "copy"
NAMES = {
    PLAIN: "plain call",
    "unaligned": "np.empty",
    "tuned_unaligned": "tuned empty",
    "runtime_extents": "run-time",
    "plain_loop": "plain loop",
    COPY: "copy limit",
}
"""What people see, where it is not the contender's key."""


@dataclass(frozen=True)
class Timing:
    """One case."""

    name: str
    nbytes: int
    seconds: Mapping[str, float | None]
    """By contender, `OURS` and `COPY` among them. None: it cannot take this case."""
    details: str = ""

    def speed(self, contender: str, over: Iterable[str]) -> float | None:
        """How many times as fast as the best of `over` it is, if the case has both."""
        best, own = self.fastest(over), self.seconds.get(contender)
        rival = None if best is None else self.seconds[best]
        return rival / own if rival and own else None

    def fastest(self, contenders: Iterable[str]) -> str | None:
        times = [(time, name) for name in contenders if (time := self.seconds.get(name))]
        return min(times)[1] if times else None


@dataclass(frozen=True)
class Results:
    """One suite."""

    title: str
    timings: Sequence[Timing]
    peers: Sequence[str] = ()
    """The contenders that are other libraries, if this is a race against them."""

    @property
    def contenders(self) -> list[str]:
        return list(dict.fromkeys(name for timing in self.timings for name in timing.seconds))

    def speeds(self, contender: str, over: Sequence[str] = (COPY,)) -> list[tuple[float, Timing]]:
        """`Timing.speed` for the cases that have one, the worst first."""
        speeds = [(speed, case) for case in self.timings if (speed := case.speed(contender, over))]
        return sorted(speeds, key=lambda pair: pair[0])


@dataclass(frozen=True)
class Setting:
    """Where and how a run was taken. Nothing here tells whose machine it was."""

    date: str
    cpu: str
    cores: int
    os: str
    target: str
    compiler: str
    threads: int
    """The most that a contender got."""
    versions: Mapping[str, str | None]
    """None for a peer that was absent."""

    @property
    def hardware(self) -> str:
        threads = "one thread" if self.threads == 1 else f"up to {self.threads} threads"
        return f"{self.cpu}, {self.cores} cores, {threads}, {self.target}, {self.compiler}"


@dataclass(frozen=True)
class Report:
    setting: Setting
    suites: Sequence[Results]
