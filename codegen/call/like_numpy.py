"""numpy's calls that copy one array. What the engine does not take, mistakes too, goes to numpy.

numpy's functions are imported by name, so that a program may put these in their place.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ascontiguousarray as numpy_ascontiguousarray
from numpy import asfortranarray as numpy_asfortranarray
from numpy import copyto as numpy_copyto
from numpy import ndarray

from codegen.call import lazy
from codegen.call.in_place import ordered_in_place
from codegen.call.memory import new_result
from codegen.call.operands import (
    as_lazy,
    check_output,
    check_packed_axis,
    checked_input,
    handed_back,
    has_own_rules,
    is_lazy,
    is_writable,
    may_overlap,
    operand,
    stored_numbers,
)
from codegen.call.route import apart_from, copy
from codegen.call.tensors import (
    cast_as_torch_does,
    is_tensor,
    mark_written,
    untraced,
)
from codegen.call.threads import checked_threads
from codegen.describe.arguments import Array, is_dtype_class, plain_dtype
from codegen.describe.conversion import Conversion
from codegen.describe.converter import Converter, Follow, converter_for, numpys_cast


@untraced
def ascontiguousarray(
    a: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    threads: int | None = None,
    in_place: bool = False,
) -> Any:
    """`np.ascontiguousarray(a, dtype)`. With `in_place`, the result takes over `a`'s memory.

    >>> import numpy as np
    >>> ascontiguousarray(np.arange(6).reshape(2, 3).T).strides == (16, 8)
    True
    """
    return _in_order("C", a, dtype, like, threads, in_place)


@untraced
def asfortranarray(
    a: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    threads: int | None = None,
    in_place: bool = False,
) -> Any:
    """`np.asfortranarray(a, dtype)`. With `in_place`, the result takes over `a`'s memory."""
    return _in_order("F", a, dtype, like, threads, in_place)


def _in_order(
    order: Any, a: Any, dtype: Any, like: Any, threads: int | None, in_place: bool
) -> Any:
    in_numpy = numpy_ascontiguousarray if order == "C" else numpy_asfortranarray
    if threads is not None:
        checked_threads(threads)
    if like is not None and type(like) is not ndarray:
        return in_numpy(a, dtype, like=like)
    if dtype is not None:
        dtype = as_dtype(dtype)
    if in_place:
        return ordered_in_place(a, order, dtype, threads)
    if type(src := a) is ndarray:
        if dtype is None and order == "C" and a.dtype.isbuiltin == 1 and not a.flags.c_contiguous:
            return copy(None, a, None, threads)
    elif is_tensor(a):
        a = a if dtype is None else cast_as_torch_does(a, plain_dtype(dtype))
        src = operand(a)
    else:
        if (chunked := as_lazy(a)) is not None:
            front = ascontiguousarray if order == "C" else asfortranarray
            return lazy.by_chunk(chunked, front, dtype)
        if hasattr(a, "__dlpack__") and not hasattr(a, "__array__"):
            src = operand(a)
        elif isinstance(a, ndarray):
            src = np.asarray(a)
        else:  # Its `__array__` may have its own way to cast.
            src, dtype = np.asarray(a, dtype), None
    wanted = src.dtype if dtype is None else dtype
    if src.flags[order] and wanted == src.dtype:
        result = in_numpy(src, dtype)
        if is_tensor(a):  # Only torch's own views follow a storage that is resized.
            return (a if result is src else a.view(result.shape)).resolve_conj().resolve_neg()
        return result
    if src.dtype.names:
        check_packed_axis(src, range(src.ndim)[:: 1 if order == "C" else -1])
    if src.ndim and (cast := allowed_cast(src.dtype, wanted)):
        dst = None if order == "C" else new_result(src.shape, wanted, order)
        result = copy(dst, src, cast, threads)
    else:
        result = in_numpy(src, dtype)
    return result if a is src else handed_back(result, a, None)


@untraced
def copyto(
    dst: Any,
    src: Any,
    casting: Any = "same_kind",
    where: Any = True,
    *,
    convert: Conversion | None = None,
    threads: int | None = None,
) -> None:
    """`np.copyto(dst, src, casting, where)`. `convert` gives `dst`'s dtype; its axis is `src`'s."""
    if threads is not None:
        checked_threads(threads)
    written, read = dst, src
    if not type(dst) is type(src) is ndarray:
        written = operand(dst, "dst", is_written=True)
        if convert is None and is_tensor(dst):
            read = cast_as_torch_does(src, written.dtype, casting)
        read = src if isinstance(src, bytes) else operand(read, "src")
        if is_lazy(written) or is_lazy(read):
            raise TypeError("copyto takes no Dask array; use its store method, or compute it")
        for side in read, written:
            if convert is None and isinstance(side, ndarray):
                check_packed_axis(side, range(side.ndim))
    elif convert is None and where is True and casting == "same_kind" and _is_usual(dst, src):
        copy(dst, src, None, threads)
        return
    if where is not True:
        where = apart_from(operand(where, "where"), written)
    if convert is not None:
        _convert_to(stored_numbers(written, "dst"), read, where, convert, threads)
    elif not (where is True and _cast_to(written, read, casting, threads)):
        numpy_copyto(written, apart_from(read, written), casting=casting, where=where)
    if written is not dst:
        mark_written(dst)


def _is_usual(dst: Array, src: Array) -> bool:
    """Whether `copy` can take the arrays as they are, with no cast and no broadcast.

    `copy` saves a source that overlaps `dst`. Only one with the same strides may be a shift, which
    `_shifted` moves with no temporary, so only such a source is checked for overlap here.
    """
    is_alike = dst.dtype is src.dtype and dst.dtype.isbuiltin == 1 and dst.shape == src.shape
    if not (is_alike and dst.flags.carray):
        return False
    return dst.strides != src.strides or not may_overlap(src, dst)


def _cast_to(dst: Any, src: Any, casting: Any, threads: int | None) -> bool:
    """Copy through the engine and return True, or return False if the call is for numpy."""
    if not (
        is_plain(dst) and is_plain(src) and (cast := allowed_cast(src.dtype, dst.dtype, casting))
    ):
        return False
    dst, src = np.asarray(dst), np.asarray(src)
    if not (_broadcasts(src.shape, dst.shape) and is_writable(dst)):
        return False
    if cast.formula or not _shifted(dst, src):
        of_equal_rank = src.reshape(((1,) * dst.ndim + src.shape)[src.ndim :])
        copy(dst, of_equal_rank, cast, threads, shape=dst.shape)
    return True


def _shifted(dst: Array, src: Array) -> bool:
    """If `dst` is `src` shifted, and numpy can move it with no temporary, do so and return True."""
    if (dst.shape, dst.strides) != (src.shape, src.strides) or not np.may_share_memory(dst, src):
        return False
    distance = abs(dst.ctypes.data - src.ctypes.data)
    if distance and (distance < dst.itemsize or not (dst.ndim == 1 or dst.flags.forc)):
        return False
    if distance:
        numpy_copyto(dst.reshape(-1, order="A"), src.reshape(-1, order="A"))
    return True


def _convert_to(dst: Array, src: Any, where: Any, convert: Conversion, threads: int | None) -> None:
    src = checked_input(src if has_own_rules(src) else np.asarray(src), "src")
    converter = converter_for(convert, src.dtype, src.ndim)
    converter.check_shape(items := converter.unpacked(src.shape))
    check_output(dst, dst.shape, converter.result, "dst")
    gives, is_packed = converter.packed(items), converter.per_byte != (1, 1)
    if not _broadcasts(gives, dst.shape) or (is_packed and gives[-1:] != dst.shape[-1:]):
        becomes = f", which becomes {gives}," * is_packed
        raise ValueError(
            f"could not broadcast src of shape {src.shape}{becomes} to dst's, {dst.shape}"
        )
    follows = (Follow(),) * dst.ndim + converter.follows
    converter = converter.following(follows[len(follows) - dst.ndim :]).for_orders(None)
    src = _broadcast(src, dst, (*dst.shape[:-1], src.shape[-1]) if is_packed else dst.shape)
    if where is True:
        copy(dst, src, converter, threads)
    else:
        numpy_copyto(dst, copy(dst.copy(), src, converter, threads), where=where)


def _broadcasts(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    padded = (1,) * (len(shape) - len(wanted)) + wanted
    return shape == wanted or all(n in (1, m) for n, m in zip(shape[::-1], padded[::-1]))


def _broadcast(src: Array, dst: Array, shape: tuple[int, ...]) -> Array:
    """Broadcast `src`. If `dst` overlaps it, it is saved first, while it is still small."""
    if src.shape == shape:
        return src
    return np.broadcast_to(apart_from(src, dst).squeeze(tuple(range(src.ndim - len(shape)))), shape)


def as_dtype(dtype: Any) -> Any:
    """Like `np.dtype`, for torch's dtypes too. A class of dtypes is left for numpy to resolve."""
    if type(dtype).__module__ == "torch":
        return plain_dtype(dtype)
    return dtype if is_dtype_class(dtype) else np.dtype(dtype)


def allowed_cast(src: np.dtype[Any], dst: Any, casting: Any = "unsafe") -> Converter | None:
    """Return the converter for numpy's cast, or `None` if numpy must carry it out or refuse it."""
    cast = numpys_cast(src, dst) if isinstance(dst, np.dtype) else None
    if cast is None or not (casting == "unsafe" or np.can_cast(src, dst, casting)):
        return None
    return cast if cast.result is dst else cast._replace(result=dst)  # `==` ignores metadata


def is_plain(value: object) -> bool:
    return isinstance(value, ndarray) and not has_own_rules(value)
