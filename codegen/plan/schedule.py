"""Put a tile, its boxes and a way of storing together into one complete loop nest."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from codegen.plan import tuning, walks
from codegen.plan.blocking import Boxes, block_steps, skew_steps, strip_steps
from codegen.plan.geometry import Geometry
from codegen.plan.prefetch import Footprint, Lookahead, Prefetch, footprint, lookahead
from codegen.plan.tile import Tile
from codegen.plan.walks import Box, Definition, Walk
from codegen.symbolic import Size, Variable, named, product, typical
from codegen.targets import Target


class Stores(Enum):
    DIRECT = "stored in place"
    STAGED = "put together on the stack a strip at a time, then written row by row"
    ROWS = "copied straight from the source"
    ZEROS = "filled with zeros"


@dataclass(frozen=True)
class Method:
    """How a schedule uses memory."""

    stores: Stores
    streams: bool = False
    """Whether the destination is written past the cache."""
    src_prefetch: Prefetch = Prefetch.NOTHING
    dst_prefetch: Prefetch = Prefetch.NOTHING
    row: int = tuning.ROW
    """The bytes that a strip should write in one go."""
    gathers: int = 0
    """If not 0, blocks have this many bytes, and each is copied to the stack before it is read."""
    is_skewed: bool = False
    """Whether rows are cut where the destination's lines start, whatever its alignment."""
    keeps_runs: bool = False
    """Whether a short run of the destination is taken whole, even if it is longer than `row`."""
    joins_rows: bool = False
    """Whether a row's last part of a line waits on the stack for the row that continues it."""
    follows_dst: bool = False
    """Whether blocks go in the destination's order, and not the source's."""


@dataclass(frozen=True)
class Pass:
    """Loops around one statement, which moves `bytes` between two offsets."""

    walks: tuple[Walk, ...]
    src: Size
    dst: Size
    bytes: Size
    values: Size = 0
    """Where it is in the conversion's tables."""


@dataclass(frozen=True)
class Gather:
    """Copies a block's source rows to the stack, where they lie side by side."""

    rows: Pass
    strides: tuple[Size, ...]
    bytes: Size


@dataclass(frozen=True)
class Schedule:
    """For each block: `gather`, then for each strip the `tiles` pass and the `rows` pass."""

    method: Method
    tile: Tile
    boxes: Boxes
    blocks: Size
    block: tuple[Definition, ...]
    gather: Gather | None
    strips: tuple[Walk, ...]
    tile_strides: tuple[Size, ...]
    """The strides of what the tile stores into: the destination or the stage."""
    tiles: Pass | None
    rows: Pass | None
    stage_bytes: Size
    lookahead: Lookahead | None
    footprints: tuple[Footprint, ...]
    seam: Size | None
    """Where rows are joined, the place that a row's end waits in."""
    converts_rows: bool
    """Whether the conversion is left to the `rows` pass, and the tiles only move items."""

    @property
    def is_deep(self) -> bool:
        inner = max(len(one_pass.walks) for one_pass in (self.tiles, self.rows) if one_pass)
        return len(self.strips) + inner > tuning.DEEP_NEST


def make_schedule(geometry: Geometry, target: Target, tile: Tile, method: Method) -> Schedule:
    src, dst = geometry.src, geometry.dst
    boxes = boxes_of(geometry, target, tile, method)
    block_definitions, block = walks.locate_block(geometry, boxes, Variable("block"))
    strip_walks, strip = walks.walk_strips(block, boxes, geometry.source_order)
    tile_walks, tile_at = walks.walk_tiles(strip, boxes, _tile_order(geometry, tile, method))
    most_joined = 1 if method.stores is Stores.ROWS else None
    row_walks, row_at, row_bytes = walks.walk_rows(geometry, strip, dst, "row", most_joined)
    tile_bytes = product((src.lane, *tile.counts))
    values = geometry.values.offset(tile_at)

    gather = _gather(geometry, boxes, block, method) if method.gathers else None
    read = walks.stage_offset(gather.strides, block, tile_at) if gather else src.offset(tile_at)
    tiles = rows = None
    tile_strides = dst.short_strides
    stage_bytes: Size = 0
    if method.stores is Stores.DIRECT:
        tiles = Pass(tile_walks, read, dst.offset(tile_at), tile_bytes, values)
    elif method.stores in (Stores.ROWS, Stores.ZEROS):
        rows = Pass(row_walks, src.offset(row_at), dst.offset(row_at), row_bytes)
    else:
        tile_strides, stage_bytes = walks.stage_strides(dst, boxes.strip, boxes, "stage")
        into_stage = walks.stage_offset(tile_strides, strip, tile_at)
        from_stage = walks.stage_offset(tile_strides, strip, row_at)
        tiles = Pass(tile_walks, read, into_stage, tile_bytes, values)
        rows = Pass(row_walks, from_stage, dst.offset(row_at), row_bytes)

    blocks = named("blocks", product(walks.block_counts(geometry, boxes)))
    moved = (src.lane if tiles else 0) + (dst.lane if rows else 0)
    wanted = {src: method.src_prefetch, dst: method.dst_prefetch}
    by_tile = [side for side, kind in wanted.items() if kind is Prefetch.TILES]
    return Schedule(
        method,
        tile,
        boxes,
        blocks=blocks,
        block=block_definitions,
        gather=gather,
        strips=strip_walks,
        tile_strides=tile_strides,
        tiles=tiles,
        rows=rows,
        stage_bytes=stage_bytes,
        lookahead=lookahead(geometry, boxes, wanted, work=moved * block.lanes),
        footprints=tuple(
            footprint(geometry, side, tile.counts, strip, tile_at) for side in by_tile
        ),
        seam=walks.row_number(geometry, boxes, block, row_at) if method.joins_rows else None,
        converts_rows=geometry.updates and rows is not None,
    )


def boxes_of(geometry: Geometry, target: Target, tile: Tile, method: Method) -> Boxes:
    strip = strip_of(geometry, tile, method)
    block_bytes = target.private_cache // tuning.BLOCKS_PER_CACHE
    if typical(geometry.shared_run) >= tuning.SEGMENT:
        block_bytes //= tuning.WIDE_ITEM_ROWS
    if method.joins_rows:
        row_lanes = strip_row_bytes(geometry, method) // geometry.dst.lane
        if geometry.is_fixed:
            row_lanes = geometry.dst.run(list(map(typical, strip)))
        block_bytes = min(block_bytes, tuning.JOINED_ROWS * row_lanes * geometry.src.lane)
    block = block_steps(geometry, tile.counts, strip, method.gathers or block_bytes)
    order = tuple(geometry.loops) if method.follows_dst else geometry.source_order
    skew = skew_steps(geometry, block) if method.is_skewed else 0
    return Boxes(tile.counts, strip, block, order, skew)


def _gather(geometry: Geometry, boxes: Boxes, block: Box, method: Method) -> Gather:
    src = geometry.src
    # A spare line after each row keeps the rows of a large block from crowding each other again.
    cut = (n for n in src.chain if boxes.block[n] != geometry.extents[n])
    last = next(cut, src.chain[-1]) if method.gathers > tuning.GATHERED else None
    strides, size = walks.stage_strides(src, boxes.block, boxes, "gathered", last)
    row_walks, at, row_bytes = walks.walk_rows(geometry, block, src, "gather")
    rows = Pass(row_walks, src.offset(at), walks.stage_offset(strides, block, at), row_bytes)
    return Gather(rows, strides, size)


def _tile_order(geometry: Geometry, tile: Tile, method: Method) -> list[int]:
    """Innermost first. The strip's longest loop leads, for least overhead."""
    longest = geometry.next_run
    src_run = geometry.src.lane * geometry.src.run(tile.counts)
    # Rows of a large array may evict each other, so there a source line is used up at once.
    is_near = method.gathers or method.src_prefetch is not Prefetch.RUNS
    if longest is None and (src_run >= tuning.LINE or is_near):
        longest = next((n for n in geometry.loops if tile.counts[n] != geometry.extents[n]), None)
    return sorted(geometry.source_order, key=lambda loop: loop != longest)


def strip_of(geometry: Geometry, tile: Tile, method: Method) -> tuple[Size, ...]:
    return strip_steps(geometry, tile.counts, strip_row_bytes(geometry, method), method.keeps_runs)


def strip_row_bytes(geometry: Geometry, method: Method) -> int:
    if method.stores in (Stores.ROWS, Stores.ZEROS):
        return tuning.LONG_ROW
    if typical(geometry.shared_run) >= tuning.SEGMENT:
        return tuning.WIDE_ITEM_ROWS * method.row
    row = min(method.row, tuning.STRIP * geometry.src.lane // tuning.LINE)
    row = max(row * geometry.lane // geometry.src.lane, tuning.LINE)  # no more rows for narrowing
    return min(row * max(tuning.FEW_ROWS // _row_count(geometry, row), 1), tuning.MAX_ROW)


def _row_count(geometry: Geometry, row_bytes: int) -> int:
    """About how many destination rows one source line is spread over."""
    rows = 1
    for loop in geometry.src.order:
        if abs(typical(geometry.src.strides[loop])) >= tuning.LINE:
            break
        stride = geometry.dst.strides[loop]
        if not isinstance(stride, int) or stride >= row_bytes:
            rows *= typical(geometry.extents[loop])
    return rows
