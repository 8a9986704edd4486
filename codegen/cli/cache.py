"""`cache`: look at the compiled kernels on disk, or delete them."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import typer

from codegen import system
from codegen.build.eviction import LIMIT_BYTES, list_entries, trim
from codegen.build.folders import cache_folders, require_private
from codegen.targets import MIB

cache = typer.Typer(help="Look at the compiled kernels on disk, or delete them.")


@cache.command()
def info() -> None:
    """Print where the cache is, and how much it holds."""
    for folder, kernels, size in _contents():
        print(f"{folder}: {kernels}, {size / MIB:.1f} of {LIMIT_BYTES // MIB} MiB")


@cache.command()
def clear() -> None:
    """Delete the compiled kernels and tuning results. Running programs are not disturbed."""
    for folder, kernels, _ in _contents():
        if folder.is_dir():
            trim(folder, limit=0)
        print(f"{folder}: deleted {kernels}")


def _contents() -> Iterator[tuple[Path, str, int]]:
    """Yield the cache folder, and the fallback if that exists, with its kernels and its bytes."""
    first, *fallbacks = cache_folders()
    for folder in first, *filter(Path.is_dir, fallbacks):
        files = []
        if folder.is_dir():
            require_private(folder)
            files = list(chain(*list_entries(folder)))
        count = sum(name.endswith(system.LIBRARY_SUFFIX) for _, _, name in files)
        yield folder, f"{count} kernel{'s' * (count != 1)}", sum(size for _, size, _ in files)
