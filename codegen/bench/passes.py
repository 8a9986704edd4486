"""A conversion as other libraries do it best: in place, with no array allocated in the call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from codegen.bench.harness import Contender
from codegen.describe.arguments import Array
from codegen.describe.conversions import Accumulate, Affine, Dequantize, Normalize, Quantize
from codegen.describe.converter import Converter
from codegen.describe.numbers import NARROW

Perm = tuple[int, ...]


def are_plain(converter: Converter) -> bool:
    """Whether these set-ups can do it."""
    if not (formula := converter.formula):
        return True
    is_narrow = formula.src.name in NARROW or formula.dst.name in NARROW
    has_blocks = getattr(converter.conversion, "block_size", None)
    return not (is_narrow or has_blocks or getattr(converter.conversion, "saturate", False))


def in_numpy(
    src: Array, perm: Perm, dst: Array, converter: Converter, _: int
) -> Iterator[Contender]:
    def copy(to: Array, of: Array) -> None:
        np.copyto(to, of, casting="unsafe")

    return _set_ups(np, np.asarray, copy, src, perm, dst, converter)


def in_torch(
    src: Array, perm: Perm, dst: Array, converter: Converter, threads: int
) -> Iterator[Contender]:
    if not all(array.dtype.isbuiltin == 1 for array in (src, dst)):
        return
    torch = import_module("torch")
    torch.set_num_threads(threads)

    def tensor(array: Array) -> Any:
        """torch has no negative strides, so a flipped array is taken a plane at a time."""
        if min(array.strides, default=0) >= 0:
            return torch.from_numpy(array)
        axis = int(np.argmin(array.strides))
        return axis, [torch.from_numpy(plane) for plane in np.moveaxis(array, axis, 0)]

    def copy(to: Any, of: Any) -> None:
        for pair in zip(to.unbind(of[0]), of[1]) if isinstance(of, tuple) else [(to, of)]:
            torch.Tensor.copy_(*pair)

    yield from _set_ups(torch, tensor, copy, src, perm, dst, converter)


def in_opencv(
    src: Array, perm: Perm, dst: Array, converter: Converter, threads: int
) -> Iterator[Contender]:
    is_image = perm == (2, 0, 1) and src.shape[2] == 3 and src.dtype == "u1" and dst.dtype == "f4"
    if (
        is_image
        and isinstance(converter.conversion, Normalize)
        and converter.steps in ((), (0, 0, 1))
    ):
        cv2 = import_module("cv2")
        cv2.setNumThreads(threads)
        mean, std = (np.broadcast_to(table, 3) for table in converter.tables)
        blob = cv2.dnn.Image2BlobParams()
        blob.mean, blob.scalefactor = mean.tolist(), (1 / std).tolist()
        blob.swapRB = src.strides[2] < 0
        image = src[..., ::-1] if blob.swapRB else src
        yield partial(cv2.dnn.blobFromImageWithParams, image, dst[None], blob)


SET_UPS = {"numpy": in_numpy, "torch": in_torch, "opencv": in_opencv}


def _set_ups(
    library: Any,
    wrap: Callable[[Array], Any],
    copy: Callable[[Any, Any], None],
    src: Array,
    perm: Perm,
    dst: Array,
    converter: Converter,
) -> Iterator[Contender]:
    """The permutation may come before the arithmetic or after it, and apart from the casts."""

    def moving(to: Array, of: Array) -> Contender:
        return partial(copy, wrap(to), wrap(of))

    def computing(work: Array, order: Perm) -> list[Contender]:
        """`work` has the source's axes in this order."""
        shape = [-1 if any(converter.steps[axis : axis + 1]) else 1 for axis in order]
        values = [wrap(table.reshape(shape).copy()) for table in converter.tables]
        return _arithmetic(library, converter, wrap(work), values)

    unpermuted = tuple(range(src.ndim))
    if isinstance(convert := converter.conversion, Accumulate):
        scratch, out = np.empty_like(dst), wrap(dst)
        x, multiply = wrap(scratch), library.multiply
        steps: list[Contender] = [
            moving(scratch, src.transpose(perm)),
            partial(multiply, x, convert.alpha, out=x),
        ]
        steps += [
            partial(multiply, out, convert.beta, out=out),
            partial(library.add, out, x, out=out),
        ]
        yield in_turn(steps)
        return
    kind = converter.tables[0].dtype if converter.tables else dst.dtype
    work = dst if dst.dtype == kind else np.empty(dst.shape, kind)
    last = [] if work is dst else [moving(dst, work)]
    yield in_turn([moving(work, src.transpose(perm)), *computing(work, perm), *last])
    narrow = np.empty(dst.shape, src.dtype)
    first = [moving(narrow, src.transpose(perm)), moving(work, narrow)]
    yield in_turn([*first, *computing(work, perm), *last])
    work, narrow = np.empty(src.shape, kind), np.empty(src.shape, dst.dtype)
    first = [moving(work, src), *computing(work, unpermuted)]
    yield in_turn([*first, moving(dst, work.transpose(perm))])
    yield in_turn([*first, moving(narrow, work), moving(dst, narrow.transpose(perm))])


def _arithmetic(library: Any, converter: Converter, x: Any, values: list[Any]) -> list[Contender]:
    def step(name: str, *arguments: Any) -> Contender:
        return partial(getattr(library, name), x, *arguments, out=x)

    def rounded(rounding: str, dtype: np.dtype[Any]) -> list[Contender]:
        whole = [step("round")] if rounding == "even" else _rounding_away(library, x)
        return [*whole, step("clip", np.iinfo(dtype).min, np.iinfo(dtype).max)]

    match converter.conversion:
        case Normalize():
            return [step("subtract", values[0]), step("divide", values[1])]
        case Dequantize():
            return [*(step("subtract", zero) for zero in values[1:]), step("multiply", values[0])]
        case Affine(rounding=rounding, dtype=dtype, clip=clip):
            steps = [step("multiply", values[0]), step("add", values[1])]
            steps += [step("clip", *clip)] if clip else []
            return steps + rounded(rounding, dtype) if dtype.kind in "iu" else steps
        case Quantize(rounding=rounding, dtype=dtype):
            *whole, clipped = rounded(rounding, dtype)
            return [step("divide", values[0]), *whole, step("add", values[1]), clipped]
    return []


def _rounding_away(library: Any, x: Any) -> list[Contender]:
    nearly_half, signed = library.full_like(x, 0.49999997), library.empty_like(x)
    return [
        partial(library.copysign, nearly_half, x, out=signed),
        partial(library.add, x, signed, out=x),
        partial(library.trunc, x, out=x),
    ]


def in_turn(steps: list[Contender]) -> Contender:
    return lambda: [step() for step in steps]
