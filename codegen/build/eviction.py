"""Keep a cache folder within its limit. Deleting a library does not disturb those who loaded it."""

import time
from collections import defaultdict
from pathlib import Path

from codegen.build.claim import claim
from codegen.build.entry import Entry, OwnFile, delete, own_files
from codegen.targets import MIB

LIMIT_BYTES = 64 * MIB
"""About 2,000 kernels. Each compile lists the folder, which must stay quick beside the compile."""

ABANDONED_SECONDS = 3600
"""Where a file system has no locks, only age tells a dead build from a live one."""


def trim(folder: Path, limit: int) -> None:
    """Delete what dead builds left, then the least recently used entries beyond `limit` bytes."""
    entries: dict[str, list[OwnFile]] = defaultdict(list)
    for file in own_files(folder):
        if file.is_scaffolding:
            _sweep(file, Entry(folder, file.entry_name))
        else:
            entries[file.entry_name].append(file)
    total = 0
    for files in sorted(entries.values(), key=_last_used, reverse=True):
        total += sum(max(file.size, 1) for file in files)  # a limit of 0 takes empty files too
        if total > limit:
            for file in files:
                delete(file.path)


def _sweep(file: OwnFile, entry: Entry) -> None:
    with claim(entry.lock, patience=0) as builder_is_gone:
        if builder_is_gone or time.time() - file.modified > ABANDONED_SECONDS:
            delete(file.path)


def _last_used(files: list[OwnFile]) -> float:
    return max(file.modified for file in files)
