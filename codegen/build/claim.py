"""One builder at a time for each entry, among threads and among processes.

A claim only saves work: whoever goes on without it still gets a right result. It is a POSIX record
lock, which ends with its process and, unlike `flock`, is not shared with a forked child.
"""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import get_ident
from typing import Literal

from codegen.forks import is_keeping_forks_away

POLL_SECONDS = 0.01

_holders: dict[Path, tuple[int, object]] = {}
"""Each with its thread, since record locks do not keep the threads of one process apart."""

os.register_at_fork(after_in_child=_holders.clear)


@contextmanager
def claim(path: Path, patience: float) -> Iterator[bool]:
    """Lock `path`, waiting for up to `patience` seconds. Gives whether that succeeded."""
    # A signal handler runs inside other work of its thread, which cannot go on until it returns.
    is_nested = is_keeping_forks_away() or _holders.get(path, (None,))[0] == get_ident()
    deadline = time.monotonic() + (0 if is_nested else patience)
    while True:
        with ExitStack() as held:
            outcome = _try_to_claim(path, held)
            if outcome != "busy" or time.monotonic() >= deadline:
                yield outcome == "claimed"
                return
        time.sleep(POLL_SECONDS)


def _try_to_claim(path: Path, held: ExitStack) -> Literal["claimed", "busy", "unsupported"]:
    if _holders.setdefault(path, (get_ident(), held))[1] is not held:
        return "busy"
    held.callback(_holders.pop, path, None)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    held.callback(os.close, descriptor)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return "busy" if error.errno in (errno.EACCES, errno.EAGAIN) else "unsupported"
    with suppress(FileNotFoundError):
        # Each holder deletes the file, so the one that was opened may no longer be the lock.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            held.callback(path.unlink, missing_ok=True)
            return "claimed"
    return "busy"
