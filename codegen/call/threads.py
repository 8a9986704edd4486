"""How many threads a copy gets."""

from __future__ import annotations

import operator
import os
from typing import SupportsIndex

from codegen.call.cpus import usable_cpus
from codegen.quoting import quoted
from codegen.targets import KIB

MAX_THREADS = 1024

BYTES_PER_THREAD = 512 * KIB
"""Waking a helper costs about as much as copying a tenth of this."""


def checked_threads(threads: SupportsIndex, given_as: str = "threads") -> int:
    if isinstance(threads, bool) or not hasattr(threads, "__index__"):
        raise TypeError(f"{given_as} {quoted(threads)} is not an integer")
    count = operator.index(threads)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"{given_as} {quoted(count)} is not between 1 and {MAX_THREADS}")
    return count


def default_threads() -> int:
    if setting := os.environ.get("CODEGEN_NUM_THREADS", "").strip():
        if not setting.isdecimal():
            raise ValueError(f"CODEGEN_NUM_THREADS {quoted(setting)} is not a number of threads")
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
