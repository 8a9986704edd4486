"""Users' arguments as numpy arrays over the same memory, and the checks on those arrays.

No other array library is imported here.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from mmap import mmap
from numbers import Number
from sys import modules
from typing import Any

import numpy as np
from numpy import ndarray
from numpy import stack as numpy_stack
from numpy.lib.array_utils import byte_bounds

from codegen.call import tensors
from codegen.call.tensors import is_tensor
from codegen.describe.arguments import Array, plain_dtype
from codegen.describe.overlap import items_overlap

DLPACK_HOST_DEVICES = (1, 3, 11)
"""DLPack's device types that the CPU can read: its own, and CUDA's and ROCm's pinned memory."""

PACKED = [(name,) for name in ("float4_e2m1fn_x2", "bits1x8", "bits2x4", "bits4x2")]
"""The field names by which we mark torch's dtypes that pack several values into a byte."""

_may_share_memory = getattr(np.may_share_memory, "__wrapped__", np.may_share_memory)
"""numpy's test without its dispatch to other libraries, which takes longer than the test does."""

_HOOKS = ("__array_function__", "__array_ufunc__", "__getitem__", "__setitem__")
_NUMPYS_OWN = (ndarray, np.memmap, np.matrix, np.recarray)
"""numpy's own classes. They override some hooks, but their values are still just their bytes."""


# Kinds of array


def is_masked(value: object) -> bool:
    # numpy.ma is slow to import, and no array can be masked until the program has imported it.
    return isinstance(value, getattr(modules.get("numpy.ma"), "MaskedArray", ()))


def is_lazy(value: object) -> bool:
    return isinstance(value, getattr(modules.get("dask.array"), "Array", ()))


def as_lazy(value: Any) -> Any:
    """Return `value` if it is a Dask array, or the one that it wraps (as in xarray), or `None`."""
    if not hasattr(value, "__dask_graph__") or value.__dask_graph__() is None:
        return None
    return next(filter(is_lazy, (value, getattr(value, "data", None))), None)


def has_own_rules(value: object) -> bool:
    """Whether it is an array that is more than its bytes, as one with a mask or a unit is."""
    kind: Any = type(value)
    return kind is not ndarray and _overrides_rules(kind)


@lru_cache(maxsize=64)
def _overrides_rules(kind: type) -> bool:
    if not issubclass(kind, ndarray):
        return hasattr(kind, "__array_function__")
    return any(
        all(getattr(kind, rule) is not getattr(known, rule) for known in _NUMPYS_OWN)
        for rule in (*_HOOKS, "copy", "reshape", "transpose")
    )


def with_attributes_of(src: Array, result: Array) -> Array:
    """Give `result` the subclass and attributes of `src`, as `src.copy()` would.

    A memory map's are dropped, since the result is in no file. A matrix must keep two axes.
    """
    if type(src) in (ndarray, np.memmap) or (isinstance(src, np.matrix) and result.ndim != 2):
        return result
    return ndarray.__array_wrap__(src, result)


# From arguments to arrays, and back


def operand(value: Any, what: str = "a", *, is_written: bool = False) -> Any:
    """Return an argument of a one-call function as a numpy array, if it offers its memory.

    Arrays with their own rules, such as Dask's or pint's, stay as they are. So do lists, text and
    scalars. `what` names the argument in errors.
    """
    if value is None or isinstance(value, ndarray):
        return value
    if is_tensor(value):
        return tensors.as_array(value, what, may_copy=not is_written)
    if has_own_rules(value):
        return value
    if (chunked := as_lazy(value)) is not None:
        return chunked
    return writable(value, what) if is_written else readable(value, what)


def array_operand(a: Any) -> Any:
    """As `operand`, but anything else that numpy takes becomes an array too."""
    return src if has_own_rules(src := operand(a)) else as_numpy(src)


def as_numpy(a: Any, what: str = "a") -> Any:
    """Like `np.asanyarray`, but a list of masked or other subclassed arrays keeps its class."""
    if isinstance(a, ndarray):
        return a
    if isinstance(a, list | tuple) and a and hasattr(a[0], "shape") and not np.isscalar(a[0]):
        items = operands(a, what)
        if any(map(is_masked, items)):
            return np.ma.stack(items)
        return numpy_stack(items) if any(map(has_own_rules, items)) else np.asarray(items)
    array = np.asarray(readable(a, what))
    if array.ndim == 0 and array.dtype.hasobject and array[()] is a and not isinstance(a, Number):
        hint = "; use its toarray method" if hasattr(a, "toarray") else ""
        raise TypeError(
            f"{what} is a {type(a).__name__}, which numpy cannot read as an array{hint}"
        )
    return array


def operands(values: Sequence[Any], what: str) -> list[Any]:
    """Return the `operand` of each item of a list that is to be joined."""
    if set(map(type, values)) <= {ndarray}:
        return list(values)
    if (whole := tensors.stacked_by_torch(list(values), 0)) is not None:
        return list(tensors.as_array(whole, what))
    return [one if isinstance(one, bytes) else operand(one, what) for one in values]


def readable(a: Any, what: str = "a") -> Any:
    """Return `a` as an array to read, which may be a copy. Return it as it is if it is no array."""
    if is_tensor(a):
        return tensors.as_array(a, what, may_copy=True)
    # `__array__` is preferred to DLPack, which cannot express nulls, shards or many dtypes.
    has_both = hasattr(a, "__dlpack__") and hasattr(a, "__array__") and not isinstance(a, ndarray)
    return np.asarray(a) if has_both else shared(a, what)


def writable(out: Any, what: str = "out") -> Any:
    """Return `out` as an array over its own memory, so that writing to one changes the other."""
    if out is None or isinstance(out, ndarray):
        return out
    array = shared(out, what)
    if hasattr(out, "__dlpack__") and isinstance(array, ndarray) and not array.flags.writeable:
        if (buffer := _buffer(out)) is not None:
            return buffer
        raise ValueError(
            f"{what}, a {type(out).__name__}, is read-only, or its DLPack export does not say "
            f"otherwise. That takes DLPack 1.0 and numpy 2.2.5; this is numpy {np.__version__}"
        )
    return array


def shared(value: Any, what: str) -> Any:
    """Like `readable`, but the array is never a copy."""
    if isinstance(value, ndarray | np.generic):
        return value
    if is_tensor(value):
        return tensors.as_array(value, what)
    refusal = None
    if hasattr(value, "__dlpack__"):
        try:
            if (device := value.__dlpack_device__())[0] in DLPACK_HOST_DEVICES:
                return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            refusal = error  # It has shards, or nulls, or a dtype that DLPack lacks.
        else:
            raise ValueError(f"{what} is on DLPack device {device}; move it to the CPU first")
    if (buffer := _buffer(value)) is not None:
        return buffer
    if refusal and not hasattr(value, "__array__"):
        raise TypeError(f"{what}, a {type(value).__name__}, gave no memory by DLPack: {refusal}")
    return value


def _buffer(value: Any) -> Array | None:
    with suppress(TypeError, BufferError):
        return np.asarray(memoryview(value))
    return None


def handed_back(result: Any, a: Any, out: Any) -> Any:
    """Return the user's own `out`, or else the new `result`, as a tensor if `a` is one."""
    if out is not None:
        tensors.mark_written(out)
        return out
    is_torchs = type(a) is not ndarray and is_tensor(a) and isinstance(result, ndarray)
    return tensors.as_tensor(result) if is_torchs else result


# Checks


def stored_numbers(array: Any, what: str = "a") -> Array:
    """Return a plain ndarray over the same memory, refusing masks and anything that is no array."""
    if type(array) is ndarray:
        return array
    if is_masked(array):
        raise TypeError(
            f"{what} is a masked array, whose mask would be dropped; pass its data and mask in turn"
        )
    if not isinstance(array, ndarray):
        raise TypeError(f"{what} is of type {type(array).__name__}; it must be a numpy array")
    return np.asarray(array)


def checked_input(a: Any, what: str = "a") -> Array:
    """Like `stored_numbers`, but also refuse Python objects, whose references C cannot count."""
    if (array := stored_numbers(a, what)).dtype.hasobject:
        plain_dtype(array.dtype)  # This raises the error for such a dtype.
    return array


def check_packed_axis(src: Array, perm: Sequence[int]) -> None:
    """Refuse to move the last axis of a torch dtype that packs several of its values in a byte."""
    if src.dtype.names in PACKED and src.ndim:
        is_innermost = src.shape[-1] == 1 or src.strides[-1] == src.itemsize
        if perm[-1] != src.ndim - 1 or not is_innermost:
            raise TypeError(
                f"dtype torch.{src.dtype.names[0]} packs several values of the last axis into a "
                "byte, so that axis must be innermost and stay last; unpack it first"
            )


def check_output(
    out: Array, shape: tuple[int, ...], dtype: np.dtype[Any], what: str = "out"
) -> None:
    if out.dtype != dtype:
        raise TypeError(f"{what} has dtype {out.dtype}, but the result has dtype {dtype}")
    if out.shape != shape:
        raise ValueError(f"{what} has shape {out.shape}, but the result has shape {shape}")
    if isinstance(out, ndarray) and not is_writable(out):
        fault = (
            "has items that overlap; is it a broadcast view?" if _repeats(out) else "is read-only"
        )
        raise ValueError(f"{what} (shape {shape}, strides {out.strides}, dtype {dtype}) {fault}")


def is_writable(out: Array) -> bool:
    """Whether each item has bytes of its own that may be written."""
    return out.flags.carray or (not _repeats(out) and out.flags.writeable)


def _repeats(array: Array) -> bool:
    return not array.flags.forc and items_overlap(array.shape, array.strides, array.itemsize)


def may_overlap(src: Array, dst: Array) -> bool:
    """Whether writing to `dst` might change `src`, perhaps through another map of one file."""
    if _may_share_memory(src, dst):
        return True
    owner: Any = dst if dst.base is None else dst.base
    if type(owner) is ndarray and owner.base is None:  # This memory is numpy's own, and no file's.
        return False
    read, written = _mapped(src), _mapped(dst)
    if not (read and written):
        return bool(read or written) and tensors.is_borrowed(dst if read else src)
    if read[0] is written[0]:
        return False
    try:
        (low, high), (start, end) = _in_file(src, read[1]), _in_file(dst, written[1])
        return (
            low < end and start < high and os.path.samefile(read[1].filename, written[1].filename)
        )
    except (AttributeError, OSError, TypeError):  # Without both names, they may be of one file.
        return True


def _mapped(array: Array) -> tuple[mmap, Any] | None:
    """Return the memory map under the array, if any, and the array that was made directly on it."""
    holder: Any = array
    while (
        base := holder.obj if type(holder) is memoryview else getattr(holder, "base", None)
    ) is not None:
        if isinstance(base, mmap):
            return base, holder
        holder = base
    return None


def _in_file(array: Array, memmap: Any) -> list[int]:
    return [memmap.offset + at - memmap.ctypes.data for at in byte_bounds(array)]


def opaque(array: Array) -> Array:
    """View records as raw bytes, so that numpy copies the padding between their fields too."""
    is_plain = array.dtype.names is None or array.dtype.hasobject
    return array if is_plain else array.view((np.void, array.itemsize))


def memory_order(array: Array) -> list[int]:
    """Return the array's axes from the largest stride to the smallest."""
    distances = [-abs(stride) for stride in array.strides]
    return sorted(range(array.ndim), key=distances.__getitem__)
