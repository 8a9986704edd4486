"""torch's tensors as numpy arrays over the same memory, and back. torch is never imported here."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from operator import mul
from sys import modules
from typing import Any, ParamSpec, TypeVar

import numpy as np

from codegen.describe.arguments import Array, plain_dtype

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SHORT_TENSOR = 32_768
"""Tensors of fewer bytes are stacked by torch, which is faster than viewing each as an array."""

FEW_ITEMS = 6_000
"""A tensor of fewer items is permuted by torch, which is faster than viewing it as an array."""

_untraced_call: list[Callable[..., Any]] = []
"""`_call` with tracing disabled, made on first use. torch would warn about `functools.cache`."""


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(modules.get("torch"), "Tensor", ()))


def without_tracing(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Return the function in a form that `torch.compile` does not trace into.

    It would replace our numpy calls with tensor operations, and would not see that C writes the
    result. Nothing can be traced until the program has imported torch's compiler, so ask this at
    each call.
    """
    if "torch._dynamo" not in modules:
        return function
    if not _untraced_call:
        _untraced_call.append(modules["torch"].compiler.disable(_call))
    return partial(_untraced_call[0], function)


def untraced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make every call of a public function go `without_tracing`.

    Forwarding `*arguments` and `**options` takes up to half a microsecond, so the functions whose
    small calls matter most do without this decorator, and name their arguments.
    """

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return without_tracing(function)(*arguments, **options)

    return call


def _call(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    return function(*arguments, **options)


class _Memory:
    """Describes a tensor's items to numpy, and keeps its storage alive."""

    __slots__ = ("__array_interface__", "storage")
    __array_interface__: dict[str, Any]
    storage: Any


def as_array(tensor: Any, what: str, may_copy: bool = False) -> Array:
    """View a tensor as an array, which is valid until the tensor's storage is resized.

    `tensor.numpy()` would be simpler, but after it torch refuses ever to resize that storage.
    """
    _check(tensor, what)
    if tensor.is_conj() or tensor.is_neg():
        if not may_copy:
            raise ValueError(
                f"{what} has its conjugate or negative bit set, so its memory does not hold its "
                f"values; use {what}.resolve_conj().resolve_neg()"
            )
        tensor = tensor.resolve_conj().resolve_neg()
    memory = _Memory()
    memory.storage = tensor.untyped_storage()
    size, code = tensor.itemsize, _numpys_code(tensor.dtype)
    strides = None if tensor.is_contiguous() else tuple([n * size for n in tensor.stride()])
    reach = sum(map(mul, tensor.shape, strides)) - sum(strides) + size if strides else tensor.nbytes
    if tensor.numel() and tensor.storage_offset() * size + reach > memory.storage.nbytes():
        raise ValueError(
            f"{what} has shape {tuple(tensor.shape)}, but its storage was freed or made smaller"
        )
    memory.__array_interface__ = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "shape": tensor.shape,
        "strides": strides,
        "typestr": code or f"V{size}",
    }
    return np.asarray(memory) if code else np.asarray(memory).view(plain_dtype(tensor.dtype))


@cache
def _numpys_code(torch_dtype: Any) -> str | None:
    return dtype.str if _is_numpys(dtype := plain_dtype(torch_dtype)) else None


def as_tensor(array: Array) -> Any:
    """View a new result as a tensor. It must not lie in a tensor's storage, which may move."""
    if _is_numpys(array.dtype):
        return modules["torch"].from_numpy(array)
    dtype = _torch_dtype(array.dtype)
    return modules["torch"].from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def cast_as_torch_does(value: Any, dtype: np.dtype[Any], casting: Any = "unsafe") -> Any:
    """Let torch cast a tensor if either dtype is one that numpy lacks, such as a float8.

    A user with tensors expects torch's rules, under which 900 becomes 448 as a float8. Between
    float32 and bfloat16 the engine has the same rules, so that cast is left to it.
    """
    if is_tensor(value):
        _check(value, "the input")
        given = plain_dtype(value.dtype)
        is_ours = {given.type.__name__, dtype.type.__name__} == {"float32", "bfloat16"}
        if not (is_ours or (_is_numpys(given) and _is_numpys(dtype))) and np.can_cast(
            given, dtype, casting
        ):
            return value.to(_torch_dtype(dtype))
    return value


def permuted_by_torch(value: Any, axes: Any) -> Any:
    """Let torch transpose a short tensor, if it gives what numpy would. Otherwise return `None`."""
    torch: Any = modules.get("torch")
    if type(value) is getattr(torch, "Tensor", None) and value.numel() < FEW_ITEMS:
        _check(value, "a")
        # torch would crash on a storage that was freed, and may change the bits of other dtypes.
        if _moves_as_bits(value.dtype) and value.untyped_storage().data_ptr():
            try:
                return torch.permute_copy(value, axes)
            except (IndexError, RuntimeError, TypeError):
                pass  # Our own route takes other ways to give axes, and quotes bad ones.
    return None


@cache
def _moves_as_bits(torch_dtype: Any) -> bool:
    return plain_dtype(torch_dtype).kind in "iuf" and bool(_numpys_code(torch_dtype))


def stacked_by_torch(items: list[Any], axis: Any) -> Any:
    """Let torch stack short tensors, if it gives what numpy would. Otherwise return `None`."""
    if is_tensor(first := items[0]):
        # Whatever torch refuses is tried again item by item, which gives our own errors.
        with suppress(AttributeError, IndexError, RuntimeError, TypeError):
            torch, nbytes = modules["torch"], first.nbytes
            # torch would make each byte of a bool 0 or 1, and part the rows of a packed dtype.
            is_numbers = first.dtype is not torch.bool and not plain_dtype(first.dtype).names
            if nbytes >= SHORT_TENSOR or not (first.is_contiguous() and is_numbers):
                return None
            # torch would crash on a storage that was freed, and promotes dtypes by its own rules.
            held = map(torch.UntypedStorage.nbytes, map(torch.Tensor.untyped_storage, items))
            if min(held) >= nbytes and len({one.dtype for one in items}) == 1:
                _check(whole := torch.stack(items, axis), "a tensor to stack")
                return whole.contiguous() if type(whole) is torch.Tensor else None
    return None


def is_borrowed(array: Array) -> bool:
    """Whether the array views a tensor over memory that torch does not own, such as a file's."""
    while isinstance(base := array.base, np.ndarray):
        array = base
    return isinstance(base, _Memory) and not base.storage.resizable()


def pin(tensor: Any) -> None:
    """Make torch refuse to resize the tensor's storage, because our array outlives this call."""
    torch = modules["torch"]
    torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy()


def refusing_a_resize(call: Callable[[], None], tensor: Any, what: str) -> Callable[[], None]:
    """Wrap a call that holds the tensor's address, so that it raises if the storage has moved."""
    storage = tensor.untyped_storage()
    address, nbytes = storage.data_ptr(), storage.nbytes()

    def checked_call() -> None:
        if storage.data_ptr() != address or storage.nbytes() < nbytes:
            raise ValueError(f"{what} was resized or moved after bind; bind it again")
        call()

    return checked_call


def mark_written(out: Any) -> None:
    """Tell autograd that a tensor has changed, in case it saved the values for a backward pass."""
    if is_tensor(out) and not out.is_inference():
        modules["torch"].autograd.graph.increment_version(out)


def _is_numpys(dtype: np.dtype[Any]) -> bool:
    """Whether numpy itself has this dtype. It has bfloat16 and float8 only through ml_dtypes."""
    return dtype.isbuiltin != 2 and dtype.names is None


def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    torch, name = modules["torch"], dtype.names[0] if dtype.names else dtype.name
    if not isinstance(found := getattr(torch, name, None), torch.dtype):
        raise TypeError(f"torch has no dtype {name}; give a numpy array, or an out of that dtype")
    return found


def _check(tensor: Any, what: str) -> None:
    torch = modules["torch"]
    if not tensor.is_cpu:
        raise ValueError(f"{what} is on device {str(tensor.device)!r}; use {what}.cpu()")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{what} requires grad, and the gradient would be lost; "
            f"use {what}.detach() or torch.no_grad()"
        )
    if tensor.is_quantized:
        raise TypeError(
            f"{what} has dtype {tensor.dtype}, whose scale would be lost; use int_repr()"
        )
    if tensor.is_nested or tensor.layout is not torch.strided:
        raise TypeError(
            f"{what} is nested or has layout {tensor.layout}; it must be a dense tensor"
        )
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"{what} is a {type(tensor).__name__}, whose memory is not its values")
    # The level is -1 outside a `dual_level` block, where no tensor has a tangent.
    dual = torch.autograd.forward_ad
    if getattr(dual, "_current_level", 0) >= 0 and dual.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{what} has a tangent, which would be lost; use detach()")
