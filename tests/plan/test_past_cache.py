"""Arrays past the cache: which way they are written, and that every way gives the right bytes."""

import numpy as np
import pytest
from codegen.plan.strategies.kinds import Direct, Prefetch, Staged, Writes

import codegen as cg
from codegen.build.host import runs
from codegen.call.memory import on_a_page
from codegen.describe.copy import with_strides
from codegen.describe.requests import describe_transpose
from codegen.plan.choose import choose_plans
from codegen.targets import LINE, TARGETS, ZEN_3, ZEN_4, Machine
from tests.support.arrays import assert_same, random_array
from tests.support.effort import slow_but
from tests.support.plans import chosen, interpret, plan_for, shrunken

NONTEMPORAL_TARGETS = [
    target
    for target in TARGETS.values()
    if target.instructions.has_nontemporal_stores and runs(target)
]


def strategy_for(perm, dtype, shape, target, fixed=True, alignment=LINE, machine=None):
    plan = plan_for(perm, dtype, shape if fixed else None, target, machine)
    return chosen(plan, shape, alignment)


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("perm", "dtype", "shape", "past_line"),
    [
        ((1, 0), "f4", (651, 130), 0),
        ((1, 0), "u1", (2001, 130), 0),
        ((1, 0, 2), "u1", (1001, 50, 3), 0),
        ((2, 1, 0), "f4", (33, 75, 40), 16),
    ],
)
def test_rows_that_share_a_line_meet_in_the_combiner(perm, dtype, shape, past_line, fixed):
    extents = shape if fixed else tuple(n if n == 3 else None for n in shape)
    request, _ = describe_transpose(perm, dtype, extents)
    src = random_array(shape, dtype)
    dst, plans = (
        np.empty(src.transpose(perm).shape, dtype),
        choose_plans(request, shrunken(TARGETS["avx2"])),
    )
    counts = interpret(request, plans, src, dst, shape, past_line=past_line).counts
    assert_same(dst, src.transpose(perm))
    assert counts["broken lines"] < counts["combined rows"] / 10


@pytest.mark.parametrize("fixed", [True, False])
def test_whole_lines_go_from_registers_past_the_cache(fixed):
    strategy = strategy_for((1, 0), "f4", (4000, 4000), "avx512", fixed)
    assert (type(strategy), strategy.writes) == (Direct, Writes.NONTEMPORAL)
    assert strategy_for((1, 0), "f4", (4001, 4000), "avx512", fixed).writes is Writes.COMBINED


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(("columns", "prefetch"), [(4000, Prefetch.TILES), (100, Prefetch.RUNS)])
def test_runs_are_listed_where_source_rows_share_pages(columns, prefetch, fixed):
    strategy = strategy_for((1, 0), "f4", (40000, columns), "avx512", fixed)
    assert strategy.src_prefetch is prefetch


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("dtype", "shape", "bypasses"),
    [("f4", (1100, 1100), False), ("f4", (1024, 1024), True), ("u1", (2160, 2160), True)],
)
def test_a_far_cache_is_left_sooner_by_many_or_conflicting_rows(dtype, shape, bypasses, fixed):
    writes = strategy_for((1, 0), dtype, shape, "avx512", fixed).writes
    assert (writes is not Writes.CACHED) == bypasses
    assert strategy_for((1, 0), dtype, shape, "avx2", fixed).writes is Writes.CACHED


def test_stores_from_registers_follow_the_destination_where_they_would_scatter_over_it():
    assert strategy_for((3, 2, 1, 0), "f4", (96, 50, 50, 96), "avx512").blocking.panel_order[0] == 0
    assert strategy_for((1, 0), "f4", (4000, 4000), "avx512").blocking.panel_order[0] == 1


@pytest.mark.parametrize(
    ("perm", "shape", "prefetch"),
    [
        ((1, 0), (3, 4_000_000), Prefetch.NOTHING),
        ((1, 0), (1_000_000, 12), Prefetch.NOTHING),
        ((1, 0), (1_000_000, 21), Prefetch.RUNS),
        ((0, 2, 1), (1000, 300, 32), Prefetch.RUNS),
        ((2, 1, 0, 3), (96, 75, 96, 80), Prefetch.RUNS),
    ],
)
def test_only_a_few_planes_or_channels_are_left_to_the_hardware(perm, shape, prefetch):
    assert strategy_for(perm, "f4", shape, "avx2").src_prefetch is prefetch


@pytest.mark.parametrize(
    ("dtype", "shape", "writes", "width"),
    [
        ("f4", (21, 90_000), Writes.CACHED, 32),
        ("f4", (32, 60_000), Writes.NONTEMPORAL, 64),
        ("f4", (85, 40_000), Writes.COMBINED, 64),
        ("u1", (2160, 3840), Writes.COMBINED, 64),
    ],
)
def test_ragged_rows_of_wide_items_stay_longer_in_a_near_cache(dtype, shape, writes, width):
    strategy = strategy_for((1, 0), dtype, shape, "avx512", machine=ZEN_4)
    assert (strategy.writes, strategy.tile.width) == (writes, width)


def test_a_conversion_keeps_the_sources_order_where_a_copy_would_leave_it(monkeypatch):
    monkeypatch.setitem(TARGETS, "zen4", TARGETS["avx512"]._replace(machine=ZEN_4))

    def leading_loop(convert):
        kernel = cg.transpose_kernel((1, 0), "f4", (4000, 8000), convert=convert, target="zen4")
        (nest,) = choose_plans(kernel._request, TARGETS["zen4"])
        return chosen(nest, (4000, 8000)).blocking.panel_order[0]

    assert (leading_loop(None), leading_loop(cg.Cast("f2"))) == (0, 1)


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize("target", ["sse2", "avx2", "avx512"])
@pytest.mark.parametrize(
    ("perm", "shape"), [((0, 2, 1), (2, 96, 40)), ((3, 1, 2, 0), (32, 5, 1, 20))]
)
def test_an_unaligned_destination_is_written_in_whole_lines(perm, shape, target, fixed):
    request, _ = describe_transpose(perm, "f4", shape if fixed else (None,) * len(shape))
    plans = choose_plans(request, shrunken(TARGETS[target]._replace(machine=ZEN_4)))
    src = random_array(shape, "f4")
    dst = np.empty(src.transpose(perm).shape, "f4")
    counts = interpret(request, plans, src, dst, shape, parts=2, past_line=16).counts
    assert_same(dst, src.transpose(perm))
    slabs = shape[0] if perm[0] == 0 else 1
    assert counts["lane"] == slabs * LINE // 4
    assert counts["broken stores"] == counts["combined rows"] == 0


@pytest.mark.parametrize(
    ("shape", "peels"), [((11008, 4096), True), ((11008, 4000), False), ((3, 2**22), False)]
)
def test_source_rows_that_alias_are_peeled_if_the_stores_stay_on_lines(shape, peels):
    strategy = strategy_for((1, 0), "f2", shape, "avx512", machine=ZEN_4)
    assert strategy.blocking.peels_source == peels


@pytest.mark.parametrize(("rows", "row_bytes"), [(4096, 128), (4000, 64)])
def test_lines_that_share_memory_banks_are_written_in_pairs(rows, row_bytes):
    strategy = strategy_for((1, 0), "f4", (rows, 5000), "avx512", machine=ZEN_4)
    assert strategy.blocking.strip.row_bytes == row_bytes


@pytest.mark.parametrize(
    ("shape", "fixed", "kind", "row_bytes"),
    [
        ((4000, 5000), True, Direct, 64),
        ((3968, 5000), True, Staged, 128),
        ((3840, 5000), True, Staged, 256),
        ((4096, 5000), True, Staged, 512),
        ((2**22, 3), True, Direct, 512),
        ((4000, 5000), False, Direct, 64),
        ((4096, 5000), False, Staged, 256),
    ],
)
def test_on_zen_3_a_rounder_stride_gets_longer_rows(shape, fixed, kind, row_bytes):
    strategy = strategy_for((1, 0), "f4", shape, "avx2", fixed, machine=ZEN_3)
    assert (type(strategy), strategy.writes) == (kind, Writes.NONTEMPORAL)
    assert strategy.blocking.strip.row_bytes == row_bytes


@pytest.mark.parametrize(("columns", "prefetch"), [(4000, Prefetch.TILES), (400, Prefetch.RUNS)])
def test_on_zen_3_source_rows_a_page_apart_are_not_listed(columns, prefetch):
    strategy = strategy_for((1, 0), "f4", (20_000, columns), "avx2", machine=ZEN_3)
    assert strategy.src_prefetch is prefetch


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("rows", [150, 333, 900, 1001])
def test_short_ragged_rows_still_go_past_the_cache(dtype, rows):
    strategy = strategy_for((0, 2, 1), dtype, (400, rows, 500), "avx512", machine=ZEN_4)
    assert strategy.writes is Writes.COMBINED


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(("matrix", "skews"), [((48, 24), False), ((80, 48), True)])
def test_small_matrices_are_combined_rather_than_skewed(fixed, matrix, skews):
    arguments = (0, 2, 1), "f4", (10_000, *matrix), "avx2", fixed
    assert strategy_for(*arguments, alignment=16, machine=ZEN_3).skews == skews
    assert strategy_for(*arguments, machine=ZEN_3).writes is Writes.NONTEMPORAL


@pytest.mark.parametrize(("rows", "kind"), [(1024, Staged), (1000, Direct)])
def test_on_zen_3_rows_that_evict_each_other_are_staged_in_the_cache_too(rows, kind):
    strategy = strategy_for((1, 0), "f4", (rows, 200), "avx2", machine=ZEN_3)
    assert (type(strategy), strategy.writes) == (kind, Writes.CACHED)


@pytest.mark.parametrize(("channels", "prefetch"), [(4, Prefetch.TILES), (3, Prefetch.NOTHING)])
def test_on_zen_3_a_source_with_gaps_is_prefetched(channels, prefetch):
    shape, strides = (2_000_000, 3), (channels, 1)
    dense, _ = describe_transpose((1, 0), "u1", shape)
    request, _ = with_strides(dense, shape, strides, (shape[0], 1))
    (nest,) = choose_plans(request, TARGETS["avx2"]._replace(machine=ZEN_3))
    assert nest.choices[0].strategy.src_prefetch is prefetch


def test_short_source_rows_are_peeled_and_so_stay_one_run():
    strategy = strategy_for((1, 0), "f4", (800_000, 21), "avx512", machine=ZEN_4)
    assert (strategy.blocking.peels, strategy.skews) == (True, False)


def test_wide_items_come_from_as_few_rows_as_the_hardware_follows():
    strategy = strategy_for((1, 0), "c16", (2000, 2000), "avx512", machine=ZEN_4)
    assert strategy.boxes.strip[0] == ZEN_4.followed_rows


def test_rows_that_are_whole_lines_only_together_are_fused():
    def strategy(shape):
        return strategy_for((2, 1, 0), "i2", shape, "avx512", machine=ZEN_4)

    fused = strategy((300, 512, 512))
    assert (type(fused), fused.writes) == (Direct, Writes.NONTEMPORAL)
    assert fused.geometry.extents == (300 * 512, 1, 512)
    assert strategy((300, 100_000, 5)).geometry.extents[0] == 300  # its source runs would be short
    assert strategy((320, 512, 512)).geometry.extents == (320, 512, 512)


@pytest.mark.parametrize(
    "machine", slow_but([None], [None, ZEN_3, ZEN_4]), ids=["own", "zen3", "zen4"]
)
@pytest.mark.parametrize(
    "target", slow_but(NONTEMPORAL_TARGETS[:1], NONTEMPORAL_TARGETS), ids=lambda target: target.name
)
@pytest.mark.parametrize(
    ("perm", "dtype", "shape"),
    [
        ((1, 0), "u1", (333, 70)),
        ((1, 0), "f4", (1040, 37)),
        ((2, 1, 0), "u2", (49, 21, 40)),
        ((2, 1, 0), "f4", (25, 64, 20)),
        ((1, 0, 2), "u1", (150, 41, 3)),
        ((0, 2, 1), "f4", (3, 96, 40)),
        ((1, 0), "u2", (96, 1024)),
        ((1, 0), "f4", (512, 37)),
        ((2, 1, 0), "f4", (32, 5, 21)),
    ],
)
def test_any_alignment_gets_the_result_and_no_more(
    monkeypatch, machine, target, perm, dtype, shape
):
    target = target._replace(machine=machine or target.machine)
    monkeypatch.setitem(TARGETS, "tiny", shrunken(target))
    kernel = cg.transpose_kernel(perm, dtype, shape, target="tiny")
    assert "past the cache" in str(kernel.plan)
    nbytes = np.empty(shape, dtype).nbytes
    src = np.random.default_rng(0).integers(256, size=nbytes, dtype="u1").view(dtype).reshape(shape)
    expected = src.transpose(perm)
    for offset in range(LINE, 2 * LINE):
        memory = on_a_page(nbytes + 3 * LINE)
        memory[:] = 7
        kernel(src, out=np.ndarray(expected.shape, dtype, memory, offset))
        assert memory[offset : offset + nbytes].tobytes() == expected.tobytes()
        assert (memory[:offset] == 7).all()
        assert (memory[offset + nbytes :] == 7).all()


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_rows_a_power_of_two_apart_are_loaded_a_line_at_a_time(dtype):
    def pieces(shape):
        strategy = strategy_for((1, 0), dtype, shape, "avx512", machine=Machine())
        return {len(load) for load in strategy.tile.loads}

    assert pieces((8192, 8192)) == {1} != pieces((8192, 8000))
