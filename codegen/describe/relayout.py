"""A copy from one layout to another of the same shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from codegen.cached import cached_property
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import integer, listed
from codegen.describe.conversions import Conversion
from codegen.describe.converter import Converter, converter_for
from codegen.describe.formula import Formula
from codegen.describe.layout import Layout, fixed_addressing, fixed_shape, label
from codegen.describe.order import Stored, block_of, spelled
from codegen.describe.overlap import items_overlap
from codegen.describe.spacing import LONG_AXIS, open_extent, spaced_strides, spacing_of
from codegen.quoting import quoted
from codegen.symbolic import Size, symbols, typical


@dataclass(frozen=True)
class Relayout:
    """Both sides number their axes alike."""

    src: Addressing
    dst: Addressing
    label: str
    formula: Formula | None = None
    value_steps: tuple[int, ...] = ()

    @property
    def identity(self) -> str:
        """What its C depends on, but for comments."""
        return f"relayout {self.src!r} -> {self.dst!r}, {self.formula!r}, {self.value_steps}"

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.src.shape

    @cached_property
    def is_fixed(self) -> bool:
        return not symbols(self.shape)

    def __str__(self) -> str:
        return f"{self.label}; {self.formula}" if self.formula else self.label


def describe_relayout(
    source: Layout, destination: Layout, convert: Conversion | None = None
) -> tuple[Relayout, Converter]:
    """Axes match by name where both layouts have names, and otherwise by position."""
    src, dst = fixed_addressing(source), fixed_addressing(destination)
    converter = converter_for(convert, source.dtype, source.rank, source.axes or destination.axes)
    if converter.result != destination.dtype:
        gives = f"{type(convert).__name__} gives" if convert else "the source has"
        raise TypeError(
            f"{gives} dtype {converter.result}, but the destination has {destination.dtype}"
            + ("" if convert else "; convert= changes the dtype")
        )
    if source.axes and destination.axes:
        if sorted(source.axes) != sorted(destination.axes):
            raise ValueError(
                f"the source has axes {source.axes!r}, but the destination has {destination.axes!r}"
            )
        dst = dst.reindexed([destination.axes.index(name) for name in source.axes])
    if src.shape != dst.shape:
        axes = f" on axes {source.axes!r}" if source.axes and destination.axes else ""
        raise ValueError(f"the source has shape {src.shape}{axes}, but the destination {dst.shape}")
    if items_overlap(dst.storage_shape, dst.storage_strides, dst.item_bytes):
        raise ValueError(f"the destination, {destination!r}, has strides whose items overlap")
    converter.check_shape(fixed_shape(source))
    text = f"{label(source)} -> {label(destination)}"
    return Relayout(src, dst, text, converter.formula, converter.steps), converter


def with_open_axes(request: Relayout) -> tuple[Relayout, tuple[int, ...]]:
    """The variant that leaves long, unblocked axes to run time, and the `shape` argument for it."""
    inputs = [typical(extent) for extent in request.shape]
    blocked = {digit.axis for digit in request.src.digits + request.dst.digits if digit.is_block}
    shape = tuple(
        extent if extent < LONG_AXIS or axis in blocked else open_extent(axis)
        for axis, extent in enumerate(inputs)
    )
    if shape == request.shape:
        return request, ()

    def opened(side: Addressing, name: str) -> Addressing:
        spacing = spacing_of(side.storage_shape, side.storage_strides, side.item_bytes, inputs)
        extents = [
            digit.extent if digit.axis in blocked else shape[digit.axis] for digit in side.digits
        ]
        strides = spaced_strides(spacing, extents, side.item_bytes, name)
        digits = (replace(d, extent=n, stride=s) for d, n, s in zip(side.digits, extents, strides))
        return replace(side, shape=shape, digits=tuple(digits))

    text = request.label.replace(listed(request.shape), listed(shape))
    shared = replace(
        request, src=opened(request.src, "src"), dst=opened(request.dst, "dst"), label=text
    )
    return shared, tuple(inputs)


def logical_shape(
    stored: tuple[int, ...], axes: str, order: Sequence[Stored], sizes: Mapping[str, int]
) -> tuple[int, ...]:
    """Each axis's extent in an array of shape `stored`, less the padding that `sizes` drops."""
    text = spelled(axes, order)
    if len(stored) != len(order) or any(p.block not in (0, n) for p, n in zip(order, stored)):
        expected = ", ".join(str(part.block or axes[part.axis]) for part in order)
        raise ValueError(f"a has shape {stored}, but {quoted(text)} is stored as ({expected})")
    shape = [prod(n for p, n in zip(order, stored) if p.axis == axis) for axis in range(len(axes))]
    if not isinstance(sizes, Mapping):
        raise TypeError(f"sizes {quoted(sizes)} is not a dict of extents, such as {{'C': 3}}")
    unnamed = {letter: axis for axis, letter in enumerate(axes)}
    for name, size in sizes.items():
        if (axis := unnamed.pop(str(name).upper(), None)) is None:
            raise ValueError(
                f"sizes has {quoted(name)}, but it may name each of the axes {quoted(axes)} once"
            )
        most = shape[axis]
        least = max(most - block_of(order, axis) + 1, 0)
        shape[axis] = integer(size, "sizes", sizes)
        if not least <= shape[axis] <= most:
            held = most if least == most else f"from {least} to {most}"
            raise ValueError(
                f"sizes gives {name} as {quoted(size)}, but {text} {stored} holds {held}"
            )
    return tuple(shape)
