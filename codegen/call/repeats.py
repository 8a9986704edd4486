"""A short way for a transpose that has been checked before, and has a kernel for its very shape.

A copy of a megabyte pushes Python's own code out of the cache, so that the usual checks add half to
its time.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from codegen.build import log
from codegen.build.host import target_setting
from codegen.call.arrays import Array, aligned_empty
from codegen.call.library import ffi
from codegen.call.program import NAME, Program
from codegen.call.routes import MAX_ROUTES
from codegen.call.threads import thread_count


class Repeat(NamedTuple):
    program: Program
    function: Callable[..., None]
    buffer_of: Callable[[Array], object]
    dst_shape: tuple[int, ...]


_repeats: dict[Hashable, Repeat] = {}


def remember(src: Array, perm: tuple[int, ...], program: Program) -> None:
    """`program` is built, and is a plain transpose between C-contiguous arrays of fixed shape."""
    if len(_repeats) >= MAX_ROUTES:
        _repeats.clear()
    function, shape = getattr(program.library, NAME), src.transpose(perm).shape
    _repeats[_key(src, perm)] = Repeat(program, function, ffi().from_buffer, shape)


def repeated(src: Array, perm: tuple[int, ...], out: object, threads: int | None) -> Array | None:
    """The result, or `None` if the call must go the usual way."""
    if (repeat := _repeats.get(_key(src, perm))) is None:
        return None
    program, function, buffer_of, shape = repeat
    if out is None:
        out = aligned_empty(shape, src.dtype)
    elif not (
        type(out) is np.ndarray
        and (out.shape, out.dtype) == (shape, src.dtype)
        and out.flags.carray
        and not np.may_share_memory(src, out)
    ):
        return None
    log.debug("%s %s: the kernel for %s", src.dtype, src.shape, program.request)
    if (count := 1 if threads == 1 else thread_count(threads, src.nbytes)) == 1:
        function(buffer_of(src), buffer_of(out))
    else:
        program.prepare(src, out, (), (), count)()
    return out


def _key(src: Array, perm: tuple[int, ...]) -> Hashable:
    return src.shape, src.strides, src.dtype, perm, target_setting()
