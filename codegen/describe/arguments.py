"""Check the shapes, perms and dtypes that users pass, and word them for messages."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib import import_module
from math import prod
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from codegen.symbolic import Size

Axes: TypeAlias = Iterable[SupportsIndex]
Shape: TypeAlias = Iterable[SupportsIndex | None]

MAX_RANK = 64
MAX_BYTES = 2**63 - 1


def perm_or_reversed(axes: Axes | None, rank: int) -> tuple[int, ...]:
    if type(axes) is tuple and _ONLY_INT.issuperset(map(type, axes)):
        return _known_perm(axes, rank)
    return tuple(reversed(range(rank))) if axes is None else checked_perm(axes, rank)


def checked_perm(perm: Axes, rank: int | None = None) -> tuple[int, ...]:
    """`perm` with negative axes resolved."""
    given = integers(perm, "perm")
    rank = len(given) if rank is None else rank
    rule = f"it must name each of the {rank} axes once"
    if len(given) != rank:
        raise ValueError(f"perm {given} has length {len(given)}; {rule}")
    for axis in given:
        if not -rank <= axis < rank:
            raise np.exceptions.AxisError(f"perm {given} names axis {axis}, out of range; {rule}")
    axes = tuple(axis % rank for axis in given)
    for position, axis in enumerate(axes):
        if axis in axes[:position]:
            raise ValueError(f"perm {given} names axis {axis} twice; {rule}")
    return axes


_known_perm = lru_cache(maxsize=256)(checked_perm)
_ONLY_INT = frozenset([int])  # or (1.0, 0.0) would find the entry of (1, 0)


def checked_shape(shape: Shape, item_bytes: int) -> tuple[int | None, ...]:
    extents = tuple(
        None if extent is None else integer(extent, "shape", shape)
        for extent in entries(shape, "shape")
    )
    if any(extent is not None and extent < 0 for extent in extents):
        raise ValueError(f"shape {extents} has a negative extent; None leaves one to run time")
    if prod(filter(None, extents)) * max(item_bytes, 1) > MAX_BYTES:
        raise ValueError(f"shape {extents} holds 2**63 bytes or more")
    return extents


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """A dtype whose items may be moved as bytes."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype == "bfloat16":
        return bfloat16()
    try:
        plain = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        plain = None
    if plain is None or dtype is None:
        raise TypeError(f"dtype {dtype!r} is not a numpy dtype")
    if plain.hasobject:
        raise TypeError(f"dtype {plain} holds references, which cannot be copied as bytes")
    if plain.subdtype is not None:
        raise TypeError(f"dtype {plain} is itself an array; put its extents in the shape")
    return plain


def bfloat16() -> np.dtype[Any]:
    try:
        return plain_dtype(import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise TypeError("dtype 'bfloat16' needs a package: pip install ml_dtypes") from None


def row_major(shape: Sequence[Size], item_bytes: int) -> tuple[Size, ...]:
    strides: list[Size] = [item_bytes]
    for extent in reversed(shape):
        strides.insert(0, strides[0] * extent)
    return tuple(strides[1:])


def entries(values: Any, what: str) -> tuple[Any, ...]:
    """Like numpy, take a lone integer for a sequence of one."""
    if isinstance(values, int) or getattr(values, "shape", None) == ():
        return (values,)
    if isinstance(values, str | bytes | set | frozenset | dict) or not np.iterable(values):
        raise TypeError(f"{what} {values!r} is not a sequence of integers")
    found = tuple(entry for _, entry in zip(range(MAX_RANK + 1), values))
    if len(found) > MAX_RANK:
        raise ValueError(f"{what} {found[:4]}... has more than {MAX_RANK} axes, numpy's limit")
    return found


def integer(value: Any, what: str, whole: object) -> int:
    if isinstance(value, bool | np.bool_) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{what} {whole!r} holds {value!r}, which is not an integer")
    return operator.index(value)


def dtype_label(dtype: np.dtype[Any]) -> str:
    """Never the field names of a record: this goes into a C comment."""
    is_number = dtype.kind in "biufcmM" or dtype.name == "bfloat16"
    return dtype.name if is_number else f"{dtype.itemsize}-byte items"


def listed(sizes: Iterable[Size]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def integers(values: Any, what: str) -> tuple[int, ...]:
    return tuple(integer(value, what, values) for value in entries(values, what))
