"""Read and write the header of a .npy file, and say what is wrong with any other file."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from io import BytesIO
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from codegen.describe.arguments import checked_shape, plain_dtype

MAX_HEADER_BYTES = 2**20
"""Enough for tens of thousands of fields. Parsing takes a hundred times a header's size."""

_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran_order: bool = False

    @property
    def data_bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def encoded(self) -> bytes:
        """Encode the header in the oldest version that can hold it, as `np.save` does."""
        descr = npy.dtype_to_descr(self.dtype)
        fields = {"descr": descr, "fortran_order": self.fortran_order, "shape": self.shape}
        for write in (npy.write_array_header_1_0, npy.write_array_header_2_0):
            with suppress(ValueError), BytesIO() as stream:  # It is too long, or not latin-1.
                write(stream, fields)
                return stream.getvalue()
        # numpy has no public writer for version 3, which is version 2 in UTF-8.
        text = repr(fields).encode()
        padding = -len(npy.magic(3, 0) + _with_length(text + b"\n")) % npy.ARRAY_ALIGN
        return npy.magic(3, 0) + _with_length(text + b" " * padding + b"\n")


def read_header(file: BinaryIO) -> Header:
    """Read the header, and check that the file holds all its items. Stop at the first of them."""
    name = repr(file.name)
    encoded, encoding = _read_text(file, name)
    try:
        # numpy has no public reader for UTF-8, so it gets escapes, which its parser undoes.
        text = encoded.decode(encoding).encode("latin-1", "backslashreplace")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numpy warns of files from Python 2.
            shape, fortran_order, dtype = npy.read_array_header_2_0(
                BytesIO(_with_length(text)), max_header_size=len(text)
            )
        checked_shape(shape, dtype.itemsize)
    except Exception as error:  # numpy lets through whatever Python's parser raises.
        raise ValueError(f"{name} has a damaged header: {error!s:.200}") from error
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled Python objects, which cannot be read in slabs")

    header = Header(shape, plain_dtype(dtype), fortran_order)
    present = os.fstat(file.fileno()).st_size - file.tell()
    if present < header.data_bytes:
        raise ValueError(
            f"{name} is cut short: shape {shape} takes {header.data_bytes:,} bytes, "
            f"but it holds {present:,}"
        )
    return header


def _read_text(file: BinaryIO, name: str) -> tuple[bytes, str]:
    """Return the text of the header's dictionary, and its encoding."""

    def read(count: int) -> bytes:
        if len(found := file.read(count)) < count:
            raise ValueError(f"{name} is cut short: it ends within its header")
        return found

    magic = file.read(len(npy.MAGIC_PREFIX))
    if not magic:
        raise ValueError(f"{name} is empty")
    if magic.startswith(_ZIP_MAGIC):
        raise ValueError(f"{name} is an .npz or other zip archive; unzip it to get its .npy files")
    if not npy.MAGIC_PREFIX.startswith(magic):
        raise ValueError(f"{name} is not a .npy file: it starts with {magic!r}")
    major, minor = read(2)
    if (major, minor) not in _LENGTH_BYTES:
        raise ValueError(f"{name} has .npy version {major}.{minor}; 1.0, 2.0 and 3.0 are known")
    length = int.from_bytes(read(_LENGTH_BYTES[major, minor]), "little")
    if length > MAX_HEADER_BYTES:
        raise ValueError(
            f"{name} has a header of {length:,} bytes; the limit is {MAX_HEADER_BYTES:,}"
        )
    return read(length), "utf-8" if major == 3 else "latin-1"


def _with_length(text: bytes) -> bytes:
    return len(text).to_bytes(4, "little") + text
