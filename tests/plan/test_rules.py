"""Which schedule the rules choose. Nothing is compiled or run here."""

from dataclasses import replace

import pytest

import codegen as cg
from codegen.bench.cases import WORKLOADS, read_cases
from codegen.describe.copy import short_axes_only, with_strides
from codegen.describe.requests import describe_relayout, describe_transpose
from codegen.plan import rules
from codegen.plan.choose import choose_plans
from codegen.plan.tiles.stock import stock_tiles
from codegen.targets import INTEL_SERVER, TARGETS, ZEN_3, ZEN_4, Machine
from tests.support.effort import slow_but
from tests.support.plans import chosen, plan_for, shrunken

MACHINES = {
    "xeon": TARGETS["avx512"]._replace(machine=INTEL_SERVER),
    "zen3": TARGETS["avx2"]._replace(machine=ZEN_3),
    "zen4": TARGETS["avx512"]._replace(machine=ZEN_4),
    "zen5": TARGETS["avx512"]._replace(machine=Machine()),
    **TARGETS,
}
HALVE, WIDEN, UPDATE = cg.Cast("f2"), cg.Normalize(1, 2), cg.Accumulate(1, 1)


def plan(machine, shape, dtype="f4", perm=(1, 0), convert=None, past_line=0, is_fixed=True):
    """Return the plan that runs when the destination starts `past_line` bytes into a line."""
    request, _ = describe_transpose(perm, dtype, shape if is_fixed else None, convert)
    return chosen(choose_plans(request, MACHINES[machine])[0], shape, past_line)


def case(*request, perm=(1, 0), convert=None, past_line=0, is_fixed=True, **wanted):
    """`wanted` has fields of the schedule that the request should get."""
    options = {"perm": perm, "convert": convert, "past_line": past_line, "is_fixed": is_fixed}
    return pytest.param(request, options, wanted, id="-".join(map(str, request)))


BATCH, OUTER, REVERSED = (0, 2, 1), (1, 0, 2), (2, 1, 0)
CHOICES = [
    # Updates
    case("avx2", (64, 50, 64), perm=OUTER, convert=UPDATE, rule="updated_rows"),
    case("avx2", (64, 50, 60), perm=OUTER, convert=UPDATE, rule="updated_from_stage"),
    case("avx2", (500, 500), convert=UPDATE, walk="staged", src_prefetch=""),
    case("avx2", (2000, 2000), convert=UPDATE, stores="cached", dst_prefetch="panel", row=512),
    case("portable", (500, 500), convert=UPDATE, rule="single_lanes"),
    # Plain C
    case("portable", (64, 50, 32), perm=OUTER, rule="plain_c_rows"),
    case("portable", (64, 50, 31), perm=OUTER, rule="plain_c_tiles", src_prefetch=""),
    case("portable", (4000, 4000), src_prefetch="strip", row=1024),
    case("portable", (4000, 4000), "u1", src_prefetch=""),
    case("portable", (4000, 4000), convert=HALVE, src_prefetch=""),
    # A far cache is left sooner by many rows, or by rows that conflict.
    case("xeon", (1100, 1100), stores="cached"),
    case("xeon", (1024, 1100), stores="nontemporal"),
    case("xeon", (1104, 1024), stores="nontemporal"),
    case("xeon", (2160, 2160), "u1", stores="combined"),
    case("avx2", (1024, 1024), stores="cached"),
    # Unaligned rows of wide items stay longer in a near cache.
    case("zen4", (21, 90_000), stores="cached", tile="narrow"),
    case("zen4", (32, 60_000), stores="nontemporal"),
    case("zen4", (85, 40_000), stores="combined"),
    case("zen4", (2161, 3840), "u1", stores="combined"),
    case("zen4", (500_001, 4), stores="combined"),
    # Past the cache
    case("avx2", (128, 128, 256), perm=OUTER, rule="streamed_runs", stores="nontemporal"),
    case("neon", (128, 128, 256), perm=OUTER, rule="streamed_runs", stores="cached"),
    case("avx2", (2**22,), perm=(0,), is_fixed=False, rule="streamed_runs"),
    case("avx2", (128, 128, 256), perm=OUTER, is_fixed=False, rule="combined_rows"),
    case("zen3", (4000, 5000), rule="lines_from_registers", row=64, src_prefetch="strip"),
    case("zen3", (20_000, 400), rule="lines_from_registers", src_prefetch="panel"),
    case("zen3", (3968, 5000), rule="banked_rows", row=128),
    case("zen3", (3840, 5000), rule="banked_rows", row=256),
    case("zen3", (4096, 5000), rule="banked_rows", row=512),
    case("zen3", (4608, 5000), "u1", rule="banked_rows", row=256),
    case("zen3", (2**22, 3), rule="lines_from_registers"),
    case("zen3", (2000, 2000), "c16", rule="lines_from_registers", tile="unrepeated"),
    case("zen3", (4096, 5000), convert=HALVE, rule="lines_from_stage"),
    case("zen4", (4096, 5000), rule="lines_from_registers", row=128, src_prefetch="panel"),
    case("zen4", (4000, 5000), row=64, tile="cheapest", follows_dst=True),
    case("zen4", (4000, 8000), convert=HALVE, follows_dst=False),
    case("zen4", (2000, 2000), "c16", row=128, tile="cheapest", aligns=False),
    case("zen4", (11008, 4096), "f2", tile="whole loads"),
    case("zen4", (8192, 8192), "u1", rule="lines_from_registers", packs=True),
    case("zen3", (1_000_000, 16), "u1", rule="lines_from_registers", row=256),
    case("xeon", (256, 1024, 64), "u2", perm=REVERSED, tile="cheapest"),
    case("xeon", (3, 256, 10_923), "c16", perm=(1, 2, 0), rule="lines_from_registers"),
    case("xeon", (2**23,), "u1", perm=(0,), convert=WIDEN, rule="combined_rows", tile="cheapest"),
    case("zen3", (48, 1024, 256), perm=REVERSED, is_fixed=False, rule="combined_rows", row=256),
    case("zen4", (150, 101, 1000), perm=REVERSED, rule="combined_rows", row=256),
    case("xeon", (4000, 4000), walk="direct", src_prefetch="strip", follows_dst=False),
    case("xeon", (40_000, 100), src_prefetch="panel"),
    case("xeon", (96, 50, 50, 96), perm=(3, 2, 1, 0), follows_dst=True),
    case("xeon", (4001, 4000), rule="combined_rows", row=128, tile="cheapest"),
    case("zen5", (4000, 4000), rule="lines_from_stage", row=128),
    case("zen5", (8192, 8000), "u1", rule="lines_from_stage", row=256, tile="cheapest"),
    case("zen5", (8192, 8192), "u1", tile="whole loads"),
    case("zen5", (3, 4_000_000), tile="narrow"),
    case("avx2", (4000, 4096), tile="cheapest"),
    case("avx2", (4000, 4000), is_fixed=False, rule="combined_rows", row=256),
    case("avx2", (4000, 4000), "u1", convert=WIDEN, src_prefetch="strip"),
    case("zen4", (400, 150, 500), perm=BATCH, stores="combined", row=600),
    case("zen4", (400, 1001, 500), "u1", perm=BATCH, stores="combined", row=256),
    case("neon", (4000, 4000), rule="staged_rows", stores="cached", src_prefetch="panel"),
    # Only a few planes or channels are left to the hardware prefetcher.
    case("avx2", (3, 4_000_000), src_prefetch=""),
    case("avx2", (1_000_000, 12), src_prefetch=""),
    case("avx2", (1_000_000, 21), src_prefetch="panel"),
    case("avx2", (1000, 300, 32), perm=BATCH, src_prefetch="panel"),
    case("avx2", (96, 75, 96, 80), perm=(2, 1, 0, 3), src_prefetch="panel"),
    # A destination that does not start on a line is aligned, if its slabs are long enough.
    case("zen3", (10_000, 80, 480), perm=BATCH, past_line=16, aligns=True),
    case("zen3", (10_000, 80, 48), perm=BATCH, past_line=16, stores="combined"),
    case("zen3", (10_000, 16, 120), perm=BATCH, past_line=16, stores="combined"),
    case("zen3", (10_000, 16, 120), perm=BATCH, stores="nontemporal", aligns=False),
    case("zen4", (800_000, 21), past_line=16, aligns=True),
    case("zen4", (300, 512, 512), "i2", perm=REVERSED, rule="lines_from_registers", aligns=True),
    # In the cache
    case("avx2", (500, 1024), rule="packed_source"),
    case("avx2", (500, 512), rule="packed_source", aligns=False),
    case("avx2", (500, 1000), rule="direct_tiles"),
    case("avx2", (16, 16, 16, 16), perm=(3, 2, 1, 0), is_fixed=False, rule="direct_tiles"),
    case("zen3", (1024, 200), rule="staged_destination", stores="cached", src_prefetch="strip"),
    case("xeon", (4096, 200), "u1", rule="staged_destination", src_prefetch=""),
    case("zen3", (1000, 200), rule="direct_tiles"),
    case("zen4", (2048, 100), rule="direct_tiles", aligns=True),
    case("avx2", (1200, 1200), rule="prefetched_strips", row=256, tile="cheapest"),
    case("avx2", (2400, 2400), "u1", rule="prefetched_strips", row=64),
    case("avx2", (500_000, 3), rule="direct_tiles"),
    case("xeon", (100_000, 3), rule="prefetched_strips"),
    case("xeon", (100_000, 3), convert=HALVE, rule="direct_tiles"),
    case("avx2", (500_000, 3), convert=HALVE, rule="prefetched_strips"),
    case("xeon", (4096, 4), rule="direct_tiles", aligns=False),
]


@pytest.mark.parametrize(("request_", "options", "wanted"), CHOICES)
def test_the_choice(request_, options, wanted):
    schedule = plan(*request_, **options).schedule
    assert {field: getattr(schedule, field) for field in wanted} == wanted


def test_every_rule_has_a_case():
    named = {choice.values[2].get("rule") for choice in CHOICES} | {"zeroed_rows"}
    tables = *rules.SPECIAL_RULES, *rules.PAST_CACHE_RULES, *rules.CACHED_RULES
    assert {rule.__name__ for rule in tables} <= named


def test_long_padding_is_zeroed_by_rows():
    plain = cg.Layout((9, 5), "f4", axes="AB")
    request, _ = describe_relayout(plain, replace(plain, order="AB1024b"))
    assert choose_plans(request, TARGETS["avx2"])[-1][0].schedule.rule == "zeroed_rows"


@pytest.mark.parametrize(("pitch", "prefetch"), [(4, "strip"), (3, "")])
def test_on_zen_3_a_source_with_gaps_is_prefetched(pitch, prefetch):
    shape = 2_000_000, 3
    dense, _ = describe_transpose((1, 0), "u1", shape)
    request, _ = with_strides(dense, shape, (pitch, 1), (shape[0], 1))
    assert chosen(choose_plans(request, MACHINES["zen3"])[0]).schedule.src_prefetch == prefetch


def test_wide_items_come_from_as_few_rows_as_the_hardware_follows():
    assert plan("zen4", (2000, 2000), "c16").strip[0] == ZEN_4.followed_rows


def test_rows_that_are_whole_lines_only_together_are_fused():
    assert plan("zen4", (300, 512, 512), "i2", REVERSED).geometry.extents == (300 * 512, 1, 512)
    assert plan("zen4", (320, 512, 512), "i2", REVERSED).geometry.extents == (320, 512, 512)


def test_equivalent_requests_have_one_plan():
    assert plan_for((0, 2, 3, 1), "float32", (1, 32, 28, 48)) == plan_for((1, 0), "i4", (32, 1344))


@pytest.mark.parametrize("target", slow_but(["neon"], ["avx512vbmi", "avx512", "avx2", "neon"]))
def test_every_workload_is_vectorised(target):
    for one in read_cases(WORKLOADS):
        for shape in (one.shape, short_axes_only(one.shape)):
            found = chosen(plan_for(one.perm, one.dtype, shape, target), one.shape)
            assert found.schedule.walk == "rows" or found.tile.width >= 16, one.name


@pytest.mark.parametrize("item", [1, 2, 4, 8])
def test_run_time_extents_take_the_vector_path_wherever_a_tile_fits(item):
    plans = plan_for((1, 0), f"u{item}", None)
    rows, columns = plans[-2].tile.counts
    for shape in [(rows, columns), (rows, 1000), (1000, columns), (rows + 1, columns + 3)]:
        assert not chosen(plans, shape).tile.is_scalar
    assert max(rows, columns) * item <= 32


@pytest.mark.parametrize("perm", [(2, 0, 1), (1, 2, 0)])
def test_sse2_moves_rgb_with_the_instructions_that_it_has(perm):
    shape = (64, 64, 3) if perm[0] == 2 else (3, 64, 64)
    shuffles = plan("sse2", shape, "u1", perm).tile.network.shuffles
    assert len(shuffles) == 30
    assert all(shuffle.is_interleave or shuffle.is_unzip for shuffle in shuffles)


def test_shrunken_caches_keep_several_strips_in_a_panel():
    """Other tests rely on this, when they let small arrays stand for large ones."""

    def count(target):
        requests = (describe_transpose(c.perm, c.dtype, c.shape)[0] for c in read_cases(WORKLOADS))
        plans = [chosen(choose_plans(request, target)[0]) for request in requests]
        return sum(one.panel != one.strip for one in plans)

    assert count(shrunken(TARGETS["avx2"])) >= 0.8 * count(TARGETS["avx2"]) > 20


@pytest.mark.parametrize("target", slow_but(["sse2"], TARGETS))
def test_no_stock_tile_comes_twice(target):
    """Its function would be defined twice, and the stock kernels would not compile."""
    tiles = list(stock_tiles(TARGETS[target].instructions))
    assert len({(t.form, t.item_bytes, t.tile.counts, t.src_strides) for t in tiles}) == len(tiles)
