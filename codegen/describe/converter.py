"""A conversion applied to one input: its formula, and the values that go with the input's axes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codegen.describe.conversions import Conversion
from codegen.describe.formula import Formula
from codegen.quoting import quoted


class Converter(NamedTuple):
    """With no formula, items move as they are."""

    result: np.dtype[Any]
    conversion: Conversion | None = None
    formula: Formula | None = None
    tables: tuple[NDArray[Any], ...] = ()
    steps: tuple[int, ...] = ()
    """How far one step of each axis moves in the tables. Empty if they hold one value each."""

    @property
    def axis(self) -> int | None:
        return self.steps.index(1) if self.steps else None

    def check_shape(self, shape: Sequence[int | None]) -> None:
        if self.axis is not None and shape[self.axis] not in (None, len(self.tables[0])):
            raise ValueError(
                f"{type(self.conversion).__name__} has {len(self.tables[0])} values for axis "
                f"{getattr(self.conversion, 'axis', None)!r}, whose extent is {shape[self.axis]} "
                f"in shape {tuple(shape)}"
            )

    def check_output(self, out: object) -> None:
        if out is None and self.formula and self.formula.reads_dst:
            raise ValueError(f"{quoted(self.conversion)} adds to what out holds, so it needs out")

    def split(self, shape: Sequence[int], into: Sequence[int]) -> Converter:
        """For the input once a reshape has split its axes."""
        if self.axis is None or 0 in shape:
            return self._replace(steps=())
        item, length = prod(shape[self.axis + 1 :]), shape[self.axis]
        strides = [prod(into[axis + 1 :]) for axis in range(len(into))]
        steps = tuple(stride // item * (item <= stride < item * length) for stride in strides)
        return self._replace(steps=steps if any(steps) else ())

    def from_step(self, start: int) -> Converter:
        """For the input's part that begins at this step of its first axis."""
        if not (self.steps and self.steps[0]):
            return self
        return self._replace(tables=tuple(t[start * self.steps[0] :] for t in self.tables))

    def values_for(self, shape: Sequence[int]) -> list[NDArray[Any]]:
        """The tables, shaped to broadcast against an input."""
        extents = [n if step else 1 for n, step in zip(shape, self.steps or [0] * len(shape))]
        return [table[: prod(extents)].reshape(extents) for table in self.tables]


def converter_for(
    convert: Conversion | None, dtype: np.dtype[Any], rank: int, names: str | None = None
) -> Converter:
    """`names` has a letter for each axis of the input, where they are known."""
    if convert is None:
        return Converter(dtype)
    if not isinstance(convert, Conversion):
        kinds = ", ".join(kind.__name__ for kind in Conversion.__subclasses__())
        raise TypeError(f"convert {quoted(convert)} is not a conversion; make one of {kinds}")
    # Kept with the conversion itself: equal ones may differ in the sign of a zero.
    known: dict[object, Converter] = vars(convert).setdefault("_converters", {})
    if (converter := known.get((dtype, rank, names))) is None:
        converter = known[dtype, rank, names] = _converter(convert, dtype, rank, names)
    return converter


def _converter(
    convert: Conversion, dtype: np.dtype[Any], rank: int, names: str | None
) -> Converter:
    if (formula := convert._formula(dtype)) is None:
        return Converter(dtype, convert)
    axis = _position(getattr(convert, "axis", None), rank, names)
    values = convert._values(dtype).values()
    with np.errstate(all="ignore"):
        columns = np.broadcast_arrays(*(np.array(v, formula.work.name, ndmin=1) for v in values))
    is_per_axis = axis is not None and any(isinstance(v, tuple) for v in values)
    steps = tuple(int(other == axis) for other in range(rank)) if is_per_axis else ()
    return Converter(convert._result(dtype), convert, formula, tuple(map(np.array, columns)), steps)


def _position(axis: int | str | None, rank: int, names: str | None) -> int | None:
    if isinstance(axis, str):
        if not names or not names.strip("?"):
            raise ValueError(
                f"axis {quoted(axis)} is a letter, but these axes have none; give its number"
            )
        if axis not in names:
            lettered = ", ".join(filter(str.isalpha, names))
            raise ValueError(
                f"axis {quoted(axis)} is none of the input's axes with a letter: {lettered}"
            )
        return names.index(axis)
    if axis is not None and not -rank <= axis < rank:
        raise np.exceptions.AxisError(
            f"axis {quoted(axis)} is out of range for an input of {rank} axes"
        )
    return None if axis is None else axis % rank
