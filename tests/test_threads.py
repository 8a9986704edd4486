import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import codegen as cg
from codegen.call.threads import default_threads, run_together, thread_count
from tests.arrays import assert_same, random_array
from tests.processes import output_of


def test_shares_run_at_once():
    meeting, met = threading.Barrier(3, timeout=60), []
    run_together([lambda: met.append(meeting.wait())] * 3)
    assert sorted(met) == [0, 1, 2]


def test_only_large_arrays_get_threads():
    assert [thread_count(8, nbytes) for nbytes in (0, 10**6, 5 * 10**6, 10**9)] == [1, 1, 2, 8]


def test_the_default_count_follows_the_settings(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert default_threads() == 5
    monkeypatch.setenv("CODEGEN_NUM_THREADS", " 3 ")
    assert default_threads() == 3
    monkeypatch.setenv("CODEGEN_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="'many'"):
        default_threads()


def test_python_threads_share_a_kernel():
    kernel = cg.transpose_kernel((1, 0), "float32")
    arrays = [random_array((1100 + extra, 1000), "float32") for extra in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for a, result in zip(arrays, pool.map(lambda a: kernel(a, threads=2), arrays)):
            assert_same(result, a.T)


def test_threads_work_after_fork_and_at_exit():
    script = """
import atexit, os, numpy as np, codegen as cg
a = np.arange(2_000_000, dtype="float32").reshape(1000, -1)
def check():
    print((cg.transpose(a, threads=2) == a.T).all(), flush=True)
check()
if os.fork() == 0:
    check()
    os._exit(0)
os.wait()
atexit.register(check)
"""
    assert output_of(script).split() == ["True"] * 3
