"""Structured arrays to columns, and back, in one pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from codegen.call.like_numpy import allowed_cast
from codegen.call.memory import new_result
from codegen.call.operands import as_numpy, check_output, opaque, operand, stored_numbers
from codegen.call.route import apart_from, is_tiny, numpy_weaves_faster
from codegen.call.tensors import untraced
from codegen.call.threads import checked_threads
from codegen.call.together import Part, copy_together
from codegen.describe.arguments import Array
from codegen.describe.converter import Converter, is_all_data
from codegen.quoting import quoted


@untraced
def to_columns(records: Any, *, threads: int | None = None) -> dict[str, Array]:
    """A new C-contiguous array for each field of a structured array, in the fields' order.

    >>> import numpy as np
    >>> to_columns(np.array([(1, 2.5)], [("id", "u1"), ("x", "f4")]))
    {'id': array([1], dtype=uint8), 'x': array([2.5], dtype=float32)}
    """
    if threads is not None:
        checked_threads(threads)
    array = _as_array(records, "records")
    fields = {name: array[name] for name in _field_names(array.dtype, "records")}
    columns = {name: new_result(field.shape, field.dtype) for name, field in fields.items()}
    pairs = zip(columns.values(), fields.values())
    _copy_parts([Part(dst, src, Converter(src.dtype)) for dst, src in pairs], array, threads)
    return columns


@untraced
def to_records(
    columns: Mapping[str, Any], dtype: Any = None, out: Any = None, *, threads: int | None = None
) -> Any:
    """One structured array from a mapping of names to arrays.

    With `dtype` or `out`, columns match fields by name and are cast as `copyto` casts. Padding is
    zero in a new result, and is not written in `out`.

    >>> import numpy as np
    >>> to_records({"id": np.uint8([1]), "x": np.float32([2.5])}).tolist()
    [(1, 2.5)]
    """
    if threads is not None:
        checked_threads(threads)
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise TypeError(f"columns {quoted(columns)} is not a mapping of names to arrays")
    if not columns:
        raise ValueError("columns is empty, so there is no shape for the records")
    arrays = {name: _as_array(column, "a column") for name, column in columns.items()}
    result = None if out is None else stored_numbers(operand(out, "out", is_written=True), "out")
    if dtype is None:
        dtype = [(name, one.dtype) for name, one in arrays.items()] if out is None else result.dtype  # type: ignore[union-attr]
    names = _field_names(dtype := np.dtype(dtype), "dtype" if out is None else "out")
    if (name := min(arrays.keys() ^ set(names), default=None)) is not None:
        fault = "is no field" if name in arrays else "has no column"
        raise ValueError(f"{quoted(name)} {fault}; the fields are {quoted(names)}")
    first = arrays[names[0]].shape
    shape = first[: max(len(first) - dtype[0].ndim, 0)] if result is None else result.shape
    for name in names:
        _check_column(name, arrays[name], shape, dtype[name])

    if result is None:
        result = new_result(shape, dtype)
        parts = [] if is_all_data(dtype) or dtype.hasobject else [_zeros_for(opaque(result))]
    else:
        check_output(result, shape, dtype)
        arrays, parts = {name: apart_from(one, result) for name, one in arrays.items()}, []
    parts += [part for name in names for part in _parts_of(result[name], arrays[name])]
    _copy_parts(parts, result, threads)
    return result if out is None else out


def _zeros_for(records: Array) -> Part:
    """Return a part that zeroes whole records. Run before the fields, it clears their padding."""
    zeros = np.broadcast_to(np.zeros((), records.dtype), records.shape)
    return Part(records, zeros, Converter(records.dtype))


def _field_names(dtype: np.dtype[Any], what: str) -> tuple[str, ...]:
    if dtype.names is None:
        raise TypeError(f"{what} needs named fields, and dtype {dtype} has none")
    return dtype.names


def _as_array(value: Any, what: str) -> Array:
    return stored_numbers(as_numpy(operand(value, what), what), what)


def _check_column(name: str, column: Array, shape: tuple[int, ...], field: np.dtype[Any]) -> None:
    if column.shape != shape + field.shape:
        raise ValueError(
            f"column {quoted(name)} has shape {column.shape}, but its field needs "
            f"{shape + field.shape}"
        )
    if not np.can_cast(column.dtype, field.base, "same_kind"):
        raise TypeError(
            f"column {quoted(name)} has dtype {column.dtype}, which copyto does not cast to its "
            f"field's {field.base}; use astype first"
        )


def _parts_of(field: Array, column: Array) -> Iterator[Part]:
    """A record inside a record goes field by field, so that its padding is left alone too."""
    if field.dtype.names is not None:
        if field.dtype != column.dtype:
            column = column.astype(field.dtype)
        for name in field.dtype.names:
            yield from _parts_of(field[name], column[name])
    elif cast := allowed_cast(column.dtype, field.dtype):
        yield Part(field, column, cast)
    else:  # This cast may fail, so it comes before anything is written.
        yield Part(field, column.astype(field.dtype, copy=False), Converter(field.dtype))


def _copy_parts(parts: list[Part], records: Array, threads: int | None) -> None:
    if is_tiny(records.size // 8) or numpy_weaves_faster(records.size * len(parts), records.nbytes):
        for dst, src, _ in parts:
            dst[...] = src
    else:
        copy_together(parts, records.ndim, threads)
