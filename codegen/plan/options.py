"""The ways to use memory that suit a nest, and when each pays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from codegen.lower.geometry import Geometry
from codegen.plan import conflicts, past_cache, strips, tuning
from codegen.plan.sketch import Option, Sketch
from codegen.plan.strategies.conditions import AtLeast, has_bytes, is_multiple, undecided
from codegen.plan.strategies.kinds import Prefetch, Rows, Staged, Zeros
from codegen.plan.tiles.choose import narrowed
from codegen.plan.tiles.scalar_tiles import single_lane
from codegen.plan.tiles.tile import Tile
from codegen.symbolic import Size
from codegen.targets import LINE, SEGMENT, Target


def options(
    geometry: Geometry, target: Target, tiles: Sequence[Tile], all_bytes: Size
) -> Iterator[Option]:
    """Yield candidate strategies, best first, each with the conditions under which it pays.

    `tiles` has the cheapest tile first, and one that always fits last.
    """
    machine, has_vectors = target.machine, bool(target.instructions.widths)
    sketch = partial(Sketch, geometry, target)
    best = sketch(tiles[0])
    row = _cached_row(best) if has_vectors else tuning.SCALAR_ROW
    prefetching = replace(best, row=row, src_prefetch=Prefetch.TILES, dst_prefetch=Prefetch.TILES)
    is_past_cache = has_bytes("the array", all_bytes, past_cache.threshold(best))
    fills_cache = has_bytes("the array", all_bytes, machine.shared_cache // tuning.PREFETCHED_FROM)
    leaves_core = has_bytes("the array", all_bytes, machine.prefetched_from)
    yield sketch(tiles[-1], Zeros), []
    if geometry.updates:
        yield from _update_options(best, tiles, fills_cache)
    if has_vectors and geometry.src.is_in_memory:
        if undecided([is_past_cache]) is not None:  # these may search for a second tile
            for option, pays in past_cache.options(best, tiles[-1]):
                yield option, [is_past_cache, *pays]
        yield from _conflict_options(replace(best, row=row))
        # A conversion takes long enough over each line for a far cache to keep up.
        waits = machine.has_far_cache and not geometry.formula
        peeled = replace(prefetching, may_peel=geometry.dst.has_even_rows)
        if machine.has_far_cache or geometry.formula:
            yield peeled, [leaves_core if waits else fills_cache]
        elif undecided([fills_cache]) is not None and _needs_prefetch(prefetching):
            yield replace(peeled, tile=_cached_tile(best)), [fills_cache]
        if geometry.is_fixed and geometry.is_plain and best.tile.width > SEGMENT:
            # Alignment peeling keeps each wide store within one cache line.
            is_large = has_bytes("the array", all_bytes, machine.panel)
            yield replace(best, row=row, may_peel=peeled.may_peel), [is_large]
    if not (has_vectors or geometry.formula):
        yield (
            sketch(tiles[-1], Rows),
            [has_bytes("a common run", geometry.common_run, tuning.SHORT_ROW)],
        )
        if geometry.src.lane >= tuning.WIDE_LANE:
            yield prefetching, [is_past_cache]
    for tile in tiles:
        yield sketch(tile, row=row), []


def _cached_row(best: Sketch) -> int:
    """Return the bytes that a strip writes to each row, for an array in the cache.

    Every narrow item comes from another source row. One line of them already keeps as many source
    lines open as the first-level cache holds.
    """
    geometry = best.geometry
    if best.target.machine.has_far_cache or geometry.formula or not geometry.is_fixed:
        return tuning.ROW
    has_many_rows = strips.rows(geometry.dst, best.strip) > tuning.FEW_ROWS
    is_narrow = geometry.lane < tuning.WIDE_LANE
    return LINE if is_narrow and has_many_rows and not conflicts.in_stores(best) else tuning.ROW


def _cached_tile(best: Sketch) -> Tile:
    """Return a narrower tile where rows are unaligned, as most wide stores would span two lines."""
    if not strips.are_wide_and_ragged(best.geometry):
        return best.tile
    return narrowed(best.geometry, best.target.instructions, tuning.NARROW_VECTOR) or best.tile


def _needs_prefetch(sketch: Sketch) -> bool:
    """Return whether a panel has more rows than the hardware prefetcher follows by itself.

    On some machines that prefetcher also falls behind a source with gaps between its items.
    """
    if sketch.target.machine.follows_pages and sketch.geometry.src.has_gaps:
        return True
    sides = sketch.geometry.src, sketch.geometry.dst
    return any(strips.rows(side, sketch.boxes.panel) > tuning.FEW_ROWS for side in sides)


def _conflict_options(best: Sketch) -> Iterator[Option]:
    """Yield strategies for rows that compete for one cache set.

    Such a side goes through a dense buffer, a whole row at a time: the source is packed, or the
    destination is staged. Staging pays only where an evicted line is slow to come back.
    """
    geometry, machine = best.geometry, best.target.machine
    if best.tile.is_scalar:
        return
    packed = replace(best, tile=best.tile.once, panel=tuning.PACKED, packs=True)
    packed = replace(packed, may_peel=geometry.dst.has_even_rows)
    if not geometry.is_fixed:
        if stride := conflicts.conflicting_stride(best):
            meaning = f"src's rows are a multiple of {stride} bytes apart"
            yield packed, [is_multiple(geometry.src.strides[0], stride, meaning)]
    elif geometry.src.has_forward_rows and conflicts.in_loads(best):
        yield packed, []
    elif (machine.has_far_cache or machine.banked_row) and conflicts.in_stores(best):
        # A tile of bytes has too many rows to ask for each time that it passes their lines.
        ahead = Prefetch.TILES if geometry.src.lane > 1 else Prefetch.NOTHING
        yield replace(best, kind=Staged, src_prefetch=ahead), []


def _update_options(best: Sketch, tiles: Sequence[Tile], is_large: AtLeast) -> Iterator[Option]:
    """Tiles overlap at the edges, and rows never do, so here it is the rows that convert."""
    single, staged = replace(best, tile=single_lane(best.geometry)), replace(best, kind=Staged)
    yield (
        replace(single, kind=Rows),
        [has_bytes("a common run", best.geometry.common_run, tuning.ROW)],
    )
    prefetching = replace(staged, src_prefetch=Prefetch.RUNS, dst_prefetch=Prefetch.RUNS)
    yield replace(prefetching, row=tuning.UPDATED_ROW), [is_large]
    yield from ((replace(staged, tile=tile), []) for tile in tiles if tile != single.tile)
    yield single, []
