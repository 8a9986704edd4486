"""Caches that take no lock, since a child that is forked while a thread holds one would hang."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


def remember(cache: dict[Any, Value], key: object, value: Value, most: int) -> None:
    """Add an entry to a cache that is emptied when full, so that a hit is only a `dict.get`."""
    if len(cache) >= most:
        cache.clear()
    cache[key] = value


class cached_property(Generic[Value]):
    """Like `functools.cached_property`, which has one lock for a whole class up to Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: object = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
