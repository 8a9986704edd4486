"""The planner's choices for a nest, as plain values that tuning can change and save."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

Prefetch: TypeAlias = Literal["", "strip", "panel"]
"""What is prefetched in one buffer during the copy: nothing, the next strip, or the next panel."""

ROW = 256
"""The bytes that a strip writes in one run. Shorter runs leave memory banks half used."""


class Schedule(NamedTuple):
    """Its defaults are the plainest walk: the cheapest tile, with ordinary stores."""

    rule: str = ""
    """The name of the rule that chose it."""
    tile: str = "cheapest"
    """A key of `TILES`, in tiles/choose.py."""
    walk: Literal["direct", "staged", "rows"] = "direct"
    """Tiles store straight to the destination; or they put each strip together in a buffer, the
    stage, which is then written row by row; or there are no tiles, and whole rows are copied."""
    stores: Literal["cached", "nontemporal", "combined"] = "cached"
    """Combined stores are non-temporal too. The partial line at the end of a row waits in a
    write-combining buffer for the row that continues it."""
    src_prefetch: Prefetch = ""
    dst_prefetch: Prefetch = ""
    row: int = ROW
    """The bytes that a strip should write in one run. `boxes.py` adjusts this to the nest."""
    panel: int = 0
    """The bytes in a panel, if not the machine's usual."""
    packs: bool = False
    """Whether each panel's source rows are first copied side by side, as in BLIS."""
    follows_dst: bool = False
    """Whether panels go in the destination's order, and not the source's."""
    aligns: bool = False
    """Whether the walk is shifted onto the destination's cache lines: see alignment.py."""


Schedules: TypeAlias = tuple[Schedule | None, ...]
"""For each nest, the schedule that takes the place of the rules' choice, if any does."""


class Measured(NamedTuple):
    """What a search found for one of a kernel's two situations, which `choose.py` describes."""

    is_first: bool
    """True for a destination on a line or, with run-time sizes, for a copy past the cache."""
    schedules: Schedules = ()
