import json
import os
import platform
import sys
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import codegen as cg
from codegen.bench import (
    access,
    channels,
    first_call,
    passes,
    small,
    strides,
    suites,
    views,
    weights,
)
from codegen.bench.cases import WORKLOADS, make_case, read_cases
from codegen.bench.copies import copy_job
from codegen.bench.harness import Job, Options, Writes, race, returns
from codegen.bench.peers import PEERS
from codegen.bench.peers.set_ups import RELAYOUTS, TRANSPOSES
from codegen.bench.results import Table
from codegen.bench.saved import read_report, report_as_json
from codegen.call import route
from codegen.cli.bench import SuiteName, bench

CASE = {"name": "caf\u00e9", "shape": [4, 6], "perm": [1, 0], "dtype": "uint8"}
ONE_CASE = {"perm": "1,0", "shape": "4,6", "dtype": "uint8"}

# As the first release wrote it. Never edit this: users keep such files.
VERSION_1 = """{
 "format_version": 1,
 "setting": {"date": "2026-01-02T03:04:05+00:00", "cpu": "Some CPU", "cores": 8,
  "os": "Linux 6.1 x86_64", "target": "avx2", "compiler": "gcc 12.2.0", "threads": 1,
  "versions": {"python": "3.11.7", "numpy": "2.4.6", "torch": null, "opencv": "5.1.0"}},
 "suites": [{"title": "Transposes", "peers": ["numpy", "onnxruntime", "xla", "xnnpack", "opencv"],
  "timings": [
   {"name": "won $1$", "nbytes": 1000000, "details": "uint8 (1000, 1000), perm (1, 0)", "seconds": {
    "specialised": 0.001, "unaligned": 0.002, "runtime_extents": 0.001, "generic": 0.009,
    "numpy": 0.009, "onnxruntime": 0.008, "xla": 0.9, "xnnpack": 0.01, "opencv": null,
    "copy": 0.0005}},
   {"name": "lost", "nbytes": 2000000, "details": "", "seconds": {
    "specialised": 0.004, "unaligned": 0.004, "runtime_extents": 0.004, "generic": 0.009,
    "numpy": 0.009, "onnxruntime": 0.008, "xla": 0.009, "xnnpack": null, "opencv": 0.002,
    "copy": 0.0005}}]}]
}"""


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "saved.json").write_text(VERSION_1)
    return tmp_path / "saved.json"


@pytest.mark.parametrize(("shape", "threads"), [((20, 30, 3), 1), ((1201, 1200, 3), 2)])
def test_a_benchmark_times_every_contender(shape, threads):
    result = cg.benchmark((2, 0, 1), "uint8", shape, threads=2)
    assert " ".join(result.seconds) == "stock specialised runtime_extents generic numpy copy"
    assert min(result.seconds.values()) > 0
    assert (result.threads, result.nbytes) == (threads, np.prod(shape))


def checked(job):
    """Check every contender without timing it. A rival's failure warns, which fails the test."""
    return race(job, 1, lambda call: 1.0)


def installed(*peers):
    return [peer for peer in peers if find_spec(PEERS[peer][0].split()[0])]


def test_the_channels_suite_checks_every_job():
    timings = list(map(checked, channels.jobs(11, Options())))
    assert [case.speed("stock", ["numpy"]) for case in timings] == [1] * 13


def test_the_access_suite_checks_every_job():
    timings = list(map(checked, access.jobs(Options(), 100)))
    assert {case.name for case in timings} >= {"offsets", "indices", "gather", "one item"}


def test_a_relayout_is_timed_against_a_copy_of_its_mean_bytes():
    timing = checked(copy_job(next(suites.relayouts()), RELAYOUTS, Options()))
    assert timing.nbytes == (3 + 16) * 224 * 224 * 4 // 2
    assert list(timing.seconds) == ["stock", "specialised", "numpy", "copy"]


def test_figures_follow_from_the_times():
    result = cg.Benchmark(
        (0,), np.dtype("u1"), (10**9,), 10**9, 1, {"specialised": 0.5, "copy": 0.4}
    )
    assert (result.gigabytes_per_second(), result.share_of_copy()) == (2, 0.8)


def test_a_wrong_result_of_ours_stops_the_run():
    out = np.zeros(3)
    with pytest.raises(RuntimeError, match="stock contender gave a wrong result for idle"):
        race(Job("idle", 1, {"stock": lambda: None}, {}, Writes(out.view, out.copy())))


@pytest.mark.parametrize(
    ("way", "message"),
    [
        (lambda: [1, 3], "wrong result"),
        (lambda: [[1, 2]], "wrong result"),
        (lambda: 1 / 0, "by zero"),
    ],
)
def test_a_failing_rival_is_reported_and_not_timed(way, message):
    job = Job("pair", 1, {"stock": lambda: [1, 2]}, {"faulty": [way]}, returns([1, 2]))
    with pytest.warns(RuntimeWarning, match=f"faulty failed on pair.*{message}"):
        assert checked(job).seconds == {"stock": 1, "faulty": None}


def test_a_case_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"\(10000000, 10000000\)"):
        cg.benchmark((1, 0), "uint8", (10**7, 10**7))


def test_the_built_in_workloads():
    assert len({case.name for case in read_cases(WORKLOADS)}) == 40


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cases_as_editors_save_them(encoding, tmp_path):
    text = json.dumps({"cases": [CASE]}, indent=1, ensure_ascii=False)
    (tmp_path / "cases.json").write_text(text, encoding, newline="\r\n")
    assert read_cases(tmp_path / "cases.json") == [make_case((1, 0), "u1", (4, 6), "caf\u00e9")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot be read as JSON"),
        ('{"cases": [1,]}', "line 1 column"),
        ('{"cases": []}', "lists no cases"),
        ('{"cases": [{"shape": [2], "shape": [3]}]}', "'shape' is given twice"),
        (json.dumps([CASE, {"shape": [2]}]), "case 2 has no 'perm'"),
        (json.dumps([CASE | {"perm": [1, 1]}]), r"case 1 \('caf\u00e9'\): perm \(1, 1\)"),
        (json.dumps([CASE | {"shape": [4, 0]}]), "nothing to time"),
        (json.dumps([CASE | {"shape": [4, None]}]), "leaves an extent to run time"),
    ],
)
def test_a_bad_file_names_the_cause(text, message, tmp_path):
    (tmp_path / "cases.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_cases(tmp_path / "cases.json")


def test_a_version_1_run_opens_and_sums_up(saved, capsys):
    bench(load=saved)
    printed = " ".join(capsys.readouterr().out.split())
    for expected in (
        "geometric mean 0.25 0.18",
        "cases taken 1 1 2",
        "np.empty, over specialised: geometric mean 0.71x, worst 0.50x (won $1$)",
        "best peer of each case: geometric mean 2.00x, worst 0.50x (lost)",
        "Cases lost: lost (0.50x opencv).",
        "Some CPU, 8 cores, one thread",
        "torch absent",
    ):
        assert expected in printed


def test_every_contender_fits_in_100_columns(saved, capsys):
    ours = '"tuned": 0.001, "tuned_unaligned": 0.001, "stock": 0.002, "generic": '
    theirs = '"torch": 12.5, "onednn": 0.01, "xla": '
    saved.write_text(VERSION_1.replace('"generic": ', ours).replace('"xla": ', theirs))
    assert set(PEERS) < set(read_report(saved).suites[0].contenders)
    bench(load=saved)
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 100
    assert printed.count("tuned empty") == printed.count("onednn") == 3


def test_a_race_is_saved_and_shown_again(tmp_path, monkeypatch, capsys):
    (tmp_path / "broken_peer.py").write_text("raise OSError('no libGL')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in PEERS.keys() - {"numpy"}:
        monkeypatch.delitem(PEERS, name)
    monkeypatch.setitem(PEERS, "rival", ("broken_peer", "pip install rival-cpu"))
    monkeypatch.setitem(PEERS, "picky", ("numpy", ""))
    monkeypatch.setitem(TRANSPOSES, "picky", lambda task: [])
    monkeypatch.setattr(platform, "node", lambda: "private-host")
    bench(**ONE_CASE, peers=True, json=tmp_path / "run.json")
    notice, tables = capsys.readouterr().out.split("\n", 1)
    assert notice == "rival is absent (no libGL): pip install rival-cpu"

    report = read_report(tmp_path / "run.json")
    seconds = report.suites[0].timings[0].seconds
    assert (
        " ".join(seconds) == "stock specialised unaligned runtime_extents generic numpy picky copy"
    )
    assert (seconds["picky"], report.setting.versions["rival"]) == (None, None)
    assert report.suites[0].peers == ["numpy", "picky"]
    assert "private-host" not in repr(report)
    assert "/" not in report.setting.compiler
    bench(load=tmp_path / "run.json")
    assert capsys.readouterr().out == tables


def test_unaligned_arrays_lie_16_bytes_into_a_page(monkeypatch):
    kernel = type(cg.transpose_kernel((1, 0), "u1"))
    bound, bind = [], kernel.bind
    monkeypatch.setattr(kernel, "bind", lambda *given: bound.append(given[1:3]) or bind(*given))
    copy_job(make_case((1, 0), "u1", (4, 6)), {}, Options(unaligned=True))
    assert {tuple(a.ctypes.data % 4096 for a in pair) for pair in bound} == {(0, 0), (16, 16)}


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fill_the_disk(_):
        raise OSError("no space")

    monkeypatch.setattr("codegen.system.sync", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        bench(**ONE_CASE, json=saved)
    assert [path.read_text() for path in saved.parent.iterdir()] == [VERSION_1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "format version 2, and this release"),
        ('"format_version"', '"cases"', "'format_version' is missing"),
        ('"cores": 8', '"cores": "8"', "'cores' is '8', which is no int"),
        ('"xla": 0.9', '"xla": 0', "gives 0 as the seconds of 'xla'"),
        ('"copy": 0.0005', '"copy": null', "gives None as the seconds of 'copy'"),
        ('"timings"', '"timings": [], "later"', "'timings' is empty"),
    ],
)
def test_a_bad_run_names_the_cause(old, new, message, saved):
    saved.write_text(VERSION_1.replace(old, new))
    with pytest.raises(ValueError, match=f"saved.json cannot be read.*{message}"):
        read_report(saved)


@pytest.mark.parametrize(("name", "inside"), [("a.svg", b">won $1$<"), ("a.PNG", b"\x89PNG")])
def test_a_saved_run_is_plotted(name, inside, saved):
    pytest.importorskip("matplotlib", reason="needs: pip install matplotlib")
    bench(load=saved, plot=saved.with_name(name))
    assert inside in saved.with_name(name).read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"json": Path("missing/run.json")}, "'missing/run.json' cannot be written"),
        ({"json": Path()}, "not a regular file"),
        ({"plot": Path("run.pdf")}, "'run.pdf' must end in .svg or .png"),
        ({"plot": Path("run.svg")}, "pip install matplotlib"),
        ({"cases": Path("a.json"), "json": Path("a.json")}, "'a.json' is given twice"),
        ({"load": Path("a.json"), "peers": True}, "--peers has no use with --load"),
        ({"load": Path("a.json"), "suite": SuiteName("relayout")}, "one or the other"),
        ({"suite": SuiteName("access"), "peers": True}, "access suite does not take --peers"),
        ({"suite": SuiteName("views"), "tune": True}, "not take --tune; it takes --threads"),
        ({"seconds": 3}, "--seconds 3 is for --tune"),
        ({"tune": True, "seconds": 0}, "--seconds 0 is not a positive"),
        ({"suite": SuiteName("small"), "json": Path("a.json")}, "does not take --json"),
        ({"suite": SuiteName("small"), "threads": 2}, "does not take --threads"),
        (ONE_CASE | {"cast": "float32", "unaligned": True}, "does not take --unaligned"),
    ],
)
def test_mistakes_are_reported_before_timing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.setattr(sys.modules[bench.__module__], "_run", None)
    with pytest.raises((ValueError, OSError), match=message):
        bench(**options)
    assert not list(tmp_path.iterdir())


def test_a_read_only_output_is_refused_before_timing(saved, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    monkeypatch.setattr(sys.modules[bench.__module__], "_run", None)
    with pytest.raises(ValueError, match=r"saved\.json' cannot be written: it is read-only"):
        bench(**ONE_CASE, json=saved)


@pytest.mark.parametrize(
    ("dtype", "convert"),
    [
        ("u1", cg.Normalize(*passes.IMAGENET, axis=2)),
        ("f4", cg.Cast("uint8")),  # numpy leaves this undefined for negative numbers.
        ("f4", cg.Cast("float8_e4m3fn")),
        ("f4", cg.Affine(50, 3, dtype="uint8", clip=(1, 99))),
        ("f4", cg.Quantize([0.1, 0.2, 0.3], 2, axis=2, rounding="away")),
        ("i1", cg.Dequantize(0.5, 3)),
        ("f8", cg.Accumulate(2, 0.5)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_other_libraries_convert_as_we_do(dtype, convert):
    case = make_case((2, 0, 1), dtype, (5, 7, 3), "", convert)
    case, peers = case._replace(flips_last_axis=dtype == "u1"), installed("torch", "opencv")
    seconds = checked(copy_job(case, passes.SET_UPS, Options(peers=peers))).seconds
    assert all(seconds[name] for name in ["numpy", *peers * (dtype == "u1")])


def test_a_first_call_race_sees_each_array_once_and_checks_it(monkeypatch):
    calls, seen = list(first_call.random_transposes(5, 100_000, 100_000)), []

    def transpose(a, perm, **options):
        seen.append(a.shape)
        return cg.transpose(a, perm, **options)

    monkeypatch.setattr(first_call, "transpose", transpose)
    assert len(first_call.time_each_once("shapes", calls).seconds) == 2
    assert seen == [a.shape for a, _ in calls]
    monkeypatch.setattr(first_call, "transpose", lambda a, *_, **__: a.copy())
    with pytest.raises(RuntimeError, match="wrong result"):
        first_call.time_each_once("shapes", calls)


def test_tuning_adds_columns_and_leaves_the_default_plans_alone(monkeypatch):
    kernel = type(cg.transpose_kernel((1, 0), "u1"))
    plans, bind = [], kernel.bind

    def noting(*given):
        plans.append("measured" in str((bound := bind(*given)).plan))
        return bound

    monkeypatch.setattr(kernel, "bind", noting)
    options = Options(unaligned=True, tuning_seconds=0.01)
    job = copy_job(make_case((1, 0), "u4", (6, 7)), {}, options)
    assert list(job.ours)[1:5] == ["specialised", "tuned", "unaligned", "tuned_unaligned"]
    assert plans[:4] == [False, True, False, True]
    # A search forgets all prepared calls, and the plain call must still not earn a kernel.
    assert [call.request for call in route._calls.values()] == [None]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("jobs", "count", "peers"),
    [
        (views.jobs, 11, ["opencv"]),
        (strides.jobs, 4, []),
        (
            suites.copies(lambda: weights.cases(256, 384), weights.SET_UPS),
            6,
            ["torch", "onnxruntime"],
        ),
    ],
    ids=["views", "strides", "weights"],
)
def test_every_contender_of_a_suite_is_right(jobs, count, peers):
    peers = installed(*peers)
    timings = list(map(checked, islice(jobs(Options(peers=peers)), count)))
    assert len(timings) == count
    assert all(case.seconds[name] for case in timings for name in ["numpy", "copy", *peers])


def scripted_race(ours, *copies):
    """Each contender returns the time of its next round, so that no clock is read."""
    rivals = {"copy": [iter(times).__next__ for times in copies]}
    job = Job("case", 1, {"specialised": iter(ours).__next__}, rivals, lambda call: True)
    return race(job, len(ours), lambda call: call())


def test_the_way_with_the_best_median_counts():
    timing = scripted_race([7, 8, 9], [1, 6, 6], [5, 4, 9], [7, 7, 7])
    assert timing.seconds == {"specialised": 8, "copy": 5}


@pytest.mark.parametrize(
    ("ours", "copy", "warning"),
    [
        ([1, 1.1, 1.2, 1, 1], [1] * 5, None),
        ([1, 1, 9, 1, 1], [1] * 5, None),
        ([5, 5, 1, 5, 5], [1] * 5, "'specialised' differ 5.0x"),
        ([1] * 5, [1, 2, 1, 3, 1], "'copy limit' differ 2.0x"),
        ([1, 4], [1, 1], "'specialised' differ 4.0x"),
        ([1], [2], None),
    ],
)
def test_rounds_that_disagree_widely_get_a_warning_that_is_saved(
    ours, copy, warning, saved, capsys
):
    table = Table("Transposes", [scripted_race(ours, copy)], [])
    saved.write_bytes(report_as_json(replace(read_report(saved), suites=[table])))
    bench(load=saved)
    printed = capsys.readouterr().out
    assert f"Warning: the rounds of {warning}" in printed if warning else "Warning" not in printed


def test_first_calls_are_the_median_of_their_processes(monkeypatch):
    runs = iter([first_call.Pass("job", 1, [ours, 9, 2])] for ours in (1, 3, 3))
    monkeypatch.setattr(first_call, "in_new_process", lambda _: next(runs))
    (timing,) = first_call.over_processes(None)
    assert timing.seconds == {"stock": 3, "numpy": 2}
    assert "'plain call' differ 3.0x" in timing.details


def test_the_small_suite_leaves_out_absent_tools(monkeypatch, capsys):
    monkeypatch.setattr(small, "find_spec", lambda name: False)
    monkeypatch.setattr(small, "in_new_process", lambda generator, **_: generator())
    for name, value in {"WARMING_SECONDS": 0, "ROUNDS": 1, "REPEATS": 2, "SHAPES": 50}.items():
        monkeypatch.setattr(small, name, value)
    bench(suite=SuiteName("small"))
    printed = capsys.readouterr().out
    assert printed.count("\nover numpy ") == 6 + 6 + 1
    assert "over torch" not in printed
    assert "after 5 calls" in printed


def test_the_small_suites_rows_for_other_tools_are_right():
    timings = [checked(job) for job in small.jobs() if "numpy" not in job.rivals]
    assert len(timings) == bool(find_spec("einops")) + 2 * bool(find_spec("torch"))


def test_the_small_suites_new_shapes_never_repeat():
    shapes = small.distinct_shapes()
    assert len(np.unique(shapes, axis=0)) == 100_000
    assert 2500 < shapes.prod(axis=1).mean() < 3500


def test_a_new_process_has_its_settings_and_an_empty_cache():
    mode, cache = first_call.in_new_process(settings, CODEGEN_COMPILE="wait")
    assert mode == "wait"
    assert cache != os.environ["CODEGEN_CACHE_DIR"]


def settings():
    return os.environ["CODEGEN_COMPILE"], os.environ["CODEGEN_CACHE_DIR"]
