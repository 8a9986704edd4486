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
from itertools import product
from math import prod
from operator import mul
from typing import NamedTuple

from codegen.describe.formula import Formula
from codegen.lower.passes import PASS_ITEMS, pass_name, passes_of
from codegen.targets import KIB, LINE

WIDEST_RECORD = 1 * KIB
"""In a wider record few strands share a cache line, so weaving them gains nothing."""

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
        for strand in _strands_of(one, rank, *steps[2 * number : 2 * number + 2]):
            *first, last = _casting(strand, one.formula, stage) if one.formula else [strand]
            casts += first
            moves.append(last)
    if extents[0] >= LEAST_BAND:
        moves = _split(moves, src_item, stage) or _merged(moves, stage) or moves
    if bypasses_cache and extents[0] >= 2 * band:
        moves = _past_the_cache(moves, stage)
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


# Records and columns. A tile takes channels of one size, so a record is cut into equal words. A
# word that holds several fields, or padding, becomes a plane of the stage, and is cut up in turn.


class Field(NamedTuple):
    start: int
    nbytes: int
    column: Side


def _split(strands: Sequence[Strand], size: int, stage: Stage) -> list[Strand]:
    """Return tiles that split the first array's items into dense columns, or nothing."""
    record = strands[0].src._replace(array=0, offset=0)
    fields = [Field(one.src.offset, one.nbytes, one.dst) for one in strands]
    are_fields = all(one.src._replace(offset=0) == record for one in strands)
    if not (are_fields and record.strides[0] == size and _are_dense(fields)):
        return []
    are_within = all(0 <= field.start <= size - field.nbytes for field in fields)
    return list(_splitting(record, fields, stage)) if are_within else []


def _splitting(record: Side, fields: Sequence[Field], stage: Stage) -> Iterator[Strand]:
    if not (words := _words(record.strides[0], fields, stage)):
        yield from (Strand(f.nbytes, record.shifted(f.start), f.column) for f in fields)
    for word, _ in words:
        yield Strand(word.nbytes, record.shifted(word.start), word.column, splits=len(words))
    for word, inside in words:
        yield from _splitting(word.column, inside, stage) if inside else ()


def _merged(strands: Sequence[Strand], stage: Stage) -> list[Strand]:
    """Return tiles for strands that fill whole records from dense columns, or nothing.

    The first strand may be a background: one constant record, which shows between the fields.
    """
    first = strands[0]
    if not (record := _filled_record(strands)):
        return []
    has_background = first.nbytes == record.strides[0] and not any(first.src.strides)
    fields = [
        Field(s.dst.offset - record.offset, s.nbytes, s.src) for s in strands[has_background:]
    ]
    if not (fields and _are_dense(fields)):
        return []
    return list(_merging(record, fields, first.src if has_background else None, stage))


def _merging(
    record: Side, fields: Sequence[Field], background: Side | None, stage: Stage
) -> Iterator[Strand]:
    if not (words := _words(size := record.strides[0], fields, stage)):
        yield from (
            [Strand(size, background, record, is_background=record.array == STAGE)]
            if background
            else ()
        )
        yield from (Strand(f.nbytes, f.column, record.shifted(f.start)) for f in fields)
    for word, inside in words:
        if inside is not None:
            behind = background and background.shifted(word.start)
            yield from _merging(word.column, inside, behind, stage)
    for word, _ in words:
        yield Strand(word.nbytes, word.column, record.shifted(word.start), merges=len(words))


def _words(
    size: int, fields: Sequence[Field], stage: Stage
) -> list[tuple[Field, list[Field] | None]]:
    """Cut a record into the narrowest words that split no field and that a tile takes, if any.

    A word that is exactly one field comes with `None`. Any other gets a plane as its column, and
    comes with the fields inside it, of which padding has none.
    """
    for item, counts in TILED_CHANNELS.items() if fields else ():
        if size / item in counts and all(f.start % item + f.nbytes <= item for f in fields):
            words: list[tuple[Field, list[Field] | None]] = []
            for start in range(0, size, item):
                inside = [
                    f._replace(start=f.start - start) for f in fields if 0 <= f.start - start < item
                ]
                if [field.nbytes for field in inside] == [item]:
                    words.append((inside[0]._replace(start=start), None))
                else:
                    words.append((Field(start, item, stage.new_plane(item)), inside))
            return words
    return []


def _are_dense(fields: Sequence[Field]) -> bool:
    return all(field.column.strides[0] == field.nbytes for field in fields)


def _filled_record(strands: Sequence[Strand]) -> Side | None:
    """Return the start of the record, if the strands write every byte of one and nothing else."""
    record = min(one.dst for one in strands)
    if any(one.dst._replace(offset=record.offset) != record for one in strands):
        return None
    written = {one.dst.offset - record.offset + n for one in strands for n in range(one.nbytes)}
    return record if written == set(range(record.strides[0])) else None


def _past_the_cache(strands: Sequence[Strand], stage: Stage) -> list[Strand]:
    """Make the stores non-temporal, which takes whole cache lines.

    A tile makes those by itself, unless it also writes to the stage. Any other strands are put
    together in the stage, and written out from there.
    """
    moves, outputs = list[Strand](), dict[int, list[Strand]]()
    while rest := strands[len(moves) :]:
        channels = rest[0].splits + rest[0].merges
        is_direct = channels > 0 and all(one.dst.array != STAGE for one in rest[:channels])
        for one in rest[: channels or 1]:
            moves.append(one._replace(is_nontemporal=is_direct))
            if one.dst.array != STAGE and not is_direct:
                outputs.setdefault(one.dst.array, []).append(one)
    for array, writers in outputs.items():
        if record := _filled_record(writers):
            plane = stage.new_plane(size := record.strides[0])
            for number, one in enumerate(moves):
                if one.dst.array == array:
                    moves[number] = one._replace(dst=plane.shifted(one.dst.offset - record.offset))
            moves.append(Strand(size, plane, record, is_nontemporal=True))
    return moves
