"""Random layouts, and where numpy's pad, reshape and transpose put their items."""

import re
from dataclasses import replace
from math import prod

import numpy as np
from hypothesis import strategies as st

import codegen as cg
from codegen.describe.arguments import row_major

LETTERS = "NCHWD"


@st.composite
def orders(draw, axes):
    parts = list(draw(st.permutations(axes)))
    for _ in range(draw(st.sampled_from([0, 1, 1, 1, 2, 3])) if axes else 0):
        block = draw(st.sampled_from([1, 2, 3, 4, 4, 8, 8, 12, 16, 16]))
        place = draw(st.one_of(st.just(len(parts)), st.integers(0, len(parts))))
        parts.insert(place, f"{block}{draw(st.sampled_from(axes[:2])).lower()}")
    return "".join(parts)


@st.composite
def layouts(draw, shape, dtype):
    """Blocked or plain; or with gaps, flips and a base."""
    axes = LETTERS[: len(shape)]
    if draw(st.integers(0, 3)) < 3:
        return cg.Layout(shape, dtype, axes=axes, order=draw(orders(axes)))
    strides, span, base = [0] * len(shape), np.dtype(dtype).itemsize, draw(st.integers(0, 9))
    for axis in draw(st.permutations(range(len(shape)))):
        span += draw(st.sampled_from([0, 0, 0, 1, 8]))
        strides[axis] = span * draw(st.sampled_from([1, 1, 1, -1]))
        base += max(-strides[axis], 0) * (shape[axis] - 1)
        span *= shape[axis]
    return cg.Layout(shape, dtype, axes=axes, strides=strides, base=base)


@st.composite
def any_strides(draw, layout, may_repeat):
    """The same shape, with each stride kept, negated or, if items may repeat, zero or tiny."""
    size, strides = layout.dtype.itemsize, []
    for extent, stride in zip(layout.shape, layout.strides or row_major(layout.shape, size)):
        others = [0, 0, size, -1] if may_repeat or extent < 2 else []
        strides.append(draw(st.sampled_from([stride, -stride, *others])))
    base = sum(max(-stride, 0) * max(n - 1, 0) for n, stride in zip(layout.shape, strides))
    return replace(layout, order=None, strides=strides, base=base)


def stored(items, axes, order, fill=0):
    """`items` padded with `fill`, split into blocks and put in storage order."""
    parts = [(letter.upper(), int(size or 0)) for size, letter in re.findall(r"(\d*)(\D)", order)]
    split, labels = [], []
    for axis, (name, extent) in enumerate(zip(axes, items.shape)):
        blocks = [place for place, (letter, size) in enumerate(parts) if letter == name and size]
        whole = prod(parts[place][1] for place in blocks)
        padding = np.full((*items.shape[:axis], -extent % whole, *items.shape[axis + 1 :]), fill)
        items = np.concatenate([items, padding.astype(items.dtype)], axis)
        split += [items.shape[axis] // whole, *(parts[place][1] for place in blocks)]
        labels += [parts.index((name, 0)), *blocks]
    return items.reshape(split).transpose(np.argsort(labels)).copy()


def offsets_of(layout):
    """An array of the layout's shape, holding each item's offset."""
    if layout.strides:
        return layout.base + np.tensordot(layout.strides, np.indices(layout.shape), 1)
    axes = layout.axes or LETTERS[: layout.rank]
    numbers = np.arange(prod(layout.shape)).reshape(layout.shape)
    storage = stored(numbers, axes, layout.order or axes, fill=-1).ravel()
    places = np.argsort(storage)[storage.size - numbers.size :]
    return np.asarray(layout.base + layout.dtype.itemsize * places.reshape(layout.shape))


def byte_offsets_of(layout):
    return np.add.outer(offsets_of(layout), np.arange(layout.dtype.itemsize)).ravel()


def every_index(shape):
    return np.array(list(np.ndindex(shape)), int).reshape(prod(shape), len(shape))
