"""A conversion as the later stages see it: two number types and some arithmetic, but no values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codegen.cached import cached_property
from codegen.describe.arithmetic import INPUTS, Stage, Term
from codegen.describe.numbers import FLOAT32, FLOAT64, Number, literal


@dataclass(frozen=True)
class Formula:
    """Cast an item to `work`, apply each stage, and cast to `dst`. No stages mean a direct cast."""

    src: Number
    dst: Number
    stages: tuple[Stage, ...] = ()
    work: Number = FLOAT32
    constants: tuple[tuple[str, str], ...] = ()
    """Each one's name and digits. Unlike floats, the texts of 0 and -0 are not equal."""
    varying: tuple[str, ...] = ()
    """The values that follow the input's axes. The tables of the others have one entry."""
    converts_padding: bool = False
    """Whether block padding holds a converted zero, and not zero bytes."""

    @classmethod
    def between(cls, src: Number, dst: Number) -> Formula:
        """Return a cast, whose stages will work in float64 if either side is float64."""
        is_double = FLOAT64.name in (src.part.name, dst.part.name)
        return cls(src, dst, work=FLOAT64 if is_double else FLOAT32)

    def then(self, stage: Stage, *constants: Any) -> Formula:
        """Append a stage. Any constant of it that is not given becomes a value."""
        texts = map(literal, np.array(constants, self.work.name))
        named = self.constants + tuple(zip(stage.constants, texts))
        return replace(self, stages=(*self.stages, stage), constants=named)

    def applied(self, known: dict[str, Any]) -> Any:
        """Apply the stages. `known` has an array or a `Term` for each input, value and constant."""
        for stage in self.stages:
            known = known | {"x": stage(known)}
        return known["x"]

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for stage in self.stages for name in stage.parameters))

    @cached_property
    def values(self) -> tuple[str, ...]:
        """The names of its run-time arguments. Each is a table of type `work`."""
        known = (*INPUTS, *dict(self.constants))
        return tuple(name for name in self.parameters if name not in known)

    @cached_property
    def expression(self) -> Term:
        term: Term = self.applied({name: Term(name) for name in ("x", *self.parameters)})
        return term

    @cached_property
    def gives_bits(self) -> bool:
        """Whether its result is an integer in a float's low bits, which then needs no cast."""
        return any(name.startswith("low_bits") for name in self.expression.operations())

    @property
    def reads_dst(self) -> bool:
        """Whether it updates the destination. It then keeps the dtype, and no value varies."""
        return "y" in self.parameters

    @cached_property
    def may_overflow(self) -> bool:
        """Whether a plain cast could take a finite number past the destination's range."""
        has_bool = "bool" in (self.src.name, self.dst.name)
        return not has_bool and self.src.part.limits[1] > self.dst.part.limits[1]

    @cached_property
    def per_byte(self) -> tuple[int, int]:
        return self.src.per_byte, self.dst.per_byte

    @property
    def is_packed(self) -> bool:
        return self.src.is_packed or self.dst.is_packed

    @cached_property
    def _hash(self) -> int:
        return hash((self.src, self.dst, self.stages, self.constants, self.varying))

    def __hash__(self) -> int:
        return self._hash  # It is cached, because every call with a conversion needs it.

    def __str__(self) -> str:
        constants = "".join(f", {name} {value}" for name, value in self.constants)
        stages = ", ".join(stage.name for stage in self.stages) or "cast"
        return f"{stages} {self.src} to {self.dst}{constants}"
