"""The conversions that users pass as `convert=`.

Each is a `Stage`, from which both its C and its numpy reference come, and a class that checks its
arguments and gives a `Formula`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from codegen.describe import values
from codegen.describe.arguments import plain_dtype
from codegen.describe.arithmetic import Stage, low_bits, off_ties
from codegen.describe.conversion import Conversion, DType, Values
from codegen.describe.endings import clipped, rounded, within
from codegen.describe.formula import Formula
from codegen.describe.numbers import (
    COMPLEX,
    FLOAT32,
    FLOAT64,
    FLOATS,
    NARROW,
    PACKABLE,
    QUANTISED,
    REALS,
    Number,
)
from codegen.describe.values import Axis, BlockSize, Table, checked_table, dtype_among, in_precision

_ANY_REAL = (*REALS, *NARROW)

_TORCH_PAIRS = ("float4_e2m1fn_x2",)
"""The field of the record that stands for torch's dtype of packed float4."""

_conversion = dataclass(frozen=True, init=False, eq=False)


@_conversion
class Cast(Conversion):
    """`astype(dtype)`. From float to integer it truncates, saturates, and takes NaN to 0.

    With `saturate`, any value past the range of `dtype` gives its least or its most finite one.
    """

    dtype: DType
    saturate: bool

    def __init__(self, dtype: DTypeLike, *, saturate: bool = False) -> None:
        self._set(
            {},
            dtype=dtype_among(dtype, (*_ANY_REAL, *COMPLEX), "Cast gives"),
            saturate=values.checked_flag(saturate, "saturate"),
        )

    def _formula(self, src: DType) -> Formula | None:
        takes, gives = dtype_among(src, (*_ANY_REAL, *COMPLEX), "Cast takes"), self.dtype
        formula = Formula.between(Number.of(takes), Number.of(gives))
        if formula.src.parts > formula.dst.parts:
            raise TypeError(f"Cast of {src} to {gives} would lose the imaginary part; give a.real")
        if self.saturate and _may_overflow(formula.src, formula.dst):
            if formula.dst.is_integer and formula.dst.size == 8:
                raise TypeError(f"Cast cannot saturate from {src} to {gives}; use np.clip first")
            is_wide = formula.dst.is_integer and formula.dst.size == 4
            return clipped(
                replace(formula, work=FLOAT64) if is_wide else formula, *formula.dst.limits
            )
        return None if src == gives else Formula(formula.src, formula.dst)


def _may_overflow(src: Number, dst: Number) -> bool:
    """In a plain cast, which saturates by itself from float to integer."""
    if "bool" in (src.name, dst.name) or not src.is_integer:
        return "bool" not in (src.name, dst.name) and not dst.is_integer
    return bool(src.limits[0] < dst.limits[0] or src.limits[1] > dst.limits[1])


@Stage
def normalize(x: Any, mean: Any, std: Any) -> Any:
    return (x - mean) / std


@_conversion
class Normalize(Conversion):
    """`(x - mean) / std`, in float32 unless the result is float64.

    With `axis`, each may have a value for every step of it.
    """

    mean: Values
    std: Values
    axis: int | str | None
    dtype: DType

    def __init__(
        self, mean: ArrayLike, std: ArrayLike, *, axis: Axis = None, dtype: DTypeLike = "float32"
    ) -> None:
        tables = {"mean": checked_table(mean, "mean"), "std": checked_table(std, "std")}
        self._set(tables, axis, dtype=dtype_among(dtype, FLOATS, "Normalize gives"))
        vars(self)["_rounded"] = {
            "mean": in_precision(tables["mean"], "mean", self._work),
            "std": in_precision(tables["std"], "std", self._work, may_be_zero=False),
        }

    @property
    def _work(self) -> Number:
        return FLOAT64 if self.dtype.itemsize == 8 else FLOAT32

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        rounded: dict[str, Table] = vars(self)["_rounded"]
        return rounded

    def _formula(self, src: DType) -> Formula:
        takes = Number.of(dtype_among(src, _ANY_REAL, "Normalize takes"))
        return Formula(takes, Number.of(self.dtype), (normalize,), self._work)


@Stage
def affine(x: Any, scale: Any, offset: Any) -> Any:
    return x * scale + offset


@_conversion
class Affine(Conversion):
    """`x * scale + offset` with two roundings: in float32, or in float64 where either dtype is.

    Then `clip=(low, high)`. An integer result is rounded and saturated, and NaN gives 0.
    """

    scale: Values
    offset: Values
    axis: int | str | None
    dtype: DType
    clip: tuple[float, float] | None
    rounding: str

    def __init__(
        self,
        scale: ArrayLike = 1,
        offset: ArrayLike = 0,
        *,
        axis: Axis = None,
        dtype: DTypeLike = "float32",
        clip: tuple[float | None, float | None] | None = None,
        rounding: str = "even",
    ) -> None:
        self._set(
            {"scale": checked_table(scale, "scale"), "offset": checked_table(offset, "offset")},
            axis,
            dtype=dtype_among(dtype, _ANY_REAL[1:], "Affine gives"),
            clip=values.checked_clip(clip),
            rounding=values.checked_rounding(rounding),
        )
        for name, table in self._tables.items():
            in_precision(table, name)

    def _formula(self, src: DType) -> Formula:
        takes = Number.of(dtype_among(src, _ANY_REAL, "Affine takes"))
        formula = Formula.between(takes, Number.of(self.dtype)).then(affine)
        if self.clip:
            formula = clipped(formula, *self.clip, are_values=True)
        return rounded(formula, self.rounding)

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        bounds = zip(("low", "high"), self.clip or ())
        used = {
            name: np.array(n, formula.work.name) for name, n in bounds if name in formula.values
        }
        return super()._values(src, formula) | used


@Stage
def quantize(x: Any, scale: Any, zero_point: Any, *, least: Any, most: Any) -> Any:
    return low_bits(within(x / scale, least - zero_point, most - zero_point)) + zero_point


@Stage
def quantize_away(x: Any, scale: Any, zero_point: Any, *, least: Any, most: Any) -> Any:
    return low_bits(off_ties(within(x / scale, least - zero_point, most - zero_point))) + zero_point


@Stage
def quantize_to_float(x: Any, scale: Any, zero_point: Any) -> Any:
    return x / scale + zero_point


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
    axis: int | str | None
    rounding: str
    block_size: int | tuple[int, ...] | None
    packed: bool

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
        packed, is_pairs = values.checked_flag(packed, "packed"), _is_torch_pairs(dtype)
        kinds = (PACKABLE, "Quantize packs") if packed else (QUANTISED, "Quantize gives")
        self._set(
            **_scaling(scale, zero_point, axis, block_size),
            dtype=plain_dtype(dtype) if is_pairs else dtype_among(dtype, *kinds),
            rounding=values.checked_rounding(rounding),
            packed=packed or is_pairs,
        )
        in_precision(self._tables["scale"], "scale", may_be_zero=False)
        values.check_range(self._tables["zero_point"], self._number)
        if self.rounding == "away" and not self._number.is_integer:
            raise ValueError(f"rounding 'away' is for integers; {self._number} rounds ties to even")
        vars(self)["_structure"] += (self._pads_with_zeros,)

    @property
    def _pads_with_zeros(self) -> bool:
        """Whether padding is written as zero bytes. A negative scale would convert 0 to -0."""
        return self._number.name.startswith("float8") and not self._tables["zero_point"].any()

    @property
    def _number(self) -> Number:
        if self.packed:
            return Number.named("float4_e2m1fn" if self.dtype.names else self.dtype.name, True)
        return Number.of(self.dtype)

    def _result(self, src: DType) -> DType:
        return np.dtype(np.uint8) if self.packed and not self.dtype.names else self.dtype

    def _formula(self, src: DType) -> Formula:
        takes, gives = Number.of(dtype_among(src, FLOATS, "Quantize takes")), self._number
        formula = replace(Formula.between(takes, gives), converts_padding=not self._pads_with_zeros)
        if not gives.is_integer:
            return clipped(formula.then(quantize_to_float), *gives.limits)
        return formula.then(quantize if self.rounding == "even" else quantize_away, *gives.limits)

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        scale = in_precision(self._tables["scale"], "scale", formula.work, may_be_zero=False)
        zero_point = self._tables["zero_point"].astype(formula.work.name)
        if formula.dst.name.startswith("float8"):
            # ONNX keeps a quotient of -0, as adding -0 does. Where padding is converted too, a
            # negative scale must add +0 instead, or the padding would hold -0.
            is_zero = zero_point == 0
            if formula.converts_padding and zero_point.ndim:
                is_zero &= scale > 0
            zero_point[is_zero] = -0.0
        return {"scale": scale, "zero_point": zero_point}


@Stage
def dequantize(x: Any, scale: Any, zero_point: Any) -> Any:
    return (x - zero_point) * scale


@Stage
def dequantize_symmetric(x: Any, scale: Any) -> Any:
    return x * scale


@_conversion
class Dequantize(Conversion):
    """`(q - zero_point) * scale`, in float32 unless the result is float64.

    `block_size` is as for `Quantize`. `packed` names the items that each byte of a uint8 input
    holds, along its last axis.
    """

    scale: Values
    zero_point: Values
    axis: int | str | None
    dtype: DType
    block_size: int | tuple[int, ...] | None
    packed: str | None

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
            **_scaling(scale, zero_point, axis, block_size),
            dtype=dtype_among(dtype, FLOATS, "Dequantize gives"),
            packed=_packed_items(packed),
        )
        in_precision(self._tables["scale"], "scale")
        vars(self)["_structure"] += (self._stage,)

    @property
    def _stage(self) -> Stage:
        zero_point = self._tables["zero_point"]
        return dequantize if zero_point.ndim or zero_point else dequantize_symmetric

    def _formula(self, src: DType) -> Formula:
        if _is_torch_pairs(src) and self.packed in (None, "float4_e2m1fn"):
            takes = Number.named("float4_e2m1fn", is_packed=True)
        elif self.packed:
            dtype_among(src, ("uint8", "int8"), f"Dequantize takes packed {self.packed} as")
            takes = Number.named(self.packed, is_packed=True)
        else:
            takes = Number.of(dtype_among(src, (*QUANTISED, "int32"), "Dequantize takes"))
        return Formula.between(takes, Number.of(self.dtype)).then(self._stage)

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        values.check_range(self._tables["zero_point"], formula.src)
        return super()._values(src, formula)


def _scaling(
    scale: ArrayLike, zero_point: ArrayLike, axis: Axis, block_size: BlockSize
) -> dict[str, Any]:
    blocks = values.checked_block_size(block_size, axis)
    scales = checked_table(scale, "scale", bool(blocks))
    zero_points = values.checked_zero_point(zero_point, bool(blocks))
    if axis is not None and not scales.ndim and zero_points.size == 1:  # as ONNX models have it
        zero_points = zero_points.reshape(())
    tables = {"scale": scales, "zero_point": zero_points}
    return {"tables": tables, "axis": axis, "block_size": blocks}


def _is_torch_pairs(dtype: DTypeLike) -> bool:
    if is_pairs := plain_dtype(dtype).names == _TORCH_PAIRS:
        plain_dtype("float4_e2m1fn")  # which says so if ml_dtypes is missing
    return is_pairs


def _packed_items(packed: Any) -> str | None:
    """An integer's name alone will do, which takes no ml_dtypes."""
    if packed is None or packed is False or (isinstance(packed, str) and packed in PACKABLE[:4]):
        return packed or None
    if packed is True:
        raise TypeError("packed True does not say what the bytes hold; name it, as in 'int4'")
    is_pairs = _is_torch_pairs(packed)
    return "float4_e2m1fn" if is_pairs else dtype_among(packed, PACKABLE, "Dequantize unpacks").name


@Stage
def multiply(x: Any, alpha: Any) -> Any:
    return alpha * x


@Stage
def accumulate(x: Any, y: Any, as_stored: Any, alpha: Any, beta: Any) -> Any:
    return as_stored(alpha * x) + as_stored(beta * y)


@Stage
def multiply_complex(x: Any, ix: Any, alpha: Any, alpha_imag: Any) -> Any:
    return alpha * x + alpha_imag * ix


@Stage
def accumulate_complex(
    x: Any, ix: Any, y: Any, iy: Any, alpha: Any, alpha_imag: Any, beta: Any, beta_imag: Any
) -> Any:
    return (alpha * x + alpha_imag * ix) + (beta * y + beta_imag * iy)


UPDATES = (multiply, accumulate, multiply_complex, accumulate_complex)


@_conversion
class Accumulate(Conversion):
    """`out = alpha * x + beta * out`, for real and complex floats. Beta 0 never reads `out`."""

    alpha: float | complex
    beta: float | complex

    def __init__(self, alpha: complex = 1, beta: complex = 0) -> None:
        alpha, beta = values.checked_factor(alpha, "alpha"), values.checked_factor(beta, "beta")
        self._set({}, _reads_dst=beta != 0)
        vars(self).update(alpha=alpha, beta=beta)

    def _formula(self, src: DType) -> Formula:
        number = Number.of(dtype_among(src, (*FLOATS, *COMPLEX), "Accumulate takes"))
        stage = UPDATES[2 * (src.kind == "c") + (self.beta != 0)]
        return Formula.between(number, number).then(stage)

    def _values(self, src: DType, formula: Formula) -> dict[str, Table]:
        found: dict[str, float] = {}
        for name, factor in [("alpha", self.alpha), ("beta", self.beta)]:
            if factor.imag and src.kind != "c":
                raise TypeError(f"{name} {factor} is complex, but the input has dtype {src}")
            with np.errstate(all="ignore"):
                stored = complex(src.type(factor))
            if not np.isfinite(stored):
                raise ValueError(f"{name} {factor} is too large for the input's dtype, {src}")
            found |= {name: stored.real, f"{name}_imag": stored.imag}
        return {name: np.array(value, formula.work.name) for name, value in found.items()}
