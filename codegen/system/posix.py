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

APART: dict[str, Any] = {"start_new_session": True}
"""Options for `Popen`. Ctrl-C does not reach such a process, and `kill_tree` takes its children."""


which, split_command, join_command = shutil.which, shlex.split, shlex.join


def kill_tree(process: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives either, once it ended
        os.killpg(process, 9)


def run_for_peak_memory(command: list[str]) -> tuple[int, int]:
    """Its status, and the most bytes that it had resident."""
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    return status, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


# Files

WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


def user_id() -> int:
    return os.geteuid()


def temporary_folder() -> Path:
    setting = os.environ.get("TMPDIR", "")
    return Path(setting if os.path.isabs(setting) else "/tmp")


def is_noexec(folder: Path) -> bool:
    return bool(os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0))


def last_change(status: os.stat_result) -> float:
    return status.st_ctime


def try_to_lock(path: Path, held: ExitStack) -> Literal["claimed", "busy", "unsupported"]:
    """Until `held` closes or the process ends. A forked child would share `flock`, but not this."""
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


def try_to_delete(path: Path) -> bool:
    """False if the file has to stay because it is in use."""
    path.unlink(missing_ok=True)
    return True


def read_at(file: BinaryIO, memory: memoryview, offset: int) -> int:
    """The count of bytes, which may fall short. The file's position may move."""
    return os.preadv(file.fileno(), [memory], offset)


def write_at(file: BinaryIO, memory: memoryview, offset: int) -> int:
    return os.pwrite(file.fileno(), memory, offset)


def advise_reads(file: BinaryIO, offset: int, length: int, *, are_coming: bool) -> None:
    """Fetch the bytes into the page cache, or drop them from it. A length of 0 is all."""
    if hasattr(os, "posix_fadvise"):
        advice = os.POSIX_FADV_WILLNEED if are_coming else os.POSIX_FADV_DONTNEED
        os.posix_fadvise(file.fileno(), offset, length, advice)


def sync(file: BinaryIO) -> None:
    os.fsync(file.fileno())
    # On macOS that stops at the drive's own cache. Some file systems can go no further.
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)


def inherit_permissions(file: BinaryIO, old: os.stat_result) -> None:
    # Each as far as this user and this file system allow.
    with suppress(OSError):
        os.fchown(file.fileno(), -1, old.st_gid)
        os.fchown(file.fileno(), old.st_uid, -1)
    with suppress(OSError):
        os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))


# Memory


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def resident_bytes() -> int:
    """Of this process. macOS cannot say."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


# The CPU


def describe_cpu() -> list[str | int]:
    """Its name, vendor, family and model, and the bytes in its second and third caches."""
    return _from_sysctl() if sys.platform == "darwin" else from_linux(Path("/"))


def from_linux(root: Path) -> list[str | int]:
    with open(root / "proc/cpuinfo", errors="replace") as file:  # slow to read for every core
        first = file.read(1024).partition("\n\n")[0]
    fields = dict(re.findall(r"^(.*?)\s*: (.*)", first, re.MULTILINE))
    sizes = {}
    for index in range(2, 4):  # the first two are the first level's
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
