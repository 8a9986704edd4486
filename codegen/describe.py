"""Describe: check what the user asked for, and state it as a frozen value."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from codegen.symbolic import Input, Size, Variable, typical

Axes: TypeAlias = Iterable[SupportsIndex]
Shape: TypeAlias = Iterable[SupportsIndex | None]

MAX_RANK = 64
MAX_BYTES = 2**63 - 1

LONG_AXIS = 16
"""A run-time extent is planned as if it were this long. Shorter ones are worth fixing."""


@dataclass(frozen=True)
class Transpose:
    """`dst = src.transpose(perm)`. Strides are in bytes, each in its own array's axis order."""

    perm: tuple[int, ...]
    dtype: np.dtype[Any]
    shape: tuple[Size, ...]
    src_strides: tuple[Size, ...]
    dst_strides: tuple[Size, ...]

    @property
    def dst_shape(self) -> tuple[Size, ...]:
        return tuple(self.shape[axis] for axis in self.perm)

    @property
    def fixed_shape(self) -> tuple[int | None, ...]:
        return tuple(extent if isinstance(extent, int) else None for extent in self.shape)

    @property
    def is_fixed(self) -> bool:
        return None not in self.fixed_shape

    @property
    def is_contiguous(self) -> bool:
        return self == _contiguous(self.perm, self.dtype, self.shape)

    def __str__(self) -> str:
        text = f"{_dtype_label(self.dtype)} {_listed(self.shape)} -> {_listed(self.dst_shape)}"
        text += f", perm {self.perm}"
        if not self.is_contiguous:
            text += f", strides {_listed(self.src_strides)} -> {_listed(self.dst_strides)}"
        return text


def describe_transpose(perm: Axes, dtype: DTypeLike, shape: Shape | None = None) -> Transpose:
    """A transpose between C-contiguous arrays. `None` is an extent known at run time."""
    plain = plain_dtype(dtype)
    extents = None if shape is None else checked_shape(shape, plain.itemsize)
    axes = checked_perm(perm, None if extents is None else len(extents))
    sizes = tuple(
        _input(f"n{axis}", axis, LONG_AXIS) if extent is None else extent
        for axis, extent in enumerate((None,) * len(axes) if extents is None else extents)
    )
    return _contiguous(axes, plain, sizes)


def with_strides(
    request: Transpose, shape: Sequence[int], src_strides: Sequence[int], dst_strides: Sequence[int]
) -> tuple[Transpose, tuple[int, ...]]:
    """The variant of `request` that serves these arrays, and the `shape` argument for its C.

    Where extents are left to run time, so are the gaps between rows: every crop of an image then
    shares one variant. The gaps follow the extents in the argument.
    """
    inputs = list(shape)
    variant = replace(
        request, shape=tuple(1 if n == 1 else size for n, size in zip(shape, request.shape))
    )

    def generalised(
        side: str, sizes: Sequence[Size], extents: Sequence[int], strides: Sequence[int]
    ) -> tuple[Size, ...]:
        result: list[Size] = [0] * len(strides)
        span: Size = request.dtype.itemsize
        actual_span = request.dtype.itemsize
        moving = [axis for axis, stride in enumerate(strides) if stride and extents[axis] > 1]
        for axis in sorted(moving, key=lambda axis: abs(strides[axis])):
            step = abs(strides[axis])
            if request.is_fixed:
                span = step
            elif step != actual_span:
                span = _input(f"{side}_stride{axis}", len(inputs), 2 * typical(span))
                inputs.append(step)
            result[axis] = span if strides[axis] > 0 else -span
            span, actual_span = span * sizes[axis], step * extents[axis]
        return tuple(result)

    dst_shape = [shape[axis] for axis in request.perm]
    variant = replace(
        variant,
        src_strides=generalised("src", variant.shape, shape, src_strides),
        dst_strides=generalised("dst", variant.dst_shape, dst_shape, dst_strides),
    )
    return variant, tuple(inputs)


def short_axes_only(shape: Iterable[int]) -> tuple[int | None, ...]:
    """`shape` with its long axes left to run time, for a kernel that serves many shapes well."""
    return tuple(extent if extent < LONG_AXIS else None for extent in shape)


def perm_or_reversed(axes: Axes | None, rank: int) -> tuple[int, ...]:
    return tuple(reversed(range(rank))) if axes is None else checked_perm(axes, rank)


def checked_perm(perm: Axes, rank: int | None = None) -> tuple[int, ...]:
    """`perm` with negative axes resolved."""
    given = tuple(_integer(axis, "perm", perm) for axis in _entries(perm, "perm"))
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


def checked_shape(shape: Shape, item_bytes: int) -> tuple[int | None, ...]:
    extents = tuple(
        None if extent is None else _integer(extent, "shape", shape)
        for extent in _entries(shape, "shape")
    )
    if any(extent is not None and extent < 0 for extent in extents):
        raise ValueError(f"shape {extents} has a negative extent; None leaves one to run time")
    if prod(filter(None, extents)) * max(item_bytes, 1) > MAX_BYTES:
        raise ValueError(f"shape {extents} holds 2**63 bytes or more")
    return extents


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """A dtype whose items may be moved as bytes."""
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


def _contiguous(perm: tuple[int, ...], dtype: np.dtype[Any], shape: tuple[Size, ...]) -> Transpose:
    dst_shape = [shape[axis] for axis in perm]
    return Transpose(
        perm, dtype, shape, _row_major(shape, dtype.itemsize), _row_major(dst_shape, dtype.itemsize)
    )


def _row_major(shape: Sequence[Size], item_bytes: int) -> tuple[Size, ...]:
    strides: list[Size] = [item_bytes]
    for extent in reversed(shape):
        strides.insert(0, strides[0] * extent)
    return tuple(strides[1:])


def _input(name: str, position: int, typical_value: int) -> Input:
    return Input(name, Variable(f"shape[{position}]", typical_value))


def _entries(values: Any, what: str) -> tuple[Any, ...]:
    """Like numpy, take a lone integer for a sequence of one."""
    if isinstance(values, int | np.integer):
        return (values,)
    if isinstance(values, str | bytes | set | frozenset | dict) or not np.iterable(values):
        raise TypeError(f"{what} {values!r} is not a sequence of integers")
    entries = tuple(entry for _, entry in zip(range(MAX_RANK + 1), values))
    if len(entries) > MAX_RANK:
        raise ValueError(f"{what} {entries[:4]}... has more than {MAX_RANK} axes, numpy's limit")
    return entries


def _integer(value: Any, what: str, whole: object) -> int:
    if isinstance(value, bool | np.bool_) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{what} {whole!r} holds {value!r}, which is not an integer")
    return operator.index(value)


def _dtype_label(dtype: np.dtype[Any]) -> str:
    """Never the field names of a record: this goes into a C comment."""
    return dtype.name if dtype.kind in "biufcmM" else f"{dtype.itemsize}-byte items"


def _listed(sizes: Iterable[Size]) -> str:
    return f"[{', '.join(map(str, sizes))}]"
