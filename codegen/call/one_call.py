"""The one-call interface, which picks between numpy and a kernel."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from codegen.call.arrays import Array, check_output, copy_bytes, is_masked, plain_output
from codegen.call.kernel import transpose_kernel
from codegen.call.threads import checked_threads
from codegen.describe import Axes, perm_or_reversed, short_axes_only
from codegen.targets import KIB

SMALL_BYTES = 128 * KIB
"""Below this numpy finishes in about the time that it takes to find and check a kernel."""


def transpose(
    a: ArrayLike,
    /,
    axes: Axes | None = None,
    *,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """`a.transpose(axes).copy()`, bit for bit, as a new C-contiguous array or in `out`.

    Large arrays go through a kernel that all shapes with the same short axes share. Small arrays,
    masked arrays and dtypes that hold references go through numpy.

    >>> transpose(np.arange(24).reshape(2, 3, 4), (2, 0, 1))[0].tolist()
    [[0, 4, 8], [12, 16, 20]]
    """
    src = np.asanyarray(a) if is_masked(a) else np.asarray(a)
    perm = perm_or_reversed(axes, src.ndim)
    if threads is not None:
        checked_threads(threads)
    if is_masked(src) or src.dtype.hasobject:
        return _by_assignment(src.transpose(perm), out)
    if src.nbytes >= SMALL_BYTES:
        kernel = transpose_kernel(perm, src.dtype, short_axes_only(src.shape))
        return kernel(src, out, threads=threads)
    permuted = src.transpose(perm)
    dst = (
        np.ndarray(permuted.shape, src.dtype)
        if out is None
        else plain_output(out, permuted.shape, src.dtype)
    )
    copy_bytes(permuted, dst)
    return dst


def _by_assignment(permuted: Array, out: Array | None) -> Array:
    if out is None:
        return permuted.copy()
    check_output(out, permuted.shape, permuted.dtype)
    if is_masked(permuted) and not is_masked(out):
        raise TypeError("a is a masked array but out is not, so the mask would be dropped")
    out[...] = permuted.copy() if np.may_share_memory(permuted, out) else permuted
    return out
