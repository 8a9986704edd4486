"""The one-call functions, which take any kind of array and decide whether a compile pays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from codegen.build import log
from codegen.call import lazy
from codegen.call.arrays import Array, check_output, checked_input, is_masked, plain_output
from codegen.call.foreign import as_numpy, handed_back, writable
from codegen.call.in_memory import SMALL_BYTES, relaid, transposed
from codegen.call.relayout import relayout_kernel
from codegen.call.repeats import repeated
from codegen.call.threads import checked_threads
from codegen.describe.arguments import Axes, perm_or_reversed
from codegen.describe.conversions import Conversion
from codegen.describe.converter import converter_for
from codegen.describe.layout import Layout
from codegen.describe.order import parse_orders
from codegen.describe.pattern import describe_pattern
from codegen.describe.relayout import logical_shape


def transpose(
    a: Any,
    /,
    axes: Axes | None = None,
    *,
    out: Any = None,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`a.transpose(axes).copy()`, bit for bit, as a new C-contiguous array or in `out`.

    `convert` changes each item on its way. A torch tensor gives a tensor, and a Dask array a lazy
    one. numpy does the work until a kernel would have paid for its compile.

    >>> import numpy as np
    >>> transpose(np.arange(24).reshape(2, 3, 4), (2, 0, 1))[0].tolist()
    [[0, 4, 8], [12, 16, 20]]
    """
    if threads is not None:
        checked_threads(threads)
    is_small = type(a) is np.ndarray and a.nbytes < SMALL_BYTES
    if is_small and out is None and convert is None and a.dtype.names is None:
        log.debug("%s %s: numpy, as it is small", a.dtype, a.shape)
        try:
            return a.transpose(axes).copy()
        except (TypeError, ValueError):
            pass  # the checks below quote the axes
    if type(a) is np.ndarray and convert is None and not is_small:
        result = repeated(a, perm_or_reversed(axes, a.ndim), out, threads)
        if result is not None:
            return result
    if lazy.is_lazy(a):
        return lazy.transposed(a, perm_or_reversed(axes, a.ndim), out, convert)
    src = as_numpy(a)
    perm = perm_or_reversed(axes, src.ndim)
    if convert is None and _holds_more_than_bytes(src):
        return _by_assignment(src.transpose(perm), out)
    src = checked_input(src)
    converter = converter_for(convert, src.dtype, src.ndim)
    converter.check_shape(src.shape)
    return handed_back(transposed(src, perm, writable(out), converter, threads), a, out)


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

    Block padding is written as zero, or as the zero point of a `Quantize`. The source's padding
    counts as data, unless `sizes` gives the true extent of its axis. With two `Layout`s this is a
    call of `relayout_kernel`.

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
    orders, sizes = parse_orders(source, destination), {} if sizes is None else sizes
    if threads is not None:
        checked_threads(threads)
    if lazy.is_lazy(a):
        return lazy.relaid(a, orders, sizes, out, convert)
    src = as_numpy(a)
    if orders.perm is not None and convert is None and _holds_more_than_bytes(src):
        logical_shape(src.shape, orders.axes, orders.source, sizes)
        return _by_assignment(src.transpose(orders.perm), out)
    return handed_back(relaid(src, orders, sizes, writable(out), convert, threads), a, out)


def rearrange(
    a: Any,
    pattern: str,
    /,
    *,
    sizes: Mapping[str, int] | None = None,
    out: Any = None,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> Any:
    """`einops.rearrange(a, pattern, **sizes)` in one pass, as a new C-contiguous array or in `out`.

    A conversion's `axis` is one of `a`'s own, before the pattern splits it.
    """
    if threads is not None:
        checked_threads(threads)
    if lazy.is_lazy(a):
        raise TypeError("a is a Dask array; reshape it, and give that to transpose")
    src = as_numpy(a)
    steps = describe_pattern(src.shape, pattern, {} if sizes is None else sizes)
    if convert is None and _holds_more_than_bytes(src):
        return _by_assignment(
            src.reshape(steps.split).transpose(steps.perm).reshape(steps.shape), out
        )
    src = checked_input(src)
    converter = converter_for(convert, src.dtype, src.ndim, steps.letters)
    converter.check_shape(src.shape)
    converter.check_output(out)
    dst = plain_output(writable(out), steps.shape, converter.result)
    # Splitting an axis never needs a copy, whatever its stride.
    views = src.reshape(steps.split), np.asarray(dst).reshape(steps.permuted)
    transposed(views[0], steps.perm, views[1], converter.split(src.shape, steps.split), threads)
    return handed_back(dst, a, out)


def _holds_more_than_bytes(array: Array) -> bool:
    return array.dtype.hasobject or is_masked(array)


def _by_assignment(permuted: Array, out: Array | None) -> Array:
    if out is None:
        return permuted.copy()
    check_output(out, permuted.shape, permuted.dtype)
    if is_masked(permuted) and not is_masked(out):
        raise TypeError("a is a masked array but out is not, so the mask would be dropped")
    out[...] = permuted.copy() if np.may_share_memory(permuted, out) else permuted
    return out
