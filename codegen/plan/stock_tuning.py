"""The numbers that the stock kernels' planner goes by, with their reasons. Sizes are in bytes."""

from codegen.plan.boxes import FEW_ROWS as FEW_ROWS
from codegen.plan.boxes import LONG_RUN as LONG_RUN
from codegen.plan.schedule import ROW as ROW
from codegen.targets import KIB

ALIASING_STRIDE = 2 * KIB
"""Rows a multiple of this apart compete for the same few sets of the first-level cache."""

SECOND_ALIASING_STRIDE = 64 * KIB
"""Rows a multiple of this apart compete for one set of the second-level cache."""

WAYS = 8
"""The lines that a cache set holds. As many rows can share one without harm."""

MOST_COLUMNS = 1024
"""The most columns in a panel. Each has an entry in a few tables, which must stay in the cache."""

LISTED_ROW = 2048
"""Non-temporal stores are slow for the partly written lines at a row's two ends. In a row of this
many units, that cost is negligible."""

BYTES_PER_COLUMN = 512
"""A small array gets a panel in proportion, or its tables would take too long to fill."""

FOLLOWED_ROWS = 32
"""Hardware prefetchers follow about this many rows at once."""

STREAMED_ROWS = 8
"""Wide items are read from this many rows at once. Two lines of dst is the least that is worth
writing in one place, and more rows would outrun the hardware prefetcher."""

STREAMED_RUN = 64 * KIB
"""Where the next window of wide items is prefetched whole, its runs are at most this long. Both
windows then fit the second-level cache."""

SHORT_RUN = 8 * KIB
"""The hardware prefetcher has barely started on a run of this length when the run ends."""

CONFLICT_CYCLES = 2.0
"""The cost of loading a line again, after others in its cache set have evicted it."""

SPLIT_LOAD_CYCLES = 1.0
"""The extra cost of a load that spans two cache lines."""

OPEN_BYTES = 16 * KIB
"""The part of the first-level cache that partly written rows of dst may occupy. Rows a multiple of
2**k bytes apart can use only some of its sets, so each counts as 2**k bytes."""

HELD_ROWS = 8
"""The offsets of this many source rows fit in registers, beside those of a tile's loop."""

MOST_LOADS = 16
"""A gather that needs more loads for one vector is no faster than moving an item at a time."""

PATTERN = 512
"""The longest row whose vectors are each gathered by picks of their own. The picks take up to 40
times as much memory as the row, and must stay in the first-level cache."""

STRETCH = 160 * KIB
"""A panel that is prefetched whole is at most this long, so that two fit the second-level cache."""

SHORT_ROW = 8
"""A row of fewer items does not repay starting a loop along it."""

CROSSED_COLUMNS = 128
"""Such rows are moved across this many columns at a time. Even if each column has a line to itself
on both sides, those take only half of the first-level cache."""

AHEAD = 1 * KIB
"""A mover that follows a few long runs prefetches this far on, which covers memory's latency."""

UNSTAGED_BLOCK = 32 * KIB
"""The size of a block that needs no stage. It makes the cost of calling the mover negligible."""

STRAIGHT_WINDOW = 128 * KIB
"""A mover that passes once along a row keeps nothing in the cache, so its windows may be as long
as a thread's least share."""

PEELED_ROW = 512
"""In a shorter row, the extra tile that brings the others onto lines costs more than it saves."""

PEELED_TILES = 8
"""The same holds for the source, in a panel that is fewer tiles wide than this."""

ZEROS = 32 * KIB
"""The source of padding. It is read at each column's offset and along a merge's window, so it
limits both."""

PICK_CYCLES = 3.0
"""The cost of deriving one lane of a gather's load, which only a long enough copy repays."""

ITEM_CYCLES = 2.0
"""The cost of each move, in the mover that takes one item at a time."""

ROW_CYCLES = 12.0
"""The cost for a mover to start on a row."""

LARGE_BLOCK = 16 * KIB
"""The largest block that is sure to stay in the first-level cache until it is written."""

CONVERTED_LANES = 512
"""Items that go through all passes together: enough to spread the cost of the calls."""

PACED_LANES = 200
"""Fewer go together while the source is prefetched, or its lines would be asked for in bursts."""

LISTED_TILE_CYCLES = 3.0
"""The cost of looking up a matrix tile's place in the tables of offsets."""
