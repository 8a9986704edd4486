"""A benchmark's files, which are written whole or not at all."""

from pathlib import Path
from tempfile import TemporaryFile

from codegen.system.whole_output import whole_output


def check_writable(path: Path) -> None:
    """Fail now, and not after minutes of timing."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{str(path)!r} cannot be written: it is not a regular file")
    try:
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(f"{str(path)!r} cannot be written: {error.strerror}") from None


def write_whole(path: Path, content: bytes) -> None:
    with whole_output(path, len(content)) as file:
        file.write(content)
