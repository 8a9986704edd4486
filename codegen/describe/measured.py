"""What a search found, as plain values. With a request and a target, it determines the C."""

from __future__ import annotations

from typing import NamedTuple


class Settings(NamedTuple):
    """Each is the field of a `Sketch`, or else its name."""

    tile: int
    """Which of `other_tiles`."""
    kind: str
    writes: str
    src_prefetch: str
    dst_prefetch: str
    row: int
    panel: int
    packs: bool
    may_peel: bool
    keeps_runs: bool
    follows_dst: bool
    skews: bool
    peels_source: bool
    fuses: bool
    """Whether the geometry is the nest's fused one."""


class Measured(NamedTuple):
    """What a search found, and on which arrays."""

    inputs: tuple[int, ...]
    """The kernel's `shape` argument."""
    is_aligned: bool
    """Whether the destination starts on a line."""
    settings: tuple[Settings | None, ...] = ()
    """For each nest, where they beat the estimate."""
    is_trial: bool = False
    """Whether the kernel is for these arrays alone, which is quicker to compile."""
