"""Keep a cache folder within its limit. Deleting a library does not disturb those who loaded it."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from codegen.build.claim import claim
from codegen.build.entry import delete
from codegen.build.zig_cache import ZIG_FOLDER
from codegen.targets import MIB

LIMIT_BYTES = 64 * MIB
"""About 2,000 kernels. Each compile lists the folder, which must stay quick beside the compile."""

ABANDONED_SECONDS = 3600
"""Where a file system has no locks, only age tells a dead build from a live one."""

_KEPT = rf"(codegen-[0-9a-f]{{32}})\.(?:c|so|dll|py|record)|{ZIG_FOLDER}"
_TEMPORARY = r"(codegen-[0-9a-f]{32})\.(?:lock|build-[0-9a-f]{16})"
"""The folder may also hold the user's files, so only names of these two forms are touched."""


def trim(folder: Path, limit: int) -> None:
    """Delete what dead builds left, then the least recently used entries beyond `limit` bytes."""
    for match in filter(None, map(re.compile(_TEMPORARY).fullmatch, os.listdir(folder))):
        lock, path = folder / f"{match[1]}.lock", folder / match[0]
        with claim(lock, patience=0) as builder_is_gone, suppress(FileNotFoundError):
            if builder_is_gone or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                delete(path)
    for files in sorted(list_entries(folder), key=max, reverse=True):
        limit -= sum(size or 1 for _, size, _ in files)  # A limit of 0 takes empty files too.
        if limit < 0:
            for _, _, name in files:
                delete(folder / name)


def list_entries(folder: Path) -> list[list[tuple[float, int, str]]]:
    """List each entry's files, each as the time of its last use, its size and its name."""
    entries = defaultdict(list)
    for match in filter(None, map(re.compile(_KEPT).fullmatch, os.listdir(folder))):
        with suppress(FileNotFoundError):  # Another process may be deleting it.
            size = (status := os.lstat(path := f"{folder}/{match[0]}")).st_size
            if match[0] == ZIG_FOLDER:
                size = sum(file.lstat().st_size for file in Path(path).rglob("*"))
            entries[match[1]].append((status.st_mtime, size, match[0]))
    return list(entries.values())
