"""Every number that the planner chooses by, with its reason. Sizes are in bytes."""

from codegen.targets import KIB

LINE = 64
"""A cache line: the unit of prefetching, and the least that a streaming store should fill."""

PAGE = 4 * KIB
"""The hardware prefetcher follows one run in each."""

SEGMENT = 16
"""Cheap shuffles move lanes within this many bytes, however wide the vector."""

# Tiles

MAX_TILE_VECTORS = 32
"""A larger tile spills more than it saves, and is slow to compile."""

MAX_SCALAR_COPY = 64
"""The longest `memcpy` that compilers reliably turn into a few moves."""

SCALAR_SIDE = 4
"""With no vectors, a tile is a square of this many moves a side, which spreads its loops' cost."""

WHOLE_SCALAR_SIDE = 9
"""It takes a loop of up to this many steps whole, such as the channels or a 3 x 3 filter."""

SCALAR_ROW = 1 * KIB
"""Plain C cannot stream, so it writes rows long enough for the hardware to prefetch."""

UNROLLED_BYTES = 512
"""A small tile is repeated up to this size, to spread the cost of its loop."""

MAX_REPEATS = 8
"""Further copies of a tile only lengthen the compile."""

REPEAT_WASTE = 1.07
"""Repeating a tile may add this much to the work that is done twice at the edges."""

# Rough cycles. They only rank tiles against each other.
LOAD_COST = 0.5
STORE_COST = 1.0
SHUFFLE_COST = 0.5
SPILL_COST = 1.5
LOOP_COST = 1.0
CONVERSION_COST = 2.0

# Strips and blocks

ROW = 256
"""The run that a strip writes in one go. Shorter ones leave memory banks half used."""

SHORT_ROW = 128
"""Enough where rows are whole lines, or joined. The block then has fewer source runs."""

SHORT_ROW_LANE = 4
"""Wider lanes fill an ordinary row from few enough source rows."""

JOINED_ROWS = 512
"""In a block whose rows are joined. Each keeps a line on the stack."""

SEAMS = JOINED_ROWS * 3 // 2
"""Cutting a loop evenly may give a block half as many rows again."""

KEPT_RUN = 1 * KIB
"""Where rows cannot be joined across a loop's end, a run up to this long is one row."""

UNJOINED_ROW = 2 * KIB
"""So long a row has too few broken lines to be worth leaving the source's order for."""

SCATTERED_ROWS = 16384
"""After writing this many short rows, each to its own page, the first ones' pages are forgotten."""

STAGED_LOAD = 32
"""A wider load from an unaligned source always spans two lines, and is slow if both miss."""

SKEWED_FROM = 1 * KIB
"""A shorter innermost loop has a broken line at its ends too often to gain from short rows."""

SKEWED_BLOCKS = 4
"""With fewer blocks along that loop, too many rows lie in the first, which is not moved."""

UNSTAGED_SKEWED_BLOCKS = 32
"""With no stage, that first block is not streamed either."""

SCALAR_PREFETCHED_LANE = 4
"""Narrower lanes take plain C so long to move that memory keeps up unasked."""

UPDATED_ROW = 512
"""Rows that are read as well as written are prefetched too, so both sides need long runs."""

STREAMED_WORD = 4
"""The narrowest streaming store. Row ends that need narrower ones get plain stores."""

ALIASING_STRIDE = 2 * KIB
"""Rows a multiple of this apart fall in the same memory banks, and short ones crowd them."""

ALIASED_ROW = 512
"""Makes up for that, where a line holds so few of the rows that a strip still has few to read."""

WIDE_ITEM_ROWS = 2
"""Shared runs and 16-byte items come from few source rows, so theirs are this much longer, and
their blocks this much smaller."""

FEW_ROWS = 8
"""A strip with fewer rows, such as the planes of an image, gets longer ones to make up for it."""

MAX_ROW = 2 * KIB
"""Past this, shuffling a strip no longer overlaps with the stores of the one before."""

STRIP_RUNS = 4
"""A strip holds at least this many neighbouring shared runs, to spread the cost of its loops."""

LONG_RUN = 1 * KIB
"""A run of this length that both arrays share is streamed as it is, with no stage."""

LONG_ROW = 4 * KIB
"""How much of such a run is streamed in one go."""

STRIP = 16 * KIB
"""Narrow items get shorter rows, so that a strip takes at most half the first-level cache."""

MAX_STACK = 96 * KIB
"""For the stage and a gathered block together. Some C libraries give a thread only 128 KiB."""

MAX_STAGE = MAX_STACK // 2
"""For the stage, and for a gathered block whose size shows only at run time."""

SETS = 64
"""Of lines in the first-level cache, whose addresses therefore repeat every 4 KiB."""

CROWDED_STORES = 8
"""A set holds this many lines. With more, a row is evicted between two stores to it."""

CROWDED_LOADS = 24
"""Loading a line again costs less. Up to this many in a set, gathering them first does not pay."""

CROWDED_PREFETCHES = 12
"""The largest sets hold this many lines. With more, prefetched rows evict each other."""

GATHERED = 16 * KIB
"""A gathered block takes half the first-level cache."""

GATHERED_FROM_MEMORY = 64 * KIB
"""Past the cache it needs long source rows more than it needs to fit."""

GATHERED_LANE = 2
"""Past the cache, wider lanes use up a line in so few tiles that gathering only costs time."""

BLOCKS_PER_CACHE = 8
"""The block at hand and the one being prefetched take a quarter of the private cache, which
another thread of the core may be sharing."""

STREAMED_FROM = 2
"""Two arrays of this fraction of the shared cache fill it, so the result would not stay there."""

PREFETCHED_FROM = 4
"""From this fraction on, some lines come from memory, and asking for all of them early pays."""

FAR_PREFETCHED_FROM = 0.75
"""Where the shared cache is far, it pays from this fraction of the private one."""

CROSSINGS = 4096
"""A strip's source rows times its destination rows. With more, a far cache is no gain."""

FOLLOWED_ROWS = 32
"""The hardware prefetcher runs ahead in this many pages at once."""

GATHERED_UP_TO = 3
"""Past this fraction, a gather that was not prefetched stands waiting for memory."""

LIGHT_SOURCE = 4
"""A source this many times narrower than its result is not worth listing in runs."""

CARRIES = 3
"""The next strip is found through this many loops. Further ones turn too rarely to matter."""

PREFETCH_STREAMS = 4
"""Hardware prefetchers run ahead of several streams at once, and give up on many."""

PREFETCH_RUN = 2 * KIB
"""Longer source runs are cut to this, so that even one run gives every stream its share."""

PREFETCH_RUNS = 256 * PREFETCH_STREAMS
"""The most runs that are listed for one block; any further ones load on demand."""

DEEP_NEST = 8
"""Past this many nested loops, the time that gcc spends on their counters doubles with each."""

SHORT_EXTENT = 8
"""Run-time extents shorter than this may leave a block smaller than it could be. Allowing for
them would make every loop of a high-rank kernel a nest of its own."""

LONG_EXTENT = 1024
"""Run-time extents count as this where only large arrays are in question."""

# Batches of indices

ROWS_AHEAD = 32
"""How far ahead rows of indices are prefetched: about the time that memory takes to answer."""

ROWS_AT_ONCE = 256
"""A gather prefetches this many items, then copies them. Their lines fit the first-level cache."""

STREAMED_INDICES = 1024 * KIB
"""A result of more entries than this, at 8 bytes each, is past the cache."""

# Threads

BYTES_PER_THREAD = 512 * KIB
"""Ringing for a helper that sleeps costs about as much as copying a tenth of this."""

PART = 128 * KIB
"""Threads take turns to claim parts of at least this size. Smaller ones balance no better."""

PARTS_PER_THREAD = 16
"""Nothing prefetches a part's first block, so large copies get large parts."""

IDLE_YIELDS = 200
"""A helper waits this many yields of its CPU, about 0.1 ms, for the next copy before it sleeps."""
