"""Layouts: how an array of some shape lies in a buffer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from codegen.cached import cached_property
from codegen.describe.arguments import (
    MAX_BYTES,
    Extents,
    Shape,
    checked_shape,
    dtype_label,
    fits,
    integer,
    integers,
    listed,
    partly_known,
    plain_dtype,
    row_major,
)
from codegen.describe.digits import Addressing, Digit
from codegen.describe.index import IndexLike, checked_index
from codegen.describe.order import checked_axes, parse_order, spelled
from codegen.pickling import as_call
from codegen.quoting import quoted
from codegen.symbolic import Variable, typical


@dataclass(frozen=True, init=False, repr=False)
class Layout:
    """How an array lies in a buffer. Strides and offsets are in bytes.

    Args:
        shape: the extents, in the order of an index. `None` is an extent known at run time.
        dtype: any dtype that holds no references.
        axes: a letter for each axis of `shape`.
        order: those letters in storage order, outermost first. `16c` is a block of 16 of axis C.
        strides: one for each axis of `shape`, for a buffer that no `order` describes. `None` is a
            stride known at run time.
        base: the offset of the item at index 0.

    With neither `order` nor `strides` it is row-major. An `order` or `strides` that only says
    so is stored as `None`, so that equal layouts compare equal.

    >>> Layout((1, 20, 8, 8), "int8", axes="NCHW", order="NCHW16c").offset((0, 17, 0, 1))
    1041
    """

    shape: Extents
    dtype: np.dtype[Any]
    axes: str | None
    order: str | None
    strides: Extents | None
    base: int

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeLike,
        *,
        axes: str | None = None,
        order: str | None = None,
        strides: Shape | None = None,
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
        steps = None if strides is None else _checked_strides(strides, extents)
        if None not in extents and steps == row_major([n or 0 for n in extents], plain.itemsize):
            steps = None
        vars(self).update(
            shape=extents,
            dtype=plain,
            axes=names,
            order=None if order is None else _canonical_order(order, names),
            strides=steps,
            base=integer(base, "base", base),
        )
        # The layout must fit a buffer at least for the smallest sizes that a call could give.
        least = [1 if extent is None else extent for extent in extents]
        shortest = [step or 0 for step in steps or ()]
        smallest = Addressing.of(plain.itemsize, least, order_of(self), shortest, self.base)
        if max(smallest.nbytes, self.base) > MAX_BYTES:
            raise ValueError(f"{quoted(self)} spans 2**63 bytes or more")
        if (lowest := self.base if 0 in extents else typical(smallest.lowest)) < 0:
            raise ValueError(f"{self!r} reaches offset {lowest}, before its buffer; raise its base")

    @classmethod
    def of(cls, array: NDArray[Any], *, axes: str | None = None) -> Layout:
        """Return the layout of a numpy array, with offsets from its lowest byte."""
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
        strides: Shape | None = None,
        base: SupportsIndex = 0,
    ) -> Layout:
        """Take `dims` and `strides` as Arm Compute Library and ggml list them: (W, H, C, N).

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

    def offset(
        self, index: IndexLike, shape: Shape | None = None, *, strides: Shape | None = None
    ) -> int:
        """Return where an item starts. `shape` and `strides` give what is left to run time."""
        whole = filled_in(self, shape, strides)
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


def addressing_of(layout: Layout) -> Addressing:
    """Return the digits. A run-time size becomes an entry of C's `shape` or `strides` argument."""
    shape, strides = (
        [Variable(f"{name}[{axis}]", 2) if n is None else n for axis, n in enumerate(given or ())]
        for name, given in (("shape", layout.shape), ("strides", layout.strides))
    )
    return Addressing.of(layout.dtype.itemsize, shape, order_of(layout), strides, layout.base)


def left_to_run_time(layout: Layout) -> tuple[str, ...]:
    """Return the names of the size arrays that a call must give: shape, strides, both or none."""
    return ("shape",) * (None in layout.shape) + ("strides",) * (None in (layout.strides or ()))


def order_of(layout: Layout) -> tuple[Digit, ...]:
    if layout.order:
        return parse_order(layout.order, layout.axes)[1]
    return tuple(map(Digit, range(layout.rank)))


def fixed_addressing(layout: Layout) -> Addressing:
    fixed_shape(checked_layout(layout))
    return layout._addressing


def fixed_shape(layout: Layout) -> tuple[int, ...]:
    """Return the shape, after checking that the layout leaves nothing to run time."""
    if unknown := left_to_run_time(layout):
        what = "extents" if "shape" in unknown else "strides"
        raise ValueError(f"{layout!r} leaves {what} to run time, and this needs them all")
    return tuple(extent or 0 for extent in layout.shape)


def filled_in(layout: Layout, shape: Shape | None, strides: Shape | None, side: str = "") -> Layout:
    """Return the fixed layout for a call's sizes. Messages put `side` before the word strides."""
    name = f"{side}strides"
    if shape is not None:
        layout = replace(layout, shape=_fitting(shape, layout.shape, "shape", "shape"))
    elif None in layout.shape:
        raise ValueError(f"{layout!r} leaves extents to run time; give them all as shape=")
    if strides is None:
        if None in (layout.strides or ()):
            raise ValueError(f"{layout!r} leaves strides to run time; give them all as {name}=")
        return layout
    if layout.strides:
        return replace(layout, strides=_fitting(strides, layout.strides, name, "strides"))
    # An order implies its strides, so any that are given can only be checked.
    if len(digits := sorted(layout._addressing.digits)) != layout.rank:
        raise ValueError(
            f"{name} {quoted(strides)} is given for {layout!r}, whose blocks have none"
        )
    _fitting(strides, tuple(typical(digit.stride) for digit in digits), name, "strides")
    return layout


def _fitting(given: Shape, own: Extents, name: str, kind: str) -> tuple[int, ...]:
    """Return the sizes of a call, after checking that they agree with the layout's fixed ones."""
    values = integers(given, name)
    if not fits(own, values):
        raise ValueError(f"{name} {quoted(values)} does not fit the layout's {kind} {own}")
    return values


def reindexed(layout: Layout, axes: str) -> Layout:
    """Return a layout of the same storage whose index lists the named axes in another order."""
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
    """Describe a layout for a C comment. The only text from the user is checked axis letters."""
    words = [
        dtype_label(layout.dtype),
        layout.axes,
        listed(layout.shape),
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


def _checked_strides(strides: Shape, shape: Extents) -> Extents:
    steps = partly_known(strides, "strides")
    if len(steps) != len(shape):
        raise ValueError(
            f"strides {quoted(steps)} has length {len(steps)}, but the shape is {shape}"
        )
    if any(abs(step or 0) > MAX_BYTES for step in steps):
        raise ValueError(f"strides {quoted(steps)} span 2**63 bytes or more")
    return steps
