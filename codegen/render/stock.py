"""The C of the stock kernels. What a specialised kernel has in its tree, these plan as they run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.describe.arguments import MAX_RANK
from codegen.describe.formula import Formula
from codegen.estimate import tuning
from codegen.lower.passes import (
    MOST_PASSES,
    MOST_TABLES,
    PASS_ITEMS,
    all_passes,
    is_spread,
    pass_name,
)
from codegen.render.convert import ConversionFunctions, LaneType, Pattern
from codegen.render.helpers import Helpers
from codegen.render.templates import render
from codegen.statements import nodes
from codegen.statements.nodes import Body, Pointer, Statement
from codegen.statements.signature import STOCK, Signature
from codegen.statements.strategy import COMBINER_ROWS
from codegen.statements.tile import shuffles_of
from codegen.symbolic import Variable
from codegen.targets import SEGMENT, InstructionSet, Target
from codegen.tiles.casts import items_per_group, size_of
from codegen.tiles.choose import LOAD_COST, cycles_of
from codegen.tiles.stock import gather_kinds, matrix_tiles
from codegen.tiles.tile import Tile


class MatrixTile(NamedTuple):
    name: str
    item_bytes: int
    src_rows: int
    dst_rows: int
    cycles: float
    """For each vector."""
    body: Body


class Pass(NamedTuple):
    name: str
    signature: Signature
    pattern: Pattern
    is_spread: bool
    conversions: ConversionFunctions


def render_stock(target: Target) -> tuple[str, str]:
    """The C, and its declarations."""
    instructions, machine = target
    kinds = list(gather_kinds(instructions))
    tiles = [
        MatrixTile(
            f"{tile.counts[0]}x{tile.counts[1]}_of_{item}",
            item,
            tile.counts[0],
            tile.counts[1],
            (cycles_of(tile, instructions) + _list_cycles(tile)) / len(tile.stores),
            tuple(_through_rows(tile, item)),
        )
        for item, tile in matrix_tiles(instructions)
    ]
    passes = [_pass(formula, instructions) for formula in all_passes()]
    statements = (statement for tile in tiles for statement in tile.body)
    helpers = Helpers.of(statements, *(one.conversions for one in passes))
    helpers.names |= {"min", "max"}
    helpers.lane_types |= {LaneType("i", 8 * k.lane, k.width // k.lane) for k in kinds}
    values = {
        "instructions": instructions,
        "panel": tuning.SHORT_PANEL if machine.has_far_cache else tuning.LONG_PANEL,
        "prefetched_from": int(machine.private_cache * tuning.FAR_PREFETCHED_FROM)
        if machine.has_far_cache
        else machine.shared_cache // tuning.PREFETCHED_FROM,
        "past_cache_from": machine.shared_cache // tuning.PAST_CACHE_FROM,
        "signature": STOCK,
        "matrix_tiles": tiles,
        "gather_kinds": kinds,
        "gather_segments": max((kind.width // kind.segment for kind in kinds), default=1),
        "passes": passes,
        "helpers": helpers,
        "tuning": tuning,
        "size_of": size_of,
        "shuffled_as": LaneType.for_shuffle,
        "combiner_rows": COMBINER_ROWS,
        "MAX_RANK": MAX_RANK,
        "MOST_PASSES": MOST_PASSES,
        "MOST_TABLES": MOST_TABLES,
        "PASS_ITEMS": PASS_ITEMS,
        "SEGMENT": SEGMENT,
    }
    return render("stock/library.c.j2", **values), render("stock/library.h.j2", **values)


def _list_cycles(tile: Tile) -> float:
    return tuning.LISTED_TILE_CYCLES + LOAD_COST * sum(tile.counts)


def _through_rows(tile: Tile, item_bytes: int) -> Iterator[Statement]:
    """Each piece is in a row whose offset is in a list."""
    for number, pieces in enumerate(tile.loads):
        offsets = (Variable(f"src_rows[{a}].from") + b * item_bytes for a, b in pieces)
        yield nodes.Load(f"v{number}", tile.width, tuple(Pointer("src", at) for at in offsets))
    yield from shuffles_of(tile)
    for vector, ((_, b),) in zip(tile.network.results, tile.stores):
        place = Pointer("dst", Variable(f"dst_rows[{b}].to"))
        yield nodes.Store(Variable(f"v{vector}"), tile.width, (place,))


def _pass(formula: Formula, instructions: InstructionSet) -> Pass:
    name, spreads = pass_name(formula), is_spread(formula)
    items = items_per_group(formula, instructions, PASS_ITEMS) if instructions.widths else 1
    pattern = tuple(range(items)) if spreads else (0,) * items
    group = nodes.Convert(Pointer("src"), Pointer("dst"), (), pattern)
    functions = ConversionFunctions(formula, instructions, [group], prefix=f"{name}_")
    signature = Signature(name, False, formula.values, formula.work.size)
    return Pass(name, signature, pattern, spreads, functions)
