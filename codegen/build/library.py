"""Load compiled C, and keep the most recently used libraries in memory."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress
from typing import Any

from codegen.build.cache import Recipe, disk_cache, is_on_disk
from codegen.build.host import require_runnable, runs
from codegen.build.loader import Library
from codegen.targets import Target

MAX_LIBRARIES = 256

# Each step on it is atomic, as long as hashing a key runs no Python code.
_recent: OrderedDict[tuple[str, str], Library] = OrderedDict()


def load_described(recipe: Recipe) -> Any:
    """The recipe's library. It, or any of its functions, keeps it loaded."""
    key = (recipe.description, repr(recipe.target))
    if (library := _recent.get(key)) is None:
        require_runnable(recipe.target)
        library = _recent[key] = disk_cache().load(recipe)
    with suppress(KeyError):  # another thread evicted it
        _recent.move_to_end(key)
        while len(_recent) > MAX_LIBRARIES:
            _recent.popitem(last=False)
    return library


def load_library(source: str, declarations: str, target: Target) -> Any:
    """The compiled `source`, which is its own description."""
    return load_described(
        Recipe(f"{source}\f{declarations}", target, lambda: source, lambda: declarations)
    )


def is_built(description: str, target: Target) -> bool:
    """Whether `load_described` can do without a compile. It is quick, and never raises."""
    in_memory = (description, repr(target)) in _recent
    return in_memory or (runs(target) and is_on_disk(description, target))
