"""What a plan needs in order to give the right bytes. Nothing here is about speed.

Any positive row and panel sizes, and either order of panels, are correct.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TypeAlias

from codegen.plan.plan import Plan
from codegen.plan.tiles.tile import may_reach
from codegen.targets import KIB, LINE

MAX_SCRATCH = 96 * KIB
"""The most bytes in all of a plan's buffers together. Exported C keeps them on the stack."""

Requirements: TypeAlias = Iterator[tuple[object, str]]
"""Pairs of a test and what it requires. Each test may assume that those before it passed."""


def unmet_requirement(plan: Plan) -> str | None:
    """Return the first thing that the plan lacks, or `None` if it is legal."""
    return next((text for is_met, text in _requirements(plan) if not is_met), None)


def _requirements(plan: Plan) -> Requirements:
    schedule, instructions = plan.schedule, plan.target.instructions
    yield plan.named_tile, "a tile of the kind that it names"
    geometry = plan.geometry
    yield all(map(may_reach, geometry.extents, plan.tile.counts)), "a tile that fits"
    if schedule.stores != "cached":
        yield instructions.has_nontemporal_stores, "a target with non-temporal stores"
        yield not geometry.updates, "cached stores where the destination is read"
    if schedule.stores == "combined":
        yield schedule.walk == "staged", "a stage, whose margins the combining reads"
    if schedule.src_prefetch:
        yield geometry.src.is_in_memory, "a source to prefetch"
    if "panel" in (schedule.src_prefetch, schedule.dst_prefetch) or plan.stage or plan.packed:
        yield instructions.widths, "more than C99, to list runs or to fill a buffer"
    yield from _for_rows(plan) if schedule.walk == "rows" else _for_tiles(plan)
    if schedule.aligns:
        yield from _for_alignment(plan)
    buffers = sum(buffer.bytes for buffer in (plan.stage, plan.packed) if buffer)
    yield buffers + 8 * plan.table_entries <= MAX_SCRATCH, "buffers that fit the stack"


def _for_rows(plan: Plan) -> Requirements:
    geometry = plan.geometry
    yield plan.schedule.tile in ("any extent", "one lane"), "rows of any length"
    yield not plan.packed, "tiles, to read a packed panel"
    if not plan.only_zeroes:
        yield geometry.common_run != geometry.lane, "a run that both arrays have in common"
        yield not any(geometry.dst.padding), "a destination with no padding"
        is_vector_update = geometry.updates and plan.target.instructions.widths
        yield not geometry.formula or is_vector_update, "a plain copy or an update"


def _for_tiles(plan: Plan) -> Requirements:
    geometry, tile = plan.geometry, plan.tile
    yield not plan.only_zeroes, "something to load or to convert"
    if plan.packed:
        yield geometry.src.has_forward_rows, "source rows that run forwards, to pack them"
    if geometry.updates and not plan.stage:
        # Tiles overlap at the edges, and so may a tile's own vectors.
        yield prod(tile.counts) == 1, "that each item is updated once"
    if plan.stores_from_registers:
        is_whole = {len(pieces) for pieces in tile.stores} == {1} and not geometry.formula
        is_widest = tile.width == plan.target.instructions.widths[0]
        yield is_whole and is_widest, "stores that are each one whole vector"


def _for_alignment(plan: Plan) -> Requirements:
    slab, in_line = plan.slab, LINE // plan.geometry.dst.lane
    yield slab, "a long unbroken run of the destination"
    assert slab is not None
    yield 2 * prod(plan.strip[: slab.last + 1]) <= slab.lanes, "several strips in each slab"
    yield plan.schedule.walk != "rows", "tiles, to align them"
    if slab.last:
        # The slab's last row reaches a line too far, and must be able to leave that line out.
        yield not plan.schedule.dst_prefetch, "no prefetch past the destination's end"
        yield plan.strip[0] % in_line == 0, "strips of whole lines"
        stores_lines = plan.stores_from_registers and plan.tile.once.counts[0] % in_line == 0
        yield plan.stage or stores_lines, "a stage, or a tile that stores whole lines"
