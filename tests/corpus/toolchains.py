"""The ways to build and run the corpus, and the targets that each is given."""

import os
import platform
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

from codegen.build.host import runs
from codegen.targets import TARGETS, Target

IS_X86 = platform.machine() == "x86_64"
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow"


@dataclass(frozen=True)
class Toolchain:
    name: str
    command: tuple[str, ...]
    remedy: str
    """How to get it."""
    flags: tuple[str, ...] = ("-O2",)
    emulator: tuple[str, ...] = ()
    stand_in: tuple[str, ...] | None = None
    """Flags that replace the target's, so that its C runs on other instructions."""
    only_compiles: bool = False

    def flags_for(self, target):
        """No -ffp-contract: exported C must be exact by itself."""
        dialect = ("-std=c99", "-pedantic") if target.name == "portable" else ()
        instructions = target.instructions.flags if self.stand_in is None else self.stand_in
        return (*self.flags, "-Wall", "-Wextra", "-Werror", *dialect, *instructions)

    def require(self):
        """Skip the test if a part is missing. In CI that is a failure."""
        if problem := _problem_with(self):
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{self.name} needs `{self.remedy}`: {problem}")


def _zig():
    spec = find_spec("ziglang")
    return str(Path(spec.origin).with_name("zig")) if spec else "zig"


def _sanitized(toolchain, remedy):
    """Unoptimised code keeps every access that the source makes, and builds three times sooner."""
    flags = ("-O0", SANITIZERS, "-fno-sanitize-recover=all", "-DSANITIZED")
    return replace(toolchain, name=f"{toolchain.name}-sanitized", remedy=remedy, flags=flags)


def _emulated(name, command, remedy, emulator="qemu-aarch64"):
    return Toolchain(f"{name}-qemu", command, remedy, ("-O2", "-static"), tuple(emulator.split()))


GCC = Toolchain("gcc", ("gcc",), "apt install gcc")
GCC_11 = Toolchain("gcc11", ("gcc-11",), "apt install gcc-11")
CLANG = Toolchain("clang", ("clang",), "apt install clang")
# Left to itself, zig would use all of the host's instructions for every target.
ZIG = Toolchain("zig", (_zig(), "cc"), "pip install ziglang", ("-O2", "-g0", "-mcpu=baseline"))
GCC_SANITIZED = _sanitized(GCC, GCC.remedy)
CLANG_SANITIZED = _sanitized(CLANG, "apt install clang libclang-rt-dev")
ZIG_FOR_X86 = replace(ZIG, name="zig-x86", command=(*ZIG.command, "--target=x86_64-linux-musl"))
ZIG_FOR_ARM = _emulated(
    "zig",
    (*ZIG.command, "-g0", "--target=aarch64-linux-musl"),
    "pip install ziglang; apt install qemu-user",
)
GCC_FOR_ARM = _emulated(
    "gcc",
    ("aarch64-linux-gnu-gcc",),
    "apt install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user",
)
CLANG_FOR_ARM = _emulated(
    "clang", ("clang", "--target=aarch64-linux-gnu"), f"{GCC_FOR_ARM.remedy} clang"
)
ZIG_FOR_ARMV7 = _emulated(
    "zig-armv7",
    (*ZIG.command, "-g0", "--target=arm-linux-musleabihf", "-mcpu=cortex_a9+neon"),
    ZIG_FOR_ARM.remedy,
    "qemu-arm",
)
ZIG_FOR_RISCV = replace(
    _emulated(
        "zig",
        (*ZIG.command, "-g0", "--target=riscv64-linux-musl"),
        ZIG_FOR_ARM.remedy,
        "qemu-riscv64 -cpu rv64,v=true,vlen=128,vext_spec=v1.0",
    ),
    stand_in=("-mcpu=baseline_rv64+v",),  # zig's way to say -march=rv64gcv
)
ZIG_FOR_WASM = Toolchain(
    "zig-node",
    (*ZIG.command, "-g0", "--target=wasm32-wasi"),
    "pip install ziglang; apt install nodejs",
    # With fast calls, node 20 crashes when it collects garbage during one of WASI's.
    emulator=("node", "--no-turbo-fast-api-calls", str(Path(__file__).with_name("wasi.mjs"))),
)


class Build(NamedTuple):
    """A toolchain builds every `every`th case for a target, from case `first` on."""

    toolchain: Toolchain
    target: Target
    first: int = 0
    every: int = 1

    def __str__(self):
        return f"{self.toolchain.name}-{self.target.name}"


def shared(toolchains, target, turn=0):
    """Deal the cases out among these toolchains. With WHOLE_CORPUS set, each gets them all."""
    every = 1 if os.environ.get("WHOLE_CORPUS") else len(toolchains)
    return [Build(one, target, (at + turn) % every, every) for at, one in enumerate(toolchains)]


def matrix():
    """Yield builds that cover all pairs, where the whole product would take three times as long.

    Each target meets every case and every toolchain. The deal moves on by one from target to
    target, so each case meets most toolchains too.
    """
    for turn, target in enumerate(sorted(TARGETS.values(), key=runs, reverse=True)):
        for toolchains in _toolchains_for(target):
            yield from shared(toolchains, target, turn)
    yield Build(GCC_SANITIZED, next(filter(runs, TARGETS.values())))


def _toolchains_for(target):
    """Yield groups of toolchains. Each group builds the whole corpus between them."""
    if runs(target):
        on_arm = () if target.instructions.flags else (ZIG_FOR_ARM,)
        yield GCC, GCC_11, CLANG, ZIG, CLANG_SANITIZED, *on_arm
    elif target.name in ("wasm", "rvv"):
        yield (ZIG_FOR_WASM if target.name == "wasm" else ZIG_FOR_RISCV,)
    elif target.instructions.flags:
        compilers = (GCC, GCC_11, CLANG, ZIG) if IS_X86 else (ZIG_FOR_X86,)
        yield [replace(one, name=f"{one.name}-compiles", only_compiles=True) for one in compilers]
        if IS_X86 and runs(avx2 := TARGETS["avx2"]):  # clang splits vectors that are too wide
            flags = (*avx2.instructions.flags, "-Wno-psabi", "-DTENSOR_CODEGEN_ANY_FLAGS")
            yield (replace(CLANG_SANITIZED, name="clang-sanitized-as-avx2", stand_in=flags),)
    else:
        yield GCC_FOR_ARM, ZIG_FOR_ARM
        yield (CLANG_SANITIZED,)  # NEON's C is generic, so the host can run it too.


@cache
def _problem_with(toolchain):
    for program in (toolchain.command[0], *toolchain.emulator[:1]):
        if not shutil.which(program):
            return f"{program} was not found"
    with TemporaryDirectory() as folder:
        Path(folder, "empty.c").write_text("#include <stdio.h>\nint main(void) { return 0; }\n")
        command = [*toolchain.command, *toolchain.flags, "empty.c", "-o", "empty"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return f"it cannot build an empty program: {done.stderr}" if done.returncode else None
