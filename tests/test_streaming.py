"""Arrays past the cache: which way they are written, and that every way gives the right bytes."""

from dataclasses import replace

import numpy as np
import pytest

import codegen as cg
from codegen.build.host import runs
from codegen.call.arrays import aligned_empty
from codegen.plan import tuning
from codegen.plan.prefetch import Prefetch
from codegen.plan.schedule import Stores
from codegen.render.templates import constants
from codegen.symbolic import Variable, named
from codegen.targets import TARGETS
from tests.effort import slow_but
from tests.simulator import broken_lines, chosen_schedule, with_tiny_caches
from tests.test_plan import plan_for

STREAMING = [target for target in TARGETS.values() if target.streams and runs(target)]


def schedule_for(perm, dtype, shape, target, fixed=True, alignment=tuning.LINE):
    plan = plan_for(perm, dtype, shape if fixed else None, target)
    return chosen_schedule(plan, shape, alignment)


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("perm", "dtype", "shape", "alignment"),
    [
        ((1, 0), "f4", (2051, 1100), 64),
        ((1, 0), "u1", (7001, 1300), 64),
        ((1, 0, 2), "u1", (2001, 1500, 3), 64),
        ((2, 1, 0), "f4", (32, 75, 1000), 16),
    ],
)
def test_rows_that_share_a_line_meet_in_one_seam(perm, dtype, shape, alignment, fixed):
    extents = shape if fixed else tuple(n if n == 3 else None for n in shape)
    schedule = chosen_schedule(plan_for(perm, dtype, extents), shape, alignment)
    assert schedule.method.joins_rows
    broken, rows = broken_lines(schedule, shape, blocks=80)
    assert broken < rows / 10


@pytest.mark.parametrize("fixed", [True, False])
def test_whole_lines_are_streamed_from_registers(fixed):
    method = schedule_for((1, 0), "f4", (4000, 4000), "avx512", fixed).method
    assert (method.stores, method.streams) == (Stores.DIRECT, True)
    assert schedule_for((1, 0), "f4", (4001, 4000), "avx512", fixed).method.joins_rows


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(("columns", "prefetch"), [(4000, Prefetch.TILES), (100, Prefetch.RUNS)])
def test_runs_are_listed_where_source_rows_share_pages(columns, prefetch, fixed):
    schedule = schedule_for((1, 0), "f4", (40000, columns), "avx512", fixed)
    assert schedule.method.src_prefetch is prefetch


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("dtype", "shape", "streams"),
    [("f4", (1100, 1100), False), ("f4", (1024, 1024), True), ("u1", (2160, 2160), True)],
)
def test_a_far_cache_is_left_sooner_by_many_or_crowded_rows(dtype, shape, streams, fixed):
    assert schedule_for((1, 0), dtype, shape, "avx512", fixed).method.streams == streams
    assert not schedule_for((1, 0), dtype, shape, "avx2", fixed).method.streams


def test_blocks_follow_the_destination_where_they_would_scatter_over_it():
    assert schedule_for((3, 2, 1, 0), "f4", (96, 50, 50, 96), "avx2").method.follows_dst
    assert not schedule_for((1, 0), "f4", (4000, 4000), "avx2").method.follows_dst


def test_one_scope_cannot_give_a_name_two_values():
    """Two schedules' stages would then be checked against the stack as one."""
    rows = Variable("rows")
    assert len(constants(named("stage", 2 * rows), named("stage", 2 * rows))) == 1
    with pytest.raises(ValueError, match="stage stands for both"):
        constants(named("stage", 2 * rows), named("stage", 4 * rows))


@pytest.mark.parametrize(
    "target", slow_but(STREAMING[:1], STREAMING), ids=lambda target: target.name
)
@pytest.mark.parametrize(
    ("perm", "dtype", "shape"),
    [
        ((1, 0), "u1", (333, 70)),
        ((1, 0), "f4", (1040, 37)),
        ((2, 1, 0), "u2", (49, 21, 40)),
        ((1, 0, 2), "u1", (150, 41, 3)),
    ],
)
def test_any_alignment_gets_the_result_and_no_more(monkeypatch, target, perm, dtype, shape):
    monkeypatch.setitem(TARGETS, "tiny", replace(with_tiny_caches(target), name="tiny"))
    kernel = cg.transpose_kernel(perm, dtype, shape, target="tiny")
    assert "streamed" in str(kernel.plan)
    nbytes = np.empty(shape, dtype).nbytes
    src = np.random.default_rng(0).integers(256, size=nbytes, dtype="u1").view(dtype).reshape(shape)
    expected = src.transpose(perm)
    for offset in range(tuning.LINE, 2 * tuning.LINE):
        memory = aligned_empty([nbytes + 3 * tuning.LINE], np.dtype("u1"), tuning.LINE)
        memory[:] = 7
        kernel(src, out=np.ndarray(expected.shape, dtype, memory, offset))
        assert memory[offset : offset + nbytes].tobytes() == expected.tobytes()
        assert (memory[:offset] == 7).all()
        assert (memory[offset + nbytes :] == 7).all()
