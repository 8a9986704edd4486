"""Open a library through cffi, so that it is unmapped as soon as nothing can call it.

This is cffi's out-of-line ABI mode: declarations are parsed once, into a few lines of Python that
are kept with the library. A `cffi.FFI` would import a C parser into every process, and hold on to
each library that it has ever opened.
"""

from __future__ import annotations

import io
import operator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

import _cffi_backend
import cffi
from numpy.typing import NDArray

from codegen.system.undisturbed import undisturbed

ffi: Any = _cffi_backend.FFI()
"""cffi's `new`, `cast` and so on."""

HEADER = object.__basicsize__
"""The bytes at the start of every Python object, before its own fields."""

ITEMS = tuple.__basicsize__
"""The bytes at the start of a tuple, before the addresses of its items."""

_WORD = ffi.sizeof("void *")
_FIRST_FIELDS = ffi.cast("void **", HEADER)


def pointer(array: NDArray[Any]) -> Any:
    """Return the address of the first item. The caller must keep the array alive.

    This reads the field that follows the object's header, as numpy's `PyArray_DATA` macro does in
    every compiled extension. `array.ctypes.data` would take as long as a small copy.
    """
    return _FIRST_FIELDS[id(array) // _WORD]


class Library:
    """A library whose attributes are its functions. Each of them keeps the code loaded."""

    def __init__(self, path: Path, bindings: str) -> None:
        self._interface = interface_from(bindings)
        self._handle = self._interface.dlopen(str(path))

    def new(self, pointer_type: str, fields: object) -> Any:
        """Allocate one of the structs that this library declares."""
        return self._interface.new(pointer_type, fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        handle = self._handle
        # A bare function pointer would outlive the library. So it gets a destructor that holds the
        # handle and does nothing. That is no Python function, in which a Ctrl-C would be lost.
        function = self._interface.gc(getattr(handle, name), partial(operator.is_, handle))
        setattr(self, name, function)
        return function


@undisturbed
def parse_declarations(declarations: str) -> cffi.FFI:
    parser = cffi.FFI()
    parser.cdef(declarations)
    return parser


@lru_cache(maxsize=256)
@undisturbed
def bindings_for(declarations: str) -> str:
    """Parse C declarations into Python source, from which cffi can load them with no parser."""
    from cffi.recompiler import make_py_source

    # This is what `emit_python_code` runs, without its message on standard output.
    make_py_source(parse_declarations(declarations), "bindings", text := io.StringIO())
    return text.getvalue()


@lru_cache(maxsize=256)
@undisturbed  # Python's parser needs more stack than a small thread has.
def interface_from(bindings: str) -> _cffi_backend.FFI:
    names: dict[str, Any] = {}
    exec(bindings, names)
    return cast("_cffi_backend.FFI", names["ffi"])
