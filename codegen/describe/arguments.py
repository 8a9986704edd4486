"""Check the shapes, perms and dtypes that users pass, and word them for messages."""

from __future__ import annotations

import operator
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import accumulate, islice
from math import prod
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from codegen.describe.numbers import NARROW
from codegen.quoting import quoted, shortened
from codegen.symbolic import Size

Array: TypeAlias = NDArray[Any]
Axes: TypeAlias = Iterable[SupportsIndex]
Shape: TypeAlias = Iterable[SupportsIndex | None]

Extents: TypeAlias = tuple[int | None, ...]
"""Checked extents or strides. None is one that is known only at run time."""

NamedSizes: TypeAlias = tuple[tuple[str, int], ...]

MAX_RANK = 64
MAX_BYTES = 2**63 - 1

_ML_DTYPES = re.compile(r"bfloat16|float[468]_\w+|u?int[24]")


def perm_or_reversed(axes: Axes | None, rank: int) -> tuple[int, ...]:
    return tuple(reversed(range(rank))) if axes is None else checked_perm(axes, rank)


def checked_perm(perm: Axes, rank: int | None = None) -> tuple[int, ...]:
    """Check that `perm` names each axis once, and return it with no negative entries."""
    given = integers(perm, "perm")
    rank = len(given) if rank is None else rank
    rule = f"it must name each of the {rank} axes once"
    if len(given) != rank:
        raise ValueError(f"perm {quoted(given)} has length {len(given)}; {rule}")
    for axis in given:
        if not -rank <= axis < rank:
            raise np.exceptions.AxisError(
                f"perm {quoted(given)} names axis {quoted(axis)}, out of range; {rule}"
            )
    axes = tuple(axis % rank for axis in given)
    for position, axis in enumerate(axes):
        if axis in axes[:position]:
            raise ValueError(f"perm {quoted(given)} names axis {quoted(axis)} twice; {rule}")
    return axes


def partly_known(values: Shape, what: str) -> Extents:
    """Check a sequence of integers in which None stands for a size that is known at run time."""
    given = entries(values, what)
    return tuple(None if value is None else integer(value, what, given) for value in given)


def checked_shape(shape: Shape, item_bytes: int) -> Extents:
    extents = partly_known(shape, "shape")
    if any(extent is not None and extent < 0 for extent in extents):
        raise ValueError(
            f"shape {quoted(extents)} has a negative extent; None leaves one to run time"
        )
    if prod(filter(None, extents)) * max(item_bytes, 1) > MAX_BYTES:
        raise ValueError(f"shape {quoted(extents)} holds 2**63 bytes or more")
    return extents


def fits(known: Sequence[int | None], sizes: Sequence[int | None]) -> bool:
    """Return whether `sizes` agrees with `known`, in which None stands for any size."""
    return len(known) == len(sizes) and all(n in (None, m) for n, m in zip(known, sizes))


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return the numpy dtype, after checking that its items can be copied as bytes."""
    if type(dtype).__module__ == "torch" and hasattr(dtype, "itemsize"):
        return _from_torch(dtype)
    try:
        plain = _named(dtype)
    except ImportError:
        raise TypeError(f"dtype {quoted(dtype)} needs a package: pip install ml_dtypes") from None
    if plain is None or dtype is None:
        raise TypeError(f"dtype {quoted(dtype)} is not a numpy dtype")
    if plain.hasobject:
        raise TypeError(
            f"dtype {shortened(str(plain))} holds references, which cannot be copied as bytes"
        )
    if plain.subdtype is not None:
        raise TypeError(f"dtype {plain} is itself an array; put its extents in the shape")
    return plain


def _named(dtype: Any) -> np.dtype[Any] | None:
    """Return the dtype, or None. numpy knows the names of ml_dtypes only once that is imported."""
    if isinstance(dtype, str) and _ML_DTYPES.fullmatch(dtype):
        import_module("ml_dtypes")
    try:
        known: np.dtype[Any] = (
            np.empty(0, dtype).dtype if is_dtype_class(dtype) else np.dtype(dtype)
        )
    except (TypeError, ValueError, SyntaxError):
        return None
    return known


def is_dtype_class(dtype: object) -> bool:
    """Whether it is a class like `np.dtypes.Float64DType`, which `np.dtype` reads as `object`."""
    return isinstance(dtype, type) and issubclass(dtype, np.dtype)


def _from_torch(dtype: Any) -> np.dtype[Any]:
    """Convert a torch dtype. One that numpy lacks becomes a record with one field of that name."""
    name = str(dtype).removeprefix("torch.")
    with suppress(ImportError):
        if (known := _named(name)) is not None:
            return known
    return np.dtype([(name, f"V{dtype.itemsize}")])


def row_major(shape: Sequence[Size], item_bytes: int) -> tuple[Size, ...]:
    """Return the strides of a C-contiguous array."""
    return (*accumulate(shape[::-1], operator.mul, initial=item_bytes),)[-2::-1]


def entries(values: Any, what: str) -> tuple[Any, ...]:
    """Return the entries of a shape or an index. As in numpy, a lone integer is one entry."""
    if isinstance(values, int) or getattr(values, "shape", None) == ():
        return (values,)
    if isinstance(values, str | bytes | set | frozenset | dict) or not np.iterable(values):
        raise TypeError(f"{what} {quoted(values)} is not a sequence of integers")
    found = tuple(islice(values, MAX_RANK + 1))
    if len(found) > MAX_RANK:
        raise ValueError(
            f"{what} {quoted(found[:4])}... has more than {MAX_RANK} axes, numpy's limit"
        )
    return found


def integer(value: Any, what: str, whole: object) -> int:
    """Check one entry of `whole`, the argument named `what`. A bool is not an integer here."""
    if isinstance(value, (bool, np.bool_)) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} {quoted(whole)} holds {quoted(value)}, which is not an integer")
    return operator.index(value)


def choice(given: object, what: str, choices: Collection[str]) -> Any:
    """Return the one of `choices` that `given` names, in any case."""
    if not isinstance(given, str) or (name := given.strip().lower()) not in choices:
        raise ValueError(f"{what} {quoted(given)} is none of {', '.join(map(repr, choices))}")
    return name


def named_sizes(sizes: Mapping[str, int]) -> NamedSizes:
    if type(sizes) is dict or isinstance(sizes, Mapping):
        named = []
        for name, size in sizes.items():
            if not isinstance(name, str):
                break
            named.append((name, size if type(size) is int else integer(size, "sizes", sizes)))
        else:
            return tuple(named)
    raise TypeError(f"sizes {quoted(sizes)} is not a dict of extents, such as {{'C': 3}}")


def dtype_label(dtype: np.dtype[Any]) -> str:
    """Name a dtype for a C comment. Field names are left out, since they could end the comment."""
    is_number = dtype.kind in "biufcmM" or dtype.name in ("bfloat16", *NARROW)
    return dtype.name if is_number else f"{dtype.itemsize}-byte items"


def listed(sizes: Iterable[Size | None]) -> str:
    """Print sizes for a message or a comment, with `n` for one that is left to run time."""
    return f"[{', '.join('n' if size is None else str(size) for size in sizes)}]"


def integers(values: Any, what: str) -> tuple[int, ...]:
    given = entries(values, what)
    return tuple(
        integer(value, what, given if isinstance(values, Iterator) else values) for value in given
    )


def optional_integers(values: Any, what: str) -> tuple[int, ...] | None:
    """Like `integers`, but it lets None through, and is quick for a plain tuple of ints."""
    is_plain = values is None or (type(values) is tuple and set(map(type, values)) <= {int})
    return values if is_plain else integers(values, what)
