"""Pickles name classes as `codegen.Layout`, so that they still load once a module has moved."""

import pkgutil
from functools import partial
from importlib import import_module
from typing import Any


class _PublicClass:
    """Stands for a class while it is pickled, and is that class once loaded."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._kind(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"codegen:{self._kind.__name__}",)


def as_call(kind: type, /, *arguments: Any, **options: Any) -> tuple[Any, ...]:
    """Return what `__reduce__` needs to call `kind` again. A user's subclass keeps its own name."""
    is_public = getattr(import_module("codegen"), kind.__name__, None) is kind
    return partial(_PublicClass(kind) if is_public else kind, **options), arguments
