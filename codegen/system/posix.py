"""Linux and macOS."""

from __future__ import annotations

import errno
import mmap
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal

assert sys.platform != "win32"

import fcntl  # noqa: E402

# Programs

LIBRARY_SUFFIX = ".so"
COMPILERS = ("cc", "gcc", "clang")
HOW_TO_INSTALL = "Install gcc or clang (apt install gcc, xcode-select --install)"

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")

DETACHED: dict[str, Any] = {"start_new_session": True}
"""Options for `Popen`. Ctrl-C does not reach such a process, and `kill_tree` takes its children."""


which, split_command, join_command = shutil.which, shlex.split, shlex.join


def kill_tree(process: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives either if it has ended.
        os.killpg(process, 9)


# Files

WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH

IN_USE_ERRORS = ()
"""What deleting a file raises if a process has it open or loaded."""


def user_id() -> int:
    return os.geteuid()


def temporary_folder() -> Path:
    setting = os.environ.get("TMPDIR", "")
    return Path(setting if os.path.isabs(setting) else "/tmp")


def is_noexec(folder: Path) -> bool:
    return bool(os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0))


def try_to_lock(path: Path, held: ExitStack) -> Literal["claimed", "busy", "unsupported"]:
    """Lock a file until `held` closes or the process ends.

    This uses `lockf` because a forked child does not inherit that lock, as it would `flock`'s.
    """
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


def sync(file: BinaryIO) -> None:
    os.fsync(file.fileno())
    # On macOS, fsync stops at the drive's own cache. Not every file system can go further.
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)


def inherit_permissions(file: BinaryIO, old: os.stat_result) -> None:
    """Give a file the old one's group, owner and mode, as far as the system allows."""
    with suppress(OSError):
        os.fchown(file.fileno(), -1, old.st_gid)
        os.fchown(file.fileno(), old.st_uid, -1)
    with suppress(OSError):
        os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))


# Memory


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def resident_bytes() -> int:
    """Return this process's resident memory. On macOS this raises `OSError`."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


# The CPU


def describe_cpu() -> list[str | int]:
    """Return the CPU's name, vendor, family and model, and the bytes of its L2 and L3 caches."""
    return _from_sysctl() if sys.platform == "darwin" else from_linux(Path("/"))


def from_linux(root: Path) -> list[str | int]:
    with open(root / "proc/cpuinfo", errors="replace") as file:  # Reading every core's is slow.
        first = file.read(1024).partition("\n\n")[0]
    fields = dict(re.findall(r"^(.*?)\s*: (.*)", first, re.MULTILINE))
    sizes = {}
    for index in range(2, 4):  # Indices 0 and 1 are the two L1 caches.
        with suppress(OSError, ValueError):
            folder = root / f"sys/devices/system/cpu/cpu0/cache/index{index}"
            size = (folder / "size").read_text().strip().removesuffix("K")
            sizes[int((folder / "level").read_text())] = int(size) * 1024
    names = (fields.get(key, "") for key in ("model name", "vendor_id", "cpu family", "model"))
    return [*names, sizes.get(2, 0), sizes.get(3, 0)]


def _from_sysctl() -> list[str | int]:
    keys = [f"machdep.cpu.{key}" for key in ("brand_string", "vendor", "family", "model")]
    sizes = ["hw.l2cachesize", "hw.l3cachesize"]
    said = subprocess.run(["/usr/sbin/sysctl", *keys, *sizes], capture_output=True, check=False)
    fields = dict(re.findall(r"^(.*?): (.*)", said.stdout.decode(errors="replace"), re.MULTILINE))
    return [*(fields.get(key, "") for key in keys), *(int(fields.get(key, 0)) for key in sizes)]
