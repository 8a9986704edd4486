"""Generate the C of the stock kernels.

Their planner and their loops are written out in templates/stock/. This module supplies the parts
that come from the generator: the bodies of the tiles, and the passes of conversions.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.describe.arguments import MAX_RANK
from codegen.describe.formula import Formula
from codegen.describe.numbers import FLOATS
from codegen.emit.convert import ConversionFunctions, LaneType, Pattern
from codegen.emit.copy import LOCALITIES
from codegen.emit.helpers import Helpers
from codegen.emit.templates import render
from codegen.emit.tree import nodes
from codegen.emit.tree.nodes import Body, Pointer, Statement
from codegen.emit.tree.signature import STOCK, Signature
from codegen.emit.tree.vectors import (
    WIDEST_LANE,
    is_kept,
    shuffles_of,
    structure_loads,
    structure_stores,
)
from codegen.lower.passes import (
    MOST_PASSES,
    MOST_TABLES,
    PASS_ITEMS,
    all_passes,
    pass_name,
)
from codegen.lower.strands import LEAST_BAND
from codegen.plan import stock_tuning as tuning
from codegen.plan.tiles.casts import items_per_group
from codegen.plan.tiles.choose import LOAD_COST, SHUFFLE_COST, STORE_COST, cycles_of
from codegen.plan.tiles.stock import (
    BLOCKS,
    COLOURS,
    FEW_CHANNELS,
    PIXELS,
    TAPS,
    StockTile,
    gather_kinds,
    stock_tiles,
)
from codegen.plan.tiles.tile import Index
from codegen.symbolic import Size, Variable, typical
from codegen.targets import LINE, SEGMENT, InstructionSet, StockMachine

RANGE_AHEAD = 4096
"""`block_range` prefetches this many bytes ahead, which covers the latency of memory."""

RANGE_BAND = 256
"""It works on this many blocks at a time. Their ranges take at most 4 KiB of stack."""

RANGE_GROUPS = 128, 32, 16, 8
"""The lengths of its vectorised loops. Each ends by combining a vector's lanes, which a long loop
does less often. The short ones are the usual sizes of blocks."""

_RESIZED = "int8", "int16", "int32", "float32", "float64"
"""The types that an integer becomes in an instruction or two."""


class Mover(NamedTuple):
    """One tile, as templates/stock/tiles.c.j2 needs it."""

    name: str
    form: str
    item_bytes: int
    rows: int
    columns: int
    cycles: float
    """The estimated cost of moving one byte."""
    body: Body
    src_strides: tuple[int, int]
    goes_past_cache: bool = False
    """Whether it has a variant with non-temporal stores. Rare tiles do not repay the compile."""
    regular: Body = ()
    """The body for evenly spaced rows. Reading their offsets from tables would double its loads."""
    regular_cycles: float = 0

    @property
    def variants(self) -> list[tuple[str, int]]:
        """The C functions around `body`, each as a suffix and a count of tiles along a row."""
        stacked = self.to_a_line if self.form in ("matrix", "split") else 1
        return [("_past_cache", stacked)] * self.goes_past_cache + [("", 1)]

    @property
    def to_a_line(self) -> int:
        """How many tiles along a destination row fill one cache line."""
        return LINE // (self.rows * self.item_bytes) or 1

    @property
    def in_line(self) -> int:
        """The columns, in whole tiles, that a line of the source holds."""
        return max(LINE // (self.columns * self.item_bytes), 1) * self.columns

    @property
    def lines(self) -> int:
        """How many cache lines one tile writes for each column."""
        return max(self.rows * self.item_bytes // LINE, 1)


class Pass(NamedTuple):
    name: str
    signature: Signature
    patterns: list[Pattern]
    conversions: ConversionFunctions
    step: int
    """The lanes that one step of its loop converts."""
    width: int
    """The bytes of each vector that it stores, or 0 if it has no stores that bypass the cache."""


def render_stock(instructions: InstructionSet) -> tuple[str, str]:
    """Return the library's C, and its declarations for cffi."""
    kinds = list(gather_kinds(instructions))
    tiles = [_mover(tile, instructions) for tile in stock_tiles(instructions)]
    passes = [_pass(formula, instructions) for formula in all_passes()]
    statements = (statement for tile in tiles for statement in (*tile.body, *tile.regular))
    helpers = Helpers.of(statements, *(one.conversions for one in passes))
    helpers.lane_types |= {LaneType("i", 8 * k.lane, k.width // k.lane) for k in kinds}
    values = {
        "instructions": instructions,
        "signature": STOCK,
        "names": (STOCK.name, "weave", "block_range"),  # the functions that threads can share
        "tiles": tiles,
        "gather_kinds": kinds,
        "picking": next((kind for kind in kinds if kind.lane == 1), None),
        "gather_segments": max((kind.width // kind.segment for kind in kinds), default=1),
        "passes": passes,
        "helpers": helpers,
        "tuning": tuning,
        "shuffled_as": LaneType.for_shuffle,
        "FEW_CHANNELS": FEW_CHANNELS,
        "LEAST_BAND": LEAST_BAND,
        "LOCALITIES": LOCALITIES,
        "MACHINE_FIELDS": StockMachine._fields,
        "MAX_RANK": MAX_RANK,
        "MOST_PASSES": MOST_PASSES,
        "MOST_TABLES": MOST_TABLES,
        "PASS_ITEMS": PASS_ITEMS,
        "RANGE_AHEAD": RANGE_AHEAD,
        "RANGE_BAND": RANGE_BAND,
        "RANGE_GROUPS": RANGE_GROUPS,
        "SEGMENT": SEGMENT,
    }
    return render("stock/library.c.j2", **values), render("stock/library.h.j2", **values)


def _mover(stock_tile: StockTile, instructions: InstructionSet) -> Mover:
    form, item, tile, strides = stock_tile
    rows, columns = tile.counts[-2:]
    nbytes = rows * columns * item
    saved = stock_tile.joins_halves * len(tile.stores) * (STORE_COST - SHUFFLE_COST)
    cycles = (cycles_of(tile, instructions) - saved) / nbytes
    lookups = (form == "matrix") * (tuning.LISTED_TILE_CYCLES + LOAD_COST * (rows + columns))
    name, body = f"{form}_{rows}x{columns}_of_{item}", tuple(_statements(stock_tile))
    if form == "colours":
        name = next(f"rgb_from_{kind}" for kind in COLOURS if COLOURS[kind] == strides)
    mover = Mover(name, form, item, rows, columns, cycles + lookups / nbytes, body, strides)
    if form == "matrix" and item not in PIXELS:
        regular = tuple(_statements(stock_tile, is_regular=True))
        mover = mover._replace(regular=regular, regular_cycles=cycles)
    channels = columns if form == "split" else rows
    is_common = (
        form == "matrix" or channels <= FEW_CHANNELS or channels in (*BLOCKS, TAPS) or item >= 4
    )
    stores_vectors = tile.width == instructions.widths[0] and (
        len(tile.stores[0]) == 1 or stock_tile.joins_halves
    )
    fills_lines = stores_vectors and item not in PIXELS
    goes_past_cache = is_common and fills_lines and instructions.has_nontemporal_stores
    return mover._replace(goes_past_cache=goes_past_cache)


def _statements(stock_tile: StockTile, is_regular: bool = False) -> Iterator[Statement]:
    """Yield a tile's body. A side that is not one run finds its rows through a table of offsets."""
    form, item, tile, strides = stock_tile
    rows, columns = tile.counts[-2:]
    lane = item & -item  # An item of three lanes has a loop of its own, before the two.

    def read(cell: Index) -> Pointer:
        *within, a, b = cell
        if form == "colours":
            return Pointer("src", a * strides[0] + b * strides[1])
        listed: Size = Variable(f"rows[{a}]" if form == "matrix" else f"row{a}")
        listed = a * Variable("row_step") if is_regular else listed
        row = a * columns * item if form == "split" else listed
        return Pointer("src", row + b * item + sum(within) * lane)

    def written(cell: Index) -> Pointer:
        *within, a, b = cell
        listed: Size = Variable(f"to[{b}]" if form == "matrix" else f"to{b}")
        listed = b * Variable("to_step") if is_regular else listed
        row = b * rows * item if form in ("merge", "colours") else listed
        return Pointer("dst", row + a * item + sum(within) * lane)

    yield from structure_loads(tile, lane, read)
    for number, pieces in enumerate(tile.loads if tile.unzips == 1 else ()):
        places = tuple(map(read, pieces))
        yield nodes.Load(f"v{number}", tile.width, places, is_kept(tile, number), not is_regular)
    yield from shuffles_of(tile)
    yield from structure_stores(tile, lane, written)
    stores = list(zip(tile.network.results, tile.stores if tile.zips == 1 else ()))
    if form == "split":  # The first channel must come last, since gaps are stored in its row.
        stores.sort(key=lambda store: -store[1][0][-1])
    as_given = [
        nodes.Store(Variable(f"v{n}"), tile.width, (*map(written, at),)) for n, at in stores
    ]
    yield from _whole_stores(as_given) if stock_tile.joins_halves else as_given


def _whole_stores(stores: list[nodes.Store]) -> Iterator[Statement]:
    """Join the halves that are neighbours in the destination, and store them as one vector.

    A shuffle is cheaper than a store, and only whole vectors can go past the cache from registers.
    """
    halves = [(at, half, store) for store in stores for half, at in enumerate(store.pieces)]
    halves.sort(key=lambda one: typical(one[0].offset))
    for n, ((at, low, left), (_, high, right)) in enumerate(zip(halves[::2], halves[1::2])):
        lanes = left.width // 2 // WIDEST_LANE
        picks = (half * lanes + lane for half in (low, 2 + high) for lane in range(lanes))
        yield nodes.Shuffle(f"whole{n}", left.width, left.vector, right.vector, tuple(picks))
        yield nodes.Store(Variable(f"whole{n}"), left.width, (at,))


def _pass(formula: Formula, instructions: InstructionSet) -> Pass:
    name = pass_name(formula)
    items = items_per_group(formula, instructions, PASS_ITEMS) if instructions.widths else 1
    # The first function takes the same values for all its items, and the second has them spread.
    patterns = [(0,) * items, *[tuple(range(items))] * bool(formula.varying)]
    groups = [nodes.Convert(Pointer("src"), Pointer("dst"), (), pattern) for pattern in patterns]
    functions = ConversionFunctions(formula, instructions, groups, prefix=f"{name}_")
    signature = Signature(name, (), formula.values, formula.work.size)
    # A cast of one or two instructions must be unrolled, or its loop would cost more than it does.
    src, dst = formula.src, formula.dst
    is_resize = src.is_integer and dst.name in _RESIZED and src.size <= 2 * dst.size
    is_brief = not formula.stages and (is_resize or {src.name, dst.name} <= set(FLOATS))
    step, width = max(items, is_brief * LINE // dst.size), 0
    if instructions.has_nontemporal_stores and not formula.reads_dst:
        stored = functions.lane_counts[0].count * dst.size // src.parts
        width = min(max(stored, SEGMENT), instructions.widths[0])
    return Pass(name, signature, patterns, functions, step, width)
