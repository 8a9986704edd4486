"""A target is an instruction set, which says what is legal, and a machine, which says what is fast.

Both are data, so that a named target gives the same C everywhere.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from codegen.quoting import quoted

KIB = 1024
MIB = 1024 * KIB

LINE = 64
"""A cache line: the unit of prefetching, and the least that a non-temporal store should fill."""

SEGMENT = 16
"""Cheap shuffles move lanes within this many bytes, however wide the vector."""


class FlagCheck(NamedTuple):
    """How emitted C tells that it is compiled without `flags`: one of `macros` is not defined."""

    flags: tuple[str, ...]
    macros: tuple[str, ...]
    where: str = ""
    """The macro of the architecture that has these flags, if the C builds on the others too."""


@dataclass(frozen=True)
class InstructionSet:
    name: str
    builtins: Literal["x86", "arm", "plain"] = "plain"
    """Which of templates/builtins_*.j2 spells what vector extensions cannot say."""
    features: tuple[str, ...] = ()
    """What the CPU must have, as numpy names it."""
    flags: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()
    """Vector sizes in bytes, widest first."""
    registers: int = 16
    shuffles_bytes: bool = True
    """Whether one instruction puts the bytes of a 16-byte segment in any order."""
    permutes_from: int | None = None
    """The narrowest lane, in bytes, that one instruction picks freely from two whole vectors."""
    resizes: tuple[str, ...] = ()
    """Whether one instruction can `widen` a vector's integers by any factor, or `narrow` them."""

    @property
    def has_structures(self) -> bool:
        """Whether a load can unzip a few vectors as it goes, and a store zip them."""
        return self.builtins == "arm"

    @property
    def has_nontemporal_stores(self) -> bool:
        """Whether stores can bypass the cache. Only a compiler's builtin can ask for that."""
        return self.builtins == "x86"

    @property
    def flag_check(self) -> FlagCheck | None:
        if self.builtins == "x86":
            return FlagCheck(self.flags, tuple(f"__{flag[2:].upper()}__" for flag in self.flags))
        return {
            "neon": FlagCheck(("-mfpu=neon",), ("__ARM_NEON",), "__arm__"),
            "wasm": FlagCheck(self.flags, ("__wasm_simd128__",), "__wasm__"),
            "rvv": FlagCheck(self.flags, ("__riscv_vector",), "__riscv"),
        }.get(self.name)


class StockMachine(NamedTuple):
    """What the stock kernels know of a machine: a `struct machine`. Sizes are in bytes."""

    prefetched_from: int
    """The size of array from which to prefetch. Within a near shared cache the hardware does as
    well, with no instructions spent."""
    past_cache_from: int
    """The size from which a matrix bypasses the cache, if it needs no stage for that. Its scattered
    stores would each wait for their miss."""
    always_past_cache_from: int
    """The size from which any other copy bypasses the cache.

    A few misses in a near cache cost less than a stage does, and the hardware hides them where the
    stores are in order.
    """
    prefetch_level: int
    """With a far cache (see `Machine`) the pieces are small, so they fit the first level."""
    window: int
    """How much of a row is written past the cache in one go.

    Short runs leave memory banks half used. But each item of the run comes from another source
    row, and behind a far cache only those rows that the hardware follows arrive in time.
    """
    piece: int
    """How much of each source row is prefetched together. Behind a far cache the hardware has
    already brought it near, and only the last step is left."""
    stage: int
    """How much is put together before any is written. Shuffling overlaps with the stores only if
    this is small, but a far cache takes stores so slowly that it may be larger."""
    banked_stride: int
    """Rows a multiple of this apart share a few memory banks. It is 0 where that does no harm."""
    follows_rows: bool
    """Whether a few long rows are best left to the hardware prefetcher, with a short lead from
    software. Otherwise the rows that come next are prefetched whole."""


@dataclass(frozen=True)
class Machine:
    private_cache: int = 512 * KIB
    """The size of the second-level cache. Like all sizes here, it is in bytes."""
    shared_cache: int = 16 * MIB
    """How much of the last-level cache one copy can count on."""
    has_far_cache: bool = False
    """Whether the shared cache is nearly as slow as memory, as on Intel's servers."""
    prefetch_level: int = 1
    """The cache level that the next panel is prefetched into. The first is nearer, but a panel may
    evict itself there."""
    streams_from_registers: bool = False
    """Whether a specialised kernel's non-temporal stores are best made straight from a tile. Some
    cores need the longer runs that a stage gives."""
    sets: int = 64
    """The sets of the first-level cache. With 64, addresses 4 KiB apart compete for one set."""
    ways: int = 8
    """The lines that one set holds."""
    page: int = 4 * KIB
    followed_rows: int = 32
    """The hardware prefetcher runs ahead in this many pages at once."""
    mapped_rows: int = 16384
    """After writing this many short rows, each to its own page, returning to one is a TLB miss."""
    follows_pages: bool = False
    """Whether the hardware prefetcher serves the rows that it follows sooner than software
    prefetches do, even behind a fast shared cache."""
    banked_row: int = 0
    """Rows a power of two apart cause DRAM bank conflicts on some machines. There, this many bytes
    of each row are gathered in a buffer and written at once. It is 0 where that gains nothing."""

    @property
    def panel(self) -> int:
        """The size of a block of the source that is prefetched at once. The current one and the
        next take a quarter of the private cache, which another thread of the core may share."""
        return self.private_cache // 8

    @property
    def for_stock(self) -> "StockMachine":
        is_far = self.has_far_cache
        return StockMachine(
            self.prefetched_from if is_far else self.past_cache_from * 5 // 4,
            self.past_cache_from,
            self.past_cache_from if is_far else self.past_cache_from * 3 // 2,
            prefetch_level=1 if is_far else self.prefetch_level,
            window=128 if is_far else 256,
            piece=128 if is_far else 1 * KIB,
            stage=8 * KIB if is_far else 4 * KIB,
            banked_stride=self.banked_row,
            follows_rows=is_far or self.follows_pages,
        )

    @property
    def past_cache_from(self) -> int:
        """Two arrays of this size fill the shared cache, so the result would not stay there."""
        return self.shared_cache // 2

    @property
    def prefetched_from(self) -> int:
        """Arrays of this size outgrow the fast caches, so prefetching all their lines pays."""
        return self.private_cache * 3 // 4 if self.has_far_cache else self.shared_cache // 4


class Target(NamedTuple):
    instructions: InstructionSet
    machine: Machine = Machine()

    @property
    def name(self) -> str:
        return self.instructions.name


_SSE2 = InstructionSet("sse2", "x86", ("SSE2",), ("-msse2",), (16,), shuffles_bytes=False)
_AVX2 = InstructionSet(
    "avx2", "x86", ("AVX2", "F16C"), ("-mavx2", "-mf16c"), (32, 16), resizes=("widen",)
)
_AVX512 = InstructionSet(
    "avx512",
    "x86",
    ("AVX512F", "AVX512BW", "AVX512DQ", "AVX512VL"),
    ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mf16c"),
    (64, 32, 16),
    registers=32,
    permutes_from=2,
    resizes=("widen", "narrow"),
)
_AVX512_VBMI = replace(
    _AVX512,
    name="avx512vbmi",
    features=(*_AVX512.features, "AVX512VBMI"),
    flags=(*_AVX512.flags, "-mavx512vbmi"),
    permutes_from=1,
)
_NEON = InstructionSet("neon", "arm", ("ASIMD",), widths=(16,), registers=32, permutes_from=1)
_WASM = InstructionSet(
    "wasm", features=("SIMD128",), flags=("-msimd128",), widths=(16,), permutes_from=1
)
_RVV = InstructionSet(
    "rvv", features=("RVV",), flags=("-march=rv64gcv",), widths=(16,), registers=32
)
INTEL_SERVER = Machine(1 * MIB, has_far_cache=True, prefetch_level=2, streams_from_registers=True)
ZEN_3 = Machine(streams_from_registers=True, followed_rows=16, follows_pages=True, banked_row=512)
# An EPYC's other cores share the third level, so one copy can count on less of it.
ZEN_4 = Machine(
    1 * MIB,
    shared_cache=12 * MIB,
    prefetch_level=2,
    streams_from_registers=True,
    followed_rows=16,
    mapped_rows=1536,
)

TARGETS = {
    target.name: target
    for target in (
        Target(_AVX512_VBMI, INTEL_SERVER),
        Target(_AVX512, INTEL_SERVER),
        Target(_AVX2),
        Target(_SSE2),
        Target(_NEON),
        Target(InstructionSet("portable")),
        Target(_WASM),
        Target(_RVV),
    )
}
"""The best come first. Each has the parameters of a modest machine that runs it.

Those after `portable` have never been timed on hardware, so they are taken only by name.
"""


def target_named(name: str, *, given_as: str = "target") -> Target:
    choices = f"choose from {', '.join(TARGETS)}"
    if not isinstance(name, str):
        raise TypeError(f"{given_as} {quoted(name)} is not a string; {choices}")
    if target := TARGETS.get(name.strip().lower()):
        return target
    raise ValueError(f"{given_as} {quoted(name)} is unknown; {choices}")
