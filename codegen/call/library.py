"""Load compiled C through cffi, and keep it in memory."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from codegen.build.cache import built_library
from codegen.build.compiler import CompileError
from codegen.build.host import require_runnable
from codegen.targets import Target

if TYPE_CHECKING:
    import cffi
    from numpy.typing import NDArray


@lru_cache(maxsize=256)
def load_library(source: str, declarations: str, target: Target) -> Any:
    """The compiled `source`. Its functions are valid only for as long as it is held."""
    require_runnable(target)
    interface = ffi(declarations)
    try:
        return interface.dlopen(str(built_library(source, target)))
    except OSError:
        path = built_library(source, target, rebuild=True)
    try:
        return interface.dlopen(str(path))
    except OSError as error:
        raise CompileError(
            f"the compiled kernel {str(path)!r} does not load",
            "Check that CC builds for this machine, and that CODEGEN_CACHE_DIR is not noexec.",
            output=str(error),
        ) from error


@cache
def ffi(declarations: str = "") -> cffi.FFI:
    import cffi  # here, to keep `import codegen` quick

    interface = cffi.FFI()
    if declarations:
        interface.cdef(declarations)
    return interface


def pointer(array: NDArray[Any]) -> Any:
    """The address of the first item. It does not keep the array alive."""
    return ffi().cast("void *", array.ctypes.data)
