"""Run Python in a new process, which has its own memory cache and settings."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

_QUICK_START = {
    "OPENBLAS_NUM_THREADS": 1,  # its idle threads spin in every process that imports numpy
    "PYTHONDONTWRITEBYTECODE": None,  # or each process compiles the package anew
}


def run_python(*arguments, **settings):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=_environment(settings),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def output_of(code, **settings):
    done = run_python("-c", code, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextmanager
def running(code, **settings):
    """A process that runs beside the test, and does not outlive it."""
    with subprocess.Popen(
        [sys.executable, "-c", code],
        env=_environment(settings),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition):
    """Whether the condition comes true. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def has_ended(pid):
    """A zombie counts, since not every container has an init that reaps orphans."""
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        pass
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def _environment(settings):
    """A setting of None is removed."""
    merged = os.environ | _QUICK_START | settings
    return {name: str(value) for name, value in merged.items() if value is not None}
