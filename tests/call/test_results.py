"""Large results reuse the memory of freed ones, and never that of one in use."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL, c_size_t, c_void_p

import numpy as np
import pytest

import codegen as cg
from codegen.call.memory import new_result
from codegen.targets import KIB, MIB
from tests.support.interrupts import interrupted_at_each_line
from tests.support.processes import output_of

MADV_PAGEOUT = 21

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="this reads Linux's /proc")

MEASURING = """
import numpy as np, codegen as cg
from codegen.call.memory import new_result

def mebibytes(name, file="smaps_rollup"):
    return next(int(s.split()[1]) for s in open(f"/proc/self/{file}") if s.startswith(name)) / 1024

def touched(size):
    result = new_result([size << 20], np.dtype("u1"))
    result[::4096] = 1
    return result

touched(1)
"""


def filled(value, megabytes=8):
    return cg.transpose(np.broadcast_to(np.uint8(value), (MIB, megabytes)))


def test_freed_results_serve_the_next_whatever_its_size():
    script = """
address = touched(30).ctypes.data
parts = touched(7), touched(20)
print(parts[0].ctypes.data == address, 0 < parts[1].ctypes.data - address < 8 << 20)
del parts
print(touched(29).ctypes.data == address)
"""
    assert output_of(MEASURING + script).split() == ["True"] * 3


def test_large_results_start_on_different_lines_of_a_page():
    columns = cg.to_columns(np.zeros(MIB, "u4," * 7 + "u4"))
    offsets = {column.ctypes.data % 4096 for column in columns.values()}
    assert len(offsets) > 2
    assert all(offset % 64 == 0 for offset in offsets)


@pytest.mark.parametrize("rows", [3, 300, 30_000])
def test_a_result_owns_its_memory_as_numpys_do(rows):
    a = np.arange(rows * 40.0).reshape(rows, 40)
    for result in [
        cg.transpose(a),
        cg.asfortranarray(a),
        cg.stack([a.T, a.T], -1),
        cg.rearrange(a, "h w -> (w h)"),
        cg.transpose_kernel((1, 0), "f8")(a),
    ]:
        assert (result.flags.owndata, result.base) == (True, None)
    before = result.ravel().copy()
    for size in 3 * a.size, a.size // 3:
        result.resize(size, refcheck=False)
        assert np.array_equal(result[: a.size], before[:size])
        assert not result[a.size :].any()
    assert rows < 300 or cg.transpose(a).ctypes.data % 64 == 0
    assert np._core.multiarray.get_handler_name(np.empty(a.shape)) == "default_allocator"


def test_ctrl_c_at_any_line_arrives_and_the_next_call_reuses_memory():
    addresses = {filled(1).ctypes.data for _ in range(3)}
    for _ in interrupted_at_each_line(lambda: filled(2).nbytes):
        result = filled(3)
        assert (result == 3).all()
        addresses.add(result.ctypes.data)
        del result
    assert len(addresses) <= 3


@pytest.mark.parametrize("hold", [lambda a: a[5:, ::2], memoryview, np.from_dlpack])
def test_whatever_shares_a_result_keeps_its_memory(hold):
    held = hold(filled(1))
    assert (filled(2) == 2).all()
    assert (np.asarray(held) == 1).all()


@on_linux
def test_idle_memory_is_bounded_and_the_system_may_take_it():
    script = """
before = mebibytes("Rss:")
held = [touched(size) for size in [1, 3, 30] * 18]
held.clear()
print(mebibytes("Rss:") - before, mebibytes("LazyFree:"))
"""
    grown, lazy = map(float, output_of(MEASURING + script).split())
    assert 200 < grown < 256 + 16
    assert grown - lazy < 32 + 16


@on_linux
def test_a_kept_result_pins_no_addresses_but_its_own():
    script = """
import resource
limit = int(mebibytes("VmSize:", "status") + 450) << 20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
kept = []
for _ in range(30):
    large = touched(135)
    kept.append(touched(1))
del large
print(touched(350).size >> 20)  # Idle memory makes way for it.
"""
    assert output_of(MEASURING + script) == "350"


@on_linux
def test_results_that_come_and_go_keep_their_bytes():
    random, held = np.random.default_rng(0), {}
    for value in range(600):
        size = int(128 * KIB * 500 ** random.random())
        place = random.integers(30)
        assert place not in held or (held[place][::512] == held[place][-1]).all()
        held[place] = new_result([size], np.dtype("u1"))
        held[place][::512] = held[place][-1] = value % 255 + 1
        if value % 100 == 0:  # as under pressure, which empties the pages that were offered
            for result in held.values():
                start = c_void_p(result.ctypes.data - result.ctypes.data % 4096)
                CDLL(None).madvise(start, c_size_t(result.nbytes), MADV_PAGEOUT)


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
