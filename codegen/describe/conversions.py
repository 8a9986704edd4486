"""The conversions that users pass as `convert=`, or call on an array."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from codegen.describe import stages, values
from codegen.describe.arguments import choice
from codegen.describe.conversion import Conversion, DType, Values
from codegen.describe.formula import Formula
from codegen.describe.numbers import (
    ANY_REAL,
    COMPLEX,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    INTEGERS,
    QUANTISED,
)
from codegen.describe.reference import evaluate
from codegen.describe.values import Along, Axis, Blocks, BlockSize, Table

_conversion = dataclass(frozen=True, init=False, eq=False)


@_conversion
class Cast(Conversion):
    """`astype(dtype)`. From float to integer it truncates, saturates, and takes NaN to 0.

    With `saturate`, a value past the range of `dtype` gives the nearest finite value.

    With `packed`, the result is uint8, whose bytes each hold several items of its last axis.
    `unpack` names the items that each byte of a uint8 input holds in the same way.

    >>> Cast("uint8", unpack="uint4")(np.uint8([0x21, 0x43])).tolist()
    [1, 2, 3, 4]
    """

    dtype: DType
    saturate: bool
    packed: bool
    unpack: str | None

    _TAKES = _GIVES = (*ANY_REAL, *COMPLEX)

    def __init__(
        self,
        dtype: DTypeLike,
        *,
        saturate: bool = False,
        packed: bool = False,
        unpack: DTypeLike | None = None,
    ) -> None:
        self._set(
            {},
            **self._checked_result(dtype, packed),
            **values.checked_items(unpack, "unpack"),
            saturate=values.checked_flag(saturate, "saturate"),
        )

    def _with_stages(self, formula: Formula) -> Formula:
        src, dst = formula.src, formula.dst
        if src.parts > dst.parts:
            raise TypeError(f"Cast of {src} to {dst} would lose the imaginary part; give a.real")
        if not self.saturate or "bool" in (src.name, dst.name):
            return formula
        if dst.is_integer:
            (least, most), (low, high) = src.limits, dst.limits
            if not src.is_integer or low <= least <= most <= high:
                return formula  # A plain cast from float to integer saturates already.
            if dst.size == 8:
                raise TypeError(f"Cast cannot saturate from {src} to {dst}; use np.clip first")
            formula = replace(formula, work=FLOAT64) if dst.size == 4 else formula
        return stages.clipped(formula, *dst.limits)


@_conversion
class Normalize(Conversion):
    """`(x - mean) / std`, in float32 unless the result is float64.

    With `axis`, each may have a value for every step of it.
    """

    mean: Values
    std: Values
    axis: Along
    dtype: DType

    _DIVISOR = "std"

    def __init__(
        self, mean: ArrayLike, std: ArrayLike, *, axis: Axis = None, dtype: DTypeLike = "float32"
    ) -> None:
        dtype = values.dtype_among(dtype, FLOATS, "Normalize gives")
        self._set({"mean": mean, "std": std}, axis, dtype=dtype)
        if not self._are_moderate:  # The precision does not depend on the input, so check it now.
            self._values(dtype, self._with_stages(Formula(FLOAT32, self._destination())))

    def _with_stages(self, formula: Formula) -> Formula:
        work = FLOAT64 if formula.dst.size == 8 else FLOAT32
        return replace(formula, work=work).then(stages.normalize)


@_conversion
class Affine(Conversion):
    """`x * scale + offset` with two roundings: in float32, or in float64 where either dtype is.

    Then `clip=(low, high)`. An integer result is saturated, and NaN gives 0. It is rounded
    `"down"`, or to nearest with ties to `"even"` or `"away"` from zero.

    `block_size` is as for `Quantize`, and `packed` and `unpack` are as for `Cast`.
    """

    scale: Values
    offset: Values
    axis: Along
    dtype: DType
    clip: tuple[float, float] | None
    rounding: str
    block_size: Blocks
    packed: bool
    unpack: str | None

    _GIVES = ANY_REAL[1:]  # all but bool

    def __init__(
        self,
        scale: ArrayLike = 1,
        offset: ArrayLike = 0,
        *,
        axis: Axis = None,
        dtype: DTypeLike = "float32",
        clip: tuple[float | None, float | None] | None = None,
        rounding: str = "even",
        block_size: BlockSize = None,
        packed: bool = False,
        unpack: DTypeLike | None = None,
    ) -> None:
        self._set(
            {"scale": scale, "offset": offset},
            axis,
            block_size,
            **self._checked_result(dtype, packed),
            **values.checked_items(unpack, "unpack"),
            clip=values.checked_clip(clip),
            rounding=choice(rounding, "rounding", stages.ROUNDINGS),
        )

    def _with_stages(self, formula: Formula) -> Formula:
        formula = formula.then(stages.affine)
        if self.clip:
            formula = stages.clipped(formula, *self.clip, are_values=True)
        formula = stages.rounded(formula, self.rounding)
        is_short = {formula.src.name, formula.dst.name} <= {*INTEGERS[:4]}
        return self._in_integers(formula) if is_short and self._shortcut is not None else formula

    def _in_integers(self, formula: Formula) -> Formula:
        """Return the same function without floating point, for a core that has no FPU.

        It becomes an integer addition and a clip. The function is monotonic, so the clip's bounds
        are what the float formula gives for the least and the greatest input.
        """
        ends, bounds = np.array(formula.src.limits), np.empty(2, self.dtype)
        given = self._values(self.dtype, formula)
        evaluate(formula, bounds, ends, [given[name] for name in formula.values])
        formula = Formula(formula.src, formula.dst, work=INT32).then(stages.add, self.offset)
        return formula.then(stages.clip_low, bounds[0]).then(stages.clip_high, bounds[1])

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        tables = super()._values(src, formula)
        for name, bound in zip(("low", "high"), self.clip or ()):
            if name in formula.values:
                tables[name] = np.array(bound, formula.work.name)
        return tables

    def _for_export(self, takes_any_values: bool) -> Conversion:
        exported = super()._for_export(takes_any_values)
        is_single = not any(table.ndim for table in self._tables.values())
        offset: Any = self.offset
        # float32 adds such an offset to a 16-bit integer exactly.
        if is_single and self.scale == 1 and offset % 1 == 0 and abs(offset) < 2**23:
            vars(exported)["_shortcut"] = None if takes_any_values else offset
        return exported


@_conversion
class Quantize(Conversion):
    """`round(x / scale) + zero_point`, saturated, in float32 unless `x` is float64.

    Ties go to `"even"`, as in ONNX, or `"away"` from zero, as in TFLite's reference kernels. NaN
    gives the zero point. To a float type there is no `round`, and NaN stays.

    With `block_size`, `scale` has the input's rank and an entry for each block. With `packed`, the
    result is uint8, whose bytes each hold several items of its last axis.
    """

    scale: Values
    zero_point: Values
    dtype: DType
    axis: Along
    rounding: str
    block_size: Blocks
    packed: bool

    _TAKES, _GIVES, _DIVISOR = FLOATS, QUANTISED, "scale"

    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        *,
        dtype: DTypeLike = "int8",
        axis: Axis = None,
        rounding: str = "even",
        block_size: BlockSize = None,
        packed: bool = False,
    ) -> None:
        self._set(
            {"scale": scale, "zero_point": zero_point},
            axis,
            block_size,
            **self._checked_result(dtype, packed),
            rounding=choice(rounding, "rounding", ("even", "away")),
        )
        gives, zero_points = self._destination(), self._tables["zero_point"]
        values.check_zero_points(zero_points, gives, must_be_whole=True)
        if self.rounding == "away" and not gives.is_integer:
            raise ValueError(f"rounding 'away' is for integers; {gives} rounds ties to even")
        # ONNX keeps -0 in float8, and a negative scale would convert padding to that. So padding is
        # written as zero bytes if it can be, and otherwise the sign of a zero is dropped.
        if "float8" in gives.name and not zero_points.any():
            vars(self)["_shortcut"] = "no zero points"
        elif "float8" in gives.name and (self._tables["scale"] < 0).any():
            vars(self)["_shortcut"] = "negative scales"

    def _with_stages(self, formula: Formula) -> Formula:
        formula = replace(formula, converts_padding=self._shortcut != "no zero points")
        gives = formula.dst
        if gives.is_integer:
            return formula.then(stages.ROUNDINGS[self.rounding].quantize, *gives.limits)
        zero = 0.0 if "float8" in gives.name and self._shortcut != "negative scales" else -0.0
        return stages.clipped(formula.then(stages.quantize_to_float, zero), *gives.limits)


@_conversion
class Dequantize(Conversion):
    """`(q - zero_point) * scale`, in float32 unless the result is float64.

    A zero point need not be a whole number. `block_size` is as for `Quantize`. `packed` names the
    items that each byte of a uint8 input holds, along its last axis.
    """

    scale: Values
    zero_point: Values
    axis: Along
    dtype: DType
    block_size: Blocks
    packed: str | None

    _TAKES = (*QUANTISED, "int32")

    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        *,
        axis: Axis = None,
        dtype: DTypeLike = "float32",
        block_size: BlockSize = None,
        packed: DTypeLike | None = None,
    ) -> None:
        self._set(
            {"scale": scale, "zero_point": zero_point},
            axis,
            block_size,
            **values.checked_items(packed, "packed"),
            dtype=values.dtype_among(dtype, FLOATS, "Dequantize gives"),
        )
        if not ((zero_points := self._tables["zero_point"]).ndim or zero_points):
            vars(self)["_shortcut"] = True  # There is nothing to subtract.

    def _with_stages(self, formula: Formula) -> Formula:
        return formula.then(stages.dequantize_symmetric if self._shortcut else stages.dequantize)

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        values.check_zero_points(self._tables["zero_point"], formula.src)
        return super()._values(src, formula)


@_conversion
class Accumulate(Conversion):
    """`out = alpha * x + beta * out`, for real and complex floats. Beta 0 never reads `out`."""

    alpha: float | complex
    beta: float | complex

    _TAKES = (*FLOATS, *COMPLEX)

    def __init__(self, alpha: complex = 1, beta: complex = 0) -> None:
        alpha, beta = values.checked_factor(alpha, "alpha"), values.checked_factor(beta, "beta")
        self._set({}, _reads_dst=beta != 0)
        vars(self).update(alpha=alpha, beta=beta)

    def _with_stages(self, formula: Formula) -> Formula:
        return formula.then(stages.UPDATES[2 * (formula.src.parts > 1) + (self.beta != 0)])

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        """Each factor is first rounded to the array's dtype, as numpy would round it."""
        found: dict[str, float] = {}
        for name, factor in self._arguments().items():
            if factor.imag and src.kind != "c":
                raise TypeError(f"{name} {factor} is complex, but the input has dtype {src}")
            with np.errstate(all="ignore"):
                stored = complex(src.type(factor))
            if not np.isfinite(stored):
                raise ValueError(f"{name} {factor} is too large for the input's dtype, {src}")
            found |= {name: stored.real, f"{name}_imag": stored.imag}
        return {name: np.array(value, formula.work.name) for name, value in found.items()}
