"""Open an output that appears whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, cast

from codegen import system

_STANDARD_OUTPUT = 1


def whole_output(path: Path, size: int) -> AbstractContextManager[BinaryIO]:
    """Open a seekable file for `size` bytes, that reach `path` if the `with` body succeeds."""
    try:
        existing = path.stat()
    except FileNotFoundError:
        return _renamed(path, size, None)
    if stat.S_ISDIR(existing.st_mode):
        raise ValueError(f"{str(path)!r} is a folder; name the output file in it")
    if not os.access(path, os.W_OK):  # A rename would replace it all the same.
        raise PermissionError(errno.EACCES, "it is read-only")
    if stat.S_ISREG(existing.st_mode) and not _is_standard_output(existing):
        return _renamed(path, size, existing)
    return path.open("wb") if path.samefile(os.devnull) else _streamed(path, size)


def write_whole(path: Path, content: bytes) -> None:
    with whole_output(path, len(content)) as file:
        file.write(content)


@contextmanager
def _renamed(path: Path, size: int, existing: os.stat_result | None) -> Iterator[BinaryIO]:
    final = path.resolve()  # A symbolic link stays, and its target is replaced.
    if not final.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, f"the folder {str(final.parent)!r} does not exist")
    partial = final.with_name(f"{final.name:.50}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as file:  # `tempfile` would ignore the umask.
            if existing:
                system.inherit_permissions(file, existing)
            _reserve(file, size, final.parent)
            yield file
            file.flush()
            system.sync(file)  # Otherwise a power cut could leave the new name on missing data.
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _streamed(path: Path, size: int) -> Iterator[BinaryIO]:
    """Write to a pipe or a device. It cannot seek, so the bytes go to a temporary file first."""
    mode: Literal["ab", "wb"] = "ab" if path.is_file() else "wb"  # for `/dev/stdout >> file`
    with path.open(mode) as stream, tempfile.TemporaryFile() as temporary:
        file = cast(BinaryIO, temporary)  # On Windows it is a wrapper.
        _reserve(file, size, Path(tempfile.gettempdir()))
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)


def _is_standard_output(file: os.stat_result) -> bool:
    """With `/dev/stdout > file`, a rename would take the file from those who hold it open."""
    try:
        return os.path.samestat(file, os.fstat(_STANDARD_OUTPUT))
    except OSError:  # Standard output is closed.
        return False


def _reserve(file: BinaryIO, size: int, folder: Path) -> None:
    """Fail now rather than hours in, and keep scattered writes from fragmenting the file."""
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < size:  # Some network file systems report only zeros.
        lack = f"it takes {size:,} bytes, and {str(folder)!r} has {disk.free:,} free"
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)}: {lack}")
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise
