"""Find the C compilers, and say how each is run."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from codegen.build.errors import HOW_TO_GET_ONE, CompileError, as_typed
from codegen.quoting import quoted
from codegen.signals import undisturbed
from codegen.targets import Target

# These undo any -ffast-math in CC. A fused multiply-add would round differently from numpy.
CODE_FLAGS = ("-O2", "-fno-fast-math", "-ffp-contract=off", "-fPIC")

# The start files of -ffast-math and its like change the floating-point mode of the whole process.
LINK_FLAGS = ("-shared", "-nostartfiles", "-lm")

TIMEOUT_SECONDS = 120.0
"""Kernels take under a second, but zig's first build takes ten, and a machine may be busy."""


class Compiler(NamedTuple):
    command: tuple[str, ...]
    identity: str
    """Changes when the compiler is upgraded, and is known without running it."""
    found_from: str
    """The working directory that relative paths in `CC` and `PATH` refer to."""

    @property
    def is_zig(self) -> bool:
        return any(Path(word).name in ("zig", "ziglang", "python-zig") for word in self.command)

    def compile(
        self, source: Path, library: Path, target: Target, defaults: Mapping[str, str]
    ) -> list[str]:
        """Build `library`, and give the command. `defaults` fills in the environment."""
        flags = [*CODE_FLAGS, *self._own_flags(), *flags_here(target)]
        command = [*self.command, *flags, str(source), *LINK_FLAGS, "-o", str(library)]
        directory = self.found_from if os.path.isdir(self.found_from) else str(library.parent)
        # A killed compiler leaves temporary files, and zig every object. They go where we sweep.
        swept = dict.fromkeys(("TMPDIR", "ZIG_LOCAL_CACHE_DIR"), str(library.parent))
        status, output = _runner()(
            command, directory, {**defaults, **os.environ, **swept}, TIMEOUT_SECONDS
        )
        if status != 0 or not library.exists():
            raise CompileError(
                f"{quoted(as_typed(self.command))} built no library (exit status {status})",
                "Set CC to a working gcc or clang, or unset it and run: pip install ziglang.",
                command,
                output,
            )
        return command

    def _own_flags(self) -> list[str]:
        """zig would build for this very CPU, where the cache's key knows only numpy's features."""
        if not self.is_zig:
            return []
        names_cpu = any(word.startswith(("-mcpu=", "-march=")) for word in self.command)
        return ["-g0"] if names_cpu else ["-g0", "-mcpu=baseline"]


def flags_here(target: Target) -> tuple[str, ...]:
    """The target's flags. A 32-bit process needs more, for what a 64-bit one always has."""
    machine = platform.machine()
    is_32_bit = sys.maxsize < 2**32
    if target.name == "neon" and (
        machine.startswith("armv") or (machine == "aarch64" and is_32_bit)
    ):
        return ("-mfpu=neon",)
    if machine in ("i386", "i586", "i686") or (machine == "x86_64" and is_32_bit):
        return (*target.instructions.flags, "-msse2", "-mfpmath=sse")
    return target.instructions.flags


@undisturbed
def find_compilers() -> list[Compiler]:
    """`CC` alone, or else all of `cc`, `gcc`, `clang` and the `ziglang` package that are there."""
    from importlib.util import find_spec

    if setting := os.environ.get("CC", "").strip():
        return [_from_setting(setting)]
    programs: dict[Path, str] = {}
    for path in filter(None, map(_which, ("cc", "gcc", "clang"))):
        programs.setdefault(Path(path).resolve(), path)
    compilers = [_compiler(path) for path in programs.values()]
    if (zig := find_spec("ziglang")) and zig.origin:
        compilers.append(_compiler(str(Path(zig.origin).with_name("zig")), "cc"))
    if not compilers:
        raise CompileError("no C compiler was found", HOW_TO_GET_ONE)
    return compilers


def _from_setting(setting: str) -> Compiler:
    import shlex

    try:
        name, *arguments = [setting] if _which(setting) else shlex.split(setting)
    except ValueError as error:
        problem = f"CC={quoted(setting)} is not a command: {error}"
        raise CompileError(problem, HOW_TO_GET_ONE) from None
    if path := _which(name):
        return _compiler(path, *arguments)
    raise CompileError(f"CC={quoted(setting)} names no program that can be run", HOW_TO_GET_ONE)


def _compiler(*command: str) -> Compiler:
    # There are two programs with a launcher, as in `ccache gcc`.
    programs = [Path(path).resolve() for path in map(_which, command) if path]
    versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in programs]
    try:
        directory = os.getcwd()
    except FileNotFoundError:
        directory = ""
    return Compiler(command, repr((command, versions)), directory)


def _which(name: str) -> str | None:
    """An absolute path. Links are kept, since ccache and clang go by the name they are run as."""
    import shutil

    path = shutil.which(name)
    return path and str(Path(path).absolute())


@undisturbed
def _runner() -> Callable[[list[str], str, Mapping[str, str], float], tuple[int, str]]:
    from codegen.build.process import run  # here, to keep `import codegen` quick

    return run
