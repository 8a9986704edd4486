import sys
from importlib.util import find_spec
from itertools import permutations

import numpy as np
import pytest

from codegen.bench import harness, peers
from codegen.bench.harness import random_bytes
from codegen.bench.job import Form, Job, SetUp, as_bytes
from codegen.bench.peers import PEERS, Peer
from codegen.bench.peers.pages import HUGE_FROM, renew_in_huge_pages
from tests.support.processes import run_python

# shape, perm, dtype, and the peers that cannot take it
CASES = [
    ((37, 150), (1, 0), "f4", ""),
    ((5, 7, 3), (2, 0, 1), "u1", ""),
    ((3, 5, 7), (1, 2, 0), "f2", ""),
    ((5, 7, 3), (1, 0, 2), "u1", ""),
    ((3, 1, 4, 5), (0, 3, 1, 2), ">i8", ""),
    ((2, 3, 2), (0, 2, 1), "c16", ""),
    ((3, 4), (1, 0), "u1,f4", "opencv"),
    ((4, 1, 6), (1, 0, 2), "M8[s]", "opencv"),
    ((), (), "?", "opencv"),
    ((2, 3, 4), (2, 1, 0), "i2", "opencv"),
    ((2,) * 9, (8, 0, 1, 2, 3, 4, 5, 6, 7), "c8", ""),
    ((2,) * 7, (6, 5, 4, 3, 2, 1, 0), "f4", "opencv xnnpack"),
]


def job_and_result(shape, perm, dtype, threads=1):
    nbytes = np.empty(shape, dtype).nbytes
    src = np.ndarray(shape, dtype, random_bytes(nbytes))
    dst = np.ndarray(src.transpose(perm).shape, dtype, random_bytes(nbytes))
    return Job(src, perm, dst, threads), as_bytes(src.transpose(perm).copy())


def has_onednn():
    return run_python("-c", "import codegen.bench.peers.onednn").returncode == 0


def check_every_set_up(name):
    (peer,) = (peer for peer in PEERS if peer.name == name)
    assert peer.version()
    for threads, cases in [(1, CASES), (2, CASES[:5])]:
        for *case, refused_by in cases:
            job, expected = job_and_result(*case, threads)
            source, set_ups = job.src.tobytes(), list(peer.set_ups(job))
            assert bool(set_ups) == (name not in refused_by.split()), case
            for set_up in set_ups:
                address = set_up.output().ctypes.data
                peer.check(set_up, expected)
                peer.check(set_up, expected)
                assert set_up.output().ctypes.data == address, "a call allocated its output"
            assert job.src.tobytes() == source


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.name)
def test_every_set_up_writes_the_result_in_place(peer):
    if not (has_onednn() if peer.has_blocks else all(map(find_spec, peer.modules.split()))):
        pytest.skip(f"needs: {peer.installer} {peer.packages}")
    # In a process of its own, since peers start threads and change their global settings.
    code = f"import tests.bench.test_peers as t; t.check_every_set_up({peer.name!r})"
    done = run_python("-W", "error::RuntimeWarning", "-W", "error::UserWarning", "-c", code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("shape", "perm", "dtype", "merged"),
    [
        ((1, 8, 9, 3), (0, 3, 1, 2), "u1", Form((72, 3), (1, 0), 1)),
        ((8, 9, 3), (1, 0, 2), "f4", Form((8, 9), (1, 0), 12)),
        ((8, 1, 3), (1, 0, 2), "i2", Form((), (), 48)),
    ],
)
def test_axes_merge(shape, perm, dtype, merged):
    assert job_and_result(shape, perm, dtype)[0].merged() == merged


@pytest.mark.parametrize("dtype", ["u1", "V3", "f8"])
def test_every_form_is_the_same_transpose(dtype):
    for perm in permutations(range(4)):
        job, expected = job_and_result((2, 1, 3, 4), perm, dtype)
        forms = list(job.forms("u1 u4"))
        assert {form.src.transpose(form.perm).tobytes() for form in forms} == {expected.tobytes()}


def test_the_fastest_set_up_is_chosen(monkeypatch):
    job, expected = job_and_result((4, 6), (1, 0), "u1")
    runs = [lambda: np.copyto(job.dst, job.src.T) for _ in range(3)]
    monkeypatch.setattr(peers, "least_seconds", dict(zip(runs, [2, 1, 3])).get)
    assert (
        Peer("p", lambda job: map(job.done_by, runs), "", "").best_set_up(job, expected) is runs[1]
    )


@pytest.mark.parametrize(
    ("set_ups", "message"),
    [
        (lambda job: [job.done_by(lambda: None)], "wrong result"),
        (lambda job: [SetUp(lambda: None, lambda: job.src)], "wrong result"),  # an alias
        (lambda job: [1 / 0], "division by zero"),
    ],
)
def test_a_failing_peer_is_reported_and_not_timed(set_ups, message):
    job, expected = job_and_result((4, 6), (0, 1), "u1")
    with pytest.warns(RuntimeWarning, match=rf"faulty failed on uint8 \(4, 6\).*{message}"):
        assert Peer("faulty", set_ups, "", "").best_set_up(job, expected) is None


def test_a_peer_that_does_not_load_is_absent(tmp_path, monkeypatch):
    (tmp_path / "broken_peer.py").write_text("raise OSError('no libGL')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(ImportError, match="no libGL"):
        Peer("broken", None, "broken_peer", "").version()


def test_each_turn_waits_for_spinning_threads(monkeypatch):
    readings, naps = iter([0, 1, 1, 2, 2, 2]), []  # busy, busy, idle
    monkeypatch.setattr(harness, "process_time", readings.__next__)
    monkeypatch.setattr(harness, "sleep", naps.append)
    harness.Race(
        "", 1, {"only": int}, rounds=[1], before_turn=harness.wait_for_idle_threads
    ).timed()
    assert len(naps) == 3


def test_renewing_pages_spares_the_neighbours():
    memory = np.ones(HUGE_FROM + 200, np.uint8)
    renew_in_huge_pages(memory[100:-100])
    assert memory[:100].all()
    assert memory[-100:].all()


@pytest.mark.slow
def test_onednn_pads_and_drops_blocks_as_we_do():
    if not has_onednn():
        pytest.skip("needs: conda install -c conda-forge onednn")
    code = """
from codegen.bench.copies import copy_race
from codegen.bench.peers import PEERS
from codegen.bench.suites import relayout_cases
for case in list(relayout_cases())[-6:-2]:
    assert copy_race(case, 1, PEERS[-1:]).contenders["onednn"]
"""
    done = run_python("-W", "error", "-c", code)
    assert done.returncode == 0, done.stderr
