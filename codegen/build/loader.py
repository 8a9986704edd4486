"""Open a library through cffi, so that it is unmapped as soon as nothing can call it.

This is cffi's out-of-line ABI mode: declarations are parsed once, into a few lines of Python that
are kept with the library. A `cffi.FFI` would import a C parser into every process, and hold on to
each library that it has ever opened.
"""

from __future__ import annotations

import io
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from codegen.forks import no_fork
from codegen.signals import undisturbed

if TYPE_CHECKING:
    from _cffi_backend import FFI


class Library:
    """Its attributes are the declared functions, each of which keeps the code loaded."""

    def __init__(self, path: Path, bindings: str) -> None:
        self._interface = interface_from(bindings)
        self._handle = self._interface.dlopen(str(path))

    def new(self, pointer_type: str, fields: object) -> Any:
        """One of its declared structs."""
        return self._interface.new(pointer_type, fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        handle = self._handle
        # A bare function pointer would dangle. The destructor is there only to hold the handle.
        function = self._interface.gc(getattr(handle, name), lambda _: handle)
        setattr(self, name, function)
        return function


@lru_cache(maxsize=256)
@undisturbed
def bindings_for(declarations: str) -> str:
    import cffi.recompiler

    text, parser = io.StringIO(), cffi.FFI()
    parser.cdef(declarations)
    # What `parser.emit_python_code` runs, less its message on standard output.
    cffi.recompiler.make_py_source(parser, "bindings", text)
    return text.getvalue()


@lru_cache(maxsize=256)
def interface_from(bindings: str) -> FFI:
    names: dict[str, Any] = {}
    with no_fork():
        exec(bindings, names)
    return cast("FFI", names["ffi"])


@cache
def ffi() -> Any:
    """cffi's `new`, `cast` and so on."""
    with no_fork():
        import _cffi_backend
    return _cffi_backend.FFI()


def backend_version() -> str:
    with no_fork():
        import _cffi_backend
    return _cffi_backend.__version__
