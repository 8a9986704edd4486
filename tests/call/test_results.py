"""Large results reuse the memory of freed ones, and never that of one in use."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import codegen as cg
from codegen.call import results
from codegen.targets import MIB


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(results, "_freed", [])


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


def test_the_pool_is_bounded_in_count_and_in_bytes():
    def free(count, megabytes):
        held = [results.new_result([megabytes * MIB], np.dtype("u1")) for _ in range(count)]
        held.clear()
        return len(results._freed), sum(map(len, results._freed))

    assert free(20, 4)[0] == results.POOL_MAPPINGS
    assert results.POOL_BYTES / 2 < free(5, 100)[1] <= results.POOL_BYTES
    assert free(1, 1000)[1] <= results.POOL_BYTES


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
