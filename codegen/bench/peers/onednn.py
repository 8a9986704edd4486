"""oneDNN's reorder, through its C library. Importing this fails where that is not installed."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from ctypes.util import find_library
from pathlib import Path
from typing import Any

from cffi import FFI

from codegen.bench.harness import Contender
from codegen.describe.arguments import Array
from codegen.describe.layout import Layout, fixed_shape
from codegen.emit.templates import render

MAX_RANK = 12
TYPES = {1: 6, 2: 2, 4: 3}
"""By item size: its numbers for uint8, bfloat16 and float32."""

_CPU, _IN_ORDER, _SRC, _DST = 1, 1, 1, 17
_MOST_TAGS = 2000

_ffi = FFI()
_ffi.cdef(render("onednn.h.j2"))
_in_environment = map(str, Path(sys.prefix, "lib").glob("libdnnl.*"))
_library: Any = _ffi.dlopen(next(_in_environment, find_library("dnnl") or "libdnnl.so.3"))
_version = _library.dnnl_version()
__version__ = f"{_version.major}.{_version.minor}.{_version.patch}"
if _version.major != 3:
    raise ImportError(f"it is version {__version__}, and not 3")


def strided(array: Array) -> Any:
    """A memory descriptor."""
    steps = [stride // array.itemsize for stride in array.strides]
    return _new("memory_desc", "create_with_strides", *_sides(array.shape, array), steps)


def blocked(layout: Layout, array: Array) -> Any:
    """Its tags call the axes a, b, c, and write one that has a block as a capital: aBcd16b."""
    order = str(layout.order or layout.axes)
    letters = dict(zip(str(layout.axes), "abcdefghijkl"))
    blocks = "".join(re.findall(r"\d+(.)", order)).upper()

    def renamed(letter: re.Match[str]) -> str:
        own = letters[letter[0].upper()]
        return own.upper() if letter[0] in blocks else own

    name = re.sub(r"\D", renamed, order).encode()
    tags = (n for n in range(_MOST_TAGS) if _ffi.string(_library.dnnl_fmt_tag2str(n)) == name)
    return _new("memory_desc", "create_with_tag", *_sides(fixed_shape(layout), array), next(tags))


def reorder(src: Array, src_form: Any, dst: Array, dst_form: Any, threads: int) -> Contender:
    if hasattr(_library, "omp_set_num_threads"):
        _library.omp_set_num_threads(threads)
    elif threads != 1 or _version.cpu_runtime != 1:
        raise RuntimeError("its threads can be set only in a build with OpenMP")
    engine = _new("engine", "create", _CPU, 0)
    stream = _new("stream", "create", engine, _IN_ORDER)
    ends = src_form, engine, dst_form, engine, _ffi.NULL
    primitive = _new("primitive", "create", _new("reorder_primitive_desc", "create", *ends))
    memories = [
        _new("memory", "create", form, engine, _ffi.cast("void *", array.ctypes.data))
        for array, form in ((src, src_form), (dst, dst_form))
    ]
    arguments = _ffi.new("struct argument[]", list(zip((_SRC, _DST), memories)))

    def run() -> None:
        _library.dnnl_primitive_execute(primitive, stream, len(memories), arguments)
        _library.dnnl_stream_wait(stream)

    return run


def _sides(shape: Sequence[int], array: Array) -> tuple[int, Sequence[int], int]:
    return len(shape), list(shape), TYPES[array.itemsize]


def _new(kind: str, way: str, *arguments: Any) -> Any:
    """A few small objects for each case, which live until the benchmark ends."""
    handle = _ffi.new("void **")
    if status := getattr(_library, f"dnnl_{kind}_{way}")(handle, *arguments):
        raise RuntimeError(f"dnnl_{kind}_{way} gave status {status}")
    return handle[0]
