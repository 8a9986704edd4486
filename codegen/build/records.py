"""What searches found on this machine, as small sealed files in the cache.

Each has a file of its own, which appears whole, so searches at the same time lose nothing. One that
is damaged, or was made for anything else, reads as absent.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from codegen.build import log
from codegen.build.claim import claim
from codegen.build.cpu import host_cpu
from codegen.build.entry import Entry
from codegen.build.errors import CompileError
from codegen.build.fingerprint import digest
from codegen.build.folders import FOLDER_SETTINGS, cache_folders, prepare, require_private

MAX_BYTES = 2**20

PATIENCE_SECONDS = 5


def read_record(subject: object) -> Any:
    """What was written, with lists for tuples. `subject` must tell all that it depends on."""
    for entry in _entries(subject):
        with suppress(OSError, CompileError), open(entry.record, "rb") as file:
            require_private(entry.folder)
            seal, _, text = file.read(MAX_BYTES).partition(b"\n")
            if seal == _seal(entry, text):
                with suppress(OSError):
                    os.utime(entry.record)  # a use, for eviction
                return json.loads(text)
    return None


def write_record(subject: object, value: object) -> None:
    text = json.dumps(value).encode()
    for entry in _entries(subject):
        with suppress(OSError):
            prepare(entry.folder)
            with claim(entry.lock, PATIENCE_SECONDS), entry.draft() as draft:
                draft.record.write_bytes(_seal(entry, text) + b"\n" + text)
                return entry.adopt(draft.record)
    log.warning("the cache cannot be written, so what was measured is not kept")


def _entries(subject: object) -> list[Entry]:
    name = f"codegen-{digest(ascii((host_cpu(), subject)).encode())}"
    return [Entry(folder, name) for folder in _folders(*map(os.environ.get, FOLDER_SETTINGS))]


@lru_cache(maxsize=8)
def _folders(*_: str | None) -> list[Path]:
    return cache_folders()


def _seal(entry: Entry, text: bytes) -> bytes:
    return digest(entry.name.encode() + text).encode()
