"""A matrix of weights with block scales, as other libraries convert it best."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from codegen.bench.harness import Contender
from codegen.bench.passes import Perm, in_turn
from codegen.bench.peers.models import onnx_chain
from codegen.call.tensors import as_tensor
from codegen.describe.arguments import Array
from codegen.describe.conversions import Quantize
from codegen.describe.converter import Converter

BAND = 128
"""Passes over so many rows at a time stay near the cache. Passes over the whole are tried too."""


def are_weights(shape: tuple[int, ...], converter: Converter) -> bool:
    """Whether these set-ups can do it: whole blocks, no zero point, and int4 or float8."""
    convert: Any = converter.conversion
    if not (converter.formula and convert._block_size and len(shape) == 2):
        return False
    src, dst = converter.formula.src, converter.formula.dst
    narrow, wide = (dst, src) if isinstance(convert, Quantize) else (src, dst)
    is_known = str(narrow) == "packed int4" or (narrow is src and src.name == "float8_e4m3fn")
    units = (*converter.blocks, BAND, 2)
    is_whole = not any(n % (unit or 1) for n, unit in zip(2 * converter.unpacked(shape), units))
    is_plain = not np.any(convert.zero_point) and getattr(convert, "rounding", "even") == "even"
    return is_known and is_whole and is_plain and BAND % (units[0] or 1) == 0 and wide.size < 8


def in_numpy(
    src: Array, perm: Perm, dst: Array, converter: Converter, _: int
) -> Iterator[Contender]:
    copy = partial(np.copyto, casting="unsafe")
    table = np.arange(256, dtype=np.uint8).view("float8_e4m3fn").astype(np.float32)

    def look_up(to: Array, of: Array) -> None:
        np.take(table, of.view(np.uint8), out=to, mode="wrap")

    ways: list[Callable[[Array, Array], None]] = [copy, look_up]
    for widen in ways[: 1 + src.dtype.name.startswith("float8")]:
        yield from _in_bands(np, np.asarray, copy, widen, src, perm, dst, converter)


def in_torch(
    src: Array, perm: Perm, dst: Array, converter: Converter, threads: int
) -> Iterator[Contender]:
    torch = import_module("torch")
    torch.set_num_threads(threads)
    copy = torch.Tensor.copy_
    return _in_bands(torch, as_tensor, copy, copy, src, perm, dst, converter)


def in_onnxruntime(
    src: Array, perm: Perm, dst: Array, converter: Converter, threads: int
) -> Iterator[Contender]:
    """It has blocks along one axis and no bfloat16 arithmetic. It may transpose at any step."""
    onnxruntime, helper = import_module("onnxruntime"), import_module("onnx.helper")
    options, formula, (rows, columns) = (
        onnxruntime.SessionOptions(),
        converter.formula,
        converter.blocks,
    )
    assert formula is not None
    options.intra_op_num_threads = threads
    kinds = [helper.np_dtype_to_tensor_dtype(np.dtype(n.name)) for n in (formula.src, formula.dst)]
    shape = converter.unpacked(src.shape)
    ends = list(zip(kinds, (shape, tuple(shape[axis] for axis in perm))))
    scale = np.repeat(_scales(src, converter), rows or 1, 0)
    for before in range(3) if perm == (1, 0) else [None]:
        quantizes = isinstance(converter.conversion, Quantize)
        is_turned = before is not None and before <= quantizes
        how = {"axis": int(not is_turned), "block_size": columns}
        steps: list[tuple[str, dict[str, Any]]] = (
            [("Cast", {"to": 1}), ("QuantizeLinear", how | {"output_dtype": kinds[1]})]
            if quantizes
            else [("DequantizeLinear", how), ("Cast", {"to": kinds[1]})]
        )
        if before is not None:
            steps.insert(before, ("Transpose", {}))
        model = onnx_chain(steps, ends[0], ends[1], scale.T.copy() if is_turned else scale)
        try:
            session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
            continue
        binding = session.io_binding()
        binding.bind_input("src", "cpu", 0, *ends[0], src.ctypes.data)
        binding.bind_output("dst", "cpu", 0, *ends[1], dst.ctypes.data)
        yield partial(session.run_with_iobinding, binding)


SET_UPS = {"numpy": in_numpy, "torch": in_torch, "onnxruntime": in_onnxruntime}


def _scales(src: Array, converter: Converter) -> Array:
    counts = (
        n // (block or 1) for n, block in zip(converter.unpacked(src.shape), converter.blocks)
    )
    return converter.tables[0].reshape(*counts).copy()


def _in_bands(
    library: Any,
    wrap: Callable[[Array], Any],
    copy: Callable[[Any, Any], Any],
    widen: Callable[[Any, Any], Any],
    src: Array,
    perm: Perm,
    dst: Array,
    converter: Converter,
) -> Iterator[Contender]:
    def step(function: str | Callable[..., Any], to: Array, *given: Any) -> Contender:
        arguments = [wrap(one) if isinstance(one, np.ndarray) else one for one in given]
        if isinstance(function, str):
            return partial(getattr(library, function), *arguments, out=wrap(to))
        return partial(function, wrap(to), *arguments)

    def quantizing(x: Array, scale: Array, out: Array) -> Iterator[Contender]:
        low, high = (small[0::2], small[1::2]) if is_turned else (small[:, 0::2], small[:, 1::2])
        yield from [step(copy, work, x), step("divide", blocks, blocks, scale)]
        yield from [
            step("round", work, work),
            step("clip", work, work, -8, 7),
            step(copy, small, work),
        ]
        one, other = (half.reshape(low.shape) for half in halves)
        yield from [step("bitwise_and", one, low, 15), step("multiply", other, high, 16)]
        yield step("bitwise_or", one if is_turned else out.view(np.int8), one, other)
        yield from [step(copy, out.view(np.int8), one.T)] if is_turned else []

    def dequantizing(x: Array, scale: Array, out: Array) -> Iterator[Contender]:
        if converter.per_byte[0] > 1:
            x, low = x.view(np.int8), halves[0].reshape(x.shape)
            yield step("multiply", low, x, 16)
            yield step("bitwise_right_shift", small[:, 0::2], low, 4)
            yield step("bitwise_right_shift", small[:, 1::2], x, 4)
            x = small
        yield from [step(widen, work, x), step("multiply", blocks, blocks, scale)]
        yield step(copy, done if is_turned else out, work)
        bits = f"i{out.itemsize}"
        yield from [step(copy, out.view(bits), done.view(bits).T)] if is_turned else []

    (height, width), is_turned = converter.unpacked(src.shape), perm == (1, 0)
    scales = _scales(src, converter)[:, np.newaxis, :, np.newaxis]
    steps = quantizing if isinstance(converter.conversion, Quantize) else dequantizing
    for rows in dict.fromkeys((BAND, height)):
        work, small, done = (np.empty((rows, width), t) for t in (np.float32, np.int8, dst.dtype))
        halves, bands = np.empty((2, rows * width // 2), np.int8), height // rows
        blocks = work.reshape(len(scales) // bands, -1, scales.shape[2], width // scales.shape[2])
        parts = np.split(src, bands), np.split(scales, bands), np.split(dst, bands, int(is_turned))
        yield in_turn([one for part in zip(*parts) for one in steps(*part)])
