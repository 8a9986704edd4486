"""Layouts: how an array of some shape lies in a buffer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from codegen.cached import cached_property
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import (
    MAX_BYTES,
    Shape,
    checked_shape,
    dtype_label,
    integer,
    integers,
    listed,
    plain_dtype,
    row_major,
)
from codegen.describe.index import IndexLike, checked_index
from codegen.describe.order import Stored, checked_axes, parse_order, spelled
from codegen.pickling import as_call
from codegen.quoting import quoted
from codegen.symbolic import Size, Variable, typical


@dataclass(frozen=True, init=False, repr=False)
class Layout:
    """How an array lies in a buffer. Strides and offsets are in bytes.

    Args:
        shape: the extents, in the order of an index. `None` is an extent known at run time.
        dtype: any dtype that holds no references.
        axes: a letter for each axis of `shape`.
        order: those letters in storage order, outermost first. `16c` is a block of 16 of axis C.
        strides: one for each axis of `shape`, for a buffer that no `order` describes.
        base: the offset of the item at index 0.

    With neither `order` nor `strides` it is row-major; each is `None` where it says only that.

    >>> Layout((1, 20, 8, 8), "int8", axes="NCHW", order="NCHW16c").offset((0, 17, 0, 1))
    1041
    """

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]
    axes: str | None
    order: str | None
    strides: tuple[int, ...] | None
    base: int

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeLike,
        *,
        axes: str | None = None,
        order: str | None = None,
        strides: Iterable[SupportsIndex] | None = None,
        base: SupportsIndex = 0,
    ) -> None:
        plain = plain_dtype(dtype)
        if plain.itemsize == 0:
            raise ValueError(f"dtype {plain} has items of no bytes, which have no offsets")
        extents = checked_shape(shape, plain.itemsize)
        names = None if axes is None else checked_axes(axes, len(extents))
        if order is not None and strides is not None:
            raise ValueError(
                f"order {quoted(order)} and strides {quoted(strides)} both place the axes; give one"
            )
        vars(self).update(
            shape=extents,
            dtype=plain,
            axes=names,
            order=None if order is None else _canonical_order(order, names),
            strides=None
            if strides is None
            else _canonical_strides(strides, extents, plain.itemsize),
            base=integer(base, "base", base),
        )
        smallest = addressing_of(self, [1 if extent is None else extent for extent in extents])
        if max(smallest.nbytes, self.base) > MAX_BYTES:
            raise ValueError(f"{quoted(self)} spans 2**63 bytes or more")
        if (lowest := self.base if 0 in extents else typical(smallest.lowest)) < 0:
            raise ValueError(f"{self!r} reaches offset {lowest}, before its buffer; raise its base")

    @classmethod
    def of(cls, array: NDArray[Any], *, axes: str | None = None) -> Layout:
        """The layout of a numpy array, with offsets from its lowest byte."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"array is of type {type(array).__name__}; it must be a numpy array")
        if array.flags.c_contiguous:
            return cls(array.shape, array.dtype, axes=axes)
        # numpy's stride for an axis of extent 1 means nothing.
        strides = [step if n > 1 else 0 for n, step in zip(array.shape, array.strides)]
        base = sum((n - 1) * -step for n, step in zip(array.shape, strides) if step < 0)
        return cls(array.shape, array.dtype, axes=axes, strides=strides, base=base)

    @classmethod
    def innermost_first(
        cls,
        dims: Shape,
        dtype: DTypeLike,
        *,
        axes: str | None = None,
        strides: Iterable[SupportsIndex] | None = None,
        base: SupportsIndex = 0,
    ) -> Layout:
        """From `dims` and `strides` as Arm Compute Library and ggml list them: (W, H, C, N).

        `axes`, and every index, still go outermost first: `"NCHW"`.
        """
        extents = checked_shape(dims, item_bytes=1)
        steps = None if strides is None else _checked_strides(strides, extents)[::-1]
        return cls(extents[::-1], dtype, axes=axes, strides=steps, base=base)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that a buffer needs: up to the end of the last item, or of its block."""
        return fixed_addressing(self).nbytes

    def offset(self, index: IndexLike, shape: Shape | None = None) -> int:
        """Where the item at `index` starts. `shape` gives the extents left to run time."""
        whole = with_shape(self, shape)
        return typical(whole._addressing.offset(checked_index(index, fixed_shape(whole))))

    def __repr__(self) -> str:
        dtype = repr(str(self.dtype)) if self.dtype.names is None else str(self.dtype)
        options = "".join(f", {key}={value!r}" for key, value in self._options().items() if value)
        return f"Layout({self.shape}, {dtype}{options})"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_call(Layout, self.shape, self.dtype, **self._options())

    def _options(self) -> dict[str, Any]:
        return {"axes": self.axes, "order": self.order, "strides": self.strides, "base": self.base}

    @cached_property
    def _addressing(self) -> Addressing:
        return addressing_of(self)


def addressing_of(layout: Layout, shape: Sequence[Size] | None = None) -> Addressing:
    """Extents that are left to run time become entries of the C's `shape` argument."""
    if shape is None:
        shape = [
            Variable(f"shape[{axis}]", 2) if extent is None else extent
            for axis, extent in enumerate(layout.shape)
        ]
    return Addressing.of(
        layout.dtype.itemsize, shape, order_of(layout), layout.strides, layout.base
    )


def order_of(layout: Layout) -> tuple[Stored, ...]:
    if layout.order:
        return parse_order(layout.order, layout.axes)[1]
    return tuple(map(Stored, range(layout.rank)))


def fixed_addressing(layout: Layout) -> Addressing:
    fixed_shape(checked_layout(layout))
    return layout._addressing


def fixed_shape(layout: Layout) -> tuple[int, ...]:
    if None in layout.shape:
        raise ValueError(f"{layout!r} leaves extents to run time, and this needs them all")
    return tuple(extent or 0 for extent in layout.shape)


def with_shape(layout: Layout, shape: Shape | None) -> Layout:
    """`layout` with the extents that it leaves to run time filled in."""
    if shape is None:
        if None in layout.shape:
            raise ValueError(f"{layout!r} leaves extents to run time; give them all as shape=")
        return layout
    extents = integers(shape, "shape")
    if len(extents) != layout.rank or any(
        n not in (None, m) for n, m in zip(layout.shape, extents)
    ):
        raise ValueError(f"shape {quoted(extents)} does not fit the layout's shape {layout.shape}")
    return replace(layout, shape=extents)


def reindexed(layout: Layout, axes: str) -> Layout:
    """The same storage, indexed in another order of its named axes."""
    positions = [str(layout.axes).index(name) for name in axes]
    shape = tuple(layout.shape[axis] for axis in positions)
    if layout.strides:
        strides = tuple(layout.strides[axis] for axis in positions)
        return replace(layout, shape=shape, axes=axes, strides=strides)
    return replace(layout, shape=shape, axes=axes, order=layout.order or layout.axes)


def checked_layout(layout: Layout) -> Layout:
    if not isinstance(layout, Layout):
        raise TypeError(f"layout {quoted(layout)} is not a Layout")
    return layout


def label(layout: Layout) -> str:
    """Words for a C comment. They hold no text from the user but checked letters."""
    extents = ", ".join("n" if extent is None else str(extent) for extent in layout.shape)
    words = [
        dtype_label(layout.dtype),
        layout.axes,
        f"[{extents}]",
        f"stored as {layout.order}" if layout.order else None,
        f"with strides {listed(layout.strides)}" if layout.strides else None,
        f"from byte {layout.base}" if layout.base else None,
    ]
    return " ".join(filter(None, words))


def _canonical_order(order: str, axes: str | None) -> str | None:
    _, stored = parse_order(order, axes)
    if axes is None:
        raise ValueError(
            f"order {quoted(order)} needs axes, a letter for each extent of the shape: "
            "axes='HW', order='WH' is column-major"
        )
    return None if (text := spelled(axes, stored)) == axes else text


def _canonical_strides(
    strides: Iterable[SupportsIndex], shape: tuple[int | None, ...], item_bytes: int
) -> tuple[int, ...] | None:
    steps = _checked_strides(strides, shape)
    is_row_major = None not in shape and steps == row_major([n or 0 for n in shape], item_bytes)
    return None if is_row_major else steps


def _checked_strides(
    strides: Iterable[SupportsIndex], shape: tuple[int | None, ...]
) -> tuple[int, ...]:
    steps = integers(strides, "strides")
    if len(steps) != len(shape):
        raise ValueError(
            f"strides {quoted(steps)} has length {len(steps)}, but the shape is {shape}"
        )
    if any(abs(step) > MAX_BYTES for step in steps):
        raise ValueError(f"strides {quoted(steps)} span 2**63 bytes or more")
    return steps
