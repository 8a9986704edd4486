"""The benchmark's tables, printed a case at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from statistics import geometric_mean

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

HEADINGS = {"runtime_extents": "run-time", "copy": "copy limit"}


class CopyTable:
    """Contenders side by side, each against the copy limit."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._shares: list[tuple[str, dict[str, float]]] = []

    def add(self, name: str, details: str, nbytes: int, seconds: Mapping[str, float]) -> None:
        if not self._shares:
            print(f"{self._title}\n")
            print_headings("", seconds)
        shares = {contender: seconds["copy"] / time for contender, time in seconds.items()}
        self._shares.append((name, shares))
        print(name + details)
        print_row("time", map(duration, seconds.values()))
        print_row("GB/s", (f"{nbytes / time / 1e9:.2f}" for time in seconds.values()))
        print_row("of the copy", (f"{share:.2f}" for share in shares.values()))

    def sum_up(self) -> None:
        worst, contenders = min(self._shares, key=lambda case: case[1]["specialised"])
        columns = {name: [shares[name] for _, shares in self._shares] for name in contenders}
        means = {name: geometric_mean(column) for name, column in columns.items()}
        print()
        if len(self._shares) > 1:
            print_headings(f"{len(self._shares)} cases", contenders)
            print_row("geometric mean", (f"{mean:.2f}" for mean in means.values()))
            print_row("worst", (f"{min(column):.2f}" for column in columns.values()))
            print(f"\nThe specialised kernel's worst case: {worst}.")
        baselines = [name for name in ("generic", "numpy") if name in means]
        gains = (f"{means['specialised'] / means[name]:.1f}x {name}" for name in baselines)
        print(f"The specialised kernel's speed is {' and '.join(gains)}.\n")


@contextmanager
def progress(name: str, done: int, total: int) -> Iterator[None]:
    """Drawn once for each case: a refreshing thread would disturb the timing."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    bar.add_task(name, total=total, completed=done)
    with bar if console.is_terminal else nullcontext():
        yield


def print_headings(label: str, contenders: Iterable[str]) -> None:
    print_row(label, (HEADINGS.get(name, name) for name in contenders))


def print_row(label: str, cells: Iterable[str]) -> None:
    print(f"  {label:<14}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"
