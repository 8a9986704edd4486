"""Files that are written whole or not at all."""

from pathlib import Path
from tempfile import TemporaryDirectory


def check_writable(path: Path) -> None:
    """Fail now, and not after minutes of timing."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{str(path)!r} cannot be written: it is not a regular file")
    _workshop(path).cleanup()


def write_whole(path: Path, content: bytes) -> None:
    with _workshop(path) as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content)
        draft.replace(path.resolve())


def _workshop(path: Path) -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix=".draft-", dir=path.resolve().parent)
    except OSError as error:
        raise OSError(f"{str(path)!r} cannot be written: {error.strerror}") from None
