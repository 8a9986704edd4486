"""Every number that the estimate chooses by, with its reason. Sizes are in bytes."""

from codegen.targets import KIB

SCALAR_ROW = 1 * KIB
"""Plain C has no non-temporal stores, so its rows are long enough for hardware prefetch."""

ROW = 256
"""The run that a strip writes in one go. Shorter ones leave memory banks half used."""

SHORT_ROW = 128
"""Enough where rows are whole lines, or combined. The panel then has fewer source runs."""

WIDE_LANE = 4
"""From this width on, a tile waits for memory and not for its shuffles."""

COMBINED_ROWS = 512
"""In a panel whose rows are combined. Cutting a loop evenly may add half as many again."""

NARROW_VECTOR = 32
"""A wider load from an unaligned source always spans two lines, and is slow if both miss."""

PEELED_STRIPS = 4
"""With fewer along a loop, too much lies in the first, which stays off its lines."""

UNSTAGED_PEELED_STRIPS = 24
"""With no stage, that first strip gets no non-temporal stores either."""

SKEWED_SLAB = 8 * KIB
"""A skewed slab has a partial line at each end, which a smaller slab does not repay."""

UPDATED_ROW = 512
"""Rows that are read as well as written are prefetched too, so both sides need long runs."""

ALIASING_STRIDE = 2 * KIB
"""Rows a multiple of this apart fall in the same memory banks, and short ones conflict there."""

BANKED = 512
"""Single lines a multiple of this apart go to few memory banks, so they are written in pairs."""

WIDE_ITEM_ROWS = 2
"""Common runs and 16-byte items come from few source rows, so theirs are this much longer, and
their panels this much smaller."""

FEW_ROWS = 8
"""A strip with fewer rows, such as the planes of an image, gets longer ones, to spread the cost of
its loops."""

FEW_CHANNELS = 16
"""Tiles take up to so many channels of a pixel nearly in the order that they lie in."""

LONG_RUN = 1 * KIB
"""A common run of this length is copied with no stage, since it is mostly whole lines. It goes in
pieces of this length too, so that prefetches come at an even pace."""

CONFLICTING_LOADS = 24
"""Loading a line again costs less. Up to this many in a set, packing them first does not pay."""

CONFLICTING_PREFETCHES = 12
"""The largest sets hold this many lines. With more, prefetched rows evict each other."""

PACKED = 16 * KIB
"""A packed panel takes half the first-level cache."""

PREFETCHED_FROM = 4
"""From this fraction on, some lines come from memory, and asking for all of them early pays."""

CROSSINGS = 4096
"""A strip's source rows times its destination rows. With more, a far cache is no gain."""

LIGHT_SOURCE = 4
"""A source this many times narrower than its result is not worth listing in runs."""

LONG_EXTENT = 1024
"""Run-time extents count as this where only large arrays are in question."""

# For the stock kernels, whose plans are made in C.

MOST_COLUMNS = 1024
"""In a panel. Each column has a place in a few tables, which must stay in the private cache."""

BYTES_PER_COLUMN = 512
"""A small array gets a panel in proportion, or its tables would take too long to fill."""

FOLLOWED_ROWS = 32
"""Hardware prefetchers follow about so many rows at once."""

CONFLICT_CYCLES = 2.0
"""To load a line again, after others in its cache set have pushed it out."""

OPEN_LINES = 8
"""The write-combining buffers hold so many half-written lines until their other halves come."""

MOST_LOADS = 16
"""A gather that needs more for one vector is no faster than moving an item at a time."""

AHEAD = 1 * KIB
"""A mover that follows a few long runs prefetches this far on, which covers memory's latency."""

UNSTAGED_BLOCK = 32 * KIB
"""Enough to spread the cost of a call to the mover."""

PEELED_ROW = 512
"""In a shorter row, the extra tile that brings the others onto lines costs more than it saves."""

ZEROS = 32 * KIB
"""The source of padding. It is read at each column's offset, so it limits a padded panel."""

PICK_CYCLES = 3.0
"""To derive one lane of a gather's load, which only a long enough copy repays."""

ITEM_CYCLES = 2.0
"""For each move of the mover that takes an item at a time."""

ROW_CYCLES = 12.0
"""For a mover to start on a row."""

CONVERTED_CHUNK = 256
"""Items that go through all passes together: enough to spread the cost of the calls."""

LISTED_TILE_CYCLES = 6.0
"""What finding a matrix tile's place in the lists adds to it."""
