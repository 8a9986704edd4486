"""Other libraries' arrays as numpy arrays over the same memory. None of those is imported here."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from codegen.call.arrays import Array

DLPACK_HOST_DEVICES = (1, 3, 11)
"""The CPU, and memory that CUDA or ROCm has pinned."""


def is_tensor(value: object) -> bool:
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor is not None and isinstance(value, tensor)


def as_numpy(a: Any) -> Array:
    """Anything that numpy takes. A masked array stays one."""
    return a if isinstance(a, np.ndarray) else np.asarray(readable(a))


def readable(a: Any, what: str = "a") -> Any:
    """A view of `a` if it offers its memory, or else `a`."""
    if is_tensor(a):
        _check_tensor(a, what)
        a = a.resolve_conj().resolve_neg()
    return in_place(a, what)


def writable(out: Any) -> Any:
    return out if out is None or isinstance(out, np.ndarray) else in_place(out, "out")


def in_place(value: Any, what: str) -> Any:
    """As `readable`, but never a copy."""
    if isinstance(value, np.ndarray | np.generic):
        return value
    if is_tensor(value):
        return _tensor_memory(value, what)
    refusal = None
    if hasattr(value, "__dlpack__"):
        if (device := value.__dlpack_device__())[0] not in DLPACK_HOST_DEVICES:
            raise ValueError(f"{what} is on DLPack device {device}; move it to the CPU first")
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError) as error:  # such as a dtype that numpy's DLPack lacks
            refusal = error
    with suppress(TypeError):
        return np.asarray(memoryview(value))
    if refusal and not hasattr(value, "__array__"):
        raise TypeError(f"{what}, a {type(value).__name__}, gave no memory by DLPack: {refusal}")
    return value


def handed_back(result: Any, a: Any, out: Any) -> Any:
    """The caller's `out`, or the new `result` as the kind of array that `a` is."""
    if out is not None:
        mark_written(out)
        return out
    return _as_tensor(result, a) if type(a) is not np.ndarray and is_tensor(a) else result


def mark_written(out: Any) -> None:
    """Autograd has to know, in case it saved the old values for a backward pass."""
    if type(out) is not np.ndarray and is_tensor(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)


def _check_tensor(tensor: Any, what: str) -> None:
    if tensor.device.type != "cpu":
        raise ValueError(f"{what} is on device {str(tensor.device)!r}; use {what}.cpu()")
    if tensor.requires_grad:
        raise ValueError(
            f"{what} requires grad, and the gradient would be lost; use {what}.detach()"
        )
    if tensor.is_quantized:
        raise TypeError(
            f"{what} has dtype {tensor.dtype}, whose scale would be lost; use int_repr()"
        )
    if tensor.is_nested or tensor.layout != sys.modules["torch"].strided:
        raise TypeError(
            f"{what} is nested or has layout {tensor.layout}; it must be a dense tensor"
        )


def _tensor_memory(tensor: Any, what: str) -> Array:
    _check_tensor(tensor, what)
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(
            f"{what} has its conjugate or negative bit set, so its memory does not hold its "
            f"values; use {what}.resolve_conj().resolve_neg()"
        )
    try:
        array: Array = tensor.numpy()
    except TypeError:  # bfloat16 and the 8-bit floats, which numpy has only through ml_dtypes
        size, name = tensor.element_size(), str(tensor.dtype).removeprefix("torch.")
        array = tensor.view(_bits(size)).numpy().view([(name, f"V{size}")])
        with suppress(ImportError, AttributeError):
            array = array.view(getattr(import_module("ml_dtypes"), name))
    return array


def _as_tensor(array: Array, like: Any) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.isbuiltin == 1 or not array.dtype.isnative:  # torch words the last refusal
        return torch.from_numpy(array)
    dtype = getattr(torch, array.dtype.name, like.dtype)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def _bits(size: int) -> Any:
    return getattr(sys.modules["torch"], f"int{8 * size}")
