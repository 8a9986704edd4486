"""Lower several copies that share an array to strands, which templates/stock/weave.c.j2 moves.

The shared array counts as a sequence of *records*, such as pixels or the rows of a table. A
*strand* is a run of bytes at a fixed place in each record. A *weave* moves all strands of one
*band* of records before it starts the next, so the band stays in the first-level cache. So does the
*stage*, a buffer for whatever takes more than one step. It has *planes*, each with an item for
every record.

The work is done by parts of the stock kernels. A *tile* splits pixels into planes, or merges them,
in vector registers. A *pass* (lower/passes.py) casts a contiguous run of numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, product
from math import prod
from operator import mul
from typing import NamedTuple, TypeAlias

from codegen.describe.formula import Formula
from codegen.lower.passes import PASS_ITEMS, pass_name, passes_of
from codegen.targets import KIB, LINE

WIDEST_RECORD = 1 * KIB
"""In a wider record few strands share a cache line, so weaving them gains nothing."""

MOST_STRANDS = 32
"""A copy with more strands than this fills whole vectors of a record, so it is faster by itself."""

BAND_BYTES = 16 * KIB
"""Half the first-level cache, so that a band's records stay there from one strand to the next. A
shorter band would not repay the set-up of each strand."""

SHORTEST_ROW = 16
"""Setting up a strand's loop takes as long as this many of its steps, so shorter rows lose."""

LEAST_BAND = max(PASS_ITEMS, LINE)
"""The fewest records in a band: enough to fill any pass or tile. Fewer join the band before."""

LOOPS = 3
"""The C walks the records with this many nested loops."""

STAGE = -1
"""The stage's number among the arrays."""

TILED_CHANNELS = {
    1: (*range(2, 17), 32),
    2: (*range(2, 10), 16, 32),
    4: (*range(2, 10), 16),
    8: (*range(2, 9),),
}
"""For each item size in bytes, the numbers of channels that have tiles to split and merge them.

Most are too few to fill a square tile. 9 is a 3 x 3 filter, and 16 and 32 are as in NCHW16c.
"""


class Side(NamedTuple):
    """One end of a copy: a view that starts `offset` bytes into one of the call's arrays."""

    array: int
    offset: int
    strides: tuple[int, ...]
    """For a copy, those of its axes. For a strand, those of the loops, the innermost first."""

    def shifted(self, nbytes: int) -> Side:
        return self._replace(offset=self.offset + nbytes)


class SharedCopy(NamedTuple):
    """One of the copies. A formula, if there is one, only casts."""

    shape: tuple[int, ...]
    item_bytes: int
    """In the source."""
    src: Side
    dst: Side
    formula: Formula | None = None


class Strand(NamedTuple):
    """A `struct strand`, which templates/stock/weave.h.j2 explains."""

    nbytes: int
    src: Side
    dst: Side
    splits: int = 0
    merges: int = 0
    is_nontemporal: bool = False
    is_background: bool = False
    lanes: int = 0
    cast: str = ""

    def backwards(self) -> Strand:
        """Return the strand that undoes this one, if it has no cast."""
        return Strand(self.nbytes, self.dst, self.src, splits=self.merges)

    def redirected(self, record: Side, plane: Side) -> Strand:
        """Return the strand that writes to `plane` the bytes that this one writes to `record`."""
        return self._replace(dst=plane.shifted(self.dst.offset - record.offset))


Group: TypeAlias = list[Strand]
"""Either the strands that share one tile, or strands that have no tile."""


class Weave(NamedTuple):
    """The loops over the records, innermost first, the records in a band, and what to do to it."""

    extents: tuple[int, ...]
    band: int
    stage_bytes: int
    strands: list[Strand]


class Stage:
    """Hands out the planes of the stage."""

    def __init__(self, band: int) -> None:
        self.records, self.nbytes = band + LEAST_BAND, 0

    def new_plane(self, item_bytes: int) -> Side:
        # The spare line is for loads that overrun, and keeps the planes in different cache sets.
        start, self.nbytes = self.nbytes, self.nbytes + item_bytes * self.records + LINE
        return Side(STAGE, start, (item_bytes, 0, 0))


def weave_of(
    copies: Sequence[SharedCopy], rank: int, src_item: int, bypasses_cache: bool
) -> Weave | None:
    """Return the weave, or `None` unless the records lie in a few loops, the innermost long.

    The first `rank` axes of each copy count the records. `src_item` is the item size of the first
    array. If that array's items are the records, tiles may read them whole, padding included. Of
    two copies to one byte, the later wins.
    """
    extents, loops = list[int](), list[list[int]]()  # A loop has both strides of every copy.
    for axis in reversed(range(rank)):
        strides = [side.strides[axis] for one in copies for side in (one.src, one.dst)]
        if loops and strides == [extents[-1] * stride for stride in loops[-1]]:
            extents[-1] *= copies[0].shape[axis]
        elif copies[0].shape[axis] > 1:
            extents.append(copies[0].shape[axis])
            loops.append(strides)
    shortest = LEAST_BAND if any(one.formula for one in copies) else SHORTEST_ROW
    if not 0 < len(loops) <= LOOPS or extents[0] < shortest:
        return None
    if (widest := max(map(abs, loops[0]))) > WIDEST_RECORD:
        return None
    stage = Stage(band := max(BAND_BYTES // widest // LEAST_BAND, 1) * LEAST_BAND)
    unused = [[0] * len(loops[0])] * (LOOPS - len(loops))
    steps = list(zip(*loops, *unused))  # For each side of each copy, its stride in every loop.
    casts, moves = list[Strand](), list[Strand]()
    for number, one in enumerate(copies):
        strands = list(_strands_of(one, rank, *steps[2 * number : 2 * number + 2]))
        if len(strands) > MOST_STRANDS:
            return None
        for strand in strands:
            *first, last = _casting(strand, one.formula, stage) if one.formula else [strand]
            casts += first
            moves.append(last)
    groups = [moves]
    if extents[0] >= LEAST_BAND:
        groups = _split(moves, src_item, stage) or _merged(moves, stage) or groups
    is_past_cache = bypasses_cache and extents[0] >= 2 * band
    moves = _past_the_cache(groups, stage) if is_past_cache else list(chain(*groups))
    return Weave((*extents, 1, 1)[:LOOPS], band, stage.nbytes, casts + moves)


def _strands_of(
    copy: SharedCopy, rank: int, src_steps: tuple[int, ...], dst_steps: tuple[int, ...]
) -> Iterator[Strand]:
    """The inner axes that are contiguous on both sides make one strand. Each step of the record's
    other axes starts another. A strand's size is that in the source."""
    shape, item, src, dst, formula = copy
    end, dense = len(shape), (item, formula.dst.size if formula else item)
    while end > rank and (
        shape[end - 1] == 1 or (src.strides[end - 1], dst.strides[end - 1]) == dense
    ):
        end -= 1
        dense = dense[0] * shape[end], dense[1] * shape[end]
    for index in product(*map(range, shape[rank:end])):
        read, written = (sum(map(mul, index, side.strides[rank:])) for side in (src, dst))
        yield Strand(
            item * prod(shape[end:]),
            src.shifted(read)._replace(strides=src_steps),
            dst.shifted(written)._replace(strides=dst_steps),
        )


def _casting(strand: Strand, formula: Formula, stage: Stage) -> Iterator[Strand]:
    """Yield the passes that cast a strand into the stage, and last the strand that takes it out."""
    src, lanes = strand.src, strand.nbytes // formula.src.size
    if src.strides[0] != strand.nbytes:  # A pass reads only a contiguous run.
        yield strand._replace(dst=(src := stage.new_plane(strand.nbytes)))
    for one in passes_of(formula):
        plane = stage.new_plane(lanes * one.dst.size)
        yield Strand(lanes * one.src.size, src, plane, lanes=lanes, cast=pass_name(one))
        src = plane
    yield Strand(lanes * formula.dst.size, src, strand.dst)


def _split(strands: Sequence[Strand], size: int, stage: Stage) -> list[Group]:
    """Return tiles that split the first array's items into dense columns, or nothing.

    They are the tiles that would merge those columns, run backwards and in reverse order.
    """
    record, fields = strands[0].src._replace(array=0, offset=0), [s.backwards() for s in strands]
    are_within = all(
        one.src._replace(offset=0) == record and 0 <= one.src.offset <= size - one.nbytes
        for one in strands
    )
    if not (are_within and record.strides[0] == size and _read_dense_columns(fields)):
        return []
    groups = list(_merging(record, fields, None, stage))
    return [[one.backwards() for one in group] for group in reversed(groups)]


def _merged(strands: list[Strand], stage: Stage) -> list[Group]:
    """Return tiles for strands that fill whole records from dense columns, or nothing.

    The first strand may be a background: one constant record, which shows between the fields.
    """
    first = strands[0]
    if not (record := _filled_record(strands)):
        return []
    has_background = first.nbytes == record.strides[0] and not any(first.src.strides)
    if not ((fields := strands[has_background:]) and _read_dense_columns(fields)):
        return []
    return list(_merging(record, fields, first.src if has_background else None, stage))


def _merging(
    record: Side, fields: list[Strand], background: Side | None, stage: Stage
) -> Iterator[Group]:
    """Yield the strands that put the fields in the record, with tiles where there are any.

    A tile takes channels of one size, so the record is cut into equal words: the narrowest that
    split no field. A word that is not exactly one field is first put together in a plane of the
    stage, as a smaller record.
    """
    size = record.strides[0]
    for item, counts in TILED_CHANNELS.items():
        ends = ((one.dst.offset - record.offset) % item + one.nbytes for one in fields)
        if fields and size / item in counts and max(ends) <= item:
            break
    else:  # No tile fits, so each field moves by itself.
        if background:
            yield [Strand(size, background, record, is_background=record.array == STAGE)]
        yield fields
        return
    tile = []
    for start in range(0, size, item):
        word = record.shifted(start)
        inside = [one for one in fields if 0 <= one.dst.offset - word.offset < item]
        if [one.nbytes for one in inside] == [item]:
            column = inside[0].src
        else:
            column = stage.new_plane(item)
            inside = [one.redirected(word, column) for one in inside]
            yield from _merging(column, inside, background and background.shifted(start), stage)
        tile.append(Strand(item, column, word, merges=size // item))
    yield tile


def _read_dense_columns(strands: Sequence[Strand]) -> bool:
    return all(one.src.strides[0] == one.nbytes for one in strands)


def _filled_record(strands: Sequence[Strand]) -> Side | None:
    """Return the start of the record, if the strands write every byte of one and nothing else."""
    record = min(one.dst for one in strands)
    if any(one.dst._replace(offset=record.offset) != record for one in strands):
        return None
    written = {one.dst.offset - record.offset + n for one in strands for n in range(one.nbytes)}
    return record if written == set(range(record.strides[0])) else None


def _past_the_cache(groups: Sequence[Group], stage: Stage) -> list[Strand]:
    """Make the stores non-temporal, which takes whole cache lines.

    A tile makes those by itself, unless it also writes to the stage. Any other strands are put
    together in the stage, and written out from there.
    """
    moves, outputs = list[Strand](), dict[int, list[Strand]]()
    for group in groups:
        is_direct = all((one.splits or one.merges) and one.dst.array != STAGE for one in group)
        for one in group:
            moves.append(one._replace(is_nontemporal=is_direct))
            if one.dst.array != STAGE and not is_direct:
                outputs.setdefault(one.dst.array, []).append(one)
    for array, writers in outputs.items():
        if record := _filled_record(writers):
            plane = stage.new_plane(size := record.strides[0])
            moves = [s.redirected(record, plane) if s.dst.array == array else s for s in moves]
            moves.append(Strand(size, plane, record, is_nontemporal=True))
    return moves
