"""Time the `transpose` command beside a copy of the file: `python -m tests.benchmarks.files`.

The command and `shutil.copyfile` take turns on a file of random bytes. Each starts with the input
dropped from the page cache, and ends with `fsync`. The command's time includes starting Python.
"Resident" is the peak of its process, or of its compiler if that is higher. It needs Linux.
"""

from __future__ import annotations

import filecmp
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, BinaryIO

import numpy as np
import typer

from codegen.bench.harness import Job, WithCheck, race
from codegen.bench.results import COPY, SPECIALISED, Timing
from codegen.bench.tables import print_table
from codegen.cli.options import parse_size
from codegen.files.header import Header, read_header
from codegen.files.slabs import Extents, permuted
from codegen.tune.turns import timed

CHUNK_BYTES = 2**20
CHECKED_ITEMS = 1000


@dataclass(frozen=True)
class FileCase:
    dtype: str
    perm: Extents
    shape_for: Callable[[int], Extents]
    """A shape with about so many items."""


CASES = {
    "square": FileCase("float32", (1, 0), lambda n: (round(n**0.5),) * 2),
    "tall": FileCase("float32", (1, 0), lambda n: (n // 3, 3)),
    "wide": FileCase("float32", (1, 0), lambda n: (3, n // 3)),
    "cube": FileCase("float32", (2, 1, 0), lambda n: (round(n ** (1 / 3)),) * 3),
    "bytes": FileCase("uint8", (1, 0), lambda n: (round(n**0.5),) * 2),
    "twos": FileCase("float32", tuple(range(20, -1, -1)), lambda n: (n >> 20,) + (2,) * 20),
}


def file_races(
    names: Iterable[str], sizes: Iterable[str], memory: str, rounds: int, folder: Path
) -> Iterator[Timing]:
    """Each turn starts with the input on disk only, and ends with `fsync`."""
    for name, size in product(names, sizes):
        with TemporaryDirectory(dir=folder) as scratch:
            yield _race(
                f"{name}, {size}",
                CASES[name],
                parse_size(size, "size"),
                memory,
                rounds,
                Path(scratch),
            )


def _race(name: str, case: FileCase, size: int, memory: str, rounds: int, folder: Path) -> Timing:
    dtype, peaks = np.dtype(case.dtype), [0]
    source, destination, copied = (folder / f"{stem}.npy" for stem in ("in", "out", "copy"))
    _write_random(source, Header(case.shape_for(size // dtype.itemsize), dtype))

    def transpose() -> None:
        peaks.append(_run_command(source, destination, case.perm, memory))

    def from_the_disk(call: Callable[[], object]) -> float:
        """A file larger than memory would not be in the page cache."""
        for path in (destination, copied):
            path.unlink(missing_ok=True)
        with source.open("r+b") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return timed(call)

    def transposes(call: Callable[[], object]) -> bool:
        call()
        return _samples_agree(source, destination, case.perm)

    def copies(call: Callable[[], object]) -> bool:
        call()
        return filecmp.cmp(source, copied)

    limit = {COPY: [WithCheck(partial(_copy, source, copied), copies)]}
    timing = race(
        Job(name, size, {SPECIALISED: transpose}, limit, transposes), rounds, from_the_disk
    )
    return replace(timing, details=f"{max(peaks) / 1e6:.0f} MB resident. {timing.details}")


def _write_random(path: Path, header: Header) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(header.encoded())
        for start in range(0, header.data_bytes, CHUNK_BYTES):
            file.write(random.bytes(min(CHUNK_BYTES, header.data_bytes - start)))


def _copy(source: Path, destination: Path) -> None:
    with shutil.copyfile(source, destination).open("r+b") as file:
        os.fsync(file.fileno())


def _run_command(source: Path, destination: Path, perm: Extents, memory: str) -> int:
    """Returns the most bytes that it had resident."""
    command = [sys.executable, "-m", "codegen", "transpose", str(source), str(destination)]
    command += ["--perm", str(perm), "--memory", memory]
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return usage.ru_maxrss * 1024


def _samples_agree(source: Path, destination: Path, perm: Extents) -> bool:
    with source.open("rb") as before, destination.open("rb") as after:
        old, new = read_header(before), read_header(after)
        places = np.random.default_rng(0).integers(prod(old.shape), size=CHECKED_ITEMS)
        indices = np.unravel_index(places, old.shape)
        moved = np.ravel_multi_index([indices[axis] for axis in perm], permuted(old.shape, perm))
        return _items(after, new, moved) == _items(before, old, places)


def _items(file: BinaryIO, header: Header, places: Iterable[int]) -> list[bytes]:
    size, base, items = header.dtype.itemsize, file.tell(), []
    for place in places:
        file.seek(base + place * size)
        items.append(file.read(size))
    return items


def main(
    cases: Annotated[str, typer.Option(help="Which to run.")] = ",".join(CASES),
    sizes: Annotated[str, typer.Option(help="The files' sizes.")] = "400MB,4GB",
    memory: Annotated[str, typer.Option(help="The command's --memory.")] = "1GB",
    rounds: Annotated[int, typer.Option(min=1, help="Times are the median of these.")] = 3,
    folder: Annotated[Path, typer.Option(exists=True, help="With room for two files.")] = Path(),
) -> None:
    """Time the transpose command beside a copy of the same file."""
    if unknown := set(cases.split(",")) - set(CASES):
        raise typer.BadParameter(f"case {min(unknown)!r} is not one of {', '.join(CASES)}")
    races = file_races(cases.split(","), sizes.split(","), memory, rounds, folder)
    print_table(f"The transpose command with --memory {memory}, beside a copy of the file.", races)


if __name__ == "__main__":
    typer.run(main)
