"""The conversions that users pass as `convert=`.

Each is a class here and a macro in templates/formulas.c.j2. The class checks its arguments, gives
a `Formula` and the tables of values for it, and says the same arithmetic in numpy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from codegen.describe.formula import FLOAT32, FLOAT64, Formula, Number
from codegen.describe.values import (
    FLOATS,
    INTEGERS,
    QUANTISED,
    REALS,
    Values,
    check_range,
    checked_factor,
    checked_scale,
    checked_values,
    checked_zero_point,
    dtype_among,
)
from codegen.pickling import as_call
from codegen.quoting import quoted

Axis: TypeAlias = SupportsIndex | str | None
DType: TypeAlias = np.dtype[Any]


@dataclass(frozen=True)
class Conversion(ABC):
    """What is done to each item on its way: the base of `Cast`, `Normalize` and the others."""

    def __reduce__(self) -> tuple[Any, ...]:
        return as_call(type(self), **self._arguments())

    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _for_span(self, start: int, stop: int) -> Conversion:
        """For this part of its axis."""
        arguments = self._arguments().items()
        return type(self)(**{k: v[start:stop] if isinstance(v, tuple) else v for k, v in arguments})

    @abstractmethod
    def _formula(self, src: DType) -> Formula | None:
        """`None` if items of `src` stay as they are."""

    def _result(self, src: DType) -> DType:
        return getattr(self, "dtype", src)

    def _values(self, src: DType) -> dict[str, Values]:
        """In the order of the formula's."""
        return {}

    @abstractmethod
    def _in_numpy(self, x: NDArray[Any], old: NDArray[Any], *values: NDArray[Any]) -> NDArray[Any]:
        """The result, before a last cast. `old` is what the destination holds."""

    def _set(self, **checked: object) -> None:
        vars(self).update(checked)
        lengths = {name: len(v) for name, v in checked.items() if isinstance(v, tuple)}
        counts = " and ".join(f"{name} has {length} values" for name, length in lengths.items())
        if checked.get("axis") is None and set(lengths.values()) - {1}:
            raise ValueError(f"{counts}; say with axis= which axis of the input they follow")
        if len(set(lengths.values())) > 1:
            raise ValueError(f"{counts}; give each one for every step of the axis, or one number")


@dataclass(frozen=True, init=False)
class Cast(Conversion):
    """`astype(dtype)`. From float to integer it truncates, saturates, and takes NaN to 0."""

    dtype: DType

    def __init__(self, dtype: DTypeLike) -> None:
        self._set(dtype=dtype_among(dtype, REALS, "Cast gives"))

    def _formula(self, src: DType) -> Formula | None:
        dtype_among(src, REALS, "Cast takes")
        return None if src == self.dtype else Formula(Number.of(src), Number.of(self.dtype))

    def _in_numpy(self, x: NDArray[Any], old: NDArray[Any], *values: NDArray[Any]) -> NDArray[Any]:
        if self.dtype.name not in INTEGERS or x.dtype.name in ("bool", *INTEGERS):
            return x
        limits, exact = np.iinfo(self.dtype.name), x.astype(np.float64)
        exact[np.isnan(exact)] = 0
        is_high = exact >= limits.max
        inside = np.where(is_high, 0, np.maximum(exact, limits.min)).astype(self.dtype)
        return np.where(is_high, self.dtype.type(limits.max), inside)


@dataclass(frozen=True, init=False)
class Normalize(Conversion):
    """`(x - mean) / std` in float32. With `axis`, each may have a value for every step of it."""

    mean: Values
    std: Values
    axis: int | str | None
    dtype: DType

    def __init__(
        self, mean: ArrayLike, std: ArrayLike, *, axis: Axis = None, dtype: DTypeLike = "float32"
    ) -> None:
        self._set(
            mean=checked_values(mean, "mean", "finite", np.isfinite),
            std=checked_values(std, "std", "finite and not 0", lambda value: value != 0),
            axis=_checked_axis(axis),
            dtype=dtype_among(dtype, FLOATS, "Normalize gives"),
        )

    def _formula(self, src: DType) -> Formula:
        takes = Number.of(dtype_among(src, REALS, "Normalize takes"))
        return Formula(takes, Number.of(self.dtype), "normalize", values=("mean", "std"))

    def _values(self, src: DType) -> dict[str, Values]:
        return {"mean": self.mean, "std": self.std}

    def _in_numpy(self, x: NDArray[Any], old: NDArray[Any], *values: NDArray[Any]) -> NDArray[Any]:
        mean, std = values
        return np.asarray((x.astype(np.float32) - mean) / std)


@dataclass(frozen=True, init=False)
class Quantize(Conversion):
    """`round(x / scale) + zero_point` in float32, saturated. NaN gives the zero point.

    Ties go to `"even"`, as in ONNX, or `"away"` from zero, as in TFLite's reference kernels.
    """

    scale: Values
    zero_point: Values
    dtype: DType
    axis: int | str | None
    rounding: str

    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        *,
        dtype: DTypeLike = "int8",
        axis: Axis = None,
        rounding: str = "even",
    ) -> None:
        if not isinstance(rounding, str) or rounding.strip().lower() not in ("even", "away"):
            raise ValueError(f"rounding {quoted(rounding)} is neither 'even' nor 'away'")
        self._set(
            scale=checked_scale(scale),
            zero_point=checked_zero_point(zero_point),
            dtype=dtype_among(dtype, QUANTISED, "Quantize gives"),
            axis=_checked_axis(axis),
            rounding=rounding.strip().lower(),
        )
        check_range(self.zero_point, self.dtype)

    def _formula(self, src: DType) -> Formula:
        limits = np.iinfo(self.dtype.name)
        return Formula(
            Number.of(dtype_among(src, FLOATS, "Quantize takes")),
            Number.of(self.dtype),
            "quantize",
            values=("scale", "zero_point"),
            options=(("least", limits.min), ("most", limits.max), ("rounding", self.rounding)),
            gives_bits=True,
            converts_padding=True,
        )

    def _values(self, src: DType) -> dict[str, Values]:
        return {"scale": self.scale, "zero_point": self.zero_point}

    def _in_numpy(self, x: NDArray[Any], old: NDArray[Any], *values: NDArray[Any]) -> NDArray[Any]:
        (scale, zero_point), limits = values, np.iinfo(self.dtype.name)
        steps = np.asarray(x.astype(np.float32) / scale)
        steps[np.isnan(steps)] = 0
        if self.rounding == "away":
            steps = np.trunc(steps + np.copysign(0.5, steps, dtype=np.float64))
        return np.asarray(np.clip(np.rint(steps) + zero_point, limits.min, limits.max))


@dataclass(frozen=True, init=False)
class Dequantize(Conversion):
    """`(q - zero_point) * scale` in float32."""

    scale: Values
    zero_point: Values
    axis: int | str | None
    dtype: DType

    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        *,
        axis: Axis = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._set(
            scale=checked_scale(scale),
            zero_point=checked_zero_point(zero_point),
            axis=_checked_axis(axis),
            dtype=dtype_among(dtype, FLOATS, "Dequantize gives"),
        )

    def _formula(self, src: DType) -> Formula:
        check_range(self.zero_point, dtype_among(src, QUANTISED, "Dequantize takes"))
        ends = Number.of(src), Number.of(self.dtype)
        return Formula(*ends, "dequantize", values=("scale", "zero_point"))

    def _values(self, src: DType) -> dict[str, Values]:
        return {"scale": self.scale, "zero_point": self.zero_point}

    def _in_numpy(self, x: NDArray[Any], old: NDArray[Any], *values: NDArray[Any]) -> NDArray[Any]:
        scale, zero_point = values
        return np.asarray((x.astype(np.float32) - zero_point) * scale)


@dataclass(frozen=True, init=False)
class Accumulate(Conversion):
    """`out = alpha * x + beta * out`, for real and complex floats. Beta 0 never reads `out`."""

    alpha: float | complex
    beta: float | complex

    def __init__(self, alpha: complex = 1, beta: complex = 0) -> None:
        self._set(alpha=checked_factor(alpha, "alpha"), beta=checked_factor(beta, "beta"))

    def _formula(self, src: DType) -> Formula:
        names = (*FLOATS, "float64", "complex64", "complex128")
        number = Number.of(dtype_among(src, names, "Accumulate takes"))
        work = FLOAT64 if number.part.size == 8 else FLOAT32
        values = tuple(self._values(src))
        return Formula(number, number, "accumulate", work, values, reads_dst=self.beta != 0)

    def _values(self, src: DType) -> dict[str, Values]:
        values: dict[str, Values] = {}
        for name, factor in [("alpha", self.alpha), ("beta", self.beta)][: 1 + (self.beta != 0)]:
            if factor.imag and src.kind != "c":
                raise TypeError(f"{name} {factor} is complex, but the input has dtype {src}")
            with np.errstate(all="ignore"):
                rounded = complex(src.type(factor))
            if not np.isfinite(rounded):
                raise ValueError(f"{name} {factor} is too large for the input's dtype, {src}")
            values[name] = rounded.real
            values |= {f"{name}_imag": rounded.imag} if src.kind == "c" else {}
        return values

    def _in_numpy(self, x: NDArray[Any], old: NDArray[Any], *values: NDArray[Any]) -> NDArray[Any]:
        def times(items: NDArray[Any], real: NDArray[Any], imag: Any = None) -> NDArray[Any]:
            product = np.empty(items.shape, items.dtype.type)
            if imag is None:
                product[...] = real * items
            else:  # numpy's own complex product is fused on some CPUs
                product.real = real * items.real - imag * items.imag
                product.imag = real * items.imag + imag * items.real
            return product

        if self.beta == 0:
            return times(x, *values)
        half = len(values) // 2
        return np.asarray(times(x, *values[:half]) + times(old, *values[half:]))


def _checked_axis(axis: Axis) -> int | str | None:
    if isinstance(axis, str):
        if not (len(letter := axis.strip()) == 1 and letter.isascii() and letter.isalpha()):
            raise ValueError(
                f"axis {quoted(axis)} is not one letter, such as 'C'; a number needs no quotes"
            )
        return letter.upper()
    if isinstance(axis, bool | np.bool_) or not isinstance(axis, SupportsIndex | None):
        raise TypeError(f"axis {quoted(axis)} is neither an integer nor a letter")
    return None if axis is None else axis.__index__()
