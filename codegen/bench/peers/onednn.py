"""oneDNN's reorder, through its C library. Importing this fails where that is not installed."""

import sys
from ctypes.util import find_library
from pathlib import Path
from typing import Any

from cffi import FFI

from codegen.bench.harness import Call
from codegen.bench.peers.task import Task
from codegen.describe.arguments import Array
from codegen.describe.layout import Layout
from codegen.emit.templates import render

MAX_RANK = 12
TYPES = {1: 6, 2: 2, 4: 3}
"""oneDNN's numbers for uint8, bfloat16 and float32, by item size."""

TAGS = {"NCHW": b"abcd", "NCHW16c": b"aBcd16b"}
"""oneDNN's names for the orders of the relayout suite."""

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


def reorder(task: Task) -> Call:
    src, dst, threads = task.src, task.dst, task.threads
    if task.layouts:
        src_form, dst_form = map(_blocked, task.layouts)
    else:
        src_form, dst_form = map(_strided, (src.transpose(task.perm), dst))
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


def _strided(array: Array) -> Any:
    """Return oneDNN's memory descriptor for an array."""
    steps = [stride // array.itemsize for stride in array.strides]
    item = TYPES[array.itemsize]
    return _new("memory_desc", "create_with_strides", array.ndim, array.shape, item, steps)


def _blocked(layout: Layout) -> Any:
    """Return the memory descriptor for a layout. The number of its tag is found from the name."""
    name = TAGS[str(layout.order or layout.axes)]
    tag = next(n for n in range(_MOST_TAGS) if _ffi.string(_library.dnnl_fmt_tag2str(n)) == name)
    item = TYPES[layout.dtype.itemsize]
    return _new("memory_desc", "create_with_tag", len(layout.shape), layout.shape, item, tag)


def _new(kind: str, way: str, *arguments: Any) -> Any:
    """Create a oneDNN object. Each case needs a few small ones, which are never freed."""
    handle = _ffi.new("void **")
    if status := getattr(_library, f"dnnl_{kind}_{way}")(handle, *arguments):
        raise RuntimeError(f"dnnl_{kind}_{way} gave status {status}")
    return handle[0]
