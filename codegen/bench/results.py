"""What a run found. These records are also the saved format, so their fields keep their names.

`saved.py` checks a file against their annotations.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

PLAIN = "stock"
"""A function such as `transpose`, called with nothing compiled for the case."""
SPECIALISED = "specialised"
TUNED = "tuned"
COPY = "copy"

LABELS = {
    PLAIN: "plain call",
    SPECIALISED: SPECIALISED,
    TUNED: TUNED,
    "unaligned": "np.empty",
    "tuned_unaligned": "tuned empty",
    "runtime_extents": "run-time",
    "generic": "generic",
    COPY: "copy limit",
}
"""The heading of each of this package's own contenders. Any other contender counts as a peer."""


@dataclass(frozen=True)
class Timing:
    """The times of one case."""

    name: str
    nbytes: int
    seconds: dict[str, float | None]
    """By contender. It is None for a contender that cannot take this case."""
    details: str = ""

    @property
    def peers(self) -> list[str]:
        return [name for name in self.seconds if name not in LABELS]

    def fastest(self, contenders: Iterable[str]) -> str:
        """Return the fastest of these contenders, or "" if none of them took this case."""
        times = ((time, name) for name in contenders if (time := self.seconds.get(name)))
        return min(times, default=(0, ""))[1]

    def speed(self, contender: str, over: Iterable[str] = (COPY,)) -> float | None:
        """Return how many times as fast as the best of `over` it is, if both took this case."""
        own, rival = self.seconds.get(contender), self.seconds.get(self.fastest(over))
        return own and rival and rival / own


@dataclass(frozen=True)
class Table:
    title: str
    timings: list[Timing]
    peers: list[str]

    @property
    def contenders(self) -> list[str]:
        return list({name: None for case in self.timings for name in case.seconds})

    def speeds(self, contender: str, over: Sequence[str] = (COPY,)) -> list[float]:
        """Return `Timing.speed` for each case that has one."""
        return [speed for case in self.timings if (speed := case.speed(contender, over))]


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
    versions: dict[str, str | None]
    """None for a peer that was absent."""

    @property
    def hardware(self) -> str:
        threads = "one thread" if self.threads == 1 else f"up to {self.threads} threads"
        return f"{self.cpu}, {self.cores} cores, {threads}, {self.target}, {self.compiler}"


@dataclass(frozen=True)
class Report:
    setting: Setting
    suites: list[Table]
