"""Run a plan in Python, as the templates print it, so that any target is checked with no compiler.

Memory holds the source address that each byte came from. Every access is checked for bounds.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from codegen.plan import tuning
from codegen.render.templates import constants
from codegen.render.tile import tile_function
from codegen.symbolic import evaluate
from codegen.targets import TARGETS

UNWRITTEN, ZERO = 2**62, -(2**61)


def with_tiny_caches(target):
    """Small arrays then get the blocks, stages and streaming that large ones do."""
    return replace(target, private_cache=4096, shared_cache=512)


def simulate(plans, inputs, src_span, dst_span, parts=1):
    """For each byte in `dst_span`, the source offset that it gets, or `ZERO` or `UNWRITTEN`."""
    dst = np.full(len(dst_span), UNWRITTEN)
    src = Memory(np.array(src_span), src_span.start)
    for plan, part in product(plans, range(parts)):
        schedule = chosen_schedule(plan, inputs, 16 if parts == 2 else tuning.LINE)
        values = _starting_values(schedule, inputs)
        blocks = evaluate(schedule.blocks, values)
        share = Memory(np.full(len(dst_span), UNWRITTEN), dst_span.start)
        numbers = range(blocks * part // parts, blocks * (part + 1) // parts)
        _run_blocks(plan, schedule, values, numbers, src, share)
        written = share.cells != UNWRITTEN
        assert (dst[written] == UNWRITTEN).all(), "two threads or nests write the same byte"
        dst[written] = share.cells[written]
    return dst


def chosen_schedule(plan, inputs, dst_alignment=tuning.LINE):
    values = {f"shape[{position}]": value for position, value in enumerate(inputs)}
    values["dst_alignment"] = dst_alignment
    return next(
        choice.schedule
        for choice in plan.choices
        if all(evaluate(when.value - when.least, values) >= 0 for when in choice.conditions)
    )


def broken_lines(schedule, inputs, blocks):
    """In the first blocks: how many rows push out another's waiting end, and how many there are."""
    values = _starting_values(schedule, inputs)
    ends, broken, rows = {}, 0, 0
    numbers = range(min(blocks, evaluate(schedule.blocks, values)))
    for values["block"] in numbers:
        _define(schedule.block, values)
        for _ in _walk(schedule.strips, values):
            for _, start, length in _visits(schedule.rows, values):
                seam = evaluate(schedule.seam, values)
                assert 0 <= seam < tuning.SEAMS
                broken, rows = broken + (ends.get(seam, start) != start), rows + 1
                ends[seam] = start + length
    return broken, rows


def first_rows(schedule, inputs, to_line):
    """Where each block starts in its row of the destination, whose items have 4 bytes."""
    values, starts = _starting_values(schedule, inputs, to_line=to_line), set()
    numbers = range(evaluate(schedule.blocks, values))
    for values["block"] in numbers:
        _define(schedule.block, values)
        starts.add(4 * values["a_block"])
    return starts


def _starting_values(schedule, inputs, **values):
    values |= {f"shape[{position}]": value for position, value in enumerate(inputs)}
    for constant in constants(schedule):
        values[constant.name] = evaluate(constant.value, values)
    return values


class Memory:
    def __init__(self, cells, lowest=0):
        self.cells, self.lowest = cells, lowest

    def at(self, offsets):
        index = np.asarray(offsets) - self.lowest
        assert 0 <= index.min() <= index.max() < len(self.cells), "out of bounds"
        return index

    def read(self, offsets):
        return self.cells[self.at(offsets)]

    def write(self, offsets, contents):
        self.cells[self.at(offsets)] = contents


def _run_blocks(plan, schedule, values, numbers, src, dst):
    stage_bytes = evaluate(schedule.stage_bytes, values)
    assert stage_bytes <= tuning.MAX_STAGE
    if schedule.tiles:
        tile = tile_function(plan.geometry, schedule, TARGETS["portable"])
        loads, reads, writes = _tile_moves(tile, values)
        is_zero = reads < ZERO // 2
    for values["block"] in numbers:
        _define(schedule.block, values)
        if schedule.lookahead and values["block"] + 1 in numbers:
            values["next"] = values["block"] + 1
            _define(schedule.lookahead.definitions, values)
            for listing in schedule.lookahead.listings:
                for _ in _walk(listing.walks, values):
                    start, length = (evaluate(n, values) for n in (listing.offset, listing.bytes))
                    (src if listing.side == "src" else dst).at([start, start + length - 1])
        read = src
        if schedule.gather:
            read = Memory(np.full(evaluate(schedule.gather.bytes, values), UNWRITTEN))
            assert len(read.cells) + stage_bytes <= tuning.MAX_STACK
            for start, to, length in _visits(schedule.gather.rows, values):
                read.write(to + np.arange(length), src.read(start + np.arange(length)))
        for _ in _walk(schedule.strips, values):
            stage = Memory(np.full(stage_bytes, UNWRITTEN))
            for start, to, _ in _visits(schedule.tiles, values):
                read.at(start + loads)
                moved = np.full(len(reads), ZERO)
                moved[~is_zero] = read.read(start + reads[~is_zero])
                (stage if schedule.rows else dst).write(to + writes, moved)
            for start, to, length in _visits(schedule.rows, values):
                row = np.arange(length)
                origin = stage if schedule.tiles else src
                dst.write(to + row, ZERO if plan.nest.is_zeros else origin.read(start + row))


def _tile_moves(tile, values):
    """The offsets that one call loads; and the source and destination of each byte it stores."""

    def offsets(access):
        if not access.offsets:
            return np.full(tile.width, ZERO)
        piece = np.arange(tile.width // len(access.offsets))
        return np.concatenate([evaluate(offset, values) + piece for offset in access.offsets])

    reads, writes = (
        np.add.outer([evaluate(at, values) for at in side], np.arange(tile.width)).ravel()
        for side in zip(*tile.moves)
    )
    loads = reads
    if tile.loads:
        vectors = [offsets(load) for load in tile.loads]
        loads = np.concatenate([offsets(load) for load in tile.loads if load.offsets])
        for shuffle in tile.shuffles:
            both = np.concatenate([vectors[shuffle.left], vectors[shuffle.right]])
            vectors.append(both.reshape(2 * len(shuffle.picks), -1)[list(shuffle.picks)].ravel())
        used = {store.vector for store in tile.stores}
        used |= {vector for step in tile.shuffles for vector in (step.left, step.right)}
        assert len(used) == len(vectors), "a vector is made and never used"
        reads = np.concatenate([vectors[store.vector] for store in tile.stores])
        writes = np.concatenate([offsets(store) for store in tile.stores])
    repeats = np.arange(tile.repeats)[:, None]
    src_step, dst_step = evaluate(tile.src_step, values), evaluate(tile.dst_step, values)
    moves = ((loads, src_step), (reads, src_step), (writes, dst_step))
    return [(offsets + repeats * step).ravel() for offsets, step in moves]


def _visits(one_pass, values):
    for _ in _walk(one_pass.walks, values) if one_pass else ():
        yield [evaluate(size, values) for size in (one_pass.src, one_pass.dst, one_pass.bytes)]


def _walk(walks, values):
    if not walks:
        yield
        return
    walk = walks[0]
    bounds = [evaluate(size, values) for size in (walk.start, walk.stop, walk.step)]
    for values[walk.index.name] in range(*bounds):
        _define(walk.definitions, values)
        yield from _walk(walks[1:], values)


def _define(definitions, values):
    for variable, value in definitions:
        values[variable.name] = evaluate(value, values)
