"""Transposing within an array's own memory."""

import os
import signal
import time
import tracemalloc
from math import prod
from random import Random

import numpy as np
import pytest

import codegen as cg
from codegen.call import in_place
from codegen.call.reordering import ByCells, reordering
from tests.support.arrays import assert_same, random_array
from tests.support.effort import examples
from tests.support.interrupts import interrupted_at_each_line
from tests.support.processes import run_python


@pytest.fixture
def little_scratch(monkeypatch):
    monkeypatch.setattr(in_place, "SCRATCH_BYTES", 2000)
    for limit, value in {"CACHED_PART": 500, "CYCLED_RUN": 32, "STAGED_RUN": 16}.items():
        monkeypatch.setattr(f"codegen.call.reordering.{limit}", value)


def dense_view(random, most_items):
    shape = [
        random.choice([1, 2, 3, 7, 16, 37, 67, 131, 1009]) for _ in range(random.randint(0, 5))
    ]
    while prod(shape) > most_items:
        shape[shape.index(max(shape))] //= 2
    dtype = random.choice(["u1", "u2", "f4", "f8", "V3", "u1,u4"])
    memory = random_array((prod(shape) + 2,), dtype, offset=random.choice([0, 0, 1]))
    flips = [slice(None, None, random.choice([1, 1, 1, -1])) for _ in shape]
    order = random.sample(range(len(shape)), len(shape))
    return memory[1:-1].reshape(shape)[(*flips, ...)].transpose(order), memory


@pytest.mark.usefixtures("little_scratch")
def test_any_permutation_of_any_dense_array():
    for seed in range(examples(240)):
        random = Random(seed)
        a, memory = dense_view(random, 30_000)
        perm = random.sample(range(a.ndim), a.ndim)
        wanted, ends = a.transpose(perm).copy(), memory[[0, -1]]
        result = cg.transpose(a, perm, in_place=True)
        assert_same(result, wanted)
        assert result.flags.c_contiguous
        assert_same(memory[1:-1], wanted.reshape(-1))
        assert_same(memory[[0, -1]], ends)


@pytest.mark.parametrize(
    ("shape", "perm"),
    [
        ((40_009, 50_021), (1, 0)),
        ((700_000_001, 3), (1, 0)),
        ((23, 90_000_049), (1, 0)),
        ((1259, 1277, 1279), (2, 0, 1)),
        ((2, 31_607, 31_627), (0, 2, 1)),
        ((13, 13, 70_001, 13, 13), (4, 3, 2, 1, 0)),
        ((2,) * 31, tuple(range(31))[::-1]),
    ],
)
def test_the_scratch_keeps_to_its_budget_with_prime_extents(shape, perm):
    whole = np.lib.stride_tricks.as_strided(np.empty(1, "u1"), (prod(shape),), (1,))
    src, budget = whole.reshape(shape).transpose(perm), whole.nbytes // 10
    plan = reordering(src, whole.reshape(src.shape), budget, can_cycle=True)
    assert isinstance(plan, ByCells)
    assert plan.scratch_bytes <= budget


def test_a_large_array_takes_a_tenth_and_16_mb():
    a = random_array((4999, 5003), "u2")
    wanted = a.T.copy()
    tracemalloc.start()
    result = cg.transpose(a, in_place=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= a.nbytes / 10 + 16e6
    assert_same(result, wanted)


@pytest.mark.parametrize(("name", "flag"), [("ascontiguousarray", "C"), ("asfortranarray", "F")])
def test_an_ordered_array_takes_over_the_memory(name, flag):
    a = random_array((30, 40, 50), "u2").transpose(1, 0, 2)
    wanted, result = a.copy(), getattr(cg, name)(a, "u2", in_place=True)
    assert_same(result, wanted)
    assert result.flags[flag]
    assert result.ctypes.data == a.ctypes.data
    assert getattr(cg, name)(result, in_place=True) is result
    with pytest.raises(ValueError, match="from uint16 to int16"):
        getattr(cg, name)(result, "i2", in_place=True)


def test_a_mapped_file_is_rewritten(tmp_path):
    a = np.memmap(tmp_path / "volume", "u2", "w+", shape=(30, 40, 50))
    a[...] = wanted = random_array(a.shape, a.dtype)
    cg.transpose(a, in_place=True)
    assert (tmp_path / "volume").read_bytes() == wanted.T.tobytes()


@pytest.mark.parametrize(
    ("view", "options", "error", "message"),
    [
        (lambda a: a[:, 1:], {}, ValueError, r"strides \(48, 8\).* has gaps"),
        (lambda a: np.broadcast_to(a, (2, 4, 6)), {}, ValueError, "gaps or repeats"),
        (lambda a: np.broadcast_to(a, a.shape), {}, ValueError, "read-only"),
        (lambda a: a, {"out": np.empty((6, 4))}, ValueError, "cannot take out"),
        (lambda a: a, {"convert": cg.Cast("i8")}, ValueError, "cannot take convert Cast"),
        (lambda a: a, {"axes": (0, 0)}, ValueError, "twice"),
        (lambda a: a, {"threads": 0}, ValueError, "threads 0"),
        (np.ma.array, {}, TypeError, "masked"),
        (np.ndarray.tolist, {}, TypeError, "a is a list"),
        (lambda a: a.astype(object), {}, TypeError, "references"),
    ],
)
def test_what_cannot_be_done_is_refused_before_a_byte_moves(view, options, error, message):
    a = np.arange(24.0).reshape(4, 6)
    with pytest.raises(error, match=message):
        cg.transpose(view(a), **options, in_place=True)
    assert_same(a.ravel(), np.arange(24.0))


@pytest.mark.usefixtures("little_scratch")
@pytest.mark.parametrize("shape", [(131, 149), (3, 9001), (9001, 3)])
@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.9])
def test_ctrl_c_leaves_the_array_as_it_was(monkeypatch, shape, share):
    a, calls, when, original = random_array(shape, "u4"), [], -1, in_place._Rewrite._move

    def interrupted(*arguments):
        if when >= 0 and len(calls) in (when, when + 2):  # the second comes during the undoing
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)
        calls.append(original(*arguments))

    monkeypatch.setattr(in_place._Rewrite, "_move", interrupted)
    cg.transpose(a.copy(), in_place=True)
    before, when, calls = a.copy(), int(share * len(calls)), []
    with pytest.raises(KeyboardInterrupt):
        cg.transpose(a, in_place=True)
    assert len(calls) > 2 * when
    assert_same(a, before)


def test_ctrl_c_undoes_the_cycles_of_long_runs(monkeypatch):
    a, calls, original = random_array((5, 7, 11, 300), "u1"), [], in_place._Rewrite._move

    def interrupted(*arguments):
        calls.append(original(*arguments))
        if len(calls) == 1:
            assert_same(a.reshape(7, 11, 5, 300), before.transpose(1, 2, 0, 3))
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)

    before = a.copy()
    monkeypatch.setattr(in_place._Rewrite, "_move", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cg.transpose(a, (1, 2, 0, 3), in_place=True)
    assert len(calls) == 2
    assert_same(a, before)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: cg.transpose(a, (2, 0, 1), in_place=True),
        lambda a: cg.transpose(a, (1, 0, 2), in_place=True),
        lambda a: cg.asfortranarray(a, in_place=True),
    ],
)
def test_ctrl_c_at_any_line_leaves_the_array_as_it_was(call):
    a = random_array((5, 7, 300), "u2")
    before = a.copy()
    wanted = call(a.copy())
    for _ in interrupted_at_each_line(lambda: call(a)):
        assert_same(a, before)
        assert_same(call(a.copy()), wanted)
    assert a.tobytes() == wanted.tobytes("A")


def test_a_handler_that_raises_after_the_work_is_done_has_it_undone(monkeypatch):
    a, original = random_array((30, 40, 50), "u2"), in_place._Rewrite._move_all

    def slow_handler(*_):
        time.sleep(0.3)
        raise TimeoutError

    def signalling(rewrite, scratch):
        if not rewrite.is_stopped:
            os.kill(os.getpid(), signal.SIGUSR1)
        original(rewrite, scratch)

    before, old = a.copy(), signal.signal(signal.SIGUSR1, slow_handler)
    monkeypatch.setattr(in_place._Rewrite, "_move_all", signalling)
    try:
        with pytest.raises(TimeoutError):
            cg.transpose(a, (2, 0, 1), in_place=True)
    finally:
        signal.signal(signal.SIGUSR1, old)
    assert_same(a, before)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("start", ["work()", "threading.Thread(target=work).start()"])
def test_a_mapped_file_is_restored_before_a_signal_ends_the_process(tmp_path, name, start):
    np.save(path := tmp_path / "a.npy", before := random_array((300, 401), "u4"))
    script = f"""
import itertools, os, signal, threading, time, numpy as np, codegen as cg
from codegen.call import in_place
signal.signal(signal.{name}, signal.SIG_DFL)
in_place.SCRATCH_BYTES, moves, move = 2000, itertools.count(), in_place._Rewrite._move

def signalling(*arguments):
    move(*arguments)
    if next(moves) == 100:
        os.kill(os.getpid(), signal.{name})
        time.sleep(0.1)

in_place._Rewrite._move = signalling
work = lambda: cg.transpose(np.load({str(path)!r}, "r+"), in_place=True)
{start}
"""
    assert run_python("-c", script).returncode == -getattr(signal, name)
    assert_same(np.load(path), before)


def test_signals_act_at_once_after_a_call():
    script = """
import os, signal, numpy as np, codegen as cg
cg.transpose(np.zeros((30, 40)), in_place=True)
os.kill(os.getpid(), signal.SIGTERM)
"""
    assert run_python("-c", script).returncode == -signal.SIGTERM


def test_a_lack_of_memory_loses_nothing(monkeypatch):
    def lacking(*_):
        raise MemoryError

    a = random_array((300, 200), "u2")
    before = a.copy()
    with monkeypatch.context() as patch:
        patch.setattr(np, "empty", lacking)
        with pytest.raises(MemoryError):
            cg.transpose(a, in_place=True)
    assert_same(a, before)
    monkeypatch.setattr(in_place, "choose_route", lacking)
    assert_same(cg.transpose(a, in_place=True), before.T)
