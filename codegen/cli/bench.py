"""`bench`: time cases, and print each as soon as it is done."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from codegen.bench.cases import WORKLOADS, Case, make_case, read_cases
from codegen.bench.measure import Benchmark, measure
from codegen.build.host import choose_target
from codegen.call.threads import checked_threads
from codegen.cli.options import DTYPE, PERM, parse_perm, parse_shape

HEADINGS = {
    "specialised": "specialised",
    "runtime_extents": "run-time",
    "generic": "generic",
    "numpy": "numpy",
    "copy": "copy limit",
}


def bench(
    perm: Annotated[str | None, PERM] = None,
    shape: Annotated[str | None, typer.Option(help="The input's extents: 1,3,224,224.")] = None,
    dtype: Annotated[str | None, DTYPE] = None,
    cases: Annotated[Path | None, typer.Option(help="A JSON file that lists cases.")] = None,
    threads: Annotated[int, typer.Option(help="The most threads that a contender gets.")] = 1,
) -> None:
    """Time kernels beside numpy and a straight copy: one case, a file's, or the built-in ones."""
    chosen = _chosen(perm, shape, dtype, cases)
    checked_threads(threads)
    target = choose_target(None).name
    results: list[Benchmark] = []
    for case in chosen:
        with _progress(case.name, len(results), len(chosen)):
            results.append(measure(case, threads))
        if len(results) == 1:
            print(f"Target {target}. The run-time kernel has only its axes under 16 fixed.\n")
            print(_row("", HEADINGS.values()))
        print(*_case_lines(case, results[-1]), sep="\n", flush=True)
    print(*_summary_lines(chosen, results), sep="\n")


def _chosen(
    perm: str | None, shape: str | None, dtype: str | None, file: Path | None
) -> list[Case]:
    options = {"--perm": perm, "--shape": shape, "--dtype": dtype}
    given = [option for option, value in options.items() if value is not None]
    if not given:
        return read_cases(file or WORKLOADS)
    if file is not None:
        raise ValueError(f"--cases and {given[0]} both say what to time; give one or the other")
    if perm is None or shape is None or dtype is None:
        missing = " and ".join(option for option in options if option not in given)
        raise ValueError(f"one case needs --perm, --shape and --dtype; add {missing}")
    return [make_case(parse_perm(perm), dtype, parse_shape(shape))]


@contextmanager
def _progress(name: str, done: int, total: int) -> Iterator[None]:
    """Drawn once for each case: a refreshing thread would disturb the timing."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    bar.add_task(name, total=total, completed=done)
    with bar if console.is_terminal else nullcontext():
        yield


def _case_lines(case: Case, result: Benchmark) -> Iterator[str]:
    threads = f", {result.threads} threads" if result.threads > 1 else ""
    yield f"{case.name}: {case.dtype} {case.shape}, perm {case.perm}{threads}"
    yield _row("time", (_duration(result.seconds[name]) for name in HEADINGS))
    yield _row("GB/s", (f"{result.gigabytes_per_second(name):.2f}" for name in HEADINGS))
    yield _row("of the copy", (f"{result.share_of_copy(name):.2f}" for name in HEADINGS))


def _summary_lines(cases: Sequence[Case], results: Sequence[Benchmark]) -> Iterator[str]:
    shares = {name: [result.share_of_copy(name) for result in results] for name in HEADINGS}
    means = {name: geometric_mean(values) for name, values in shares.items()}
    yield ""
    if len(results) > 1:
        yield _row(f"{len(results)} cases", HEADINGS.values())
        yield _row("geometric mean", (f"{mean:.2f}" for mean in means.values()))
        yield _row("worst", (f"{min(values):.2f}" for values in shares.values()))
        worst, _ = min(zip(cases, shares["specialised"]), key=lambda pair: pair[1])
        yield f"\nThe specialised kernel's worst case is {worst.name}."
    generic, numpy = (means["specialised"] / means[name] for name in ("generic", "numpy"))
    yield f"Specialised runs at {generic:.1f}x the generic kernel's speed and {numpy:.1f}x numpy's."


def _row(label: str, cells: Iterable[str]) -> str:
    return f"  {label:<14}" + "".join(f"{cell:>12}" for cell in cells)


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"
