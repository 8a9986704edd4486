"""The rules that choose a schedule. The first one that applies and is legal wins.

Each says in its docstring which fact of the hardware it answers, and returns `None` where it does
not apply. The tables at the end have their order.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd, prod
from typing import NamedTuple

from codegen.plan import footprint
from codegen.plan.boxes import COMBINED_ROWS, FEW_ROWS, LONG_RUN, has_wide_items
from codegen.plan.footprint import rows
from codegen.plan.legality import unmet_requirement
from codegen.plan.plan import Plan
from codegen.plan.schedule import ROW
from codegen.plan.tiles.choose import NARROW_VECTOR
from codegen.plan.tiles.tile import may_reach
from codegen.symbolic import coefficient, typical
from codegen.targets import KIB, LINE

SHORT_ROW = 128
"""Two lines, which is the least that keeps a memory bank busy."""

WIDE_LANE = 4
"""From this many bytes on, a tile waits for memory and not for its shuffles."""

BANK_STRIDE = 512
"""Rows that lie a multiple of this apart fall in few DRAM banks."""

PACKED_PANEL = 16 * KIB
"""Half of the first-level cache."""

MOST_WAYS = 12
"""No first-level cache has more lines in a set."""

MOST_CROSSINGS = 4096
"""The most source rows times destination rows in a strip that a far cache can feed in time."""


class Arrays(NamedTuple):
    """What is known of the arrays that a schedule is for."""

    nbytes: int
    starts_on_line: bool = False
    """Whether the destination is known to start on a cache line."""


def legal_plans(plan: Plan, arrays: Arrays) -> Iterator[Plan]:
    """Yield the plan of each rule that applies and is legal, best first."""
    tables = PAST_CACHE_RULES if _bypasses_cache(plan, arrays) else ()
    for rule in (*SPECIAL_RULES, *tables, *CACHED_RULES):
        if (found := rule(plan, arrays)) and not unmet_requirement(found):
            yield found.changed(rule=rule.__name__)


# Nests that are no ordinary copy


def zeroed_rows(plan: Plan, arrays: Arrays) -> Plan | None:
    """Block padding has nothing to load, so `memset` writes it."""
    return plan.changed(walk="rows", tile="any extent") if plan.only_zeroes else None


def updated_rows(plan: Plan, arrays: Arrays) -> Plan | None:
    """An update reads the destination, so it may visit each item only once. Rows never overlap."""
    is_long = plan.nest.updates and may_reach(plan.nest.common_run, ROW)
    return plan.changed(walk="rows", tile="one lane") if is_long else None


def updated_from_stage(plan: Plan, arrays: Arrays) -> Plan | None:
    """Overlapping tiles would update an item twice, so they only fill a stage."""
    if not plan.nest.updates:
        return None
    if arrays.nbytes >= plan.target.machine.shared_cache // 4:
        plan = plan.changed(src_prefetch="panel", dst_prefetch="panel", row=2 * ROW)
    return plan.changed(walk="staged")


def plain_c_rows(plan: Plan, arrays: Arrays) -> Plan | None:
    """With no vectors of our own, the C library's `memcpy` moves a long common run fastest."""
    is_long = not plan.target.instructions.widths and may_reach(plan.nest.common_run, SHORT_ROW)
    return plan.changed(walk="rows", tile="any extent") if is_long else None


def plain_c_tiles(plan: Plan, arrays: Arrays) -> Plan | None:
    """Plain C has no non-temporal stores, so it writes long rows, which the hardware prefetches."""
    if plan.target.instructions.widths:
        return None
    is_large = arrays.nbytes >= plan.target.machine.past_cache_from
    if is_large and plan.nest.src.lane >= WIDE_LANE and not plan.nest.formula:
        plan = plan.changed(src_prefetch="strip", dst_prefetch="strip")
    return plan.changed(row=LONG_RUN)


# Arrays that do not fit the cache


def _bypasses_cache(plan: Plan, arrays: Arrays) -> bool:
    """Return whether the result would not stay in the cache, so that loading its lines is waste."""
    nest, machine = plan.nest, plan.target.machine
    least, src_rows = machine.past_cache_from, rows(nest.src, plan.strip)
    # A far cache helps only if the lines that are prefetched from it stay until they are used.
    if machine.has_far_cache:
        is_crowded = src_rows * rows(nest.dst, plan.strip) > MOST_CROSSINGS
        is_evicted = footprint.lines_in_one_set(plan, nest.dst) > MOST_WAYS
        least //= 2 if is_crowded or is_evicted or footprint.has_conflicting_loads(plan) else 1
    elif src_rows > FEW_ROWS and _has_unaligned_rows(plan):  # Write-combining them is slow.
        least += least // 2
    return arrays.nbytes >= least and nest.src.is_in_memory and may_reach(nest.dst.run_bytes, ROW)


def streamed_runs(plan: Plan, arrays: Arrays) -> Plan | None:
    """A long common run is mostly whole lines, so it goes past the cache with no stage."""
    run = plan.nest.common_run
    if coefficient(run) < LONG_RUN and (isinstance(run, int) or plan.nest.loops[1:]):
        return None
    return _streamed(plan).changed(walk="rows", tile="any extent")


def banked_rows(plan: Plan, arrays: Arrays) -> Plan | None:
    """Rows a multiple of 512 bytes apart cause DRAM bank conflicts, so more of each is written.

    The higher the power of two in their stride, the fewer banks they use, and the longer they get.
    """
    nest, longest = plan.nest, plan.target.machine.banked_row
    if not (longest and nest.is_plain and nest.is_fixed and nest.src.order[:1] > (0,)):
        return None
    banks = gcd(typical(nest.dst.strides[nest.src.order[0]]), 4 * BANK_STRIDE) // BANK_STRIDE
    if not banks or rows(nest.dst, plan.strip) <= FEW_ROWS:
        return None
    least = SHORT_ROW if nest.lane >= WIDE_LANE else ROW
    return _on_lines(_staged(plan).changed(row=min(max(SHORT_ROW * banks, least), longest)), arrays)


def lines_from_registers(plan: Plan, arrays: Arrays) -> Plan | None:
    """Where a core combines non-temporal stores well, a tile that makes whole lines needs no stage.

    Rows are then as short as it takes for the hardware prefetcher to follow all their source rows.
    """
    nest, machine = plan.nest, plan.target.machine
    if not (machine.streams_from_registers and nest.is_fixed and nest.loops[1:] and nest.src.order):
        return None
    plan = _streamed(plan)
    if machine.has_far_cache or not footprint.is_read_in_order(plan):
        item = max(typical(nest.common_run), WIDE_LANE)
        row = machine.followed_rows * item // (2 if has_wide_items(nest) else 1)
        is_banked = nest.src.order[0] == 1 and nest.dst.strides[1] % BANK_STRIDE == 0
        plan = plan.changed(row=min(max(row, SHORT_ROW * is_banked), ROW))
    # Repeats would write to several rows in turn, which is slow where memory banks conflict.
    if machine.banked_row and has_wide_items(nest):
        plan = plan.changed(tile="unrepeated")
    if whole := _loading_whole_lines(plan):
        packed = plan.changed(packs=True, panel=PACKED_PANEL)
        plan = packed if unmet_requirement(whole) else whole
    # Alignment looks source rows up in a table, which a small tile of wide items cannot repay.
    return _on_lines(plan, arrays, may_align=not has_wide_items(nest))


def lines_from_stage(plan: Plan, arrays: Arrays) -> Plan | None:
    """Memory is slow to take part of a line, so a stage gathers whole ones."""
    if not (plan.nest.is_fixed and plan.nest.loops[1:] and plan.nest.src.order):
        return None
    is_short = typical(plan.nest.common_run) >= WIDE_LANE and not has_wide_items(plan.nest)
    return _on_lines(_staged(plan).changed(row=SHORT_ROW if is_short else ROW), arrays)


def combined_rows(plan: Plan, arrays: Arrays) -> Plan | None:
    """Where rows start anywhere in a line, the end of each waits for the row that continues it.

    Rows are combined only from one panel to the next. So where a short run of the destination is
    continued within the same panel, the row is made long enough to hold that run whole.
    """
    nest = plan.nest
    reach, longest = COMBINED_ROWS * typical(nest.common_run), ROW * min(nest.lane, WIDE_LANE)
    row = SHORT_ROW if plan.target.machine.has_far_cache else ROW
    for loop in nest.dst.chain[1:] if nest.is_fixed else ():
        run, apart = typical(nest.dst.strides[loop]), abs(typical(nest.src.strides[loop]))
        row = max(row, run) if run <= (longest if apart < reach else ROW) else row
    return _prefetching(_staged(plan).changed(stores="combined", row=row, follows_dst=True))


def staged_rows(plan: Plan, arrays: Arrays) -> Plan | None:
    """A core with no non-temporal stores still skips the load of a line that is written at once."""
    return _staged(plan)


def _streamed(plan: Plan) -> Plan:
    """Prefetch the next panel, and use non-temporal stores if the target has them."""
    is_possible = plan.target.instructions.has_nontemporal_stores
    return plan.changed(stores="nontemporal" if is_possible else "cached", src_prefetch="panel")


def _staged(plan: Plan) -> Plan:
    """Stream through a stage. Loads of over 32 bytes mostly span two lines, so avoid them."""
    nest, plan = plan.nest, _streamed(plan).changed(walk="staged")
    if nest.dst.lane >= 4 * nest.src.lane:  # So small a source is not worth a list of runs.
        plan = plan.changed(src_prefetch="strip")
    widest = max((plan.tile.width // len(load) for load in plan.tile.loads if load), default=0)
    is_wide = not plan.target.machine.has_far_cache if nest.formula else widest > NARROW_VECTOR
    return _loading_whole_lines(plan) or plan.changed(tile="narrow" if is_wide else "cheapest")


def _loading_whole_lines(plan: Plan) -> Plan | None:
    """Under cache-set conflicts, a line that is loaded at once cannot be evicted half used.

    Vectors of half a line help only narrow items, which would come back to each line many times.
    """
    nest, (instructions, machine) = plan.nest, plan.target
    if machine.has_far_cache or nest.src.lane > nest.dst.lane or plan.tile.is_scalar:
        return None
    if instructions.widths[0] < LINE and nest.lane >= WIDE_LANE:
        return None
    whole = plan.changed(tile="whole loads")
    return whole if footprint.has_conflicting_loads(plan) and whole.named_tile else None


def _on_lines(plan: Plan, arrays: Arrays, may_align: bool = True) -> Plan | None:
    """Return the plan if its stores are whole lines, by peeling or because `dst` is aligned."""
    if plan.schedule.stores == "cached":
        return None
    aligned = plan.changed(aligns=True)
    if aligned.geometry.src.digits and 0 in plan.nest.src.chain:
        # Short source rows that follow each other would be looked up and prefetched one by one.
        may_align &= typical(plan.nest.src.strides[0]) > ROW
    for candidate in [aligned] * may_align + [plan] * arrays.starts_on_line:
        if not unmet_requirement(candidate) and footprint.stores_whole_lines(candidate):
            return _prefetching(candidate.changed(follows_dst=_misses_tlb(candidate)))
    return None


def _misses_tlb(plan: Plan) -> bool:
    """Return whether panels in the source's order would write to more pages than the TLB holds.

    A conversion keeps that order even so, since its arithmetic hides the misses.
    """
    geometry, strip = plan.geometry, plan.strip
    if geometry.formula or geometry.dst.lane * geometry.dst.run(strip) > ROW:
        return False
    cut = next((n for n in geometry.loops if strip[n] != geometry.extents[n]), 0)
    before = geometry.source_order[: geometry.source_order.index(cut)]
    pages = prod(typical(geometry.extents[n]) for n in before if n > cut)
    return pages > plan.target.machine.mapped_rows


def _prefetching(plan: Plan) -> Plan:
    """Leave to the hardware prefetcher the source rows that it follows by itself."""
    machine, schedule = plan.target.machine, plan.schedule
    is_listed = schedule.src_prefetch == "panel"
    if is_listed and not machine.has_far_cache and footprint.is_read_in_order(plan):
        return plan.changed(src_prefetch="")
    may_follow = machine.has_far_cache or (machine.follows_pages and schedule.walk == "direct")
    is_followed = may_follow and footprint.has_rows_a_page_apart(plan)
    return plan.changed(src_prefetch="strip") if is_followed else plan


# Arrays that the cache holds. Non-temporal stores would evict what the caller reads next.


def packed_source(plan: Plan, arrays: Arrays) -> Plan | None:
    """Source rows that compete for one cache set are first copied into a dense buffer."""
    if plan.tile.is_scalar or not footprint.has_conflicting_loads(plan):
        return None
    return _aligned_if_wide(plan.changed(tile="unrepeated", packs=True, panel=PACKED_PANEL))


def staged_destination(plan: Plan, arrays: Arrays) -> Plan | None:
    """Destination rows that compete for one set go through a stage, if a miss is slow."""
    nest, machine = plan.nest, plan.target.machine
    is_evicted = footprint.lines_in_one_set(plan, nest.dst) > machine.ways
    if plan.tile.is_scalar or not (is_evicted and (machine.has_far_cache or machine.banked_row)):
        return None
    # A tile of bytes has too many rows to prefetch each time that it passes their lines.
    return plan.changed(walk="staged", src_prefetch="strip" if nest.src.lane > 1 else "")


def prefetched_strips(plan: Plan, arrays: Arrays) -> Plan | None:
    """Once lines come from the shared cache, each tile prefetches its share of the next strip."""
    nest, machine = plan.nest, plan.target.machine
    # A conversion takes long enough over each line for even a far cache to keep up.
    if arrays.nbytes < (machine.shared_cache // 4 if nest.formula else machine.prefetched_from):
        return None
    if not (machine.has_far_cache or nest.formula):
        is_followed = max(rows(nest.src, plan.panel), rows(nest.dst, plan.panel)) <= FEW_ROWS
        if is_followed and not (machine.follows_pages and nest.src.has_gaps):
            return None
        plan = plan.changed(tile="narrow" if _has_unaligned_rows(plan) else "cheapest")
        # Every narrow item comes from another source row, so one line of them fills the cache.
        if nest.lane < WIDE_LANE and rows(nest.dst, plan.strip) > FEW_ROWS:
            plan = plan.changed(row=LINE)
    return _aligned_if_wide(plan.changed(src_prefetch="strip", dst_prefetch="strip"))


def direct_tiles(plan: Plan, arrays: Arrays) -> Plan | None:
    """In the private cache, prefetches and buffers would only add instructions."""
    return _aligned_if_wide(plan) if arrays.nbytes >= plan.target.machine.panel else plan


def single_lanes(plan: Plan, arrays: Arrays) -> Plan | None:
    """The last resort, for an update on a target with no vectors: move one lane at a time."""
    return plan.changed(tile="one lane")


def _aligned_if_wide(plan: Plan) -> Plan:
    """Align the walk if vectors are a line wide, since each unaligned store would span two."""
    aligned = plan.changed(aligns=True)
    return aligned if plan.tile.width == LINE and not unmet_requirement(aligned) else plan


def _has_unaligned_rows(plan: Plan) -> bool:
    """Return whether a plain copy of wide lanes writes rows that start anywhere in a line."""
    nest = plan.nest
    return nest.lane >= WIDE_LANE and not (nest.dst.has_even_rows or nest.formula)


SPECIAL_RULES = zeroed_rows, updated_rows, updated_from_stage, plain_c_rows, plain_c_tiles
PAST_CACHE_RULES = (
    streamed_runs,
    banked_rows,
    lines_from_registers,
    lines_from_stage,
    combined_rows,
    staged_rows,
)
CACHED_RULES = packed_source, staged_destination, prefetched_strips, direct_tiles, single_lanes
