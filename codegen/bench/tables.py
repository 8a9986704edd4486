"""The benchmark's tables, printed a case at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from statistics import geometric_mean
from textwrap import fill

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from codegen.bench.harness import Race
from codegen.bench.results import COPY, NAMES, OURS, PLAIN, TUNED, Results, Setting, Timing

WIDTH, LABEL, ROOMY, FIGURE = 100, 16, 12, 5
"""In characters: a line, its label, a column where there is room, and the longest figure."""
SHORT_NAMES = NAMES | {PLAIN: "plain", "onnxruntime": "ORT", COPY: "copy"}
CASES_A_HEADING = 10
SUBJECTS = {PLAIN: "The plain call", OURS: "The specialised kernel", TUNED: "The tuned kernel"}
COMPARISONS = (
    (PLAIN, OURS, "The plain call, against the specialised kernel"),
    ("unaligned", OURS, "On arrays from np.empty, against page-aligned"),
    (TUNED, OURS, "Tuned, against the default plan"),
)


class Columns:
    """One for each contender, squeezed if there are many."""

    def __init__(self, contenders: Iterable[str]) -> None:
        self.contenders = list(contenders)
        roomy = LABEL + ROOMY * len(self.contenders) <= WIDTH
        self._headings = [(NAMES if roomy else SHORT_NAMES).get(c, c) for c in self.contenders]
        least = ROOMY - 1 if roomy else FIGURE
        self._widths = [max(len(heading), least) for heading in self._headings]

    @classmethod
    def fitting(cls, contenders: Iterable[str]) -> list["Columns"]:
        """One bank of columns if that fits a line, or else ours and then the others."""
        whole = cls(contenders)
        if LABEL + sum(width + 1 for width in whole._widths) <= WIDTH:
            return [whole]
        names = whole.contenders
        cut = names.index("numpy") if "numpy" in names else len(names) // 2
        return [cls(names[:cut]), cls(names[cut:])]

    def print_headings(self, label: str = "") -> None:
        self.print_row(label, self._headings)

    def print_row(self, label: str, cells: Iterable[str]) -> None:
        row = "".join(f" {cell:>{width}}" for cell, width in zip(cells, self._widths))
        print(f"  {label}".ljust(LABEL) + row, flush=True)

    def print_figures(self, label: str, figures: Iterable[float | None]) -> None:
        self.print_row(label, map(_figure, figures))


def print_races(title: str, races: Iterable[Race]) -> Results:
    return print_suite(title, map(Race.timed, races))


def print_suite(title: str, timings: Iterable[Timing], peers: Sequence[str] = ()) -> Results:
    """Print each case as it arrives, and then the summary."""
    done: list[Timing] = []
    for case in timings:
        banks = Columns.fitting(case.seconds)
        if not done:
            print(title)
        if banks[1:]:
            print()
        elif len(done) % CASES_A_HEADING == 0 or list(done[-1].seconds) != list(case.seconds):
            print()
            banks[0].print_headings()
        _print_case(case, banks)
        done.append(case)
    results = Results(title, done, peers)
    print()
    if len(done) > 1 and COPY in results.contenders:
        _print_shares(results)
    for sentence in _findings(results) if COPY in results.contenders else ():
        print(wrapped(sentence))
    print()
    return results


def print_setting(setting: Setting) -> None:
    versions = (f"{name} {version or 'absent'}" for name, version in setting.versions.items())
    print(wrapped(f"{setting.hardware}, {setting.os}, {setting.date}."))
    print(wrapped(f"Versions: {', '.join(versions)}."))


def _print_case(case: Timing, banks: Sequence[Columns]) -> None:
    slowest = max(filter(None, case.seconds.values()))
    scale, unit = (1, "s") if slowest >= 10 else (1e3, "ms") if slowest >= 0.01 else (1e6, "us")
    *_, last = case.seconds
    label = "of the copy" if last == COPY else f"over {last}"
    print(wrapped(f"{case.name}: {case.details}" if case.details else case.name))
    for columns in banks:
        if banks[1:]:
            columns.print_headings()
        times = [case.seconds[name] for name in columns.contenders]
        columns.print_figures(f"time, {unit}", (time and time * scale for time in times))
        columns.print_figures("GB/s", (time and case.nbytes / time / 1e9 for time in times))
        columns.print_figures(label, (case.speed(name, [last]) for name in columns.contenders))


def _print_shares(results: Results) -> None:
    count = len(results.timings)
    for columns in Columns.fitting(results.contenders):
        shares = [[share for share, _ in results.speeds(name)] for name in columns.contenders]
        columns.print_headings(f"{count} cases")
        columns.print_figures("geometric mean", (geometric_mean(s) if s else None for s in shares))
        columns.print_figures("worst", (min(column, default=None) for column in shares))
        if any(len(column) < count for column in shares):
            columns.print_row("cases taken", (str(len(column)) for column in shares))
    print()
    for name, subject in SUBJECTS.items():
        if speeds := results.speeds(name):
            print(f"{subject}'s worst case: {speeds[0][1].name}.")


def _findings(results: Results) -> Iterator[str]:
    for name, subject in SUBJECTS.items():
        gains = [
            f"{geometric_mean(speed for speed, _ in speeds):.1f}x {rival}"
            for rival in ("generic", "numpy")
            if (speeds := results.speeds(name, over=[rival]))
        ]
        if gains:
            yield f"{subject}'s speed is {' and '.join(gains)}."
        if speeds := results.speeds(name, over=results.peers):
            yield f"{subject}, over the best peer of each case: {mean_and_worst(speeds)}."
            losses = [
                f"{case.name} ({speed:.2f}x {case.fastest(results.peers)})"
                for speed, case in speeds
                if speed < 1
            ]
            yield f"Cases lost: {', '.join(losses) or 'none'}."
    for name, rival, words in COMPARISONS:
        if speeds := results.speeds(name, over=[rival]):
            yield f"{words}: {mean_and_worst(speeds)}."
    if any(None in case.seconds.values() for case in results.timings):
        yield "n/a: the contender cannot take the case."


def mean_and_worst(speeds: Sequence[tuple[float, Timing]]) -> str:
    mean, (worst, case) = geometric_mean(speed for speed, _ in speeds), speeds[0]
    return f"geometric mean {mean:.2f}x, worst {worst:.2f}x ({case.name})"


def _figure(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.01 else 3}f}"


def wrapped(text: str) -> str:
    return fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


@contextmanager
def progress(name: str, done: int, total: int) -> Iterator[None]:
    """Drawn once for each case: a refreshing thread would disturb the timing."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    bar.add_task(name, total=total, completed=done)
    with bar if console.is_terminal else nullcontext():
        yield
