"""Time the `transpose` command beside a copy of the same file: `python -m codegen.bench.files`."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, BinaryIO

import numpy as np
import typer

from codegen.bench.timing import check_result
from codegen.files.blocks import Extents, permuted
from codegen.files.header import Header, read_header
from codegen.files.sizes import parse_size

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


@dataclass(frozen=True)
class FileResult:
    copy_seconds: float
    transpose_seconds: float
    resident_bytes: int


def measure_file(case: FileCase, size: int, memory: str, rounds: int, folder: Path) -> FileResult:
    """The two take turns. Each starts with the input on disk only, and ends with `fsync`."""
    dtype = np.dtype(case.dtype)
    with TemporaryDirectory(dir=folder) as scratch:
        source, destination = Path(scratch, "in.npy"), Path(scratch, "out.npy")
        _write_random(source, Header(case.shape_for(size // dtype.itemsize), dtype))
        copies, transposes, peaks = [], [], []
        for _ in range(rounds):
            start = _start_afresh(source, destination)
            _copy(source, destination)
            copies.append(perf_counter() - start)

            start = _start_afresh(source, destination)
            peaks.append(_run_command(source, destination, case.perm, memory))
            transposes.append(perf_counter() - start)
        _check_samples(source, destination, case.perm)
    return FileResult(median(copies), median(transposes), max(peaks))


def _write_random(path: Path, header: Header) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(header.encoded())
        for start in range(0, header.data_bytes, CHUNK_BYTES):
            file.write(random.bytes(min(CHUNK_BYTES, header.data_bytes - start)))


def _start_afresh(source: Path, destination: Path) -> float:
    """A file larger than memory would not be in the page cache. Returns the time."""
    destination.unlink(missing_ok=True)
    with source.open("rb") as file:
        os.fsync(file.fileno())
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return perf_counter()


def _copy(source: Path, destination: Path) -> None:
    with shutil.copyfile(source, destination).open("rb") as file:
        os.fsync(file.fileno())


def _run_command(source: Path, destination: Path, perm: Extents, memory: str) -> int:
    """Returns the most bytes that it had resident."""
    command = [sys.executable, "-m", "codegen", "transpose", str(source), str(destination)]
    command += ["--perm", str(perm), "--memory", memory]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _check_samples(source: Path, destination: Path, perm: Extents) -> None:
    with source.open("rb") as before, destination.open("rb") as after:
        old, new = read_header(before), read_header(after)
        places = np.random.default_rng(0).integers(prod(old.shape), size=CHECKED_ITEMS)
        indices = np.unravel_index(places, old.shape)
        moved = np.ravel_multi_index([indices[axis] for axis in perm], permuted(old.shape, perm))
        check_result("transpose", _items(after, new, moved), _items(before, old, places))


def _items(file: BinaryIO, header: Header, places: Iterable[int]) -> list[bytes]:
    size = header.dtype.itemsize
    return [os.pread(file.fileno(), size, file.tell() + place * size) for place in places]


def main(
    cases: Annotated[str, typer.Option(help="Which to run.")] = ",".join(CASES),
    sizes: Annotated[str, typer.Option(help="The files' sizes.")] = "400MB,4GB",
    memory: Annotated[str, typer.Option(help="The command's --memory.")] = "1GB",
    rounds: Annotated[int, typer.Option(min=1, help="Times are the median of these.")] = 3,
    folder: Annotated[Path, typer.Option(exists=True, help="With room for two files.")] = Path(),
) -> None:
    """Time the transpose command beside a copy of the same file, and print a Markdown table."""
    if unknown := set(cases.split(",")) - set(CASES):
        raise typer.BadParameter(f"case {min(unknown)!r} is not one of {', '.join(CASES)}")
    print("| Case | File | Copy | Transpose | Over the copy | Per GB | Resident |")
    print("|---" * 7 + "|")
    for name in cases.split(","):
        for label in sizes.split(","):
            size = parse_size(label, "size")
            result = measure_file(CASES[name], size, memory, rounds, folder)
            copy, seconds = result.copy_seconds, result.transpose_seconds
            print(
                f"| {name} | {label} | {copy:.2f} s | {seconds:.2f} s | {seconds / copy:.2f}x "
                f"| {seconds / size * 1e9:.2f} s | {result.resident_bytes / 1e6:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
