"""The `Index` class, and the checks that any index of one item must pass."""

from __future__ import annotations

import operator
from collections.abc import Iterable, MutableSequence, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from codegen.describe.arguments import MAX_RANK, entries, integer, integers
from codegen.pickling import as_call
from codegen.quoting import quoted

IndexLike: TypeAlias = Iterable[SupportsIndex] | SupportsIndex


class Index(MutableSequence[int]):
    """A short, mutable list of integers, accepted wherever a tuple is.

    >>> print(Index([1, 2]).resize(3))
    [ 1, 2, 0]
    """

    def __init__(self, values: Iterable[SupportsIndex] = ()) -> None:
        if isinstance(values, int | np.integer):
            raise TypeError(
                f"Index({values}) could mean Index([{values}]) or Index.zeros({values})"
            )
        self._values = list(integers(values, "index"))

    @classmethod
    def zeros(cls, rank: int) -> Index:
        return cls().resize(rank)

    @property
    def rank(self) -> int:
        return len(self._values)

    def resize(self, rank: int) -> Index:
        """Drop the last entries or add zeros, in place."""
        if not 0 <= integer(rank, "rank", rank) <= MAX_RANK:
            raise ValueError(f"rank {quoted(rank)} is not between 0 and {MAX_RANK}")
        self._values = (self._values + [0] * rank)[:rank]
        return self

    def fill(self, value: SupportsIndex) -> Index:
        self._values = [integer(value, "value", value)] * self.rank
        return self

    def insert(self, axis: int, value: int) -> None:
        self[axis:axis] = [value]

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Any:
        return iter(self._values)

    def __getitem__(self, axis: Any) -> Any:
        found = self._values[self._checked(axis)]
        return Index(found) if isinstance(axis, slice) else found

    def __setitem__(self, axis: Any, value: Any) -> None:
        changed = self._values.copy()
        changed[self._checked(axis)] = value
        self._values = list(integers(changed, "index"))

    def __delitem__(self, axis: Any) -> None:
        del self._values[self._checked(axis)]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index | tuple | list):
            return NotImplemented
        return self._values == list(other)

    def __str__(self) -> str:
        return f"[ {', '.join(map(str, self._values))}]"

    def __repr__(self) -> str:
        return f"Index({self._values})"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_call(Index, self._values)

    def _checked(self, axis: Any) -> Any:
        if not isinstance(axis, slice) and not -self.rank <= operator.index(axis) < self.rank:
            raise IndexError(
                f"axis {quoted(axis)} is out of range for an index of rank {self.rank}"
            )
        return axis


def checked_index(index: IndexLike, shape: Sequence[int]) -> tuple[int, ...]:
    """Check `index` against `shape`, and return it with negative entries counted from the end."""
    try:
        given = tuple(map(operator.index, entries(index, "index")))
    except (TypeError, ValueError):
        raise IndexError(
            f"index {quoted(index)} is not one integer for each axis of shape {tuple(shape)}"
        ) from None
    if len(given) != len(shape):
        raise IndexError(
            f"index {quoted(given)} has rank {len(given)}, but the shape is {tuple(shape)}"
        )
    if not all(-extent <= at < extent for at, extent in zip(given, shape)):
        raise out_of_range(given, shape)
    return tuple(at % extent for at, extent in zip(given, shape))


def out_of_range(index: Sequence[int], shape: Sequence[int], place: str = "") -> IndexError:
    return IndexError(
        f"index {quoted(tuple(index))}{place} is out of range for shape {tuple(shape)}"
    )
