from importlib.util import find_spec
from itertools import permutations

import numpy as np
import pytest

from codegen.bench import harness
from codegen.bench.harness import WithCheck, Writes, as_bytes, random_bytes
from codegen.bench.peers import PEERS, find_version
from codegen.bench.peers.set_ups import HUGE_PAGES_FROM, TRANSPOSES, renew_in_huge_pages
from codegen.bench.peers.task import Form, Task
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


def task_for(shape, perm, dtype, threads=1):
    nbytes = np.empty(shape, dtype).nbytes
    src = np.ndarray(shape, dtype, random_bytes(nbytes))
    dst = np.ndarray(src.transpose(perm).shape, dtype, random_bytes(nbytes))
    check = Writes(dst.view, as_bytes(src.transpose(perm).copy()))
    return Task(src, perm, dst, threads, check, None, None, None)


def has_onednn():
    return run_python("-c", "import codegen.bench.peers.onednn").returncode == 0


def check_every_way(name):
    assert find_version(name)
    for threads, cases in [(1, CASES), (2, [*CASES[:5], ((2, 1030, 1030), (0, 2, 1), "f2", "")])]:
        for *case, refused_by in cases:
            task = task_for(*case, threads)
            source, ways = task.src.tobytes(), list(TRANSPOSES[name](task))
            assert bool(ways) == (name not in refused_by.split()), case
            for way in ways:
                call, check = way if isinstance(way, WithCheck) else (way, task.check)
                address = check.output().ctypes.data
                assert [check(call), check(call)] == [True, True], case
                assert check.output().ctypes.data == address, "a call allocated its output"
            assert task.src.tobytes() == source


@pytest.mark.parametrize("peer", PEERS)
def test_every_way_writes_the_result_in_place(peer):
    modules, command = PEERS[peer]
    if not (has_onednn() if peer == "onednn" else all(map(find_spec, modules.split()))):
        pytest.skip(f"needs: {command}")
    # In a process of its own, since peers start threads and change their global settings.
    code = f"import tests.bench.test_peers as t; t.check_every_way({peer!r})"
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
    assert task_for(shape, perm, dtype).merged() == merged


@pytest.mark.parametrize("dtype", ["u1", "V3", "f8"])
def test_every_form_is_the_same_transpose(dtype):
    for perm in permutations(range(4)):
        task = task_for((2, 1, 3, 4), perm, dtype)
        results = {form.src.transpose(form.perm).tobytes() for form in task.forms("u1 u4")}
        assert results == {task.check.expected.tobytes()}


def test_each_turn_waits_for_spinning_threads(monkeypatch):
    readings, naps = iter([0, 1, 1, 2, 2, 2]), []  # busy, busy, idle
    monkeypatch.setattr(harness, "process_time", readings.__next__)
    monkeypatch.setattr(harness, "sleep", naps.append)
    harness.turn_after_idling(int)
    assert len(naps) == 3


def test_renewing_pages_spares_the_neighbours():
    memory = np.ones(HUGE_PAGES_FROM + 200, np.uint8)
    renew_in_huge_pages(memory[100:-100])
    assert memory[:100].all()
    assert memory[-100:].all()


@pytest.mark.slow
def test_onednn_pads_and_drops_blocks_as_we_do():
    if not has_onednn():
        pytest.skip("needs: conda install -c conda-forge onednn")
    code = """
from itertools import islice
from codegen.bench import harness, suites
(jobs,) = suites.SUITES["relayout"].tables.values()
for job in islice(jobs(harness.Options(peers=["onednn"])), 4):
    assert harness.race(job, 1).seconds["onednn"]
"""
    done = run_python("-W", "error", "-c", code)
    assert done.returncode == 0, done.stderr
