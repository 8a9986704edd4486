"""Plans for every target, checked by simulation."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen.bench.cases import WORKLOADS
from codegen.describe.transpose import describe_transpose, short_axes_only, with_strides
from codegen.lower.nest import Loop
from codegen.lower.transpose import lower_transpose
from codegen.plan.choices import make_plans
from codegen.plan.schedule import Stores
from codegen.targets import TARGETS
from tests.arrays import item_dtypes, shapes, views
from tests.effort import slow_but
from tests.simulator import UNWRITTEN, chosen_schedule, first_rows, simulate, with_tiny_caches


def byte_offsets(array):
    """The offset of each byte of each item from the first item."""
    offsets = np.arange(array.itemsize)
    for extent, stride in zip(array.shape[::-1], array.strides[::-1]):
        offsets = np.add.outer(np.arange(extent) * stride, offsets)
    return offsets


def check_plan(request, inputs, target, src, dst, parts):
    reads = byte_offsets(src.transpose(request.perm)).ravel()
    writes = byte_offsets(dst).ravel()
    src_span, dst_span = (range(used.min(), used.max() + 1) for used in (reads, writes))
    expected = np.full(len(dst_span), UNWRITTEN)
    expected[writes - dst_span.start] = reads
    plans = make_plans([lower_transpose(request)], target)
    assert np.array_equal(simulate(plans, inputs, src_span, dst_span, parts), expected)


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("target", slow_but(["avx2"], TARGETS))
@settings(max_examples=120)
@given(data=st.data(), dtype=item_dtypes, shape=shapes(6000), parts=st.integers(1, 3))
def test_every_byte_lands_in_its_place(target, strided, data, dtype, shape, parts):
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    fixed = data.draw(st.sampled_from([shape, shape, short_axes_only(shape), None]))
    target = data.draw(st.sampled_from([with_tiny_caches(TARGETS[target]), TARGETS[target]]))
    request, inputs = describe_transpose(perm, dtype, fixed), shape
    src = np.empty(shape, dtype)
    dst = np.empty(src.transpose(perm).shape, dtype)
    if strided:
        src, _ = data.draw(views(src.shape, dtype, broadcasts=True))
        dst, _ = data.draw(views(dst.shape, dtype))
        request, inputs = with_strides(request, shape, src.strides, dst.strides)
    check_plan(request, inputs, target, src, dst, parts)


def plan_for(perm, dtype, shape, target="avx2"):
    return make_plans([lower_transpose(describe_transpose(perm, dtype, shape))], TARGETS[target])[0]


def test_axes_that_stay_together_merge():
    nest = lower_transpose(describe_transpose((0, 2, 3, 1), "float32", (1, 32, 28, 48)))
    assert nest.loops == (Loop(32, 5376, 4), Loop(1344, 4, 128))
    assert len(lower_transpose(describe_transpose((0, 2, 3, 1), "float32")).loops) == 3


def test_equivalent_requests_have_one_plan():
    assert plan_for((0, 2, 3, 1), "float32", (1, 32, 28, 48)) == plan_for((1, 0), "i4", (32, 1344))


@pytest.mark.parametrize("target", slow_but(["neon"], ["avx512vbmi", "avx512", "avx2", "neon"]))
def test_every_workload_is_vectorised(target):
    for case in json.loads(WORKLOADS.read_text())["cases"]:
        for shape in (case["shape"], short_axes_only(case["shape"])):
            plan = plan_for(case["perm"], case["dtype"], shape, target)
            schedule = chosen_schedule(plan, case["shape"])
            assert schedule.tiles is None or schedule.tile.width >= 16, case["name"]


@pytest.mark.parametrize("item", [1, 2, 4, 8])
def test_run_time_extents_take_the_vector_path_wherever_a_tile_fits(item):
    plan, side = plan_for((1, 0), f"u{item}", None), 16 // item
    for shape in [(side, side), (side, 1000), (1000, side), (side + 1, side + 3)]:
        assert not chosen_schedule(plan, shape).tile.is_scalar


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("perm", "shape", "stores"),
    [
        ((1, 0), (256, 256), Stores.DIRECT),
        ((1, 0), (4096, 4096), Stores.STAGED),
        ((1, 0, 2), (128, 128, 1024), Stores.ROWS),
    ],
)
def test_only_arrays_past_the_cache_are_streamed(perm, shape, stores, fixed):
    schedule = chosen_schedule(plan_for(perm, "float32", shape if fixed else None), shape)
    assert schedule.method.stores is stores
    assert schedule.method.streams == (stores is not Stores.DIRECT)


@pytest.mark.slow
@pytest.mark.parametrize("is_large", [False, True])
@settings(max_examples=40)
@given(
    data=st.data(),
    target=st.sampled_from(list(TARGETS.values())),
    dtype=st.sampled_from(["u1", "u2", "V3", "f4", "f8"]),
    long=st.sampled_from([256, 272, 1024]),
    short=st.sampled_from([(27,), (64,), (3, 19), (33, 2)]),
)
def test_crowded_and_skewed_rows_land_in_their_place(is_large, data, target, dtype, long, short):
    shape = tuple(data.draw(st.permutations([long, *short])))
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    request = describe_transpose(perm, dtype, data.draw(st.sampled_from([shape, None])))
    src = np.empty(shape, dtype)
    target = with_tiny_caches(target) if is_large else target
    check_plan(request, shape, target, src, np.empty(src.transpose(perm).shape, dtype), parts=2)


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(("columns", "is_gathered"), [(1024, True), (512, True), (1000, False)])
def test_only_rows_that_crowd_the_cache_are_gathered(columns, is_gathered, fixed):
    shape = (500, columns)
    schedule = chosen_schedule(plan_for((1, 0), "float32", shape if fixed else None), shape)
    assert bool(schedule.gather) == is_gathered


@pytest.mark.parametrize("fixed", [True, False])
def test_a_misaligned_destination_is_cut_on_its_lines(fixed):
    shape = (4000, 4000)
    plan = plan_for((1, 0), "float32", shape if fixed else None)
    for past_line in (4, 16, 32, 48):
        schedule = chosen_schedule(plan, shape, dst_alignment=past_line & -past_line)
        starts = first_rows(schedule, shape, to_line=64 - past_line)
        assert len(starts) > 4
        assert {(past_line + start) % 64 for start in starts - {0}} == {0}


@pytest.mark.parametrize("perm", [(2, 0, 1), (1, 2, 0)])
def test_sse2_moves_rgb_with_the_instructions_that_it_has(perm):
    shape = (64, 64, 3) if perm[0] == 2 else (3, 64, 64)
    shuffles = chosen_schedule(plan_for(perm, "u1", shape, "sse2"), shape).tile.network.shuffles
    assert len(shuffles) == 30
    assert all(shuffle.is_interleave or shuffle.is_deal for shuffle in shuffles)
