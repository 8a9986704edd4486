"""Structured arrays to columns, and back, in one pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from codegen.call.jobs import Fill, Job, run_job
from codegen.call.like_numpy import allowed_cast
from codegen.call.memory import new_result
from codegen.call.operands import as_numpy, check_output, opaque, operand, stored_numbers
from codegen.call.route import apart_from, is_tiny
from codegen.call.tensors import untraced
from codegen.call.threads import checked_threads
from codegen.call.together import Part, PartsOf, assign_parts, plan_together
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
    names = _field_names(array.dtype, "records")
    return dict(zip(names, run_job(_plan_columns, [array], None, threads)))


def _plan_columns(inputs: list[Array], _out: None) -> Job:
    def parts_of(arrays: Sequence[Array]) -> list[Part]:
        records, *columns = arrays
        return [
            Part(column, records[name], Converter(column.dtype), (0, 1 + n))
            for n, (name, column) in enumerate(zip(records.dtype.names or (), columns))
        ]

    (records,) = inputs
    fields = [records[name] for name in records.dtype.names or ()]
    columns = [new_result(field.shape, field.dtype) for field in fields]
    return columns, _plan_fields(parts_of, [records, *columns], records)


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
    inputs = [_ready_for(dtype[name].base, name, arrays[name]) for name in names]
    if result is None:
        result = new_result(inputs[0].shape[: max(inputs[0].ndim - dtype[0].ndim, 0)], dtype)
        if not (is_all_data(dtype) or dtype.hasobject):
            inputs.append(np.zeros(dtype.itemsize, np.uint8))
    else:
        check_output(result, result.shape, dtype)
        inputs = [apart_from(column, result) for column in inputs]
    run_job(_plan_records, inputs, result, threads)
    return result if out is None else out


def _plan_records(inputs: list[Array], out: Array) -> Job:
    """The inputs are a column for each field, and then one record of zeros if padding needs it."""
    for name, column in zip(out.dtype.names or (), inputs):
        if column.shape != (shape := out.shape + out.dtype[name].shape):
            raise ValueError(
                f"column {quoted(name)} has shape {column.shape}, but its field needs {shape}"
            )
    return [out], _plan_fields(_record_parts, [*inputs, out], out)


def _record_parts(arrays: Sequence[Array]) -> list[Part]:
    *inputs, records = arrays
    names, parts = records.dtype.names or (), []
    if len(inputs) > len(names):  # Whole records are zeroed first, which clears their padding.
        whole = opaque(records)
        zeros = np.ndarray(whole.shape, whole.dtype, inputs[-1], 0, (0,) * whole.ndim)
        parts.append(Part(whole, zeros, Converter(whole.dtype), (len(names), -1)))
    for number, name in enumerate(names):
        parts += _field_parts(records[name], inputs[number], (number, -1))
    return parts


def _field_names(dtype: np.dtype[Any], what: str) -> tuple[str, ...]:
    if dtype.names is None:
        raise TypeError(f"{what} needs named fields, and dtype {dtype} has none")
    return dtype.names


def _as_array(value: Any, what: str) -> Array:
    is_array = type(value) is np.ndarray
    return value if is_array else stored_numbers(as_numpy(operand(value, what), what), what)


def _ready_for(field: np.dtype[Any], name: str, column: Array) -> Array:
    """Do a cast that only numpy can do. It may fail, so it comes before anything is written."""
    if column.dtype == field or allowed_cast(column.dtype, field, "same_kind"):
        return column
    if not np.can_cast(column.dtype, field, "same_kind"):
        raise TypeError(
            f"column {quoted(name)} has dtype {column.dtype}, which copyto does not cast to its "
            f"field's {field}; use astype first"
        )
    return column.astype(field)


def _field_parts(field: Array, column: Array, views: tuple[int, int]) -> Iterator[Part]:
    """Yield the copies that fill a field. A nested record goes field by field, around padding."""
    if field.dtype.names is None:
        cast = allowed_cast(column.dtype, field.dtype)
        yield Part(field, column, cast or Converter(field.dtype), views)
    for name in field.dtype.names or ():
        yield from _field_parts(field[name], column[name], views)


def _plan_fields(parts_of: PartsOf, arrays: list[Array], records: Array) -> Fill:
    """A few records are left to numpy, since planning a weave would take longer than the copy."""

    def assign_each(arrays: Sequence[Array], _: int | None) -> None:
        assign_parts(parts_of(arrays))

    return assign_each if is_tiny(records.size) else plan_together(parts_of, arrays, records.ndim)
