"""Large results reuse the memory of freed ones, and never that of one in use."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import codegen as cg
from codegen.call import results
from codegen.targets import KIB, MIB

MADV_PAGEOUT = 21


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(results, "_pool", results._Pool())


def filled(value, megabytes=8):
    return cg.transpose(np.broadcast_to(np.uint8(value), (MIB, megabytes)))


def test_a_freed_result_serves_the_next():
    address = filled(1).ctypes.data
    result = filled(2, 7)
    assert (result.ctypes.data, result.min(), result.max()) == (address, 2, 2)


@pytest.mark.parametrize("hold", [lambda a: a[5:, ::2], memoryview, np.from_dlpack])
def test_whatever_shares_a_result_keeps_its_memory(hold):
    held = hold(filled(1))
    assert (filled(2) == 2).all()
    assert (np.asarray(held) == 1).all()


def resident():
    """The bytes that this process holds, and those of them that the system may take."""
    path = Path("/proc/self/smaps_rollup")
    if not path.exists():
        pytest.skip("this reads Linux's /proc")
    fields = dict(line.split()[:2] for line in path.read_text().splitlines())
    return np.array([int(fields[name]) * KIB for name in ("Rss:", "LazyFree:")])


def test_idle_memory_is_bounded_and_the_system_may_take_it():
    before = resident()
    held = [results.new_result([size * MIB], np.dtype("u1")) for size in [1, 3, 30] * 18]
    for result in held:
        result[::4096] = 1
    held.clear()
    grown, lazy = resident() - before
    assert grown < results.ARENA_BYTES + 16 * MIB
    assert grown - lazy < 16 * MIB + result.nbytes


def test_results_that_come_and_go_keep_their_bytes():
    random, held = np.random.default_rng(0), {}
    for value in range(600):
        size = int(128 * KIB * 500 ** random.random())
        place = random.integers(30)
        assert place not in held or (held[place][::512] == held[place][-1]).all()
        held[place] = results.new_result([size], np.dtype("u1"))
        held[place][::512] = held[place][-1] = value % 255 + 1
        if value % 100 == 0:  # as under pressure, which empties the pages that were offered
            with suppress(OSError):
                results._pool._arena._mapping.madvise(MADV_PAGEOUT)


def test_threads_never_get_the_same_memory():
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda value: (filled(value, 4) == value).all(), range(120)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_writes_only_its_own_memory():
    result = filled(1)
    if (child := os.fork()) == 0:
        result[...] = 9
        os._exit(0)
    os.waitpid(child, 0)
    assert (result == 1).all()


def test_a_result_pickles_as_a_plain_array():
    for protocol in 4, 5:
        assert np.array_equal(pickle.loads(pickle.dumps(filled(3), protocol)), filled(3))
