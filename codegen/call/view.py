"""Readers and views, which index a buffer through a layout."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from codegen.cached import cached_property
from codegen.call.access import AccessFunctions, index_rows
from codegen.call.buffers import as_array, as_stored, bytes_of
from codegen.call.one_call import relayout
from codegen.call.operands import is_masked, readable, writable
from codegen.call.route import apart_from
from codegen.call.tensors import is_tensor, pin, untraced
from codegen.describe.access import describe_shared_access
from codegen.describe.arguments import Array
from codegen.describe.digits import logical_order
from codegen.describe.index import IndexLike
from codegen.describe.layout import Layout, checked_layout, fixed_addressing, order_of, reindexed


class Reader:
    """Reads a buffer by index, without copying it. An array's own layout is the default.

    It can be passed to a `numba.njit` function, and is indexed there in the same way.

    >>> from codegen import Layout, Reader
    >>> filters = Reader(bytes(range(24)), Layout((2, 3, 2, 2), "uint8", axes="OIHW", order="OHWI"))
    >>> int(filters[1, 2, 0, -1])
    17
    """

    _ranks: tuple[int, ...]
    """The numbers of entries that an index may have."""
    _is_writable = False
    __iter__ = None  # Python would otherwise iterate with single indices, and find nothing.

    def __init__(self, buffer: Any, layout: Layout | None = None) -> None:
        self._layout = Layout.of(as_array(buffer, "buffer")) if layout is None else layout
        self._attach(buffer, self._layout)
        self._ranks = (self._layout.rank,)

    @untraced
    def _attach(self, buffer: Any, layout: Layout) -> None:
        given = writable(buffer, "buffer") if self._is_writable else buffer
        memory = bytes_of(given, layout, "buffer", writable=self._is_writable)
        if is_tensor(buffer):
            pin(buffer)
        self._memory, dtype = memory, self._layout.dtype
        if not self._is_writable:
            memory.flags.writeable = False
        # This array has an item at every byte, so a byte offset indexes it.
        starts = max(memory.size - dtype.itemsize + 1, 0)
        self._item_at = np.ndarray((starts,), dtype, memory, strides=(1,))

    @cached_property
    @untraced
    def _functions(self) -> AccessFunctions:
        """The C is compiled on first use, so a view that only numba indexes needs no compiler."""
        request, sizes = describe_shared_access(self._layout)
        return AccessFunctions(request, self._layout, *sizes)

    @cached_property
    def _offset(self) -> Callable[[Any], int]:
        return self._functions.offset

    @cached_property
    def _numba_type_(self) -> Any:
        """numba looks for this attribute on each argument whose class it does not know."""
        from codegen.call.numba_view import ViewType

        return ViewType(self._layout, self._is_writable, self._ranks)

    @cached_property
    def _numba_fields(self) -> tuple[Any, ...]:
        """The address of the item at index 0, the shape, and the stride of each digit."""
        first_item = self._memory.ctypes.data + self._layout.base
        return first_item, self.shape, fixed_addressing(self._layout).storage_strides

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def shape(self) -> tuple[int, ...]:
        return cast("tuple[int, ...]", self._layout.shape)  # `_attach` found them all fixed

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    def __getitem__(self, index: IndexLike) -> Any:
        return self._item_at[self._offset(index)]

    @untraced
    def gather(self, indices: ArrayLike) -> Array:
        """Return the item for each row of `indices`, which has shape (count, rank)."""
        values = np.empty(len(rows := self._rows(indices)), self._layout.dtype)
        return self._functions.for_each_index("gather", rows, values, self._memory)

    def __setitem__(self, index: IndexLike, value: Any) -> None:
        raise TypeError("a Reader is read-only; use a View to write")

    def scatter(self, indices: ArrayLike, values: ArrayLike) -> None:
        raise TypeError("a Reader is read-only; use a View to write")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """Return a strided array over the buffer. A blocked layout gives a read-only copy."""
        layout = self._layout
        stored = as_stored(self._memory, layout)
        if stored.ndim == layout.rank:
            return np.array(stored.transpose(logical_order(order_of(layout))), dtype, copy=copy)
        if copy is False:
            raise ValueError(f"{layout!r} is blocked, so only a copy can be a numpy array")
        axes = str(layout.axes)
        items = relayout(stored, str(layout.order), axes, sizes=dict(zip(axes, self.shape)))
        items = np.asarray(items, dtype)
        items.flags.writeable = bool(copy)  # A write to a copy that nobody asked for would be lost.
        return items

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._layout!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} shares its buffer, so cannot be pickled; its layout can")

    def _rows(self, indices: ArrayLike) -> Array:
        rows = index_rows(indices, self._ranks)
        return rows if rows.shape[1] == self._layout.rank else np.insert(rows, 0, 0, axis=1)


class View(Reader):
    """Reads and writes a buffer by index, without copying it."""

    _is_writable = True

    def __setitem__(self, index: IndexLike, value: Any) -> None:
        self._item_at[self._offset(index)] = value

    @untraced
    def scatter(self, indices: ArrayLike, values: ArrayLike) -> None:
        """Write one value for each row of `indices`, or one for all. A bad row stops all writes."""
        rows = self._rows(indices)
        if is_masked(values):
            raise TypeError("values is a masked array, whose mask would be dropped")
        items = np.asarray(readable(values, "values"), self.dtype)
        if items.shape not in ((), (1,), (len(rows),)):
            raise ValueError(f"values has shape {items.shape}, but there are {len(rows)} indices")
        items = np.asarray(np.broadcast_to(items, len(rows)), order="C")
        rows, items = apart_from(rows, self._memory), apart_from(items, self._memory)
        self._functions.for_each_index("scatter", rows, items, self._memory)


class FeatureView(View):
    """A feature map, indexed (batch, channel, row, column), or (channel, row, column) in batch 0.

    The layout's axes are N, C, H and W. If it lists them in another order, `shape` and `layout`
    restate it as NCHW.
    """

    def __init__(self, buffer: Any, layout: Layout) -> None:
        if sorted(checked_layout(layout).axes or "") != sorted("NCHW"):
            raise ValueError(f"{layout!r} is not a feature map, whose axes are N, C, H and W")
        self._layout, self._ranks = reindexed(layout, "NCHW"), (4, 3)
        self._attach(buffer, layout)

    @cached_property
    def _offset(self) -> Callable[[Any], int]:
        offset = self._functions.offset

        def offset_with_batch(index: Any) -> int:
            try:
                whole = (0, *index) if len(index) == 3 else index
            except TypeError:  # It is no sequence, and `offset` says so.
                whole = index
            return offset(whole)

        return offset_with_batch
