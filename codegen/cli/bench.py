"""`bench`: time one case, a file of them, or the built-in suites."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from codegen.bench.access import COUNT, SHAPE, access_races
from codegen.bench.cases import WORKLOADS, Case, make_case, read_cases
from codegen.bench.copies import copy_race
from codegen.bench.first_call import print_first_calls
from codegen.bench.outputs import check_writable
from codegen.bench.passes import SET_UPS
from codegen.bench.peers import PEERS, Peer
from codegen.bench.plot import check_plottable, plot_report
from codegen.bench.results import Report, Results, Timing
from codegen.bench.saved import read_report, save_report
from codegen.bench.setting import current_setting
from codegen.bench.suites import conversion_cases, relayout_cases
from codegen.bench.tables import print_races, print_setting, print_suite, progress
from codegen.build.host import choose_target
from codegen.call.threads import checked_threads
from codegen.cli.conversions import with_conversion
from codegen.cli.options import DTYPE, PERM, parse_integers, parse_shape
from codegen.describe.conversions import Conversion


class Suite(Enum):
    TRANSPOSE = "transpose"
    RELAYOUT = "relayout"
    CONVERT = "convert"
    ACCESS = "access"
    FIRST_CALL = "first-call"


@with_conversion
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
    convert: Conversion | None = None,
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
    if convert and not (cases or _given(one_case)):
        raise ValueError("a conversion needs --cases, or --perm, --shape and --dtype")
    if unaligned and (convert or suite is Suite.CONVERT):
        raise ValueError("--unaligned is for transposes with no conversion")
    if races and suite in (Suite.RELAYOUT, Suite.ACCESS, Suite.FIRST_CALL):
        raise ValueError(f"{races[0]} is for transposes, and not for --suite {suite.value}")
    if suite and suite in (Suite.ACCESS, Suite.FIRST_CALL) and (json or plot):
        raise ValueError(
            f"--suite {suite.value} has no copy limit, so --json and --plot do not take it"
        )
    if suite is Suite.FIRST_CALL and threads != 1:
        raise ValueError(f"--suite first-call races numpy on one thread, and not on {threads}")
    _check_outputs(json, plot, read=cases or load)

    if load:
        report = read_report(load)
        for saved in report.suites:
            print_suite(saved.title, saved.timings, saved.peers)
    else:
        chosen = read_cases(cases) if cases else _one_case(perm, shape, dtype)
        suite = (Suite.CONVERT if convert else Suite.TRANSPOSE) if chosen else suite
        chosen = [replace(case, convert=convert) for case in chosen]
        report = _report(
            [suite] if suite else list(Suite), chosen, threads, peers, unaligned or peers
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


def _report(
    suites: Sequence[Suite], cases: Sequence[Case], threads: int, peers: bool, unaligned: bool
) -> Report:
    def timed(kind: str, note: str, cases: Sequence[Case], rivals: Sequence[Peer] = ()) -> Results:
        def timings() -> Iterator[Timing]:
            for done, case in enumerate(cases):
                with progress(case.name, done, len(cases)):
                    timing = copy_race(
                        case, threads, rivals, unaligned and kind == "Transposes"
                    ).timed()
                yield timing

        title = f"{kind}, for {choose_target(None).name}. {note}."
        return print_suite(title, timings(), [peer.name for peer in rivals])

    versions, results = dict(_peer_versions()) if peers else {}, []
    present, mean = (
        [peer for peer in PEERS if versions.get(peer.name)],
        "Bytes are the mean of both sides",
    )
    if Suite.TRANSPOSE in suites:
        note = "The run-time kernel fixes only axes under 16"
        results.append(timed("Transposes", note, cases or read_cases(WORKLOADS), present))
    if Suite.RELAYOUT in suites:
        results.append(timed("Relayouts", mean, list(relayout_cases())))
    if Suite.CONVERT in suites:
        able = [peer for peer in present if peer.name in SET_UPS]
        results.append(timed("Conversions", mean, cases or list(conversion_cases()), able))
    if Suite.ACCESS in suites:
        print_races(
            f"Access to float32 {SHAPE} at {COUNT:,} random indices, on one thread.", access_races()
        )
    if Suite.FIRST_CALL in suites:
        print_first_calls()
    return Report(current_setting(threads, versions), results)  # now that a compiler has worked


def _peer_versions() -> Iterator[tuple[str, str | None]]:
    for peer in PEERS:
        try:
            yield peer.name, peer.version()
        except ImportError as error:
            print(f"{peer.name} is absent ({error}): pip install {peer.packages}")
            yield peer.name, None
