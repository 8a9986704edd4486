"""Load compiled C, and keep the most recently used libraries in memory."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from codegen.build.cache import Recipe, disk_cache, is_on_disk
from codegen.build.host import require_runnable, runs
from codegen.build.loader import Library
from codegen.build.loader import ffi as ffi
from codegen.targets import Target

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_LIBRARIES = 256

# Each step on it is atomic, as long as hashing a key runs no Python code.
_recent: OrderedDict[tuple[str, str], Library] = OrderedDict()


def load_described(
    description: str,
    source: Callable[[], str],
    declarations: Callable[[], str] | str,
    target: Target,
) -> Any:
    """The library that `description` stands for. It, or any of its functions, keeps it loaded.

    `source` and `declarations` are called only for a compile, so `description`, `target` and the
    package's own code must determine them. They must not log, or load another library.
    """
    key = (description, repr(target))
    if (library := _recent.get(key)) is None:
        require_runnable(target)
        declare = declarations if callable(declarations) else lambda: declarations
        library = _recent[key] = disk_cache().load(Recipe(description, target, source, declare))
    with suppress(KeyError):  # another thread evicted it
        _recent.move_to_end(key)
        while len(_recent) > MAX_LIBRARIES:
            _recent.popitem(last=False)
    return library


def load_library(source: str, declarations: str, target: Target) -> Any:
    """The compiled `source`, which is its own description."""
    return load_described(f"{source}\f{declarations}", lambda: source, declarations, target)


def is_built(description: str, target: Target) -> bool:
    """Whether `load_described` can do without a compile. It is quick, and never raises."""
    in_memory = (description, repr(target)) in _recent
    return in_memory or (runs(target) and is_on_disk(description, target))


def pointer(array: NDArray[Any]) -> Any:
    """The address of the first item. It does not keep the array alive."""
    plain = ffi()
    is_buffer = array.flags.c_contiguous  # which is five times as quick to ask
    return plain.cast("void *", plain.from_buffer(array) if is_buffer else array.ctypes.data)
