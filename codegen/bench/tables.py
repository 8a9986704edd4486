"""Print a table of timings, a case at a time, and then its summary."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from statistics import geometric_mean
from textwrap import fill

from codegen.bench.results import COPY, LABELS, PLAIN, SPECIALISED, TUNED, Table, Timing

COLUMNS = 7
"""This many contenders fit a line of 100 characters. Any more go on further lines."""

COMPARISONS = (
    (PLAIN, "numpy"),
    (PLAIN, SPECIALISED),
    (SPECIALISED, "numpy"),
    (SPECIALISED, "generic"),
    ("unaligned", SPECIALISED),
    (TUNED, SPECIALISED),
)


def print_table(title: str, timings: Iterable[Timing]) -> Table:
    done: list[Timing] = []
    for case in timings:
        if not done:  # A run that fails on its first case prints only its error.
            print_wrapped(title)
        _print_case(case)
        done.append(case)
    table = Table(title, done, list({name: None for case in done for name in case.peers}))
    if len(done) > 1 and COPY in table.contenders:
        print(f"\nShare of the copy limit, over {len(done)} cases")
        shares = list(map(table.speeds, table.contenders))
        means = [geometric_mean(each) if each else None for each in shares]
        worst = [min(each, default=None) for each in shares]
        _print_rows(
            table.contenders,
            {"geometric mean": means, "worst": worst, "cases taken": map(len, shares)},
        )
    print()
    _print_findings(table)
    print()
    return table


def print_wrapped(text: str) -> None:
    print(fill(text, 100, subsequent_indent="    ", break_on_hyphens=False))


def _print_case(case: Timing) -> None:
    names, times = case.seconds, case.seconds.values()
    slowest = max(filter(None, times))
    scale, unit = (1, "s") if slowest >= 10 else (1e3, "ms") if slowest >= 0.01 else (1e6, "us")
    rows = {f"time, {unit}": [time and time * scale for time in times]}
    if case.nbytes:
        rows["GB/s"] = [time and case.nbytes / time / 1e9 for time in times]
    if COPY in names:
        rows["of the copy"] = [case.speed(name) for name in names]
    if best := case.fastest(case.peers):
        rows[f"over {best}"] = [case.speed(name, [best]) for name in names]
    print()
    print_wrapped(f"{case.name}: {case.details}" if case.details else case.name)
    _print_rows(names, rows)


def _print_rows(names: Collection[str], rows: Mapping[str, Iterable[float | None]]) -> None:
    """Print a column for each contender. Each row has its figures in the order of `names`."""
    lines = {"": [LABELS.get(name, name) for name in names]}
    lines |= {label: list(map(_figure, row)) for label, row in rows.items()}
    for start, (label, cells) in product(range(0, len(names), COLUMNS), lines.items()):
        print(f"{label:16}", *(cell.rjust(11) for cell in cells[start:][:COLUMNS]), flush=True)


def _figure(value: float | None) -> str:
    if value is None:
        return "n/a"
    decimals = 0 if isinstance(value, int) else sum(value < limit for limit in (100, 10, 0.01))
    return f"{value:.{decimals}f}"


def _print_findings(table: Table) -> None:
    for name in PLAIN, SPECIALISED, TUNED:
        if _compare(table, name, table.peers, "the best peer of each case"):
            losses = [
                f"{case.name} ({speed:.2f}x {case.fastest(table.peers)})"
                for case in table.timings
                if (speed := case.speed(name, table.peers)) and speed < 1
            ]
            print_wrapped(f"  Cases lost: {', '.join(losses) or 'none'}.")
    for name, rival in COMPARISONS:
        if table.peers != [rival]:
            _compare(table, name, [rival], LABELS.get(rival, rival))


def _compare(table: Table, name: str, rivals: Sequence[str], rivals_label: str) -> bool:
    """Print a contender's speed over the best of its rivals. Return False if they never met."""
    cases = sorted(
        (speed, case.name, case.nbytes)
        for case in table.timings
        if (speed := case.speed(name, rivals))
    )
    if cases:
        worst = "{:.2f}x ({})".format
        text = f"geometric mean {geometric_mean(table.speeds(name, rivals)):.2f}x"
        text += f", worst {worst(*cases[0])}"
        # Small cases mostly time Python, so the worst large one is named too.
        if (large := [case for case in cases if case[2] >= 1e6]) and large[0] != cases[0]:
            text += f", worst of 1 MB or more {worst(*large[0])}"
        print_wrapped(f"{LABELS[name]}, over {rivals_label}: {text}.")
    return bool(cases)
