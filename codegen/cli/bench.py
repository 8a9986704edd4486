"""`bench`: time one case, a file of them, or the built-in suites."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated, Protocol, TypeVar

import typer

from codegen.bench.access import COUNT, SHAPE, measure_access
from codegen.bench.cases import WORKLOADS, Case, make_case, read_cases
from codegen.bench.conversions import ConversionCase, conversion_cases, time_conversion
from codegen.bench.outputs import check_writable
from codegen.bench.passes import SET_UPS
from codegen.bench.peers import PEERS
from codegen.bench.plot import check_plottable, plot_report
from codegen.bench.relayouts import RelayoutCase, measure_relayout, relayout_cases
from codegen.bench.results import Report, Results, Timing
from codegen.bench.saved import read_report, save_report
from codegen.bench.setting import current_setting
from codegen.bench.transposes import time_transpose
from codegen.build.host import choose_target
from codegen.call.threads import checked_threads
from codegen.cli import conversions
from codegen.cli.options import DTYPE, PERM, parse_integers, parse_shape
from codegen.cli.tables import Columns, duration, print_setting, print_suite, progress
from codegen.describe.conversions import Conversion


class Suite(Enum):
    TRANSPOSE = "transpose"
    RELAYOUT = "relayout"
    CONVERT = "convert"
    ACCESS = "access"


class Named(Protocol):
    @property
    def name(self) -> str: ...


AnyCase = TypeVar("AnyCase", bound=Named)


def bench(
    perm: Annotated[str | None, PERM] = None,
    shape: Annotated[str | None, typer.Option(help="The input's extents: 1,3,224,224.")] = None,
    dtype: Annotated[str | None, DTYPE] = None,
    cases: Annotated[Path | None, typer.Option(help="A JSON file that lists cases.")] = None,
    suite: Annotated[Suite | None, typer.Option(help="Only these built-in cases.")] = None,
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
    cast: conversions.CastOption = None,
    normalize: conversions.NormalizeOption = None,
    quantize: conversions.QuantizeOption = None,
    dequantize: conversions.DequantizeOption = None,
    axis: conversions.AxisOption = None,
    rounding: conversions.RoundingOption = None,
) -> None:
    """Time kernels beside numpy and a straight copy: one case, a file's, or the built-in ones."""
    checked_threads(threads)
    one_case = {"--perm": perm, "--shape": shape, "--dtype": dtype}
    ways = _given(one_case)[:1] + _given({"--cases": cases, "--suite": suite, "--load": load})
    if len(ways) > 1:
        raise ValueError(f"{ways[0]} and {ways[1]} both say what to time; give one or the other")
    races = _given({"--peers": peers, "--unaligned": unaligned})
    if load and (idle := races + _given({"--threads": threads != 1, "--json": json})):
        raise ValueError(f"{idle[0]} has no use with --load, which times nothing")
    convert = conversions.parse_conversion(cast, normalize, quantize, dequantize, axis, rounding)
    if convert and not (cases or _given(one_case)):
        raise ValueError("a conversion needs --cases, or --perm, --shape and --dtype")
    if unaligned and (convert or suite is Suite.CONVERT):
        raise ValueError("--unaligned is for transposes with no conversion")
    if races and suite in (Suite.RELAYOUT, Suite.ACCESS):
        raise ValueError(f"{races[0]} is for transposes, and not for --suite {suite.value}")
    if suite is Suite.ACCESS and (json or plot):
        raise ValueError("--suite access has no copy limit, so --json and --plot do not take it")
    _check_outputs(json, plot, read=cases or load)

    if load:
        report = read_report(load)
        for saved in report.suites:
            print_suite(saved.title, saved.timings, saved.peers)
    else:
        chosen = read_cases(cases) if cases else _one_case(perm, shape, dtype)
        suite = (Suite.CONVERT if convert else Suite.TRANSPOSE) if chosen else suite
        report = _run(
            [suite] if suite else list(Suite),
            chosen,
            convert,
            threads,
            peers=peers,
            unaligned=unaligned or peers,
        )
    if json:
        save_report(report, json)
    if plot:
        plot_report(report, plot)
    print_setting(report.setting)


def _given(options: Mapping[str, object]) -> list[str]:
    return [option for option, value in options.items() if value not in (None, False)]


def _one_case(perm: str | None, shape: str | None, dtype: str | None) -> list[Case]:
    if perm is not None and shape is not None and dtype is not None:
        return [make_case(parse_integers(perm, "perm"), dtype, parse_shape(shape))]
    missing = _given({"--perm": perm is None, "--shape": shape is None, "--dtype": dtype is None})
    if len(missing) < 3:
        raise ValueError(f"one case needs --perm, --shape and --dtype; add {' and '.join(missing)}")
    return []


def _check_outputs(json: Path | None, plot: Path | None, read: Path | None) -> None:
    paths = [path.resolve() for path in (json, plot, read) if path]
    for path, check in ((json, check_writable), (plot, check_plottable)):
        if path:
            if paths.count(path.resolve()) > 1:
                raise ValueError(f"{str(path)!r} is given twice, and would be overwritten")
            check(path)


def _run(
    suites: Sequence[Suite],
    cases: Sequence[Case],
    convert: Conversion | None,
    threads: int,
    *,
    peers: bool,
    unaligned: bool,
) -> Report:
    versions = dict(_peer_versions()) if peers else {}
    results = []
    present = [name for name, version in versions.items() if version]
    if Suite.TRANSPOSE in suites:
        results.append(_transposes(cases or read_cases(WORKLOADS), threads, present, unaligned))
    if Suite.RELAYOUT in suites:
        results.append(_relayouts(threads))
    if Suite.CONVERT in suites:
        chosen = (
            [ConversionCase(case, convert) for case in cases] if convert else conversion_cases()
        )
        results.append(_conversions(chosen, threads, [name for name in present if name in SET_UPS]))
    if Suite.ACCESS in suites:
        _access()
    return Report(current_setting(threads, versions), results)  # now that a compiler has worked


def _peer_versions() -> Iterator[tuple[str, str | None]]:
    for peer in PEERS:
        try:
            yield peer.name, peer.version()
        except ImportError as error:
            print(f"{peer.name} is absent ({error}): pip install {peer.packages}")
            yield peer.name, None


def _run_suite(
    title: str,
    cases: Sequence[AnyCase],
    time: Callable[[AnyCase], Timing],
    peers: Sequence[str] = (),
) -> Results:
    def timed(done: int, case: AnyCase) -> Timing:
        with progress(case.name, done, len(cases)):
            return time(case)

    return print_suite(title, (timed(*numbered) for numbered in enumerate(cases)), peers)


def _transposes(cases: Sequence[Case], threads: int, peers: list[str], unaligned: bool) -> Results:
    target = choose_target(None).name
    title = f"Transposes, for {target}. The run-time kernel fixes only axes under 16."
    rivals = [peer for peer in PEERS if peer.name in peers]
    return _run_suite(
        title, cases, lambda case: time_transpose(case, threads, rivals, unaligned), peers
    )


def _relayouts(threads: int) -> Results:
    def time(case: RelayoutCase) -> Timing:
        return Timing(case.name, case.nbytes, measure_relayout(case, threads))

    title = f"Relayouts, for {choose_target(None).name}. Bytes are the mean of both sides."
    return _run_suite(title, relayout_cases(), time)


def _conversions(cases: Sequence[ConversionCase], threads: int, peers: list[str]) -> Results:
    title = f"Conversions, for {choose_target(None).name}. Bytes are the mean of both sides."
    return _run_suite(title, cases, lambda case: time_conversion(case, threads, peers), peers)


def _access() -> None:
    results = dict(measure_access())
    print(f"Access to float32 {SHAPE} at {COUNT:,} random indices, on one thread.\n")
    columns = Columns(["specialised", "generic", "numpy"])
    columns.print_headings()
    for operation, seconds in results.items():
        times = [seconds.get(name) for name in columns.contenders]
        columns.print_row(operation, (duration(time) if time else "" for time in times))
        columns.print_row(
            "  over numpy", (f"{seconds['numpy'] / time:.2f}x" if time else "" for time in times)
        )
    print()
