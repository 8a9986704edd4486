import json

import numpy as np
import pytest

import codegen as cg
from codegen.bench import transposes
from codegen.bench.cases import WORKLOADS, make_case, read_cases
from codegen.bench.relayouts import measure_relayout, relayout_cases

CASE = {"name": "caf\u00e9", "shape": [4, 6], "perm": [1, 0], "dtype": "uint8"}


@pytest.mark.parametrize(("shape", "threads"), [((20, 30, 3), 1), ((1201, 1200, 3), 2)])
def test_a_benchmark_times_every_contender(shape, threads):
    result = cg.benchmark((2, 0, 1), "uint8", shape, threads=2)
    assert list(result.seconds) == ["specialised", "runtime_extents", "generic", "numpy", "copy"]
    assert min(result.seconds.values()) > 0
    assert (result.threads, result.nbytes) == (threads, np.prod(shape))


def test_a_relayout_is_timed_against_a_copy_of_its_mean_bytes():
    case = relayout_cases()[0]
    assert case.nbytes == (3 + 16) * 224 * 224 * 4 // 2
    assert list(measure_relayout(case, threads=1)) == ["specialised", "numpy", "copy"]


def test_figures_follow_from_the_times():
    result = cg.Benchmark(
        (0,), np.dtype("u1"), (10**9,), 10**9, 1, {"specialised": 0.5, "copy": 0.4}
    )
    assert (result.gigabytes_per_second(), result.share_of_copy()) == (2, 0.8)


def test_a_wrong_contender_is_not_timed(monkeypatch):
    monkeypatch.setattr(transposes, "_contenders", lambda *_: {"idle": lambda: None})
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
        (json.dumps([CASE | {"shape": [4, None]}]), "leaves an extent open"),
    ],
)
def test_a_bad_file_names_the_cause(text, message, tmp_path):
    (tmp_path / "cases.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_cases(tmp_path / "cases.json")
