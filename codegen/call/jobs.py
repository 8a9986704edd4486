"""Prepared calls for the functions that read or write several arrays, or several views of one.

Such a function first works out a *job*: which new results it needs, and how to fill them. That
takes many times longer than one `copy`, but it depends only on the arrays' layouts. So it is done
once, and a repeat only allocates the results and fills them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from codegen.cached import remember
from codegen.call.memory import allocating
from codegen.call.route import MAX_CALLS
from codegen.describe.arguments import Array

Fill: TypeAlias = Callable[[Sequence[Array], int | None], object]
"""Moves the bytes. It takes the inputs followed by the results, and the user's `threads`. It holds
none of those arrays, so it serves any others with the same layouts."""

Job: TypeAlias = tuple[Sequence[Array], Fill | None]
"""The results, which are not filled yet, and how to fill them."""

LEFT_TO_NUMPY: Job = (), None
"""The job for a call that numpy does faster, or should refuse. `run_job` then returns `[None]`."""

MOST_INPUTS = 64
"""A job with more inputs is not kept, so that the cache's keys stay small."""

_jobs: dict[object, tuple[list[Callable[[], Array]], Fill | None]] = {}


def run_job(
    plan: Callable[..., Job],
    inputs: Sequence[Array],
    out: Any,
    threads: int | None,
    *options: object,
    may_keep: bool = True,
) -> Sequence[Any]:
    """Run the job `plan(inputs, out, *options)`, and return its results.

    The inputs share no memory with `out`. Pass `may_keep=False` for a job with a conversion,
    because caching it would keep the user's tables of values alive.
    """
    key = None
    if may_keep and len(inputs) <= MOST_INPUTS:
        # A result may inherit an input's dtype. Equal dtypes can differ, in metadata for instance.
        read = [(one.shape, one.strides, one.dtype, id(one.dtype)) for one in inputs]
        written = out is None or (out.shape, out.strides, out.dtype, out.flags.writeable)
        key = plan, options, written, *read
    if known := _jobs.get(key):
        allocators, fill = known
        results: Sequence[Array] = [new() for new in allocators] if out is None else [out]
    else:
        results, fill = plan(inputs, out, *options)
        if key and not (out is None and any(_has_own_fields(one, inputs) for one in results)):
            remember(_jobs, key, (list(map(_allocator_like, results)), fill), MAX_CALLS)
    if fill is None:
        return [None]
    fill([*inputs, *results], threads)
    return results


def _has_own_fields(result: Array, inputs: Sequence[Array]) -> bool:
    """Whether the result has a structured dtype that none of the inputs has.

    A user may rename its fields in place, so later results must not share that dtype.
    """
    return bool(result.dtype.names) and all(result.dtype is not one.dtype for one in inputs)


def _allocator_like(result: Array) -> Callable[[], Array]:
    new = allocating(np.ndarray, result.nbytes)
    return partial(new, result.shape, result.dtype, None, 0, result.strides)
