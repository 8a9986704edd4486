"""`Kernel.tune`, and what is remembered. The clock is rigged so that another plan always wins."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import codegen as cg
from codegen.build import records
from codegen.build.cpu import host_cpu
from codegen.build.host import host_target, remember_machine
from codegen.call import route, specialised, tuning
from codegen.call.specialised import Program
from codegen.targets import INTEL_SERVER, MIB
from codegen.tune import search
from tests.support.arrays import assert_same, random_array
from tests.support.processes import output_of, run_python

SHAPE = 96, 200


@pytest.fixture(autouse=True)
def challengers_win(monkeypatch):
    monkeypatch.setattr(search, "gains", lambda kernels, _: [1] + [2] * (len(kernels) - 1))


@pytest.fixture
def own_records(monkeypatch, tmp_path):
    monkeypatch.setattr(records, "_folders", lambda *_: [tmp_path / "records"])
    return tmp_path / "records"


def tune(kernel, *arrays):
    return kernel.tune(*arrays, seconds=0.01, threads=1)


def is_measured(kernel):
    return "measured on this machine" in str(kernel.plan)


def test_the_winner_shows_everywhere_and_is_remembered(own_records, tmp_path, monkeypatch):
    def kernel(**options):
        return cg.transpose_kernel((1, 0), "u4", SHAPE, **options)

    a, name = random_array(SHAPE, "u4"), host_target().name
    before, named = kernel(), kernel(target=name).source
    estimated = before.source
    tuned = tune(before, a)
    assert_same(tuned(a), a.T)
    assert (is_measured(before), is_measured(tuned)) == (False, True)
    assert before.source == estimated != tuned.source == tuned.emit()
    exported = [k.export(tmp_path / str(n), "t") for n, k in enumerate((before, tuned))]
    assert exported[0][0].read_text() != exported[1][0].read_text()

    assert kernel().source == pickle.loads(pickle.dumps(tuned)).source == tuned.source
    assert pickle.dumps(tuned) == pickle.dumps(before)
    assert kernel(target=name).source == named

    ran, prepare = [], Program.prepare
    monkeypatch.setattr(Program, "prepare", lambda *given: ran.append(given[0]) or prepare(*given))
    monkeypatch.setattr(route, "COUNTED_SECONDS", 0)
    monkeypatch.setattr(specialised, "FIRST_LOOK_SECONDS", 0)
    for _ in range(4):  # The same copy, by another name, rank and dtype.
        assert_same(cg.ascontiguousarray(a.view("i4").T[None]), a.view("i4").T[None])
    assert ran[-1].measured == tuned._program.measured


def test_neither_array_is_touched_and_other_shapes_stay_right(own_records):
    a = np.broadcast_to(random_array((96, 210), "u2"), (96, 210))[::-1, 5:205]
    memory = np.full(96 * 200 + 8, 7, "u2")
    out = memory[8:].reshape(200, 96)
    tuned = tune(cg.transpose_kernel((1, 0), "u2", target="portable"), a, out)
    assert (memory == 7).all()
    assert is_measured(tuned.bind(a, out))
    for view in a, a[:90, :150], a[:3], a[:, :1], a[:0]:
        assert_same(tuned(view), view.T)


@pytest.mark.slow
def test_a_relayout_that_converts(own_records):
    shape, convert = (2, 19, 9, 30), cg.Quantize(np.linspace(0.1, 1, 19), 3, axis=1)
    source = cg.Layout(shape, "f4", axes="NCHW")
    kernel = cg.relayout_kernel(
        source, cg.Layout(shape, "i1", axes="NCHW", order="NCHW16c"), convert=convert
    )
    a = np.random.default_rng(0).standard_normal(shape, "f4")
    estimated, tuned = kernel.source, tune(kernel, a)
    assert kernel.source == estimated != tuned.source
    assert (is_measured(kernel), is_measured(tuned)) == (False, True)
    assert_same(tuned(a), kernel(a))


def test_a_plan_that_gives_wrong_bytes_is_left_out(own_records, monkeypatch, caplog):
    compiled = tuning.Trials._compiled
    monkeypatch.setattr(  # `int` stands for a kernel that writes nothing.
        tuning.Trials, "_compiled", lambda self, tried: int if tried else compiled(self, tried)
    )
    kernel = cg.transpose_kernel((1, 0), "u4", SHAPE)
    assert tune(kernel, np.empty(SHAPE, "u4")).source == kernel.source
    assert "gave wrong bytes" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"seconds": 0}, ValueError, "seconds 0 is not a positive"),
        ({"seconds": float("nan")}, ValueError, "nan"),
        ({"seconds": "10"}, TypeError, "'10' is not a number"),
        ({"threads": 0}, ValueError, "threads"),
        ({"out": np.empty((2, 2), "u4")}, ValueError, r"\(2, 2\)"),
    ],
)
def test_mistakes_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        cg.transpose_kernel((1, 0), "u4").tune(np.empty(SHAPE, "u4"), **arguments)


def test_a_damaged_or_foreign_record_reads_as_absent(own_records, monkeypatch):
    records.write_record("mine", [1, 2])
    (path,) = own_records.glob("*.record")
    whole = path.read_bytes()
    records.write_record("other", [3, 4])
    (other,) = set(own_records.glob("*.record")) - {path}
    for damaged in b"", whole[:-1], whole.replace(b"[1", b"[7"), b"\xff" * 99, other.read_bytes():
        path.write_bytes(damaged)
        assert records.read_record("mine") is None
    path.write_bytes(whole)
    assert records.read_record("mine") == [1, 2]
    monkeypatch.setattr(records, "host_cpu", lambda: host_cpu()._replace(model="another"))
    assert records.read_record("mine") is None


def test_records_that_are_written_together_all_stay(own_records):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: records.write_record(n % 10, [n % 10]), range(40)))
    assert list(map(records.read_record, range(10))) == [[n] for n in range(10)]


def test_fitted_parameters_reach_plans_and_stock_kernels_but_no_named_target(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "cache"))
    remember_machine(replace(INTEL_SERVER, shared_cache=2 * MIB))
    code = """
import codegen as cg
from codegen.call.stock import stock
for target in None, "avx2":
    print("past the cache" in cg.transpose_kernel((1, 0), "f4", (600, 600), target=target).source)
print(stock().machine.past_cache_from)
"""
    bypasses = host_target().instructions.has_nontemporal_stores
    assert output_of(code).split() == [str(bypasses), "False", str(MIB)]


@pytest.mark.slow
def test_the_command_line_tunes_a_case_and_fits_the_machine(tmp_path):
    def run(line):
        return run_python("-m", "codegen", *line.split(), CODEGEN_CACHE_DIR=tmp_path / "cache")

    case = "--perm 1,0 --shape 300,200 --dtype uint8"
    tuned = run(f"tune {case} --seconds 1")
    assert "plans tried" in tuned.stderr
    assert "measured on this machine" in run(f"explain {case}").stdout
    assert "shared cache" in run("tune --seconds 0.1").stdout
    assert len(list(tmp_path.glob("cache/*.record"))) == 2
    for line, message in [("--threads 2", "needs --cases"), (f"{case} --seconds -1", "positive")]:
        assert message in run(f"tune {line}").stderr
