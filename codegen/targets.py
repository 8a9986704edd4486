"""What the planner and the compiler need to know about each instruction set."""

from dataclasses import dataclass, replace

from codegen.quoting import quoted

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Target:
    """A target is data, cache sizes included, so that it gives the same C on every machine."""

    name: str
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
    streams: bool = False
    """Whether it has stores that bypass the cache."""
    private_cache: int = 512 * KIB
    """The second-level cache of the smaller cores that run this target."""
    shared_cache: int = 16 * MIB
    """How much of the last-level cache one copy can count on."""
    has_far_cache: bool = False
    """Whether that cache may answer little sooner than memory does, as on Intel's servers."""


_SSE2 = Target("sse2", ("SSE2",), ("-msse2",), (16,), shuffles_bytes=False, streams=True)
_AVX2 = Target("avx2", ("AVX2", "F16C"), ("-mavx2", "-mf16c"), (32, 16), streams=True)
_AVX512 = Target(
    "avx512",
    ("AVX512F", "AVX512BW", "AVX512DQ", "AVX512VL"),
    ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mf16c"),
    (64, 32, 16),
    registers=32,
    permutes_from=2,
    streams=True,
    private_cache=1 * MIB,
    has_far_cache=True,
)
_AVX512_VBMI = replace(
    _AVX512,
    name="avx512vbmi",
    features=(*_AVX512.features, "AVX512VBMI"),
    flags=(*_AVX512.flags, "-mavx512vbmi"),
    permutes_from=1,
)
_NEON = Target("neon", ("ASIMD",), widths=(16,), registers=32, permutes_from=1)

TARGETS = {
    target.name: target
    for target in (_AVX512_VBMI, _AVX512, _AVX2, _SSE2, _NEON, Target("portable"))
}
"""Best first."""


def target_named(name: str, *, given_as: str = "target") -> Target:
    if not isinstance(name, str):
        raise TypeError(
            f"{given_as} {quoted(name)} is not a string; choose from {', '.join(TARGETS)}"
        )
    try:
        return TARGETS[name.strip().lower()]
    except KeyError:
        raise ValueError(
            f"{given_as} {quoted(name)} is unknown; choose from {', '.join(TARGETS)}"
        ) from None
