"""Run a compiler, and leave nothing of it running."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from codegen.build.errors import HOW_TO_GET_ONE, CompileError
from codegen.forks import no_fork


def run(
    command: list[str], directory: str, environment: Mapping[str, str], timeout: float
) -> tuple[int, str]:
    """The exit status and the output."""
    try:
        with no_fork():  # a child that inherited the pipes would keep them open, and us waiting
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
            output, _ = process.communicate(timeout=timeout)
        except BaseException as error:  # a timeout, or Ctrl-C
            with suppress(ProcessLookupError, PermissionError):  # macOS gives either, once it ended
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            if not isinstance(error, subprocess.TimeoutExpired):
                raise
            raise CompileError(
                f"the C compiler was stopped after {timeout:g} seconds",
                "Check that it works, or set CC to another.",
                command,
                (error.output or b"").decode(errors="replace"),
            ) from None
    return process.returncode, output
