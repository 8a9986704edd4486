"""The files of one entry in the cache, which differ only in their suffix.

.c          the source, for people to read
.so, .dll   the library
.py         cffi's bindings, sealed together with the library
.record     what a search found, sealed; such an entry has none of the three above
.lock       the claim on the entry, while it is being built
.build-*    the folder where it is being built, or a deleted .dll that is still in use

A sealed file's first line is a digest of its name and contents, which shows any damage.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from codegen import system
from codegen.build.fingerprint import digest


class Entry(NamedTuple):
    folder: Path
    name: str

    def file(self, suffix: str) -> Path:
        return self.folder / (self.name + suffix)

    @property
    def library(self) -> Path:
        return self.file(system.LIBRARY_SUFFIX)

    def exists(self) -> bool:
        return os.access(self.file(".py"), os.R_OK) and os.access(self.library, os.R_OK)

    def verified_bindings(self) -> str:
        """Raise `OSError` unless the library is whole, since loading a cut one raises SIGBUS."""
        return read_sealed(self.file(".py"), self.library)

    @contextmanager
    def draft(self) -> Iterator["Entry"]:
        """Give this entry in a temporary folder, so that nobody ever sees half a file."""
        folder = _temporary_name(self.library)
        folder.mkdir(mode=0o700)
        try:
            yield Entry(folder, self.name)
        finally:
            delete(folder)

    def adopt(self, *files: Path) -> None:
        """Move a draft's files into place, in this order."""
        for file in files:
            file.chmod(0o600)  # The umask may allow more.
            final = self.folder / file.name
            try:
                file.replace(final)
            except PermissionError:  # Windows cannot replace a library that is loaded.
                delete(final)
                file.replace(final)


def write_sealed(path: Path, text: str, *covered: Path) -> None:
    """Write `text` under a digest, which also covers the contents of some other files."""
    path.write_bytes(_sealed(path, text.encode(), *covered))


def read_sealed(path: Path, *covered: Path) -> str:
    """Return what `write_sealed` wrote, or raise `OSError`. This counts as a use, for eviction."""
    if any(file.stat().st_uid != system.user_id() for file in (path, *covered)):
        raise OSError("it belongs to another user")
    content = path.read_bytes()
    if content != _sealed(path, text := content.partition(b"\n")[2], *covered):
        raise OSError("its digest does not match")
    with suppress(OSError):  # A read-only cache still serves.
        os.utime(path)
    return text.decode()


def _sealed(path: Path, text: bytes, *covered: Path) -> bytes:
    seal = digest(b"".join([path.name.encode(), *map(Path.read_bytes, covered), text]))
    return f"# {seal}\n".encode() + text


def delete(path: Path) -> None:
    """Delete a file or a folder, which another process may be deleting too."""
    if path.is_dir():
        return shutil.rmtree(path, ignore_errors=True)
    try:
        path.unlink(missing_ok=True)
    except system.IN_USE_ERRORS:
        with suppress(OSError):  # A loaded DLL can still be renamed, for a later sweep to delete.
            path.rename(_temporary_name(path))


def _temporary_name(file: Path) -> Path:
    return file.with_suffix(f".build-{os.urandom(8).hex()}")
