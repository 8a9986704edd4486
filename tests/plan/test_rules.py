"""What the estimate chooses, and that it is right in the interpreter on every target."""

import json

import numpy as np
import pytest
from codegen.plan.strategies.kinds import Direct, Rows, Staged, Tiled, Writes
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen.bench.cases import WORKLOADS, read_cases
from codegen.describe.copy import short_axes_only, with_strides
from codegen.describe.requests import describe_transpose
from codegen.emit.tree.walks import locate_panel
from codegen.plan.choose import choose_plans
from codegen.symbolic import Variable, evaluate, product
from codegen.targets import TARGETS, Machine
from tests.support.arrays import assert_same, item_dtypes, random_array, raw, shapes, views
from tests.support.effort import examples, slow_but
from tests.support.plans import chosen, interpret, plan_for, shrunken


def check_plan(request, inputs, target, src, dst, memory, parts):
    """`memory` holds `dst`."""
    raw(dst)[...] = raw(src).transpose(request.orders.perm)
    wanted = memory.copy()
    raw(dst)[...] = np.ndarray(dst.shape, raw(dst).dtype, ~np.frombuffer(dst.tobytes(), "u1"))
    interpret(
        request, choose_plans(request, target), src, dst, inputs, None, parts, 16 * (parts == 2)
    )
    assert_same(memory, wanted)


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("target", slow_but(["avx2"], TARGETS))
@settings(max_examples=examples(80))
@given(data=st.data(), dtype=item_dtypes, shape=shapes(6000), parts=st.integers(1, 3))
def test_every_byte_lands_in_its_place(target, strided, data, dtype, shape, parts):
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    fixed = data.draw(st.sampled_from([shape, shape, short_axes_only(shape), None]))
    target = data.draw(st.sampled_from([shrunken(TARGETS[target]), TARGETS[target]]))
    (request, _), inputs = describe_transpose(perm, dtype, fixed), shape
    src = random_array(shape, dtype)
    dst = memory = np.empty(src.transpose(perm).shape, dtype)
    if strided:
        src, _ = data.draw(views(src.shape, dtype, broadcasts=True))
        dst, memory = data.draw(views(dst.shape, dtype))
        request, inputs = with_strides(request, shape, src.strides, dst.strides)
    check_plan(request, inputs, target, src, dst, memory, parts)


def test_equivalent_requests_have_one_plan():
    assert plan_for((0, 2, 3, 1), "float32", (1, 32, 28, 48)) == plan_for((1, 0), "i4", (32, 1344))


@pytest.mark.parametrize("target", slow_but(["neon"], ["avx512vbmi", "avx512", "avx2", "neon"]))
def test_every_workload_is_vectorised(target):
    for case in json.loads(WORKLOADS.read_text())["cases"]:
        for shape in (case["shape"], short_axes_only(case["shape"])):
            plan = plan_for(case["perm"], case["dtype"], shape, target)
            strategy = chosen(plan, case["shape"])
            assert not isinstance(strategy, Tiled) or strategy.tile.width >= 16, case["name"]


@pytest.mark.parametrize("item", [1, 2, 4, 8])
def test_run_time_extents_take_the_vector_path_wherever_a_tile_fits(item):
    plan, side = plan_for((1, 0), f"u{item}", None), 16 // item
    for shape in [(side, side), (side, 1000), (1000, side), (side + 1, side + 3)]:
        assert not chosen(plan, shape).tile.is_scalar


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("perm", "shape", "stores"),
    [
        ((1, 0), (256, 256), Direct),
        ((1, 0), (4096, 4096), Staged),
        ((1, 0, 2), (128, 128, 1024), Rows),
    ],
)
def test_only_arrays_past_the_cache_bypass_it(perm, shape, stores, fixed):
    strategy = chosen(plan_for(perm, "float32", shape if fixed else None), shape)
    assert type(strategy) is stores
    assert (strategy.writes is Writes.CACHED) == (stores is Direct)


@pytest.mark.slow
@pytest.mark.parametrize("is_large", [False, True])
@settings(max_examples=examples(40))
@given(
    data=st.data(),
    target=st.sampled_from(list(TARGETS.values())),
    dtype=st.sampled_from(["u1", "u2", "V3", "f4", "f8"]),
    long=st.sampled_from([256, 272, 1024]),
    short=st.sampled_from([(27,), (64,), (3, 19), (33, 2)]),
)
def test_conflicting_and_peeled_rows_land_in_their_place(
    is_large, data, target, dtype, long, short
):
    shape = tuple(data.draw(st.permutations([long, *short])))
    perm = tuple(data.draw(st.permutations(range(len(shape)))))
    request, _ = describe_transpose(perm, dtype, data.draw(st.sampled_from([shape, None])))
    src = random_array(shape, dtype)
    target = shrunken(target) if is_large else target
    dst = np.empty(src.transpose(perm).shape, dtype)
    check_plan(request, shape, target, src, dst, dst, parts=2)


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(("columns", "is_packed"), [(1024, True), (512, True), (1000, False)])
def test_only_rows_that_conflict_are_packed(columns, is_packed, fixed):
    shape = (500, columns)
    strategy = chosen(plan_for((1, 0), "float32", shape if fixed else None), shape)
    assert bool(strategy.packed) == is_packed


@pytest.mark.parametrize("fixed", [True, False])
def test_a_misaligned_destination_is_cut_on_its_lines(fixed):
    shape = (4000, 4000)
    plan = plan_for(
        (1, 0), "float32", shape if fixed else None, machine=Machine(shared_cache=2**27)
    )
    for past_line in (4, 16, 32, 48):
        strategy = chosen(plan, shape, dst_alignment=past_line & -past_line)
        geometry, boxes, starts = strategy.geometry, strategy.boxes, set()
        lets, panel = locate_panel(geometry, boxes, strategy.blocking.panel_order, Variable("n"))
        values = {"to_line": 64 - past_line, "shape[0]": shape[0], "shape[1]": shape[1]}
        for number in range(evaluate(product(boxes.panel_counts(geometry)), values)):
            values["n"] = number
            for let in lets:
                values[let.name] = evaluate(let.value, values)
            starts.add(4 * evaluate(panel.corner[0], values))
        assert len(starts) > 4
        assert {(past_line + start) % 64 for start in starts - {0}} == {0}


@pytest.mark.parametrize("perm", [(2, 0, 1), (1, 2, 0)])
def test_sse2_moves_rgb_with_the_instructions_that_it_has(perm):
    shape = (64, 64, 3) if perm[0] == 2 else (3, 64, 64)
    shuffles = chosen(plan_for(perm, "u1", shape, "sse2"), shape).tile.network.shuffles
    assert len(shuffles) == 30
    assert all(shuffle.is_interleave or shuffle.is_unzip for shuffle in shuffles)


def test_shrunken_caches_keep_several_strips_in_a_panel():
    def count(target):
        requests = (describe_transpose(c.perm, c.dtype, c.shape)[0] for c in read_cases(WORKLOADS))
        boxes = [chosen(choose_plans(request, target)[0], ()).boxes for request in requests]
        return sum(box.panel != box.strip for box in boxes)

    assert count(shrunken(TARGETS["avx2"])) >= 0.8 * count(TARGETS["avx2"]) > 20
