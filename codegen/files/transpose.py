"""Transpose one .npy file into another: read a slab, transpose it in memory, write it."""

from __future__ import annotations

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from codegen.call.memory import new_result
from codegen.call.one_call import transpose
from codegen.call.threads import checked_threads
from codegen.describe.arguments import Axes, perm_or_reversed
from codegen.files.header import Header, read_header
from codegen.files.slabs import Extents, merged, permuted, slab_shape, slabs
from codegen.files.stored import StoredArray
from codegen.system.whole_output import whole_output

MIN_MEMORY = 1000
"""A smaller limit means that the user forgot the unit, as in `--memory 512`."""


def transpose_file(
    source: Path,
    destination: Path,
    axes: Axes | None = None,
    *,
    memory: int,
    threads: int | None = None,
    report: Callable[[int, int], object] = lambda done, total: None,
) -> None:
    """Do `np.save(destination, np.load(source).transpose(axes).copy())` in `memory` bytes.

    `report` is told after each slab how many bytes are done, and of how many.
    """
    if threads is not None:
        checked_threads(threads)
    with _open_input(source) as input_file:
        header = read_header(input_file)
        perm = perm_or_reversed(axes, len(header.shape))
        if memory < (least := max(MIN_MEMORY, 2 * header.dtype.itemsize)):
            raise ValueError(
                f"memory of {memory:,} bytes is too small: this file needs at least {least:,}. "
                "Give a unit, as in 512MB"
            )
        preamble = Header(permuted(header.shape, perm), header.dtype).encoded()
        size = len(preamble) + header.data_bytes

        with _naming("write", destination):
            if destination.exists() and destination.samefile(source):
                raise ValueError(
                    f"{str(source)!r} and {str(destination)!r} are the same file; "
                    "write to another name, and rename that afterwards"
                )
            with whole_output(destination, size) as output_file:
                output_file.write(preamble)
                if not header.data_bytes:
                    return
                shape, perm = _as_stored(header, perm)
                src = StoredArray(input_file, input_file.tell(), shape, header.dtype.itemsize)
                dst = StoredArray(output_file, len(preamble), permuted(shape, perm), src.item_bytes)
                for done in _copy_slabs(src, dst, perm, header.dtype, memory, threads):
                    report(done, header.data_bytes)


def _copy_slabs(
    src: StoredArray,
    dst: StoredArray,
    perm: Extents,
    dtype: np.dtype[Any],
    memory: int,
    threads: int | None,
) -> Iterator[int]:
    """After each slab, yield the number of bytes that are done."""
    largest = slab_shape(src.shape, perm, dtype.itemsize, memory // 2)
    room = prod(largest) * dtype.itemsize
    before, after = (new_result([room], np.dtype(np.uint8)) for _ in range(2))
    done = 0
    for slab in slabs(src.shape, perm, largest):
        with _naming("read", src.file.name):
            src.read(slab, before.data)
        shape = tuple(map(len, slab))
        out = np.ndarray(permuted(shape, perm), dtype, after)
        transpose(np.ndarray(shape, dtype, before), perm, out=out, threads=threads)
        dst.write(permuted(slab, perm), after.data)
        done += out.nbytes
        yield done


def _as_stored(header: Header, perm: Extents) -> tuple[Extents, Extents]:
    """Return the merged shape and perm. Fortran order is row-major with the axes reversed."""
    if header.fortran_order:
        return merged(header.shape[::-1], tuple(len(perm) - 1 - axis for axis in perm))
    return merged(header.shape, perm)


def _open_input(path: Path) -> BinaryIO:
    with _naming("read", path):
        mode = path.stat().st_mode  # Look first, since opening a pipe waits for its writer.
        if stat.S_ISDIR(mode):
            raise ValueError(f"{str(path)!r} is a folder, not a .npy file")
        if not stat.S_ISREG(mode):
            raise ValueError(f"{str(path)!r} is a pipe or a device; save it to a file first")
        return path.open("rb", buffering=4096)  # A larger buffer would read far past short runs.


@contextmanager
def _naming(action: str, path: Path | str) -> Iterator[None]:
    """Put the user's path in the system's errors, which name no file or the temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # An inner `_naming` has already worded it.
            raise
        raise OSError(f"cannot {action} {str(path)!r}: {error.strerror}") from error
