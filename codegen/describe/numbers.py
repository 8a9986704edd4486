"""The number types that conversions know. Nothing here needs ml_dtypes, which a build may lack."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


class SmallFloat(NamedTuple):
    """A format that C has no type for.

    `largest`, `overflow` and `nan` are bit patterns without the sign: those of the largest finite
    number, of what a larger one becomes, and of NaN.
    """

    bits: int
    mantissa: int
    bias: int
    largest: int
    overflow: int
    nan: int

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def outranges_half(self) -> bool:
        """Whether its bias is above float16's, which it can be only by 1."""
        return self.bias > 15

    @property
    def overflows_to_nan(self) -> bool:
        return self.overflow == self.nan

    @property
    def has_one_zero(self) -> bool:
        """Whether the bit pattern of -0 stands for NaN instead."""
        return self.overflow == self.sign


SMALL_FLOATS = {
    "float16": SmallFloat(16, 10, 15, 0x7BFF, 0x7C00, 0x7E00),
    "bfloat16": SmallFloat(16, 7, 127, 0x7F7F, 0x7F80, 0x7FC0),
    "float8_e4m3fn": SmallFloat(8, 3, 7, 0x7E, 0x7F, 0x7F),
    "float8_e4m3fnuz": SmallFloat(8, 3, 8, 0x7F, 0x80, 0x80),
    "float8_e5m2": SmallFloat(8, 2, 15, 0x7B, 0x7C, 0x7E),
    "float8_e5m2fnuz": SmallFloat(8, 2, 16, 0x7F, 0x80, 0x80),
    "float4_e2m1fn": SmallFloat(4, 1, 1, 0x7, 0x7, 0x8),  # as in ml_dtypes, NaN gives a zero
}

FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
REALS = ("bool", *INTEGERS, *FLOATS)
COMPLEX = ("complex64", "complex128")
FLOAT4 = "float4_e2m1fn"
PACKABLE = ("int4", "uint4", "int2", "uint2", FLOAT4)
NARROW = (*(name for name in SMALL_FLOATS if name.startswith("float8")), *PACKABLE)
"""ml_dtypes keeps each in the low bits of a byte."""
ANY_REAL = (*REALS, *NARROW)
QUANTISED = ("uint8", "int8", "uint16", "int16", *NARROW)


@lru_cache(maxsize=256)
def name_of(dtype: np.dtype[Any]) -> str:
    """Return `dtype.name`, which is slow because numpy works it out in Python each time."""
    return dtype.name


@dataclass(frozen=True)
class Number:
    """A numeric dtype."""

    name: str
    size: int
    is_swapped: bool = False
    is_packed: bool = False
    """Whether neighbours along the array's last axis share a byte, low bits first."""

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> Number:
        return cls(name_of(dtype), dtype.itemsize, not dtype.isnative and dtype.itemsize > 1)

    @classmethod
    def named(cls, name: str, is_packed: bool = False) -> Number:
        size = 1 if name in NARROW else 2 if name == "bfloat16" else np.dtype(name).itemsize
        return cls(name, size, is_packed=is_packed)

    @property
    def parts(self) -> int:
        return 2 if self.name in COMPLEX else 1

    @property
    def part(self) -> Number:
        """The type of a complex number's two parts. A real type is its own part."""
        size = self.size // 2
        return Number(f"float{8 * size}", size, self.is_swapped) if self.parts > 1 else self

    @property
    def is_integer(self) -> bool:
        return "int" in self.name

    @property
    def bits(self) -> int:
        return (2 if self.name.endswith("2") else 4) if self.name in PACKABLE else 8 * self.size

    @property
    def per_byte(self) -> int:
        return 8 // self.bits if self.is_packed else 1

    @property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest finite value."""
        if self.is_integer:
            half = 1 << self.bits - 1
            return (0, 2 * half - 1) if self.name[0] == "u" else (-half, half - 1)
        if form := SMALL_FLOATS.get(self.name):
            exponent, fraction = divmod(form.largest, 1 << form.mantissa)
            most = (1 + fraction / 2**form.mantissa) * 2.0 ** (exponent - form.bias)
        else:
            most = float(np.finfo(self.name).max)
        return -most, most

    def __str__(self) -> str:
        return "byte-swapped " * self.is_swapped + "packed " * self.is_packed + self.name


FLOAT32, FLOAT64, INT32 = Number("float32", 4), Number("float64", 8), Number("int32", 4)


def literal(value: Any) -> str:
    """Return the shortest digits that read back as `value`, in its own precision.

    `str(value)` would follow numpy's print options, some of which drop digits.

    >>> literal(np.float32(0.1)), literal(np.float32(1234567)), literal(np.float64(-0.0))
    ('0.1', '1234567.0', '-0.0')
    """
    return str(value) if value.dtype.kind == "i" else repr(float(np.format_float_scientific(value)))
