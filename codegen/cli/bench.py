"""`bench`: time one case, a file of them, or the built-in suites."""

import os
from collections.abc import Iterable, Iterator
from enum import Enum
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer

from codegen.bench.harness import Job, Options, race, turn_after_idling
from codegen.bench.peers import PEERS, find_version
from codegen.bench.plot import plot_report
from codegen.bench.results import Report, Table, Timing
from codegen.bench.saved import current_setting, read_report, report_as_json
from codegen.bench.suites import SUITES
from codegen.bench.tables import print_table, print_wrapped
from codegen.call.threads import checked_threads
from codegen.call.tuning import SECONDS, checked_seconds
from codegen.cli.cases import CasesOption, ShapeOption, chosen_cases, given
from codegen.cli.conversions import with_conversion
from codegen.cli.options import DTYPE, PERM
from codegen.describe.conversion import Conversion
from codegen.system.whole_output import write_whole

SuiteName = Enum("SuiteName", {name: name for name in SUITES})  # type: ignore[misc]


@with_conversion
def bench(
    perm: Annotated[str | None, PERM] = None,
    shape: ShapeOption = None,
    dtype: Annotated[str | None, DTYPE] = None,
    cases: CasesOption = None,
    suite: Annotated[SuiteName | None, typer.Option(help="Only these built-in cases.")] = None,
    threads: Annotated[int, typer.Option(help="The most threads that a contender gets.")] = 1,
    peers: Annotated[
        bool, typer.Option("--peers", help="Race other libraries too. Implies --unaligned.")
    ] = False,
    unaligned: Annotated[
        bool, typer.Option("--unaligned", help="Also time arrays aligned as np.empty's are.")
    ] = False,
    json: Annotated[Path | None, typer.Option(help="Save the run, with its hardware.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the run, as .svg or .png.")] = None,
    load: Annotated[Path | None, typer.Option(help="Show a saved run, and time nothing.")] = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="Also time each case with a measured plan.")
    ] = False,
    seconds: Annotated[
        float | None, typer.Option(help="The time of each search, for --tune. By default 10.")
    ] = None,
    convert: Conversion | None = None,
) -> None:
    """Time kernels beside numpy and a straight copy: one case, a file's, or the built-in ones."""
    checked_threads(threads)
    _check_outputs(json, plot, read=cases or load)
    chosen = chosen_cases(perm, shape, dtype, cases, convert, {"--suite": suite, "--load": load})
    if seconds is not None and not tune:
        raise ValueError(f"--seconds {seconds:g} is for --tune, which is not given")
    tuning_seconds = checked_seconds(SECONDS if seconds is None else seconds, "--seconds") * tune
    name = ("convert" if convert else "transpose") if chosen else suite and suite.value
    flags = {"--peers": peers, "--unaligned": unaligned, "--tune": tune, "--threads": threads != 1}
    for option in given({**flags, "--json": json, "--plot": plot}):
        if load and option != "--plot":
            raise ValueError(f"{option} has no use with --load, which times nothing")
        if name and option not in (takes := SUITES[name].takes):
            raise ValueError(f"the {name} suite does not take {option}; it takes {takes or 'none'}")

    if load:
        report = read_report(load)
        for table in report.suites:
            print_table(table.title, table.timings)
    else:
        versions = {peer: find_version(peer) for peer in PEERS if peers}
        present = [peer for peer in versions if versions[peer]]
        names = [name] if name else [name for name in SUITES if name != "weights"]
        tables = list(_run(names, Options(threads, present, unaligned, tuning_seconds, chosen)))
        report = Report(current_setting(threads, versions), tables)  # A compiler has now worked.
    if json:
        write_whole(json, report_as_json(report))
    if plot:
        write_whole(plot, plot_report(report, plot.suffix[1:].lower()))
    setting = report.setting
    listed = (f"{peer} {version or 'absent'}" for peer, version in setting.versions.items())
    print_wrapped(f"{setting.hardware}, {setting.os}, {setting.date}.")
    print_wrapped(f"Versions: {', '.join(listed)}.")


def _run(names: Iterable[str], options: Options) -> Iterator[Table]:
    """Print every table of these suites, and yield those that can be saved."""

    def timed(job: Job | Timing) -> Timing:
        if isinstance(job, Timing):
            return job
        has_pools = options.peers and options.threads > 1
        return race(job, turn=turn_after_idling) if has_pools else race(job)

    for suite in map(SUITES.__getitem__, names):
        for title, jobs in suite.tables.items():
            table = print_table(title, map(timed, jobs(options)))
            if "--json" in suite.takes:
                yield table


def _check_outputs(json: Path | None, plot: Path | None, read: Path | None) -> None:
    """Fail now, and not after minutes of timing."""
    paths = [path.resolve() for path in (json, plot, read) if path]
    for path in filter(None, (json, plot)):
        if paths.count(path.resolve()) > 1:
            raise ValueError(f"{str(path)!r} is given twice, and would be overwritten")
        if path.exists() and not path.is_file():
            raise ValueError(f"{str(path)!r} cannot be written: it is not a regular file")
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"{str(path)!r} cannot be written: it is read-only")
        try:
            TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise OSError(f"{str(path)!r} cannot be written: {error.strerror}") from None
    if plot:
        if plot.suffix.lower() not in (".svg", ".png"):
            raise ValueError(f"the plot {str(plot)!r} must end in .svg or .png")
        try:
            import_module("matplotlib.figure")
        except ImportError as error:
            raise ValueError(f"a plot needs matplotlib ({error}); pip install matplotlib") from None
