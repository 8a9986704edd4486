"""A conversion as the later stages see it: without its values, and without knowing which it is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Number:
    """A numeric dtype."""

    name: str
    size: int
    is_swapped: bool = False

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> Number:
        return cls(dtype.name, dtype.itemsize, not dtype.isnative)

    @property
    def parts(self) -> int:
        return 2 if self.name.startswith("complex") else 1

    @property
    def part(self) -> Number:
        """The real numbers that it is made of."""
        size = self.size // self.parts
        return Number(f"float{8 * size}", size, self.is_swapped) if self.parts > 1 else self

    def __str__(self) -> str:
        return f"byte-swapped {self.name}" if self.is_swapped else self.name


FLOAT32, FLOAT64 = Number("float32", 4), Number("float64", 8)


@dataclass(frozen=True)
class Formula:
    """Cast an item to `work`, apply a macro of templates/formulas.c.j2, and cast to `dst`."""

    src: Number
    dst: Number
    macro: str | None = None
    """Without one, `src` is cast straight to `dst`."""
    work: Number = FLOAT32
    values: tuple[str, ...] = ()
    """The macro's run-time arguments. Each is a table of `work`."""
    options: tuple[tuple[str, int | str], ...] = ()
    """The macro's own arguments."""
    gives_bits: bool = False
    """Whether the low bits of the macro's result are the integer, which then needs no cast."""
    converts_padding: bool = False
    """Whether block padding holds a converted zero, and not zero bytes."""
    reads_dst: bool = False
    """Whether it updates the destination. It then keeps the dtype and has no per-axis values."""

    def __str__(self) -> str:
        options = "".join(f", {name} {value}" for name, value in self.options)
        return f"{self.macro or 'cast'} {self.src} to {self.dst}{options}"
