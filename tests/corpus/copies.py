"""Transposes and relayouts as cases, with numpy's results."""

import re
from dataclasses import replace
from functools import cache
from math import prod

import numpy as np

import codegen as cg
from codegen.describe.copy import short_axes_only, with_strides
from codegen.describe.requests import describe_relayout, describe_transpose
from codegen.describe.sizes import Sizes
from tests.corpus.case import Buffer, Call, Case, aligned, poisoned
from tests.support.arrays import random_array, spread
from tests.support.conversions import expected, hard_array, hard_values, transposed
from tests.support.layouts import stored
from tests.support.plans import shrunken, source_of


def transpose(
    name, perm, dtype, *shapes, convert=None, strides=None, is_large=False, has_literals=False
):
    """Extents that differ between `shapes` are left to run time.

    `strides` gives, for a shape, those of the source and the destination, in items.
    """
    dtype = np.dtype(dtype)
    fixed = [extents[0] if len(set(extents)) == 1 else None for extents in zip(*shapes)]
    contiguous, converter = describe_transpose(perm, dtype, fixed, convert)
    literals, tables = (converter, ()) if has_literals else (None, converter.tables)
    requests, calls = set(), []
    for shape in shapes:
        x, before, after = _items(shape, dtype, convert)
        before, after = before.transpose(perm), after.transpose(perm)
        src_steps, dst_steps = strides(*shape) if strides else (None, None)
        (a, src), (out, dst) = _spread(x, src_steps), _spread(before, dst_steps)
        if 0 in (src_steps or ()):  # A broadcast source holds only some of the items.
            after = a.transpose(perm)
        request, sizes = contiguous, Sizes(shape)
        if strides:
            request, sizes = with_strides(contiguous, shape, a.strides, out.strides)
        requests.add(request)
        wanted = _spread(after, dst_steps)[1].contents
        call = _call(name, request, src, dst, sizes, tables, wanted)
        arguments = (a, out, converter, request.orders, shape) if x.size else ()
        calls.append(replace(call, arguments=arguments))
    (request,) = requests
    return Case(name, source_for(name, request, is_large, literals), tuple(calls))


def cast(src, dst):
    """Every hard value, and a few more so that they end inside a vector."""
    name = f"from_{_spelled(src)}_to_{_spelled(dst)}"
    return transpose(
        name, (0,), src, (len(hard_values(src)) // 64 * 64 + 67,), convert=cg.Cast(dst)
    )


def in_blocks(name, perm, dtype, convert, *shapes, is_large=False):
    """With block scales, packed items or both. The shapes are the input's, in its own bytes."""
    fixed = [extents[0] if len(set(extents)) == 1 else None for extents in zip(*shapes)]
    request, converter = describe_transpose(perm, dtype, fixed, convert)
    calls = []
    for shape in shapes:
        x = hard_array(shape, dtype)
        wanted = np.ascontiguousarray(transposed(x, perm, convert))
        out = poisoned(wanted)
        call = _call(name, request, Buffer(x), Buffer(out), Sizes(shape), converter.tables, wanted)
        items = converter.unpacked(shape)
        calls.append(replace(call, arguments=(x, out, converter, request.orders, items)))
    return Case(name, source_for(name, request, is_large), tuple(calls))


def relayout(
    name, shape, dtype, source, destination, convert=None, is_run_time=False, is_large=False
):
    """Between two orders of the axes NCHW."""
    x, before, after = _items(shape, np.dtype(dtype), convert)
    request, converter = describe_relayout(
        cg.Layout(shape, x.dtype, axes="NCHW", order=source),
        cg.Layout(shape, after.dtype, axes="NCHW", order=destination),
        convert,
    )
    if is_run_time:
        request = replace(request, fixed_shape=short_axes_only(shape, request.orders.blocked))
    assert request.is_fixed != is_run_time, f"{name} has no axis to leave to run time"
    padding = _padding(after, convert)
    src = _blocked(x, source, padding=x)
    dst = _blocked(before, destination, poisoned(padding))
    wanted = _blocked(after, destination, padding)
    call = _call(name, request, Buffer(src), Buffer(dst), Sizes(shape), converter.tables, wanted)
    call = replace(call, arguments=(src, dst, converter, request.orders, shape))
    return Case(name, source_for(name, request, is_large), (call,))


def _items(shape, dtype, convert):
    """The source, and the destination before and after the copy, all with the source's axes."""
    if convert is None:
        x = random_array(shape, dtype)
        return x, poisoned(x), x
    random = np.random.default_rng(prod(shape))
    pool = hard_values(dtype)
    x, old = (pool[np.resize(random.permutation(len(pool)), shape)] for _ in range(2))
    after = expected(convert, x, old)
    return x, old if getattr(convert, "beta", 0) else poisoned(after), after


def _spread(items, steps):
    """`items` at these strides, and a buffer of just their span, with random bytes in the gaps."""
    if steps is None:
        return items.copy(), Buffer(items)
    view, memory = spread(items.shape, items.dtype, steps)
    view[...] = items
    return view, Buffer(memory, view.ctypes.data - memory.ctypes.data)


def _padding(items, convert):
    """For each of `items`, what the padding next to it must hold."""
    zero_point = np.array(convert.zero_point if isinstance(convert, cg.Quantize) else 0)
    if zero_point.ndim:
        zero_point = zero_point.reshape([-1] + [1] * (3 - convert.axis))
    return np.full(items.shape, zero_point, items.dtype)


def _blocked(items, order, padding):
    """`items` in storage order. Their blocks are filled from the edges of `padding`."""
    blocks = (prod(map(int, re.findall(rf"(\d+){letter}", order))) for letter in "nchw")
    whole = np.pad(padding, [(0, -n % block) for n, block in zip(items.shape, blocks)], "edge")
    whole[tuple(map(slice, items.shape))] = items
    return stored(whole, "NCHW", order).astype(items.dtype, order="C")


def _call(name, request, src, dst, sizes, tables, wanted):
    others = *(np.int64(getattr(sizes, array)) for array in request.size_arrays), *tables
    buffers = (dst, src, *map(aligned, others))
    arguments = ", ".join(f"buffers[{n}]" for n in (1, 0, *range(2, len(buffers))))
    statement = f"parts == 1 ? {name}({arguments}) : {name}_part({arguments}, part, parts);"
    return Call(
        f"{name}{list(sizes.shape)}", statement, buffers, wanted, request.formula is not None
    )


def source_for(name, request, is_large, literals=None):
    @cache
    def source(target, optimize="speed"):
        return source_of(
            request, shrunken(target) if is_large else target, name, literals, optimize
        )

    return source


def _spelled(dtype):
    return np.dtype(dtype).name + ("" if np.dtype(dtype).isnative else "_swapped")
