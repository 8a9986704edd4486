"""Load compiled C, and keep the most recently used libraries in memory."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress
from typing import Any

from codegen.build.cache import Recipe, disk_cache
from codegen.build.host import require_runnable, runs
from codegen.build.loader import Library
from codegen.targets import Target

MAX_LIBRARIES = 256

# This needs no lock: each of its operations is atomic, since hashing strings runs no Python code.
_recent: OrderedDict[tuple[str, str], Library] = OrderedDict()


def load_described(recipe: Recipe) -> Any:
    """Return the recipe's library. It stays loaded while it or any of its functions is held."""
    key = (recipe.description, repr(recipe.target))
    if (library := _recent.get(key)) is None:
        require_runnable(recipe.target)
        library = _recent[key] = disk_cache().load(recipe)
    with suppress(KeyError):  # Another thread has evicted it.
        _recent.move_to_end(key)
        while len(_recent) > MAX_LIBRARIES:
            _recent.popitem(last=False)
    return library


def load_library(source: str, declarations: str, target: Target) -> Any:
    """Compile and load C that is already written, and so can serve as its own description."""
    return load_described(
        Recipe(f"{source}\f{declarations}", target, lambda: source, lambda: declarations)
    )


def is_built(description: str, target: Target) -> bool:
    """Return whether `load_described` can do without a compile. This never raises."""
    if (description, repr(target)) in _recent:
        return True
    with suppress(Exception):  # A load will say what is wrong.
        return runs(target) and disk_cache().find(description, target) is not None
    return False
