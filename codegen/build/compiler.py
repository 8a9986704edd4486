"""Find a C compiler and run it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from codegen.forks import no_fork

# Fusing a multiply with an add would round differently from numpy, and from target to target.
FLAGS = ("-O2", "-ffp-contract=off", "-shared", "-fPIC")

TIMEOUT_SECONDS = 120.0
"""Kernels take under a second, but zig's first build takes ten, and a machine may be busy."""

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
        lines = (f"{self.problem}. {self.remedy}", quoted(self.command), self.output.strip())
        return "\n".join(filter(None, lines))

    def in_one_line(self) -> str:
        lines = self.output.strip().splitlines()
        cause = [line for line in lines if "error" in line.lower()] or lines
        return f"{self.problem}{f': {cause[0]}' if cause else ''}. {self.remedy}"


class Compiler(NamedTuple):
    command: tuple[str, ...]
    identity: str
    """Changes when the compiler is upgraded, and is known without running it."""
    found_from: str
    """The working directory that relative paths in `CC` and `PATH` refer to."""

    def compile(
        self, source: Path, library: Path, flags: Sequence[str], defaults: Mapping[str, str]
    ) -> list[str]:
        """Build `library`, and give the command. `defaults` fills in the environment."""
        command = [*self.command, *FLAGS, *flags, str(source), "-o", str(library)]
        directory = self.found_from if os.path.isdir(self.found_from) else str(library.parent)
        # A compiler that is killed leaves its temporary files, so they go where we sweep.
        environment = {**defaults, **os.environ, "TMPDIR": str(library.parent)}
        status, output = _run(command, directory, environment)
        if status != 0 or not library.exists():
            raise CompileError(
                f"{quoted(self.command)!r} built no library (exit status {status})",
                "Set CC to a working gcc or clang, or unset it and run: pip install ziglang.",
                command,
                output,
            )
        return command


def find_compiler() -> Compiler:
    """`CC`, else `cc`, `gcc` or `clang`, else the `ziglang` package."""
    with no_fork():
        from importlib.util import find_spec

    if setting := os.environ.get("CC", "").strip():
        return _from_setting(setting)
    for name in ("cc", "gcc", "clang"):
        if path := _which(name):
            return _compiler(path)
    if (zig := find_spec("ziglang")) and zig.origin:
        return _compiler(str(Path(zig.origin).with_name("zig")), "cc")
    raise CompileError("no C compiler was found", HOW_TO_GET_ONE)


def quoted(command: Sequence[str]) -> str:
    with no_fork():
        import shlex
    return shlex.join(command)


def _from_setting(setting: str) -> Compiler:
    with no_fork():
        import shlex
    try:
        name, *arguments = [setting] if _which(setting) else shlex.split(setting)
    except ValueError as error:
        raise CompileError(f"CC={setting!r} is not a command: {error}", HOW_TO_GET_ONE) from None
    if path := _which(name):
        return _compiler(path, *arguments)
    raise CompileError(f"CC={setting!r} names no program that can be run", HOW_TO_GET_ONE)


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
    with no_fork():
        import shutil
    path = shutil.which(name)
    return path and str(Path(path).absolute())


def _run(command: list[str], directory: str, environment: Mapping[str, str]) -> tuple[int, str]:
    """The exit status and the output."""
    try:
        with no_fork():  # a child that inherited the pipes would keep them open, and us waiting
            import signal
            import subprocess

            process = subprocess.Popen(
                command,
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,  # so that one signal reaches cc1, as and ld too
            )
    except OSError as error:
        problem = f"the C compiler did not start: {error}"
        raise CompileError(problem, HOW_TO_GET_ONE, command) from error
    with process:
        try:
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        except BaseException as error:  # a timeout, or Ctrl-C
            with suppress(ProcessLookupError, PermissionError):  # macOS gives either, once it ended
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            if not isinstance(error, subprocess.TimeoutExpired):
                raise
            raise CompileError(
                f"the C compiler was stopped after {TIMEOUT_SECONDS:g} seconds",
                "Check that it works, or set CC to another.",
                command,
                (error.output or b"").decode(errors="replace"),
            ) from None
    return process.returncode, output
