"""Memory for new results. Their allocator is C, in templates/stock/results.c.j2."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import Context
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi
from functools import cache
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from codegen import system
from codegen.build.loader import ffi
from codegen.call.stock import Stock, loaded_stock
from codegen.describe.arguments import Array
from codegen.targets import KIB

PAGE = 4 * KIB

ALIGNED_BYTES = 8 * KIB
"""A smaller result gains less from starting on a cache line than it takes to arrange that."""

_SET_HANDLER = 304
"""The place of `PyDataMem_SetHandler` in numpy's table of C functions, which never changes."""

_CAPSULE_NAME = b"mem_handler"


def new_result(shape: Sequence[int], dtype: np.dtype[Any], order: Any = "C") -> Array:
    return allocating(np.empty, prod(shape) * dtype.itemsize)(shape, dtype, order)


def allocating(make: Callable[..., Array], nbytes: int) -> Callable[..., Array]:
    """numpy's function `make`, with our allocator if a result of this size gains from it."""
    if nbytes < ALIGNED_BYTES or not (kernels := loaded_stock()):
        return make
    context = _context_with_allocator(kernels)
    return lambda *arguments: context.copy().run(make, *arguments)


@cache
def _context_with_allocator(kernels: Stock) -> Context:
    """numpy keeps its allocator in a context variable. So ours is set once, in a context of its
    own, and no interrupt can leave it set for the rest of the program."""
    # The library and the name must outlast every array, even those that are freed at exit.
    PYFUNCTYPE(None, py_object)(("Py_IncRef", pythonapi))((kernels, _CAPSULE_NAME))
    unwrap = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
    wrap = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
    functions = ffi.cast(
        "uintptr_t *", unwrap(import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
    )
    handler = wrap(
        int(ffi.cast("uintptr_t", kernels.library.result_allocator())), _CAPSULE_NAME, None
    )
    context = Context()
    context.run(PYFUNCTYPE(py_object, py_object)(functions[_SET_HANDLER]), handler)
    return context


def on_a_page(nbytes: int, past: int = 0) -> Array:
    """Bytes that start so far past the start of a page, for timing."""
    memory = new_result([PAGE + past + nbytes], np.dtype(np.uint8))
    return memory[-memory.ctypes.data % PAGE + past :][:nbytes]


def require_memory(nbytes: int, purpose: str) -> None:
    """Linux would grant it, and kill the process once it is touched."""
    if nbytes > (memory := system.memory_bytes()):
        raise MemoryError(
            f"{purpose} takes {nbytes / 1e9:.3g} GB of memory, "
            f"and this machine has {memory / 1e9:.3g} GB"
        )
