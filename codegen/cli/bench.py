"""`bench`: time one case, a file of them, or the built-in suites."""

from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from codegen.bench import weights
from codegen.bench.access import COUNT, SHAPE, access_races
from codegen.bench.cases import WORKLOADS, Case, read_cases
from codegen.bench.channels import channel_races
from codegen.bench.copies import CONVERTING_PEERS, copy_race
from codegen.bench.first_call import print_first_calls
from codegen.bench.harness import Race
from codegen.bench.outputs import check_writable
from codegen.bench.peers import PEERS, Peer
from codegen.bench.plot import check_plottable, plot_report
from codegen.bench.results import Report, Results, Timing
from codegen.bench.saved import read_report, save_report
from codegen.bench.setting import current_setting
from codegen.bench.small import print_small_calls
from codegen.bench.strides import stride_races
from codegen.bench.suites import conversion_cases, relayout_cases, weight_cases
from codegen.bench.tables import print_races, print_setting, print_suite, progress
from codegen.bench.views import view_races
from codegen.build.host import choose_target
from codegen.call.threads import checked_threads
from codegen.call.tuning import SECONDS, checked_seconds
from codegen.cli.cases import CasesOption, ShapeOption, chosen_cases, given
from codegen.cli.conversions import with_conversion
from codegen.cli.options import DTYPE, PERM
from codegen.describe.conversion import Conversion


class Suite(Enum):
    TRANSPOSE = "transpose"
    RELAYOUT = "relayout"
    CONVERT = "convert"
    WEIGHTS = "weights"
    ACCESS = "access"
    FIRST_CALL = "first-call"
    SMALL = "small"
    VIEWS = "views"
    CHANNELS = "channels"
    STRIDES = "strides"


UNSAVED = Suite.ACCESS, Suite.FIRST_CALL, Suite.SMALL, Suite.CHANNELS
"""A saved run gives a specialised kernel's share of the copy limit, which these do not have."""

ON_ONE_THREAD = Suite.FIRST_CALL, Suite.SMALL, Suite.STRIDES, Suite.CHANNELS

NOT_FOR = {
    Suite.RELAYOUT: "--unaligned",
    Suite.WEIGHTS: "--unaligned",
    Suite.VIEWS: "--unaligned --tune",
    Suite.STRIDES: "--peers --unaligned --tune",
    Suite.CHANNELS: "--peers --unaligned --tune",
    Suite.ACCESS: "--peers --unaligned --tune",
    Suite.FIRST_CALL: "--peers --unaligned --tune",
    Suite.SMALL: "--peers --unaligned --tune",
}


@with_conversion
def bench(
    perm: Annotated[str | None, PERM] = None,
    shape: ShapeOption = None,
    dtype: Annotated[str | None, DTYPE] = None,
    cases: CasesOption = None,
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
    races = given({"--peers": peers, "--unaligned": unaligned, "--tune": tune})
    if load and (idle := races + given({"--threads": threads != 1, "--json": json})):
        raise ValueError(f"{idle[0]} has no use with --load, which times nothing")
    if seconds is not None and not tune:
        raise ValueError(f"--seconds {seconds:g} is for --tune, which is not given")
    tuning_seconds = checked_seconds(SECONDS if seconds is None else seconds, "--seconds") * tune
    if unaligned and (convert or suite is Suite.CONVERT):
        raise ValueError("--unaligned is for transposes with no conversion")
    if suite and (idle := [option for option in races if option in NOT_FOR.get(suite, "")]):
        raise ValueError(f"{idle[0]} is for transposes, and not for --suite {suite.value}")
    if suite and suite in UNSAVED and (json or plot):
        raise ValueError(
            f"--suite {suite.value} is only printed, so --json and --plot do not take it"
        )
    if suite and suite in ON_ONE_THREAD and threads != 1:
        raise ValueError(f"--suite {suite.value} races on one thread, and not on {threads}")

    if load:
        report = read_report(load)
        for saved in report.suites:
            print_suite(saved.title, saved.timings, saved.peers)
    else:
        suite = (Suite.CONVERT if convert else Suite.TRANSPOSE) if chosen else suite
        suites = [suite] if suite else [one for one in Suite if one is not Suite.WEIGHTS]
        report = _report(suites, chosen, threads, peers, unaligned or peers, tuning_seconds)
    if json:
        save_report(report, json)
    if plot:
        plot_report(report, plot)
    print_setting(report.setting)


def _check_outputs(json: Path | None, plot: Path | None, read: Path | None) -> None:
    paths = [path.resolve() for path in (json, plot, read) if path]
    for path, check in ((json, check_writable), (plot, check_plottable)):
        if path:
            if paths.count(path.resolve()) > 1:
                raise ValueError(f"{str(path)!r} is given twice, and would be overwritten")
            check(path)


def _report(
    suites: Sequence[Suite],
    cases: Sequence[Case],
    threads: int,
    peers: bool,
    unaligned: bool,
    tuning_seconds: float,
) -> Report:
    def timed(kind: str, note: str, cases: Sequence[Case], rivals: Sequence[Peer] = ()) -> Results:
        def timings() -> Iterator[Timing]:
            for done, case in enumerate(cases):
                with progress(case.name, done, len(cases)):
                    shifts = unaligned and kind == "Transposes"
                    timing = copy_race(case, threads, rivals, shifts, tuning_seconds).timed()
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
        able = [peer for peer in present if peer.has_blocks or peer.name == "numpy"]
        results.append(timed("Relayouts", mean, list(relayout_cases()), able))
    if Suite.CONVERT in suites:
        able = [peer for peer in present if peer.name in CONVERTING_PEERS]
        results.append(timed("Conversions", mean, cases or list(conversion_cases()), able))
    if Suite.WEIGHTS in suites:
        able = [peer for peer in present if peer.name in weights.SET_UPS]
        results.append(timed("Weights with block scales", mean, list(weight_cases()), able))
    if Suite.VIEWS in suites:
        title = f"Views with gaps, for {choose_target(None).name}. Bytes leave out the gaps."
        rivals = ["numpy", *["opencv"] * bool(versions.get("opencv"))]
        races = view_races(threads, "opencv" in rivals)
        results.append(print_suite(title, map(Race.timed, races), rivals))
    if Suite.STRIDES in suites:
        title = f"Exported C with run-time strides, for {choose_target(None).name}, on one thread."
        results.append(print_suite(title, map(Race.timed, stride_races()), ["plain_loop", "numpy"]))
    for share in (1, 24) if Suite.CHANNELS in suites else ():
        title = f"Channels and records, with new results: {1080 // share} rows of a 1080p frame."
        print_suite(title, map(Race.timed, channel_races(1 / share)), ["numpy", "opencv"])
    if Suite.ACCESS in suites:
        print_races(
            f"Access to float32 {SHAPE} at {COUNT:,} random indices, on one thread.", access_races()
        )
    if Suite.FIRST_CALL in suites:
        print_first_calls()
    if Suite.SMALL in suites:
        print_small_calls()
    return Report(current_setting(threads, versions), results)  # now that a compiler has worked


def _peer_versions() -> Iterator[tuple[str, str | None]]:
    for peer in PEERS:
        try:
            yield peer.name, peer.version()
        except ImportError as error:
            print(f"{peer.name} is absent ({error}): {peer.installer} {peer.packages}")
            yield peer.name, None
