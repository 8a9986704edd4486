"""Run a compiler, and leave nothing of it running."""

import atexit
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import RLock
from typing import Any

from codegen import system
from codegen.build.errors import HOW_TO_GET_ONE, CompileError
from codegen.system.cpus import usable_cpus
from codegen.system.undisturbed import POLL_SECONDS, after_fork, no_fork

MOST_COMPILERS = 4

_running: set[int] = set()
after_fork(_running.clear)

_starting = RLock()
"""Held from before a compiler starts until it is in `_running`, so that exit cannot miss it."""


@atexit.register
def _stop_compilers() -> None:
    """At exit, kill the compilers that daemon threads started in the background."""
    with _starting:
        while _running:
            system.kill_tree(_running.pop())


def run(
    command: list[str], directory: str, environment: Mapping[str, str], timeout: float
) -> tuple[int, str]:
    """Return the command's exit status and output. Kill it after `timeout` seconds."""
    try:
        # A child that was forked now would inherit the pipes, and we would wait for it too.
        with no_fork, _starting:
            process = subprocess.Popen(
                command,
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                **system.DETACHED,
            )
            _running.add(process.pid)
    except OSError as error:
        problem = f"the C compiler did not start: {error}"
        raise CompileError(problem, HOW_TO_GET_ONE, command) from error
    with process:
        try:
            output = _output(process, time.monotonic() + timeout)
            if process.pid not in _running:
                raise SystemExit  # Python is exiting, so this thread must try no other compiler.
        except BaseException as error:  # A timeout, or Ctrl-C.
            system.kill_tree(process.pid)  # This takes cc1, as and ld too.
            process.wait()
            if not isinstance(error, subprocess.TimeoutExpired):
                raise
            raise CompileError(
                f"the C compiler was stopped after {timeout:g} seconds",
                "Check that it works, or set CC to another.",
                command,
                (error.output or b"").decode(errors="replace"),
            ) from None
        finally:
            _running.discard(process.pid)
    return process.returncode, output


def compilers_at_once() -> int:
    return min(usable_cpus(), MOST_COMPILERS)


def compile_each(build: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Map `build` over the items, on threads that each wait for a compiler."""
    with ThreadPoolExecutor(compilers_at_once()) as pool:
        return list(pool.map(build, items))


def _output(process: "subprocess.Popen[str]", deadline: float) -> str:
    while True:
        try:
            return process.communicate(timeout=POLL_SECONDS)[0]
        except subprocess.TimeoutExpired:
            if time.monotonic() >= deadline:
                raise
