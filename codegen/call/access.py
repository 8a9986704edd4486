"""Call a layout's generated C for offsets, their inverse, gather and scatter."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.build.log import warn_caller
from codegen.cached import cached_property
from codegen.call.export import Exportable
from codegen.call.operands import as_numpy, is_masked
from codegen.call.tensors import untraced
from codegen.describe.access import Access, describe_access
from codegen.describe.arguments import MAX_BYTES, Array, Shape, optional_integers
from codegen.describe.index import Index, IndexLike, checked_index, out_of_range
from codegen.describe.layout import Layout, filled_in, fixed_addressing, fixed_shape
from codegen.describe.origin import Delivery, origin_of
from codegen.describe.overlap import items_overlap
from codegen.emit.access import render_access
from codegen.emit.export import Extension, access_header
from codegen.quoting import quoted
from codegen.targets import TARGETS

NAME = "access"

_BY_AXIS = "For one array to each axis, as np.nonzero gives, pass np.transpose(indices)"


class NoIndexError(IndexError, ValueError):
    """No item starts at an offset. It is also a `ValueError`, as `np.unravel_index` raises one."""


@untraced
def access_kernel(layout: Layout) -> AccessKernel:
    """Return the C offset, read and write functions of a layout. They compile on their first call.

    >>> from codegen import Layout
    >>> access = access_kernel(Layout((2, 3), "int16", axes="HW", order="WH"))
    >>> access.offset((1, 2)), access.indices([10, 2]).tolist()
    (10, [[1, 2], [1, 0]])
    """
    return AccessKernel(layout)


class AccessKernel(Exportable):
    """A layout's access functions. If it leaves an extent to run time, each call takes the whole
    `shape`, and likewise for `strides`.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, self._request = layout, describe_access(layout)
        self._for_sizes = lru_cache(maxsize=64)(self._bound)

    @property
    def layout(self) -> Layout:
        return self._layout

    @cached_property
    def source(self) -> str:
        """The C source. Reading it needs no compiler."""
        return self.emit()

    def offset(
        self, index: IndexLike, shape: Shape | None = None, *, strides: Shape | None = None
    ) -> int:
        return self._functions(shape, strides).offset(index)

    @untraced
    def offsets(
        self, indices: ArrayLike, shape: Shape | None = None, *, strides: Shape | None = None
    ) -> Array:
        """Return the offset for each row of `indices`, which has shape (count, rank)."""
        functions, rows = self._functions(shape, strides), index_rows(indices, [self._layout.rank])
        return functions.for_each_index("offsets", rows, np.empty(len(rows), np.int64))

    @untraced
    def indices(
        self, offsets: ArrayLike, shape: Shape | None = None, *, strides: Shape | None = None
    ) -> Array:
        """Return the index of the item that starts at each offset. This inverts `offsets`."""
        return self._functions(shape, strides).indices(offsets)

    def __repr__(self) -> str:
        return f"<AccessKernel {self._request.label}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return access_kernel, (self._layout,)

    _kind = NAME

    def _files(self, delivery: Delivery) -> Iterator[str]:
        origin = origin_of(self._kind, [self._layout], delivery)
        yield render_access(
            self._request,
            delivery.name,
            has_header=delivery.has_header,
            origin=origin,
            is_small=delivery.optimize == "size",
        )
        yield access_header(self._request, delivery.name, origin)

    def _extension(self, delivery: Delivery) -> Extension:
        declarations = render_access(self._request, delivery.name, "access_extension.h.j2")
        return Extension(render_access(self._request, delivery.name), declarations)

    def _functions(self, shape: Shape | None, strides: Shape | None) -> AccessFunctions:
        if shape is None and strides is None:
            return self._for_sizes()
        return self._for_sizes(
            optional_integers(shape, "shape"), optional_integers(strides, "strides")
        )

    def _bound(
        self, shape: tuple[int, ...] | None = None, strides: tuple[int, ...] | None = None
    ) -> AccessFunctions:
        whole = filled_in(self._layout, shape, strides)
        given = {"shape": shape or (), "strides": strides or ()}
        return AccessFunctions(self._request, whole, *(given[n] for n in self._request.size_arrays))


class AccessFunctions:
    """Compiled access functions, with the size arrays that fit them to one fixed layout."""

    def __init__(self, request: Access, layout: Layout, *sizes: Sequence[int]) -> None:
        self._layout, self.shape = layout, fixed_shape(layout)
        self._library = _library(request)
        self._sizes = tuple(ffi.new("int64_t[]", array) for array in sizes)
        self.offset = _offset_function(self._library, self.shape, self._sizes)

    def for_each_index(self, function: str, rows: Array, values: Array, *memory: Array) -> Array:
        """Run the C's offsets, gather or scatter, which read or write a value for each row."""
        if (done := self._run(function, len(rows), *memory, rows, values)) < len(rows):
            raise out_of_range(rows[done].tolist(), self.shape, f", in row {done},")
        return values

    def indices(self, offsets: ArrayLike) -> Array:
        given = int64_array(offsets, "offsets")
        if given.ndim != 1:
            raise ValueError(f"offsets has shape {given.shape}; it must have one axis")
        own = fixed_addressing(self._layout)
        if items_overlap(own.storage_shape, own.storage_strides, 1):
            raise ValueError(
                f"{self._layout!r} gives several indices one offset, so has no inverse"
            )
        rows = np.empty((len(given), len(self.shape)), np.int64)
        if (done := self._run("indices", len(given), given, rows)) < len(given):
            raise NoIndexError(
                f"offset {given[done]} (number {done}) has no index in {self._layout!r}: it is in "
                "padding, inside an item or out of range"
            )
        return rows

    def _run(self, function: str, count: int, *arrays: Array) -> int:
        run = getattr(self._library, f"{NAME}_{function}")
        return int(run(*map(pointer, arrays), count, *self._sizes))


def index_rows(indices: ArrayLike, ranks: Sequence[int]) -> Array:
    """Return `indices` as an int64 array of shape (count, rank), where rank is one of `ranks`."""
    rows, rank = int64_array(indices, "indices"), ranks[0]
    if rows.ndim == 1 and (rank == 1 or rows.size == 0):
        return rows.reshape(rows.size, rank)
    may_be_by_axis = (
        isinstance(indices, tuple)
        and len(indices) in ranks
        and all(getattr(entry, "ndim", None) == 1 for entry in indices)
    )
    if rows.ndim != 2 or rows.shape[1] not in ranks:
        hint = f". {_BY_AXIS}" if may_be_by_axis else ""
        raise ValueError(f"indices has shape {rows.shape}; it must be (count, {rank}){hint}")
    if may_be_by_axis and rank > 1:
        warn_caller(
            f"indices is a tuple of {len(rows)} arrays, which is ambiguous: each is taken as one "
            f"index. {_BY_AXIS}; for rows, np.array(indices)"
        )
    return rows


def int64_array(values: ArrayLike, what: str) -> Array:
    if is_masked(array := as_numpy(values, what)):
        raise TypeError(f"{what} is a masked array, whose mask would be ignored")
    if array.size and array.dtype.kind != "i":
        # numpy makes objects or floats of a list with a huge integer, so look at the list itself.
        exact = array if array.dtype.kind == "u" else np.asarray(values, object)
        if exact.dtype.hasobject and not all(type(value) is int for value in exact.flat):
            raise TypeError(f"{what} has dtype {array.dtype}; it must hold integers")
        if abs(furthest := max(int(exact.max()), int(exact.min()), key=abs)) > MAX_BYTES:
            raise IndexError(f"{what} holds {quoted(furthest)}, which is out of range")
    return np.require(array, np.int64, ["C", "A", "E"])


def _offset_function(
    library: Any, shape: tuple[int, ...], sizes: tuple[Any, ...]
) -> Callable[[Any], int]:
    """Return a function from an index to its offset.

    Nearly all of one item's time is spent in Python, so this is a closure that looks up no
    attribute. `struct` checks the number, types and sizes of the entries while it packs them.
    """
    sequences = {tuple, list, Index}
    pack, locate = struct.Struct(f"{len(shape)}q").pack, library.access_locate

    def offset(index: Any) -> int:
        try:
            packed = pack(*index) if type(index) in sequences else pack(index)
        except (struct.error, TypeError):
            packed = pack(*checked_index(index, shape))
        found: int = locate(packed, *sizes) if sizes else locate(packed)
        if found < 0:
            raise out_of_range(struct.unpack(f"{len(shape)}q", packed), shape)
        return found

    return offset


@lru_cache(maxsize=256)
def _library(request: Access) -> Any:
    source, declarations = (render_access(request, NAME, f"access.{kind}.j2") for kind in "ch")
    return load_library(source, declarations, TARGETS["portable"])
