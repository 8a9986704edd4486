"""The one-call interface, which picks between numpy and a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from codegen.build.host import choose_target
from codegen.call.arrays import (
    Array,
    apart_from,
    check_output,
    checked_input,
    copy_bytes,
    is_masked,
    plain_output,
)
from codegen.call.in_numpy import relayout_in_numpy, transpose_in_numpy
from codegen.describe.conversions import Conversion
from codegen.describe.converter import converter_for
from codegen.call.program import program_for
from codegen.call.relayout import relayout_kernel
from codegen.call.threads import checked_threads, thread_count
from codegen.call.transpose import transpose_kernel
from codegen.describe.addressing import Addressing
from codegen.describe.arguments import Axes, dtype_label, perm_or_reversed
from codegen.describe.layout import Layout
from codegen.describe.order import parse_order, spelled
from codegen.describe.relayout import converting, logical_shape
from codegen.describe.transpose import short_axes_only
from codegen.targets import KIB

SMALL_BYTES = 128 * KIB
"""Below this numpy finishes in about the time that it takes to find and check a kernel."""


def transpose(
    a: ArrayLike,
    /,
    axes: Axes | None = None,
    *,
    out: Array | None = None,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Array:
    """`a.transpose(axes).copy()`, bit for bit, as a new C-contiguous array or in `out`.

    Large arrays go through a kernel that all shapes with the same short axes share. Small arrays,
    masked arrays and dtypes that hold references go through numpy.

    >>> import numpy as np
    >>> transpose(np.arange(24).reshape(2, 3, 4), (2, 0, 1))[0].tolist()
    [[0, 4, 8], [12, 16, 20]]
    """
    src = np.asanyarray(a) if is_masked(a) else np.asarray(a)
    perm = perm_or_reversed(axes, src.ndim)
    if threads is not None:
        checked_threads(threads)
    if convert is not None:
        checked_input(src)
    if is_masked(src) or src.dtype.hasobject:
        return _by_assignment(src.transpose(perm), out)
    if src.nbytes >= SMALL_BYTES:
        kernel = transpose_kernel(perm, src.dtype, short_axes_only(src.shape), convert=convert)
        return cast(Array, kernel(src, out, threads=threads))
    converter = converter_for(convert, src.dtype, src.ndim)
    converter.check_shape(src.shape)
    converter.check_output(out)
    dst = plain_output(out, src.transpose(perm).shape, converter.result)
    transpose_in_numpy(src, perm, np.asarray(dst), converter)
    return dst


def relayout(
    a: Any,
    source: str | Layout,
    destination: str | Layout,
    /,
    *,
    sizes: Mapping[str, int] | None = None,
    out: Any = None,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`a`, which is stored in the order `source`, as an array stored in the order `destination`.

    Block padding is written as zero. The source's padding counts as data, unless `sizes` gives the
    true extent of its axis. With two `Layout`s this is a call of `relayout_kernel`.

    >>> import numpy as np
    >>> blocked = relayout(np.ones((1, 3, 8, 8)), "NCHW", "NCHW16c")
    >>> blocked.shape, relayout(blocked, "NCHW16c", "NHWC", sizes={"C": 3}).shape
    ((1, 1, 8, 8, 16), (1, 8, 8, 3))
    """
    if isinstance(source, Layout) or isinstance(destination, Layout):
        if not (isinstance(source, Layout) and isinstance(destination, Layout) and sizes is None):
            raise TypeError(
                f"source {source!r} and destination {destination!r} must be two orders, "
                "or two Layouts with no sizes"
            )
        return relayout_kernel(source, destination, convert=convert)(a, out, threads=threads)
    axes, src_order = parse_order(source, what="source")
    _, dst_order = parse_order(destination, axes, what="destination")
    a = np.asanyarray(a)
    shape = logical_shape(a.shape, axes, src_order, {} if sizes is None else sizes)
    if len(src_order) == len(dst_order) == len(axes) and convert is None:
        return transpose(a, [part.axis for part in dst_order], out=out, threads=threads)

    src = checked_input(a)
    converter = converter_for(convert, src.dtype, len(axes), axes)
    converter.check_shape(shape)
    converter.check_output(out)
    dense = Addressing.of(converter.result.itemsize, shape, dst_order)
    count = thread_count(threads, dense.nbytes)
    dst = plain_output(out, dense.storage_shape, converter.result)
    src = apart_from(src, dst)
    reads = Addressing.of(src.itemsize, shape, src_order, src.strides)
    writes = Addressing.of(dst.itemsize, shape, dst_order, dst.strides)
    text = f"{dtype_label(src.dtype)} {spelled(axes, src_order)} -> {spelled(axes, dst_order)}"
    request, converter = converting(reads, writes, text, converter)
    if max(src.nbytes, dst.nbytes) < SMALL_BYTES:
        relayout_in_numpy(src, reads, np.asarray(dst), writes, converter)
    else:
        program = program_for(request, choose_target(None))
        program.prepare(src, dst, (), converter.tables, count)()
    return dst


def _by_assignment(permuted: Array, out: Array | None) -> Array:
    if out is None:
        return permuted.copy()
    check_output(out, permuted.shape, permuted.dtype)
    if is_masked(permuted) and not is_masked(out):
        raise TypeError("a is a masked array but out is not, so the mask would be dropped")
    out[...] = permuted.copy() if np.may_share_memory(permuted, out) else permuted
    return out
