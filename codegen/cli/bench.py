"""`bench`: time one case, a file of them, or the built-in suites."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from codegen.bench.access import COUNT, SHAPE, measure_access
from codegen.bench.cases import WORKLOADS, Case, make_case, read_cases
from codegen.bench.relayouts import measure_relayout, relayout_cases
from codegen.bench.transposes import measure
from codegen.build.host import choose_target
from codegen.call.threads import checked_threads
from codegen.cli.options import DTYPE, PERM, parse_integers, parse_shape
from codegen.cli.tables import CopyTable, duration, print_headings, print_row, progress


class Suite(Enum):
    TRANSPOSE = "transpose"
    RELAYOUT = "relayout"
    ACCESS = "access"


def bench(
    perm: Annotated[str | None, PERM] = None,
    shape: Annotated[str | None, typer.Option(help="The input's extents: 1,3,224,224.")] = None,
    dtype: Annotated[str | None, DTYPE] = None,
    cases: Annotated[Path | None, typer.Option(help="A JSON file that lists cases.")] = None,
    suite: Annotated[Suite | None, typer.Option(help="Only these built-in cases.")] = None,
    threads: Annotated[int, typer.Option(help="The most threads that a contender gets.")] = 1,
) -> None:
    """Time kernels beside numpy and a straight copy: one case, a file's, or the built-in ones."""
    checked_threads(threads)
    one_case = {"--perm": perm, "--shape": shape, "--dtype": dtype}
    given = [option for option, value in one_case.items() if value is not None]
    ways = given[:1] + ["--cases"] * (cases is not None) + ["--suite"] * (suite is not None)
    if len(ways) > 1:
        raise ValueError(f"{ways[0]} and {ways[1]} both say what to time; give one or the other")

    if perm is not None and shape is not None and dtype is not None:
        _transposes([make_case(parse_integers(perm, "perm"), dtype, parse_shape(shape))], threads)
    elif given:
        missing = " and ".join(option for option in one_case if option not in given)
        raise ValueError(f"one case needs --perm, --shape and --dtype; add {missing}")
    elif cases is not None:
        _transposes(read_cases(cases), threads)
    else:
        if suite in (None, Suite.TRANSPOSE):
            _transposes(read_cases(WORKLOADS), threads)
        if suite in (None, Suite.RELAYOUT):
            _relayouts(threads)
        if suite in (None, Suite.ACCESS):
            _access()


def _transposes(cases: Sequence[Case], threads: int) -> None:
    target = choose_target(None).name
    table = CopyTable(f"Transposes, for {target}. The run-time kernel fixes only axes under 16.")
    for done, case in enumerate(cases):
        with progress(case.name, done, len(cases)):
            result = measure(case, threads)
        details = f": {case.dtype} {case.shape}, perm {case.perm}"
        details += f", {result.threads} threads" if result.threads > 1 else ""
        table.add(case.name, details, case.nbytes, result.seconds)
    table.sum_up()


def _relayouts(threads: int) -> None:
    target, cases = choose_target(None).name, relayout_cases()
    table = CopyTable(f"Relayouts, for {target}. Bytes are the mean of both sides.")
    for done, case in enumerate(cases):
        with progress(case.name, done, len(cases)):
            seconds = measure_relayout(case, threads)
        table.add(case.name, "", case.nbytes, seconds)
    table.sum_up()


def _access() -> None:
    results = dict(measure_access())
    print(f"Access to float32 {SHAPE} at {COUNT:,} random indices, on one thread.\n")
    contenders = ("specialised", "generic", "numpy")
    print_headings("", contenders)
    for operation, seconds in results.items():
        times = [seconds.get(name) for name in contenders]
        print_row(operation, (duration(time) if time else "" for time in times))
        print_row(
            "  over numpy", (f"{seconds['numpy'] / time:.2f}x" if time else "" for time in times)
        )
