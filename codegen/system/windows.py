"""Windows. `posix.py` says what each name is for."""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import struct
import sys
from contextlib import ExitStack, suppress
from ctypes import c_ulong
from pathlib import Path
from subprocess import list2cmdline
from typing import Any, BinaryIO, Literal

import filelock
import psutil

assert sys.platform == "win32"

import winreg  # noqa: E402

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)

# Programs

LIBRARY_SUFFIX = ".dll"
COMPILERS = ("clang",)
"""gcc spills AVX registers to a stack that it has not aligned, and MSVC has no vector types."""
HOW_TO_INSTALL = "Install clang"

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")

_CREATE_NO_WINDOW = 0x08000000
DETACHED: dict[str, Any] = {"creationflags": _CREATE_NO_WINDOW}


def which(name: str) -> str | None:
    """`shutil.which` would prefer a program in the working directory, whoever put it there."""
    folders = [""] if os.path.dirname(name) else filter(None, os.get_exec_path())
    suffixes = os.environ.get("PATHEXT", ".exe").lower().split(";")
    names = [name] if Path(name).suffix.lower() in filter(None, suffixes) else []
    names += [name + suffix for suffix in suffixes if suffix]
    paths = (os.path.join(folder, name) for folder in folders for name in names)
    return next(filter(os.path.isfile, paths), None)


def split_command(text: str) -> list[str]:
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.quotes = True, '"'
    words.escape = words.commenters = ""  # A backslash separates folders.
    return list(words)


join_command = list2cmdline


def kill_tree(process: int) -> None:
    with suppress(psutil.Error):
        root = psutil.Process(process)
        for member in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                member.kill()


# Files

WRITABLE_BY_OTHERS = 0
"""A mode says nothing here, and nor does an owner: `stat` gives 0 for every file."""

IN_USE_ERRORS = (PermissionError,)


def user_id() -> int:
    return 0


def temporary_folder() -> Path:
    """Use the one in the user's profile, since a service's `TEMP` is open to everyone."""
    return Path(os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local"), "Temp")


def is_noexec(folder: Path) -> bool:
    return False


def try_to_lock(path: Path, held: ExitStack) -> Literal["claimed", "busy", "unsupported"]:
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        return "busy"
    except (OSError, NotImplementedError):  # If the folder is at fault, the build will say so.
        return "unsupported"
    held.callback(_delete_unless_open, path)
    held.callback(lock.release)
    return "claimed"


def _delete_unless_open(path: Path) -> None:
    with suppress(PermissionError, FileNotFoundError):
        path.unlink()


def sync(file: BinaryIO) -> None:
    os.fsync(file.fileno())


def inherit_permissions(file: BinaryIO, old: os.stat_result) -> None:
    """Do nothing: a new file gets its folder's permissions."""


# Memory


def memory_bytes() -> int:
    return psutil.virtual_memory().total


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


# The CPU

_PROCESSOR_RECORD = struct.Struct("PI4xB3xI8x")
"""A SYSTEM_LOGICAL_PROCESSOR_INFORMATION: a mask and a relation, and a cache's level and size."""
_IS_CACHE = 2


def describe_cpu() -> list[str | int]:
    place = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
        name, vendor, identifier = (
            winreg.QueryValueEx(key, field)[0].strip()
            for field in ("ProcessorNameString", "VendorIdentifier", "Identifier")
        )
    numbers, sizes = dict(re.findall(r"(Family|Model) (\w+)", identifier)), _cache_sizes()
    family, model = numbers.get("Family", ""), numbers.get("Model", "")
    return [name, vendor, family, model, sizes.get(2, 0), sizes.get(3, 0)]


def _cache_sizes() -> dict[int, int]:
    """Return the sizes of the first core's caches, by level."""
    length = c_ulong()
    _kernel32.GetLogicalProcessorInformation(None, ctypes.byref(length))
    records = ctypes.create_string_buffer(length.value)
    if not _kernel32.GetLogicalProcessorInformation(records, ctypes.byref(length)):
        return {}
    return {
        level: size
        for cores, relation, level, size in _PROCESSOR_RECORD.iter_unpack(records)
        if relation == _IS_CACHE and cores & 1
    }
