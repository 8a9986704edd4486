"""Find a C compiler and run it."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

FLAGS = ("-O2", "-shared", "-fPIC")

HOW_TO_GET_ONE = (
    "Install gcc or clang (apt install gcc, xcode-select --install), "
    "or run: pip install ziglang. CC names the compiler to use."
)


class CompileError(RuntimeError):
    """A kernel could not be built.

    Attributes:
        command: what was run, if anything.
        output: what the compiler printed.
        remedy: the way out.
    """

    def __init__(
        self, problem: str, remedy: str = "", command: Sequence[str] = (), output: str = ""
    ) -> None:
        super().__init__(problem, remedy, tuple(command), output)
        self.problem, self.remedy = problem, remedy
        self.command, self.output = tuple(command), output

    def __str__(self) -> str:
        lines = (f"{self.problem}. {self.remedy}", shlex.join(self.command), self.output.strip())
        return "\n".join(filter(None, lines))

    def in_one_line(self) -> str:
        lines = self.output.strip().splitlines()
        cause = [line for line in lines if "error" in line.lower()] or lines
        return f"{self.problem}{f': {cause[0]}' if cause else ''}. {self.remedy}"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    programs: tuple[Path, ...]
    """The files behind the command: two with a launcher, as in `ccache gcc`."""

    @property
    def identity(self) -> tuple[object, ...]:
        """Changes when the compiler is upgraded, and is known without running it."""
        stats = [
            (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in self.programs
        ]
        return (self.command, *stats)

    def compile(self, source: Path, library: Path, flags: Sequence[str]) -> None:
        command = [*self.command, *FLAGS, *flags, str(source), "-o", str(library)]
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise CompileError(
                f"the C compiler did not start: {error}", HOW_TO_GET_ONE, command
            ) from error
        if done.returncode != 0 or not library.exists():
            raise CompileError(
                f"{shlex.join(self.command)!r} built no library (exit status {done.returncode})",
                "Set CC to a working gcc or clang, or unset it and run: pip install ziglang.",
                command,
                done.stdout,
            )


def find_compiler() -> Compiler:
    """`CC`, else `cc`, `gcc` or `clang`, else the `ziglang` package."""
    if setting := os.environ.get("CC", "").strip():
        return _from_setting(setting)
    for name in ("cc", "gcc", "clang"):
        if path := shutil.which(name):
            return Compiler((name,), (Path(path).resolve(),))
    if (zig := find_spec("ziglang")) and zig.origin:
        return Compiler((sys.executable, "-m", "ziglang", "cc"), (Path(zig.origin),))
    raise CompileError("no C compiler was found", HOW_TO_GET_ONE)


def _from_setting(setting: str) -> Compiler:
    try:
        words = [setting] if shutil.which(setting) else shlex.split(setting)
    except ValueError as error:
        raise CompileError(f"CC={setting!r} is not a command: {error}", HOW_TO_GET_ONE) from None
    paths = [shutil.which(word) for word in words]
    if paths[0] is None:
        raise CompileError(f"CC={setting!r} names no program that can be run", HOW_TO_GET_ONE)
    return Compiler(tuple(words), tuple(Path(path).resolve() for path in paths if path))
