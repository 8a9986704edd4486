"""`benchmark` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.call.threads import checked_threads, thread_count
from codegen.describe.arguments import Axes, Shape
from codegen.pickling import as_call


@dataclass(frozen=True)
class Benchmark:
    """The timings of one case.

    Attributes:
        seconds: the median time of a call, for `"stock"`, which is the plain call,
            `"specialised"`, `"runtime_extents"`, `"generic"`, `"numpy"` and `"copy"`, the fastest
            straight copy of the same bytes.
        threads: how many were used. Under 4 MiB, numpy and the generic kernel keep to one.
    """

    perm: tuple[int, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int
    threads: int
    seconds: Mapping[str, float]

    def __reduce__(self) -> tuple[Any, ...]:
        return as_call(type(self), **vars(self))

    def gigabytes_per_second(self, contender: str = "specialised") -> float:
        """The array's size over the time; each byte is counted once."""
        return self.nbytes / self.seconds[contender] / 1e9

    def share_of_copy(self, contender: str = "specialised") -> float:
        """1.0 is as fast as the fastest straight copy."""
        return self.seconds["copy"] / self.seconds[contender]


def benchmark(perm: Axes, dtype: DTypeLike, shape: Shape, *, threads: int = 1) -> Benchmark:
    """Time a transpose in each kind of kernel, and in numpy."""
    # These imports are here to keep `import codegen` quick.
    from codegen.bench import cases, copies, harness
    from codegen.bench.peers.set_ups import TRANSPOSES

    case = cases.make_case(perm, dtype, shape)
    threads = thread_count(checked_threads(threads), case.nbytes)
    seconds: Any = harness.race(copies.copy_job(case, TRANSPOSES, harness.Options(threads))).seconds
    return Benchmark(case.perm, case.dtype, case.shape, case.nbytes, threads, seconds)
