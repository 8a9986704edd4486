"""The files of one kernel in the cache, which differ only in their suffix.

.c          the source, for people to read
.so, .dll   the library
.py         cffi's bindings, under a seal: a digest of the name, the library and the bindings
.record     in place of those three, what a search found
.lock       while it is being built, the claim on it
.build-*    while it is being built, the folder where that happens. Or a deleted .dll still in use
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from codegen import system
from codegen.build.fingerprint import digest

ZIG_FOLDER = "codegen-zig"
OWN_FILE = r"(codegen-[0-9a-f]{32})\.(?:(c|so|dll|py|record)|lock|build-[0-9a-f]{16})"


class Entry(NamedTuple):
    folder: Path
    name: str

    @property
    def source(self) -> Path:
        return self.folder / f"{self.name}.c"

    @property
    def library(self) -> Path:
        return self.folder / f"{self.name}{system.LIBRARY_SUFFIX}"

    @property
    def bindings(self) -> Path:
        return self.folder / f"{self.name}.py"

    @property
    def record(self) -> Path:
        return self.folder / f"{self.name}.record"

    @property
    def lock(self) -> Path:
        return self.folder / f"{self.name}.lock"

    def exists(self) -> bool:
        stem = f"{self.folder}/{self.name}"  # pathlib would take longer than the system calls
        return os.access(f"{stem}.py", os.R_OK) and os.access(stem + system.LIBRARY_SUFFIX, os.R_OK)

    def seal(self, bindings: str) -> None:
        text = bindings.encode()
        self.bindings.write_bytes(self._seal_for(text) + b"\n" + text)

    def verified_bindings(self) -> str:
        """`OSError` unless the entry is as it was built. Loading a cut library raises SIGBUS."""
        seal, _, text = self.bindings.read_bytes().partition(b"\n")
        if {self.bindings.stat().st_uid, self.library.stat().st_uid} != {system.user_id()}:
            raise OSError("it belongs to another user")
        if seal != self._seal_for(text):
            raise OSError("its digest does not match")
        return text.decode()

    def mark_used(self) -> None:
        with suppress(OSError):  # a read-only cache still serves
            os.utime(self.bindings)

    @contextmanager
    def draft(self) -> Iterator["Entry"]:
        """This entry in a folder of its own, so that nobody ever sees half a file."""
        workshop = _scaffolding_for(self.library)
        workshop.mkdir(mode=0o700)
        try:
            yield Entry(workshop, self.name)
        finally:
            delete(workshop)

    def adopt(self, *files: Path) -> None:
        """Move a draft's files into place."""
        for file in files:
            file.chmod(0o600)  # whatever the umask
            try:
                file.replace(self.folder / file.name)
            except PermissionError:  # perhaps the old one is in use
                delete(self.folder / file.name)
                file.replace(self.folder / file.name)

    def _seal_for(self, bindings: bytes) -> bytes:
        return f"# {digest(self.name.encode() + self.library.read_bytes() + bindings)}".encode()


class OwnFile(NamedTuple):
    entry_name: str
    path: str
    size: int
    modified: float
    is_scaffolding: bool


def own_files(folder: Path) -> Iterator[OwnFile]:
    """What the cache has made in `folder`, which may also hold the user's files."""
    pattern = re.compile(OWN_FILE)
    for file in list(os.scandir(folder)):
        with suppress(FileNotFoundError):
            if match := pattern.fullmatch(file.name):
                status = file.stat(follow_symlinks=False)
                yield OwnFile(match[1], file.path, status.st_size, status.st_mtime, not match[2])
            elif file.name == ZIG_FOLDER:
                size = sum(path.lstat().st_size for path in Path(file.path).rglob("*"))
                yield OwnFile(file.name, file.path, size, file.stat().st_mtime, False)


def delete(path: str | Path) -> None:
    """Delete a file or a folder, which another process may be deleting too."""
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    elif not system.try_to_delete(file := Path(path)):
        with suppress(OSError):  # a loaded DLL can still be renamed, for a later sweep to take
            file.rename(_scaffolding_for(file))


def _scaffolding_for(file: Path) -> Path:
    return file.with_suffix(f".build-{os.urandom(8).hex()}")
