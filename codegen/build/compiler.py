"""Find the C compilers, and say how each is run."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from codegen import system
from codegen.build.dll import dll_commands
from codegen.build.errors import HOW_TO_GET_ONE, CompileError
from codegen.build.process import run
from codegen.quoting import quoted
from codegen.system.settings import setting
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
    """The command with its programs' sizes and dates. It changes when the compiler is upgraded."""
    found_from: str
    """The working directory that relative paths in `CC` and `PATH` refer to."""

    @property
    def is_zig(self) -> bool:
        names = (Path(word).name.lower().removesuffix(".exe") for word in self.command)
        return any(name in ("zig", "ziglang", "python-zig") for name in names)

    def compile(
        self,
        source: Path,
        library: Path,
        declarations: str,
        flags: Sequence[str],
        defaults: Mapping[str, str],
    ) -> list[str]:
        """Build `library`, and return the first command. `defaults` are environment variables."""
        start = [*self.command, *CODE_FLAGS]
        if self.is_zig:
            # zig would build for this very CPU, of which the cache's key knows only some features.
            names_cpu = any(word.startswith(("-mcpu=", "-march=")) for word in self.command)
            start += ["-g0"] if names_cpu else ["-g0", "-mcpu=baseline"]
        start += flags
        if library.suffix == ".dll":
            commands = dll_commands(start, source, library, declarations, is_zig=self.is_zig)
        else:
            commands = [[*start, str(source), *LINK_FLAGS, "-o", str(library)]]
        directory = self.found_from if os.path.isdir(self.found_from) else str(library.parent)
        # A killed compiler leaves temporary files, and zig keeps every object file. Put them beside
        # the library, in a folder that is deleted afterwards.
        swept = dict.fromkeys(("TMPDIR", "TMP", "ZIG_LOCAL_CACHE_DIR"), str(library.parent))
        for command in commands:
            status, output = run(
                command, directory, {**defaults, **os.environ, **swept}, TIMEOUT_SECONDS
            )
            if status != 0:
                break
        if status != 0 or not library.exists():
            name = quoted(system.join_command(self.command))
            raise CompileError(
                f"{name} built no library (exit status {status})",
                "Set CC to a working gcc or clang, or unset it and run: pip install ziglang.",
                command,
                output,
            )
        return commands[0]


def flags_here(target: Target) -> tuple[str, ...]:
    """Return the target's flags. A 32-bit process must also ask for what 64-bit CPUs all have."""
    machine = platform.machine()
    is_32_bit = sys.maxsize < 2**32
    if target.name == "neon" and (
        machine.startswith("armv") or (machine == "aarch64" and is_32_bit)
    ):
        return ("-mfpu=neon",)
    if machine in ("i386", "i586", "i686") or (machine == "x86_64" and is_32_bit):
        return (*target.instructions.flags, "-msse2", "-mfpmath=sse")
    return target.instructions.flags


def find_compilers() -> list[Compiler]:
    """Return `CC` if it is set. Otherwise list the system's compilers, and then `ziglang`."""
    if command := setting("CC"):
        return [_from_setting(command)]
    programs: dict[Path, str] = {}  # `cc` is usually a link to another of them.
    for path in filter(None, map(_which, system.COMPILERS)):
        programs.setdefault(Path(path).resolve(), path)
    compilers = [_compiler(path) for path in programs.values()]
    if zig := packaged_zig():
        compilers.append(zig)
    if not compilers:
        raise CompileError("no C compiler was found", HOW_TO_GET_ONE)
    return compilers


def packaged_zig(*flags: str) -> Compiler | None:
    package = find_spec("ziglang")
    program = package and package.origin and _which(str(Path(package.origin).with_name("zig")))
    return _compiler(program, "cc", *flags) if program else None


def _from_setting(setting: str) -> Compiler:
    try:
        name, *arguments = [setting] if _which(setting) else system.split_command(setting)
    except ValueError as error:
        problem = f"CC={quoted(setting)} is not a command: {error}"
        raise CompileError(problem, HOW_TO_GET_ONE) from None
    if path := _which(name):
        return _compiler(path, *arguments)
    raise CompileError(f"CC={quoted(setting)} names no program that can be run", HOW_TO_GET_ONE)


def _compiler(*command: str) -> Compiler:
    # A command may name two programs, as `ccache gcc` does.
    programs = [Path(path).resolve() for path in map(_which, command) if path]
    versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in programs]
    try:
        directory = os.getcwd()
    except FileNotFoundError:
        directory = ""
    return Compiler(command, repr((command, versions)), directory)


def _which(name: str) -> str | None:
    """Return a program's absolute path. Links stay, since ccache and clang go by their own name."""
    path = system.which(name)
    return path and str(Path(path).absolute())
