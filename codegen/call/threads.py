"""Run the shares of one copy at once. cffi releases the GIL, so Python's threads will do."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, SupportsIndex

from codegen.call.cpus import usable_cpus
from codegen.forks import no_fork
from codegen.plan.tuning import BYTES_PER_THREAD

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 1024


def checked_threads(threads: SupportsIndex, given_as: str = "threads") -> int:
    if isinstance(threads, bool) or not isinstance(threads, SupportsIndex):
        raise TypeError(f"{given_as} {threads!r} is not an integer")
    count = operator.index(threads)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"{given_as} {count} is not between 1 and {MAX_THREADS}")
    return count


def default_threads() -> int:
    if setting := os.environ.get("CODEGEN_NUM_THREADS", "").strip():
        if not setting.isdecimal():
            raise ValueError(f"CODEGEN_NUM_THREADS {setting!r} is not a number of threads")
        return checked_threads(int(setting), "CODEGEN_NUM_THREADS")
    # This one may be a list, one count for each level. A value that OpenMP ignores is ignored.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return min(int(outermost), MAX_THREADS)
    return min(usable_cpus(), MAX_THREADS)


def thread_count(threads: SupportsIndex | None, nbytes: int) -> int:
    """How many threads a copy gets: at most `threads`, and no more than it can keep busy."""
    worthwhile = max(nbytes // BYTES_PER_THREAD, 1)
    if threads is None:
        return 1 if worthwhile == 1 else min(default_threads(), worthwhile)
    return min(checked_threads(threads), worthwhile)


def run_together(shares: Sequence[Callable[[], object]]) -> None:
    """Run the first share here and the others on the pool."""
    started = []
    try:
        for share in map(_once, shares[1:]):
            try:
                started.append(_pool().submit(share))
            except RuntimeError:  # the interpreter is exiting, or may start no more threads
                share()
        shares[0]()
    finally:
        # Also on Ctrl-C: nothing may write to the caller's array once the call is over.
        for future in started:
            future.result()


def _once(share: Callable[[], object]) -> Callable[[], None]:
    """A pool that fails to start a thread has queued the share already, and may yet run it."""
    pending, lock = [share], Lock()

    def run() -> None:
        with lock:
            if pending:
                pending.pop()()

    return run


@cache
def _pool() -> ThreadPoolExecutor:
    with no_fork():
        from concurrent.futures import ThreadPoolExecutor  # here, to keep `import codegen` quick
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="codegen")


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads
