"""The threads that help with large copies.

Each thread has several parts of a copy, and goes on to any of the others' that are unclaimed, so a
helper that wakes late costs nothing. Helpers wait in C for a moment after each copy, and then sleep
here. The C is templates/crew.c.j2.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock
from typing import Any, TypeAlias

from codegen.call.library import ffi
from codegen.call.threads import MAX_THREADS
from codegen.plan import tuning
from codegen.signals import started

Help: TypeAlias = Callable[[Any, int], None]


class Crew:
    def __init__(self) -> None:
        self.state = ffi().new("int64_t[]", 8 + MAX_THREADS)  # room for a `struct crew`
        self._bells: list[SimpleQueue[Help]] = []
        self._hiring = Lock()

    def wake(self, helpers: int, function: Help) -> None:
        if len(self._bells) < helpers:
            self._hire(helpers)
        for bell in self._bells[:helpers]:
            if bell.empty():
                bell.put(function)

    def _hire(self, helpers: int) -> None:
        # The one who is at it may be this very thread, under a signal handler.
        if not self._hiring.acquire(blocking=False):
            return
        try:
            while (number := len(self._bells) + 1) <= helpers:
                bell: SimpleQueue[Help] = SimpleQueue()
                if not started(partial(self._serve, bell, number), f"codegen-{number}"):
                    break
                self._bells.append(bell)
        finally:
            self._hiring.release()

    def _serve(self, bell: SimpleQueue[Help], number: int) -> None:
        while True:
            bell.get()(self.state, number)


def threaded_call(
    library: Any, name: str, arguments: Sequence[Any], threads: int, nbytes: int
) -> Callable[[], None]:
    """A call of `name`, in a library that has the crew's C."""
    if threads == 1:
        return partial(getattr(library, name), *arguments)
    each = min(max(nbytes // threads // tuning.PART, 1), tuning.PARTS_PER_THREAD)
    lead = partial(getattr(library, f"{name}_lead"), *arguments)
    return partial(_lead, lead, library.crew_help, threads, each)


def _lead(lead: Callable[..., None], function: Help, threads: int, each: int) -> None:
    crew = _crew()
    crew.wake(threads - 1, function)
    lead(crew.state, threads, each)


_crew = cache(Crew)
os.register_at_fork(after_in_child=_crew.cache_clear)  # a child has none of the threads
