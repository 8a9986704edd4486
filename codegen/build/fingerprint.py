"""Digests: of bytes, and of the code that generates the C."""

import os
import time
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

PACKAGE = Path(__file__).absolute().parents[1]
IS_CHECKOUT = not (PACKAGE / "templates").is_dir()
"""A wheel holds the templates inside the package; a checkout has them beside it."""

_IMPORTED_AT = time.time()


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def package_fingerprint() -> str:
    """Return a digest of all the package's code and templates."""
    templates = (PACKAGE.parent if IS_CHECKOUT else PACKAGE) / "templates"
    texts, last_changes = [], list[float]()
    try:
        for path in (*_files(PACKAGE, ".py"), *_files(templates, ".j2")):
            with open(path, "rb", buffering=0) as file:
                texts += [os.fsencode(os.path.basename(path)), file.read()]
                # An installer may backdate `st_mtime`, and on Windows `st_ctime` never changes.
                status = os.fstat(file.fileno())
                last_changes += status.st_mtime, status.st_ctime
        if not any(_IMPORTED_AT < change <= time.time() for change in last_changes):
            return digest(b"\0".join(texts))
    except OSError:
        pass
    # The files have changed since the import, so they are not what this process runs. A random
    # fingerprint matches no entry in the cache.
    return os.urandom(16).hex()


def _files(folder: str | Path, suffix: str) -> Iterator[str]:
    """List files recursively. A first call waits for this, and `Path.rglob` is much slower."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(suffix) and not entry.name.startswith("."):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _files(entry.path, suffix)
