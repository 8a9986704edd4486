"""One builder at a time for each entry, among threads and among processes.

A claim is a lock that only saves work: a builder that goes on without it still gets a right result.
The system releases it if its process dies.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import get_ident
from typing import Literal

from codegen import system
from codegen.system.undisturbed import after_fork, holds_no_fork

RETRY_SECONDS = 0.01

_holders: dict[Path, tuple[int, object]] = {}
"""This process's claims, each with its thread. File locks do not keep threads apart on POSIX."""

after_fork(_holders.clear)


@contextmanager
def claim(path: Path, patience: float) -> Iterator[bool]:
    """Lock `path`, waiting for up to `patience` seconds, and give whether that succeeded."""
    # A signal handler must not wait for the work that it has interrupted.
    is_nested = holds_no_fork() or _holders.get(path, (None,))[0] == get_ident()
    deadline = time.monotonic() + (0 if is_nested else patience)
    while True:
        with ExitStack() as held:
            outcome = _try_to_claim(path, held)
            if outcome != "busy" or time.monotonic() >= deadline:
                yield outcome == "claimed"
                return
        time.sleep(RETRY_SECONDS)


def _try_to_claim(path: Path, held: ExitStack) -> Literal["claimed", "busy", "unsupported"]:
    if _holders.setdefault(path, (get_ident(), held))[1] is not held:
        return "busy"
    held.callback(_holders.pop, path, None)
    return system.try_to_lock(path, held)
