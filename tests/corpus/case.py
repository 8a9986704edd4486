"""What the corpus is made of: kernels, and calls whose results are known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from codegen.targets import Target


@dataclass(frozen=True)
class Buffer:
    contents: np.ndarray
    origin: int = 0
    """The byte that the kernel is pointed at. It is not the first if a stride is negative."""
    alignment: int = 1


@dataclass(frozen=True, eq=False)
class Call:
    label: str
    statement: str
    """C, in terms of `buffers`, `part` and `parts`."""
    buffers: tuple[Buffer, ...]
    """The output as it is before the call, then the inputs."""
    wanted: np.ndarray
    is_converted: bool = False
    """If so, any NaN will do for another."""
    arguments: tuple = ()
    """For a copy, what `move_with` would take."""


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    source: Callable[[Target], str]
    calls: tuple[Call, ...]
    declarations: Callable[[Target], str] | None = None
    """Without them, those of the functions that the source exports."""


def aligned(array):
    """A buffer that C takes as a typed pointer."""
    return Buffer(array, alignment=array.itemsize)


def poisoned(wanted):
    """An array that differs from `wanted` in every bit."""
    return np.ndarray(wanted.shape, wanted.dtype, ~np.frombuffer(wanted.tobytes(), "u1"))
