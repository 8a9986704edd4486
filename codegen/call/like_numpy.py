"""numpy's calls that copy one array. What the engine does not take, mistakes too, goes to numpy.

numpy's functions are imported by name, so that a program may put these in their place.
"""

from __future__ import annotations

from functools import lru_cache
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
    operand,
    stored_numbers,
)
from codegen.call.route import apart_from, copy
from codegen.call.tensors import (
    cast_as_torch_does,
    is_tensor,
    mark_written,
    untraced,
    without_tracing,
)
from codegen.call.threads import checked_threads
from codegen.describe.arguments import Array, is_dtype_class, plain_dtype
from codegen.describe.conversion import Conversion
from codegen.describe.converter import Converter, Follow, converter_for, numpys_cast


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
    return without_tracing(_in_order)("C", a, dtype, like, threads, in_place)


def asfortranarray(
    a: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    threads: int | None = None,
    in_place: bool = False,
) -> Any:
    """`np.asfortranarray(a, dtype)`. With `in_place`, the result takes over `a`'s memory."""
    return without_tracing(_in_order)("F", a, dtype, like, threads, in_place)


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
    if where is not True:
        where = apart_from(operand(where, "where"), written)
    if convert is not None:
        _convert_to(stored_numbers(written, "dst"), read, where, convert, threads)
    elif not (where is True and _cast_to(written, read, casting, threads)):
        numpy_copyto(written, apart_from(read, written), casting=casting, where=where)
    if written is not dst:
        mark_written(dst)


def _cast_to(dst: Any, src: Any, casting: Any, threads: int | None) -> bool:
    """Copy through the engine and return True, or return False if the call is for numpy."""
    if not type(dst) is type(src) is ndarray:
        are_plain = is_plain(dst) and is_plain(src)
        return are_plain and _cast_to(np.asarray(dst), np.asarray(src), casting, threads)
    if not ((cast := allowed_cast(src.dtype, dst.dtype, casting)) and is_writable(dst)):
        return False
    converter = cast if cast.formula else None
    if src.shape == dst.shape:
        copy(dst, src, converter, threads)
    elif _broadcasts(src.shape, dst.shape):
        of_equal_rank = src.reshape(((1,) * dst.ndim + src.shape)[src.ndim :])
        copy(dst, of_equal_rank, converter, threads, shape=dst.shape)
    else:
        return False
    return True


def _convert_to(dst: Array, src: Any, where: Any, convert: Conversion, threads: int | None) -> None:
    src = convertible(src, "src")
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
    shape = (*dst.shape[:-1], src.shape[-1]) if is_packed else dst.shape
    if src.shape != shape:  # A source that overlaps `dst` is saved now, while it is still small.
        src = np.broadcast_to(
            apart_from(src, dst).squeeze(tuple(range(src.ndim - dst.ndim))), shape
        )
    if where is True:
        copy(dst, src, converter, threads)
    else:
        numpy_copyto(dst, copy(dst.copy(), src, converter, threads), where=where)


@lru_cache(maxsize=256)
def _broadcasts(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    padded = (1,) * (len(shape) - len(wanted)) + wanted
    return shape == wanted or all(n in (1, m) for n, m in zip(shape[::-1], padded[::-1]))


def convertible(value: Any, what: str) -> Array:
    """Return a conversion's input as a plain array, refusing a mask or another library's rules."""
    return checked_input(value if has_own_rules(value) else np.asarray(value), what)


def as_dtype(dtype: Any) -> Any:
    """Like `np.dtype`, for torch's dtypes too. A class of dtypes is left for numpy to resolve."""
    if type(dtype).__module__ == "torch":
        return plain_dtype(dtype)
    return dtype if is_dtype_class(dtype) else np.dtype(dtype)


def allowed_cast(src: np.dtype[Any], dst: Any, casting: Any = "unsafe") -> Converter | None:
    """Return the converter for numpy's cast, or `None` if numpy must carry it out or refuse it."""
    is_valid = isinstance(dst, np.dtype) and isinstance(casting, str)
    if not (cast := is_valid and numpys_cast(src, dst, casting)):
        return None
    return cast if cast.result is dst else cast._replace(result=dst)  # `==` ignores metadata


def is_plain(value: object) -> bool:
    return isinstance(value, ndarray) and not has_own_rules(value)
