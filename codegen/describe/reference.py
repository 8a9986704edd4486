"""Evaluate a formula in numpy. The result has the same bits as the C's, except in a NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen.describe.arguments import Array, plain_dtype
from codegen.describe.formula import Formula
from codegen.describe.numbers import NARROW, Number


def evaluate(formula: Formula, dst: Array, src: Array, values: Sequence[Array]) -> None:
    """Convert `src` into `dst`. The values broadcast against them, and no item is packed."""
    x = _numbers(src, formula.src)
    if formula.stages:
        work = np.dtype(formula.work.name)
        known: dict[str, Any] = dict(zip(formula.values, values))
        known |= {name: work.type(text) for name, text in formula.constants}
        known["as_stored"] = lambda wide: wide.astype(dst.dtype).astype(work)
        for name, items in [("x", x), ("y", dst)][: 1 + formula.reads_dst]:
            if formula.src.parts > 1:  # numpy's own complex product is fused on some CPUs.
                real, imag = items.real.astype(work).ravel(), items.imag.astype(work).ravel()
                known |= {name: np.array([real, imag]), f"i{name}": np.array([-imag, real])}
            else:
                known[name] = items.astype(work)
        x = formula.applied(known)
        if formula.src.parts > 1:
            dst.real, dst.imag = x[0].reshape(dst.shape), x[1].reshape(dst.shape)
            return
    _store(dst, x, formula.dst)


def unpacked(stored: Array, number: Number) -> Array:
    """Give each item a byte. The bits above the item's own are not cleared."""
    shifts = np.arange(0, 8, number.bits, dtype=np.uint8)
    fields: Array = stored.view(np.uint8)[..., np.newaxis] >> shifts
    return fields.reshape(*stored.shape[:-1], stored.shape[-1] * len(shifts))


def pack(stored: Array, items: Array, number: Number) -> None:
    packed = stored.view(np.uint8)
    packed[...] = 0
    for field in range(number.per_byte):
        part = items[..., field :: number.per_byte]
        packed[..., : part.shape[-1]] |= part << field * number.bits


def _numbers(items: Array, number: Number) -> Array:
    """Return the items in a dtype that numpy can compute with."""
    if number.name == "bool":  # Any byte but 0 is true, but ml_dtypes would cast the byte itself.
        return np.asarray(items.view(np.uint8) != 0)
    if number.name not in NARROW:
        return items
    codes: Array = items.view(np.uint8) & (1 << number.bits) - 1
    if not number.is_integer:
        return codes.view(plain_dtype(number.name)).astype(np.float32)
    least: int = number.limits[0]
    return (codes ^ -least).view(np.int8) + least


def _store(dst: Array, x: Array, number: Number) -> None:
    if number.is_integer and x.dtype.kind not in "biu":
        x = _saturated(x, number)
    if number.name not in NARROW:
        dst[...] = x
    elif number.is_integer:
        dst.view(np.uint8)[...] = x.astype(np.uint8) & (1 << number.bits) - 1
    else:
        wide = x if x.dtype.name == "float64" else x.astype(np.float32)
        dst.view(np.uint8)[...] = wide.astype(plain_dtype(number.name)).view(np.uint8)


def _saturated(x: Array, number: Number) -> Array:
    """Truncate floats to integers. The greatest int64 is no float64, so `np.clip` will not do."""
    (least, most), whole = number.limits, np.dtype("int8" if number.bits < 8 else number.name)
    exact = x.astype(np.float64)
    exact[np.isnan(exact)] = 0
    is_high = exact >= most
    inside = np.where(is_high, 0, np.maximum(exact, least)).astype(whole)
    return np.where(is_high, whole.type(most), inside)
