"""Keep what searches found on this machine, as small sealed files in the cache.

Each record has a file of its own, which appears whole, so searches that run together lose nothing.
A record that is damaged, or was made for anything else, reads as absent.
"""

import json
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from codegen.build import log
from codegen.build.claim import claim
from codegen.build.cpu import host_cpu
from codegen.build.entry import Entry, read_sealed, write_sealed
from codegen.build.errors import CompileError
from codegen.build.fingerprint import digest
from codegen.build.folders import FOLDER_SETTINGS, cache_folders, prepare, require_private

PATIENCE_SECONDS = 5


def read_record(subject: object) -> Any:
    """Return what was written, with lists for tuples, or None.

    The `repr` of `subject` is the key, so it must hold all that the value depends on.
    """
    for entry in _entries(subject):
        with suppress(OSError, CompileError):
            require_private(entry.folder)
            return json.loads(read_sealed(entry.file(".record")))
    return None


def write_record(subject: object, value: object) -> None:
    for entry in _entries(subject):
        with suppress(OSError):
            prepare(entry.folder)
            with claim(entry.file(".lock"), PATIENCE_SECONDS), entry.draft() as draft:
                write_sealed(file := draft.file(".record"), json.dumps(value))
                return entry.adopt(file)
    log.warning("the cache cannot be written, so what was measured is not kept")


def _entries(subject: object) -> list[Entry]:
    name = f"codegen-{digest(ascii((host_cpu(), subject)).encode())}"
    return [Entry(folder, name) for folder in _folders(*map(os.environ.get, FOLDER_SETTINGS))]


@lru_cache(maxsize=8)
def _folders(*_settings: str | None) -> list[Path]:
    return cache_folders()
