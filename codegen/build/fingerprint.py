"""Digests: of bytes, and of the code that generates the C."""

import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from codegen.forks import no_fork

PACKAGE = Path(__file__).absolute().parents[1]
IS_CHECKOUT = not (PACKAGE / "templates").is_dir()
"""A wheel holds the templates inside the package; a checkout has them beside it."""

_IMPORTED_AT = time.time()


def digest(data: bytes) -> str:
    return str(_sha256()(data).hexdigest()[:32])


def package_fingerprint() -> str:
    """Changes with any of the package's code or templates."""
    root = PACKAGE.parent if IS_CHECKOUT else PACKAGE
    files = sorted([*PACKAGE.rglob("[!.]*.py"), *root.glob("templates/**/[!.]*.j2")])
    try:
        if not any(_IMPORTED_AT < file.stat().st_ctime <= time.time() for file in files):
            return digest(repr([(file.name, digest(file.read_bytes())) for file in files]).encode())
    except OSError:
        pass
    # An upgrade or an edit since the import: the files no longer say what this process runs.
    return os.urandom(16).hex()


@cache
def _sha256() -> Callable[[bytes], Any]:
    with no_fork():
        import hashlib
    return hashlib.sha256
