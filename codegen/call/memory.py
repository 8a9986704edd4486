"""Memory for new results.

A large result starts on a cache line and reuses the pages of freed results. The allocator that
does this is C, in templates/stock/results.c.j2, and numpy calls it as a memory handler.
"""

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

ALIGNED_BYTES = 32 * KIB
"""Smaller results come from numpy's own allocator. They fit the first-level cache, where a store
that spans two lines costs one more cycle, and switching allocators costs a thousand."""

_SET_HANDLER = 304
"""The place of `PyDataMem_SetHandler` in numpy's table of C functions, which never changes."""

_CAPSULE_NAME = b"mem_handler"


def new_result(shape: Sequence[int], dtype: np.dtype[Any], order: Any = "C") -> Array:
    # `np.empty` would widen a string of no characters to one.
    return allocating(np.ndarray, prod(shape) * dtype.itemsize)(shape, dtype, None, 0, None, order)


def allocating(make: Callable[..., Array], nbytes: int) -> Callable[..., Array]:
    """Return numpy's function `make`, set to use our allocator if this size gains from it."""
    if nbytes < ALIGNED_BYTES or not (kernels := loaded_stock()):
        return make
    return _with_allocator(make, kernels)


@cache
def _with_allocator(make: Callable[..., Array], kernels: Stock) -> Callable[..., Array]:
    """Return `make` with our allocator. It is cached, since each new shape asks for it again."""
    context = _context_with_allocator(kernels)
    return lambda *arguments: context.copy().run(make, *arguments)


@cache
def _context_with_allocator(kernels: Stock) -> Context:
    """Return a context in which numpy allocates through our handler.

    numpy keeps its current allocator in a context variable. Setting ours only in a private context
    means that no interrupt can leave it set for the rest of the program.
    """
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
    """Return a buffer that starts `past` bytes into a page, so that timings can be repeated."""
    memory = new_result([PAGE + past + nbytes], np.dtype(np.uint8))
    return memory[-memory.ctypes.data % PAGE + past :][:nbytes]


def require_memory(nbytes: int, purpose: str) -> None:
    """Refuse more than the machine has. Linux would grant it, and kill the process on first use."""
    if nbytes > (memory := system.memory_bytes()):
        raise MemoryError(
            f"{purpose} takes {nbytes / 1e9:.3g} GB of memory, "
            f"and this machine has {memory / 1e9:.3g} GB"
        )
