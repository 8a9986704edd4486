import json
import os
import platform
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import codegen as cg
from codegen.bench import copies, first_call, harness, small, strides, views, weights
from codegen.bench.cases import WORKLOADS, make_case, read_cases
from codegen.bench.channels import channel_races
from codegen.bench.peers import PEERS, Peer
from codegen.bench.results import Results, Timing
from codegen.bench.saved import read_report, save_report
from codegen.bench.suites import relayout_cases, weight_cases
from codegen.cli.bench import Suite, bench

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


def test_the_channels_suite_checks_and_times_every_job():
    timings = [replace(race, rounds=range(1)).timed() for race in channel_races(1 / 100)]
    assert len(timings) == 13
    assert all(case.speed("stock", ["numpy"]) > 0 for case in timings)


def test_a_relayout_is_timed_against_a_copy_of_its_mean_bytes():
    timing = copies.copy_race(next(relayout_cases()), threads=1).timed()
    assert timing.nbytes == (3 + 16) * 224 * 224 * 4 // 2
    assert list(timing.seconds) == ["stock", "specialised", "numpy", "copy"]


def test_figures_follow_from_the_times():
    result = cg.Benchmark(
        (0,), np.dtype("u1"), (10**9,), 10**9, 1, {"specialised": 0.5, "copy": 0.4}
    )
    assert (result.gigabytes_per_second(), result.share_of_copy()) == (2, 0.8)


def test_a_wrong_contender_is_not_timed(monkeypatch):
    monkeypatch.setattr(copies, "_transposing", lambda *_: [("idle", lambda: None)])
    with pytest.raises(RuntimeError, match="idle contender gave a wrong result"):
        cg.benchmark((1, 0), "uint8", (4, 6))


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
        "cases taken 2 2 2 2 2 2 2 1 1 2",
        "page-aligned: geometric mean 0.71x, worst 0.50x (won $1$)",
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
    assert {peer.name for peer in PEERS} < set(read_report(saved).suites[0].contenders)
    bench(load=saved)
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 100
    assert printed.count("tuned empty") == printed.count("onednn") == 3


def test_a_race_is_saved_and_shown_again(tmp_path, monkeypatch, capsys):
    absent = Peer("rival", None, "no_such_module", "rival-cpu")
    unable = Peer("picky", lambda job: [], "numpy", "")
    monkeypatch.setattr(sys.modules[bench.__module__], "PEERS", (PEERS[0], absent, unable))
    monkeypatch.setattr(platform, "node", lambda: "private-host")
    bench(**ONE_CASE, peers=True, json=tmp_path / "run.json")
    notice, tables = capsys.readouterr().out.split("\n", 1)
    assert notice.startswith("rival is absent")
    assert notice.endswith("pip install rival-cpu")

    report = read_report(tmp_path / "run.json")
    seconds = report.suites[0].timings[0].seconds
    assert (
        " ".join(seconds) == "stock specialised unaligned runtime_extents generic numpy picky copy"
    )
    assert (seconds["picky"], report.setting.versions["rival"]) == (None, None)
    assert "private-host" not in repr(report)
    assert "/" not in report.setting.compiler
    bench(load=tmp_path / "run.json")
    assert capsys.readouterr().out == tables


def test_unaligned_arrays_lie_16_bytes_into_a_page(monkeypatch):
    kernel = type(cg.transpose_kernel((1, 0), "u1"))
    bound, bind = [], kernel.bind
    monkeypatch.setattr(kernel, "bind", lambda *given: bound.append(given[1:3]) or bind(*given))
    copies.copy_race(make_case((1, 0), "u1", (4, 6)), 1, [], unaligned=True)
    assert {tuple(a.ctypes.data % 4096 for a in pair) for pair in bound} == {(0, 0), (16, 16)}


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fill_the_disk(_):
        raise OSError("no space")

    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        save_report(read_report(saved), saved)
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
        ({"load": Path("a.json"), "suite": Suite.RELAYOUT}, "one or the other"),
        ({"suite": Suite.ACCESS, "peers": True}, "--peers is for transposes"),
        ({"suite": Suite.VIEWS, "tune": True}, "--tune is for transposes"),
        ({"seconds": 3}, "--seconds 3 is for --tune"),
        ({"tune": True, "seconds": 0}, "--seconds 0 is not a positive"),
        ({"suite": Suite.ACCESS, "json": Path("a.json")}, "only printed"),
        ({"suite": Suite.SMALL, "json": Path("a.json")}, "only printed"),
        ({"suite": Suite.SMALL, "threads": 2}, "on one thread"),
    ],
)
def test_mistakes_are_reported_before_timing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.setattr(sys.modules[bench.__module__], "_report", None)
    with pytest.raises((ValueError, OSError), match=message):
        bench(**options)
    assert not list(tmp_path.iterdir())


def test_a_cast_to_an_unsigned_type_is_timed_on_values_that_numpy_defines():
    case = replace(make_case((1, 0), "float32", (40, 50)), convert=cg.Cast("uint8"))
    assert copies.copy_race(case, 1).timed().seconds["numpy"] > 0


def test_a_first_call_race_sees_each_array_once_and_checks_it(monkeypatch):
    calls, seen = list(first_call.random_calls(5, 100_000, 100_000)), []

    def transpose(a, perm, **options):
        seen.append(a.shape)
        return cg.transpose(a, perm, **options)

    monkeypatch.setattr(first_call, "transpose", transpose)
    assert set(first_call.race_each_once("shapes", calls).timed().seconds) == {"ours", "numpy"}
    assert seen == [a.shape for a, _ in calls]
    monkeypatch.setattr(first_call, "transpose", lambda a, *_, **__: a.copy())
    with pytest.raises(RuntimeError, match="wrong result"):
        first_call.race_each_once("shapes", calls).timed()


def test_tuning_adds_columns_and_leaves_the_default_plans_alone(monkeypatch):
    kernel = type(cg.transpose_kernel((1, 0), "u1"))
    plans, bind = [], kernel.bind

    def noting(*given):
        plans.append("measured" in str((bound := bind(*given)).plan))
        return bound

    monkeypatch.setattr(kernel, "bind", noting)
    race = copies.copy_race(make_case((1, 0), "u4", (6, 7)), 1, [], True, tuning_seconds=0.01)
    assert list(race.contenders)[1:5] == ["specialised", "tuned", "unaligned", "tuned_unaligned"]
    assert plans[:4] == [False, True, False, True]


@pytest.mark.slow
def test_every_view_is_checked_and_raced():
    has_opencv = bool(find_spec("cv2"))
    races = list(views.view_races(1, has_opencv))
    assert [len(race.contenders) for race in races] == [3 + has_opencv] * len(views.VIEWS)


@pytest.mark.slow
def test_exported_c_is_checked_and_raced_with_a_plain_loop():
    names = [list(race.contenders) for race in strides.stride_races()]
    assert names == [["specialised", "plain_loop", "numpy"]] * 4


@pytest.mark.slow
@pytest.mark.parametrize("number", range(6))
def test_each_peer_converts_weights_rightly(number):
    case = list(weight_cases(256, 384))[number]
    peers = [peer for peer in PEERS if peer.name in weights.SET_UPS and find_spec(peer.name)]
    contenders = copies.copy_race(case, 1, peers).contenders
    assert all(contenders[peer.name] for peer in peers)


def scripted_race(monkeypatch, ours, copy, **options):
    """Each contender gives the time of its next round, so that no clock is read."""
    monkeypatch.setattr(harness, "warm_turn", lambda contender: contender())
    contenders, limits = {"specialised": iter(ours).__next__}, [iter(copy).__next__]
    return harness.Race("case", 1, contenders, lambda: "u1", limits, range(len(ours)), **options)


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
    ours, copy, warning, saved, monkeypatch, capsys
):
    suite = Results("Transposes", [scripted_race(monkeypatch, ours, copy).timed()])
    save_report(replace(read_report(saved), suites=[suite]), saved)
    bench(load=saved)
    printed = capsys.readouterr().out
    assert f"Warning: the rounds of {warning}" in printed if warning else "Warning" not in printed


def test_rounds_of_different_work_may_differ_but_not_their_processes(monkeypatch):
    assert scripted_race(monkeypatch, [1, 5, 9], [1, 5, 9], average=sum).timed().details == "u1"
    runs = [Timing("job", 1, {"numpy": 1, "ours": seconds}) for seconds in (1, 3, 3)]
    assert "'ours' differ 3.0x" in first_call._median(runs).details


def test_the_small_suite_checks_each_call_and_leaves_out_absent_tools(monkeypatch, capsys):
    monkeypatch.setattr(small, "find_spec", lambda name: name != "torch")
    monkeypatch.setattr(small, "in_new_process", lambda function, **_: function())
    for name, value in {"WARMING_SECONDS": 0, "ROUNDS": 1, "REPEATS": 2, "SHAPES": 50}.items():
        monkeypatch.setattr(small, name, value)
    bench(suite=Suite.SMALL)
    printed = capsys.readouterr().out
    assert printed.count("  first 2 ") == printed.count("  warm ") == 7
    assert "torch is absent" in printed
    assert "over torch" not in printed
    assert "after 5 calls" in printed
    monkeypatch.setattr(cg, "relayout", lambda a, *_: a)
    with pytest.raises(RuntimeError, match="relayout contender gave a wrong result"):
        bench(suite=Suite.SMALL)


def test_the_small_suites_tensor_rows_are_right():
    pytest.importorskip("torch")
    races = [row.race(is_cold=True) for row in small.rows() if row.tool == "torch"]
    assert len(races) == 2


def test_the_small_suites_new_shapes_never_repeat():
    shapes = small.distinct_shapes()
    assert len(np.unique(shapes, axis=0)) == 100_000
    assert 2500 < shapes.prod(axis=1).mean() < 3500


def test_a_new_process_has_its_settings_and_an_empty_cache():
    assert first_call.in_new_process(os.getenv, "CODEGEN_COMPILE", CODEGEN_COMPILE="wait") == "wait"
    cache = first_call.in_new_process(os.getenv, "CODEGEN_CACHE_DIR")
    assert cache not in (None, os.environ["CODEGEN_CACHE_DIR"])
