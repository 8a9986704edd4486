"""How many threads a copy gets, and the pool whose helpers share it with the caller.

Each thread has several parts of a copy, and goes on to any of the others' that are unclaimed, so a
helper that wakes late costs nothing. Helpers wait in C for a moment after each copy, and then sleep
here. The C is templates/pool.c.j2.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, SupportsIndex, TypeAlias

from codegen.build.loader import ffi
from codegen.quoting import quoted
from codegen.system.cpus import usable_cpus
from codegen.system.settings import setting
from codegen.system.undisturbed import after_fork, start_thread
from codegen.targets import KIB

MAX_THREADS = 1024

BYTES_PER_THREAD = 512 * KIB
"""Waking a helper costs about as much as copying a tenth of this."""

PART = 128 * KIB
"""Threads take turns to claim parts of at least this size. Smaller ones balance no better."""

PARTS_PER_THREAD = 16
"""Each part starts with a cold prefetcher, so a large copy gets larger parts, and not more."""

Help: TypeAlias = Callable[[Any, int], None]


def checked_threads(threads: SupportsIndex, given_as: str = "threads") -> int:
    if type(threads) is int and 1 <= threads <= MAX_THREADS:
        return threads
    if isinstance(threads, bool) or not hasattr(threads, "__index__"):
        raise TypeError(f"{given_as} {quoted(threads)} is not an integer")
    count = operator.index(threads)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"{given_as} {quoted(count)} is not between 1 and {MAX_THREADS}")
    return count


def default_threads() -> int:
    if given := setting("CODEGEN_NUM_THREADS"):
        if not given.isdecimal():
            raise ValueError(f"CODEGEN_NUM_THREADS {quoted(given)} is not a number of threads")
        return checked_threads(int(given), "CODEGEN_NUM_THREADS")
    # This one may be a list, one count for each level. A value that OpenMP ignores is ignored.
    outermost = setting("OMP_NUM_THREADS").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return min(int(outermost), MAX_THREADS)
    return min(usable_cpus(), MAX_THREADS)


def thread_count(threads: SupportsIndex | None, nbytes: int) -> int:
    """How many threads a copy gets: at most `threads`, and no more than it can keep busy."""
    worthwhile = max(nbytes // BYTES_PER_THREAD, 1)
    if threads is None:
        return 1 if worthwhile == 1 else min(default_threads(), worthwhile)
    return min(checked_threads(threads), worthwhile)


class ThreadPool:
    """Helper threads, started on demand. There is no lock, since Ctrl-C could leave one held."""

    def __init__(self) -> None:
        self.state = ffi.new("int64_t[]", 8 + MAX_THREADS)  # room for a `struct pool`
        self._inboxes: dict[int, SimpleQueue[Help]] = {}

    def wake(self, helpers: int, function: Help) -> None:
        for number in range(1, helpers + 1):
            if (inbox := self._inboxes.get(number)) is None:
                # Two callers may each start this helper. One of the two then just sleeps.
                inbox = SimpleQueue()
                if not start_thread(partial(self._serve, inbox, number), f"codegen-{number}"):
                    return
                self._inboxes[number] = inbox
            if inbox.empty():
                inbox.put(function)

    def _serve(self, inbox: SimpleQueue[Help], number: int) -> None:
        while True:
            inbox.get()(self.state, number)


def threaded_call(
    library: Any, name: str, arguments: Sequence[Any], threads: int, nbytes: int
) -> Callable[[], None]:
    """Return a call of the library's function `name`, shared out among this many threads."""
    if threads == 1:
        return partial(getattr(library, name), *arguments)
    each = min(max(nbytes // threads // PART, 1), PARTS_PER_THREAD)
    lead = partial(getattr(library, f"{name}_lead"), *arguments)
    return partial(_lead, lead, library.pool_help, threads, each)


def _lead(lead: Callable[..., None], function: Help, threads: int, each: int) -> None:
    pool = _pool()
    pool.wake(threads - 1, function)
    lead(pool.state, threads, each)


_pool = cache(ThreadPool)
after_fork(_pool.cache_clear)  # A forked child has none of the threads.
