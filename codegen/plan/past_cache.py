"""The ways to write a destination that is past the cache, with non-temporal stores.

Short destination rows need few source rows, which memory serves best. But it is slow to take part
of a line, so a short row must start on a line, or be combined with the row before it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import gcd

from codegen.plan import conflicts, lines, strips, tuning
from codegen.plan.sketch import Option, Sketch
from codegen.plan.strategies.conditions import (
    STARTS_ON_LINE,
    AtLeast,
    has_bytes,
    is_multiple,
)
from codegen.plan.strategies.kinds import Direct, Prefetch, Rows, Staged, Writes
from codegen.plan.tiles.choose import choose_tiles, loading_whole, narrowed
from codegen.plan.tiles.tile import Tile
from codegen.symbolic import Size, product, total, typical
from codegen.targets import LINE, SEGMENT


def threshold(best: Sketch) -> Size:
    """Return the array size from which stores should bypass the cache.

    The size is lower where the shared cache is slow, if a strip has too many rows to prefetch or
    its rows conflict. It is higher where that cache is fast and rows are unaligned, because those
    would need the write-combining buffer.
    """
    geometry, machine = best.geometry, best.target.machine
    usual = machine.past_cache_from
    sooner = machine.shared_cache // tuning.PREFETCHED_FROM
    if not (geometry.src.is_in_memory and geometry.loops):
        return usual
    if not machine.has_far_cache:
        has_many_rows = strips.rows(geometry.src, best.strip) > tuning.FEW_ROWS
        return usual * 3 // 2 if has_many_rows and strips.are_wide_and_ragged(geometry) else usual
    if (
        strips.rows(geometry.src, best.strip) * strips.rows(geometry.dst, best.strip)
        > tuning.CROSSINGS
    ):
        return sooner
    return conflicts.if_in_prefetches(best, sooner, usual)


def options(best: Sketch, smallest: Tile) -> Iterator[Option]:
    geometry, dst = best.geometry, best.geometry.dst
    writes = (
        Writes.NONTEMPORAL if best.target.instructions.has_nontemporal_stores else Writes.CACHED
    )
    base = replace(best, writes=writes, src_prefetch=Prefetch.RUNS)
    has_long_runs = has_bytes("a common run", geometry.common_run, tuning.LONG_RUN)
    yield replace(base, tile=smallest, kind=Rows), [has_long_runs]
    dst_run = product((dst.lane, *(dst.padded_extents[loop] for loop in dst.chain)))
    for sketch, pays in _tiled_options(base):
        yield lines.peeling_source(sketch), [AtLeast(dst_run, tuning.ROW), *pays]


def _tiled_options(base: Sketch) -> Iterator[Option]:
    geometry = base.geometry
    is_light = geometry.dst.lane >= tuning.LIGHT_SOURCE * geometry.src.lane
    staged = replace(base, kind=Staged, src_prefetch=Prefetch.TILES if is_light else Prefetch.RUNS)
    if base.writes is Writes.CACHED:
        yield staged, []
        return
    staged = replace(staged, tile=_loading_whole(staged) or _staged_tile(staged))
    has_rows, is_settled = geometry.src.order and geometry.loops[1:], False
    if has_rows and base.target.machine.banked_row and geometry.is_plain:
        yield from _banked_options(staged)
    if has_rows and base.target.machine.streams_from_registers:
        direct = list(_register_options(base))
        yield from direct
        is_settled = any(s.skews and not s.target.machine.has_far_cache for s, _ in direct)
        # Rows that are not whole lines may become so if two loops count as one.
        fused = None if base.target.machine.has_far_cache else geometry.fused
        if fused and strips.row_bytes(fused.src, fused.extents) >= tuning.ROW:
            tile = choose_tiles(fused, base.target.instructions)[0]
            yield from _register_options(replace(base, geometry=fused, tile=tile))
    if has_rows and not is_settled:
        is_short = geometry.is_fixed and tuning.WIDE_LANE <= typical(geometry.common_run) < SEGMENT
        yield from _whole_line_options(
            replace(staged, row=tuning.SHORT_ROW) if is_short else staged
        )
    yield _with_prefetch(_ragged(staged)), []


def _register_options(direct: Sketch) -> Iterator[Option]:
    """Yield strategies whose tiles store whole cache lines straight from registers."""
    geometry, tile, dst = direct.geometry, direct.grain, direct.geometry.dst
    if tile.is_scalar or not isinstance(geometry.common_run, int):
        return
    known = [stride if isinstance(stride, int) else 0 for stride in dst.strides]
    lines_first = tile.stores[:: LINE // tile.width]
    offsets = [total(n * at for n, at in zip(known, store[0])) for store in lines_first]
    steps = [known[n] * tile.counts[n] for n in geometry.loops if tile.counts[n] != dst.extents[n]]
    first_unknown = [stride for stride in dst.strides if not isinstance(stride, int)][:1]
    pays = [lines.are_whole(n) for n in (*offsets, *steps, *first_unknown, dst.base)]
    sketch = replace(direct, row=_register_row(direct))
    if direct.target.machine.banked_row and typical(geometry.common_run) >= SEGMENT:
        sketch = replace(sketch, tile=direct.tile.once)  # so one row is open at a time
    if whole := _loading_whole(sketch):
        is_split = whole.stores[0][1:]  # Such a tile cannot store whole lines, so pack instead.
        packed = replace(sketch, packs=True, panel=tuning.PACKED)
        sketch = packed if is_split else replace(sketch, tile=whole)
    sketch, on_lines = lines.reached(sketch, tuning.UNSTAGED_PEELED_STRIPS)
    if sketch.skews and not (geometry.is_fixed or direct.target.machine.has_far_cache):
        # With run-time strides, even a skew of zero costs arithmetic in every tile.
        yield _with_prefetch(replace(sketch, skews=False)), [*pays, STARTS_ON_LINE]
    if geometry.is_fixed or not direct.target.machine.has_far_cache:
        yield _with_prefetch(sketch), [*pays, *on_lines]
    elif followed := strips.are_followed(sketch):
        yield replace(sketch, src_prefetch=Prefetch.TILES), [*pays, *on_lines, followed]


def _register_row(direct: Sketch) -> int:
    """Return a row length that needs no more source rows than the hardware prefetcher follows."""
    geometry, run = direct.geometry, typical(direct.geometry.common_run)
    if strips.has_few_source_rows(direct):
        return direct.row
    row = direct.target.machine.followed_rows * max(run, tuning.WIDE_LANE)
    if run >= SEGMENT:  # `Sketch` lengthens the rows of such items again.
        row //= tuning.WIDE_ITEM_ROWS
    is_matrix = geometry.src.order[0] == 1 and geometry.is_fixed
    is_banked = is_matrix and geometry.dst.strides[1] % tuning.BANKED == 0
    return min(max(row, tuning.SHORT_ROW) if is_banked else row, tuning.ROW)


def _banked_options(staged: Sketch) -> Iterator[Option]:
    """Yield strategies for destination strides that are multiples of 512 bytes.

    Such rows cause DRAM bank conflicts, so more of each row is written at once. The higher the
    power of two in the stride, the fewer banks are in use, and the longer the rows are made.
    """
    geometry, longest = staged.geometry, staged.target.machine.banked_row
    stride = geometry.dst.strides[geometry.src.order[0]]
    if strips.rows(geometry.dst, staged.strip) <= tuning.FEW_ROWS or geometry.src.order[0] == 0:
        return
    rounds = gcd(stride, tuning.ALIASING_STRIDE) // tuning.BANKED if isinstance(stride, int) else 2
    least = tuning.SHORT_ROW if geometry.lane >= tuning.WIDE_LANE else tuning.ROW
    row = min(max(tuning.SHORT_ROW * rounds, least), longest)
    is_banked = is_multiple(stride, tuning.BANKED, "dst's rows share memory banks")
    for sketch, pays in _whole_line_options(replace(staged, row=row)):
        yield sketch, [is_banked, *pays]


def _whole_line_options(staged: Sketch) -> Iterator[Option]:
    """For strides that keep all rows at the same place in their lines."""
    geometry, dst = staged.geometry, staged.geometry.dst
    strides = (*dst.strides[1:], dst.base) if geometry.is_fixed else dst.strides[1:2]
    if not geometry.is_fixed and staged.strip_shape.row_bytes > tuning.ROW:
        return
    sketch, on_lines = lines.reached(staged, tuning.PEELED_STRIPS)
    yield _with_prefetch(sketch), [*map(lines.are_whole, strides), *on_lines]


def _ragged(staged: Sketch) -> Sketch:
    """Return the strategy for rows that may start anywhere in a cache line."""
    is_short = staged.geometry.is_fixed and staged.target.machine.has_far_cache
    row = tuning.SHORT_ROW if is_short else staged.row
    return replace(staged, writes=Writes.COMBINED, row=row, keeps_runs=True, follows_dst=True)


def _with_prefetch(sketch: Sketch) -> Sketch:
    """Choose how much software prefetching the source needs.

    If the hardware prefetcher follows its rows, tiles only move their next lines into the
    first-level cache. With a fast shared cache, a few rows need nothing at all. Nor do common runs
    of run-time length, which would cost more to list than to wait for.
    """
    geometry, machine = sketch.geometry, sketch.target.machine
    are_runs_followed = machine.follows_pages and not isinstance(geometry.common_run, int)
    needs_nothing = are_runs_followed or strips.has_few_source_rows(sketch)
    if sketch.src_prefetch is Prefetch.RUNS and needs_nothing:
        return replace(sketch, src_prefetch=Prefetch.NOTHING)
    may_follow = machine.has_far_cache or (machine.follows_pages and sketch.kind is Direct)
    if may_follow and geometry.is_fixed:
        followed = strips.are_followed(sketch)
        if followed and followed.holds:
            return replace(sketch, src_prefetch=Prefetch.TILES)
    return sketch


def _loading_whole(sketch: Sketch) -> Tile | None:
    """Return a tile that loads whole source lines, if the source has cache-set conflicts.

    A line that is loaded at once cannot be evicted half used. A narrowing conversion loads whole
    lines anyway. Vectors of half a line help only narrow items, which would otherwise come back to
    a line many times.
    """
    geometry, (instructions, machine) = sketch.geometry, sketch.target
    if machine.has_far_cache or sketch.tile.is_scalar or geometry.src.lane > geometry.dst.lane:
        return None
    if instructions.widths[0] < LINE and geometry.lane >= tuning.WIDE_LANE:
        return None
    return loading_whole(geometry, instructions) if conflicts.in_loads(sketch) else None


def _staged_tile(sketch: Sketch) -> Tile:
    """Return the tile that fills a stage, which may be narrower than the cheapest one.

    A load of more than 32 unaligned bytes always spans two lines, and waits for both. A conversion
    with a smaller tile also alternates more evenly between loading and storing.
    """
    tile, geometry, (instructions, machine) = sketch.tile, sketch.geometry, sketch.target
    loads = (tile.width // len(pieces) for pieces in tile.loads if pieces)
    is_narrow = max(loads, default=0) <= tuning.NARROW_VECTOR
    if machine.has_far_cache if geometry.formula else is_narrow:
        return tile
    return narrowed(geometry, instructions, tuning.NARROW_VECTOR) or tile
