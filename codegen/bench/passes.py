"""A conversion as other libraries do it best: in passes, with no array allocated in the call.

numpy and torch spell this arithmetic alike, so one function serves both.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from codegen.bench.harness import Call
from codegen.bench.peers.task import Task, in_order
from codegen.describe.arguments import Array
from codegen.describe.conversions import Accumulate, Affine, Dequantize, Normalize, Quantize
from codegen.describe.numbers import NARROW

IMAGENET = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
"""The means and standard deviations by which most image models normalise their input."""

NEARLY_HALF = 0.49999997
"""Adding 0.5 before truncating would round up the largest float32 below a half."""


def in_numpy(task: Task) -> Iterator[Call]:
    return _ways(np, np.asarray, task) if _is_plain(task) else iter([task.reference])


def in_torch(task: Task) -> Iterator[Call]:
    if _is_plain(task) and task.src.dtype.isbuiltin == task.dst.dtype.isbuiltin == 1:
        (torch := import_module("torch")).set_num_threads(task.threads)
        yield from _ways(torch, torch.from_numpy, task)


def in_opencv(task: Task) -> Iterator[Call]:
    """OpenCV has one such call, which normalises a colour image into planes."""
    src, converter = task.src, task.converter
    is_image = task.perm == (2, 0, 1) and src.shape[2] == 3 and src.dtype == "u1"
    is_by_channel = isinstance(converter.conversion, Normalize) and not any(converter.steps[:2])
    if is_image and is_by_channel and task.dst.dtype == "f4":
        (cv2 := import_module("cv2")).setNumThreads(task.threads)
        mean, std = (np.broadcast_to(table, 3) for table in converter.tables)
        blob = cv2.dnn.Image2BlobParams()
        blob.mean, blob.scalefactor = mean.tolist(), (1 / std).tolist()
        blob.swapRB = src.strides[2] < 0
        image = src[..., ::-1] if blob.swapRB else src
        yield partial(cv2.dnn.blobFromImageWithParams, image, task.dst[None], blob)


SET_UPS = {"numpy": in_numpy, "torch": in_torch, "opencv": in_opencv}


def _is_plain(task: Task) -> bool:
    """Return whether the passes below can do the conversion. They lack the narrow types."""
    return not any(array.dtype.name in NARROW for array in (task.src, task.dst))


def _ways(library: Any, wrap: Callable[[Array], Any], task: Task) -> Iterator[Call]:
    """The permutation may come before the arithmetic or after it, with a cast or apart from it."""
    src, perm, converter = task.src, task.perm, task.converter
    permuted, convert = src.transpose(perm), converter.conversion
    dst = task.dst.reshape(permuted.shape)

    def copy(to: Array, of: Array) -> list[Call]:
        if library is np:
            return [partial(np.copyto, to, of, "unsafe")] * (to is not of)
        if min(of.strides, default=0) < 0:  # torch has no negative strides, so it goes by planes.
            planes = (np.moveaxis(array, np.argmin(of.strides), 0) for array in (to, of))
            return [step for pair in zip(*planes) for step in copy(*pair)]
        return [partial(wrap(to).copy_, wrap(of))] * (to is not of)

    def compute(work: Array, order: Sequence[int] = perm) -> list[Call]:
        """`work` has the source's axes in this order."""
        shape = [-1 if any(converter.steps[axis : axis + 1]) else 1 for axis in order]
        values = [wrap(table.reshape(shape).copy()) for table in converter.tables]
        return _arithmetic(library, convert, wrap(work), values, wrap(dst))

    if isinstance(convert, Accumulate):
        work = np.empty_like(dst)
        ways = [copy(work, permuted) + compute(work)]
    else:
        kind = converter.tables[0].dtype if converter.tables else dst.dtype
        work = dst if dst.dtype == kind else np.empty_like(dst, kind)
        narrow, finish = np.empty_like(dst, src.dtype), compute(work) + copy(dst, work)
        ways = [copy(work, permuted) + finish, copy(narrow, permuted) + copy(work, narrow) + finish]
        work, narrow = np.empty(src.shape, kind), np.empty(src.shape, dst.dtype)
        start = copy(work, src) + compute(work, range(src.ndim))
        ways.append(start + copy(dst, work.transpose(perm)))
        ways.append(start + copy(narrow, work) + copy(dst, narrow.transpose(perm)))
    return map(in_order, ways)


def _arithmetic(library: Any, convert: Any, x: Any, values: list[Any], dst: Any) -> list[Call]:
    """Return the passes that convert `x` in place. Only `Accumulate` also writes `dst`."""

    def step(name: str, *arguments: Any, on: Any = x) -> Call:
        return partial(getattr(library, name), on, *arguments, out=on)

    def to_integers(*after_rounding: Call) -> list[Call]:
        rounding, limits = [step("round")], np.iinfo(convert.dtype)
        if convert.rounding == "down":
            rounding = [step("floor")]
        elif convert.rounding == "away":
            half, signed = library.full_like(x, NEARLY_HALF), library.empty_like(x)
            sign = partial(library.copysign, half, x, out=signed)
            rounding = [sign, step("add", signed), step("trunc")]
        return [*rounding, *after_rounding, step("clip", limits.min, limits.max)]

    match convert:
        case Normalize():
            return [step("subtract", values[0]), step("divide", values[1])]
        case Dequantize():
            return [*(step("subtract", zero) for zero in values[1:]), step("multiply", values[0])]
        case Quantize():
            return [step("divide", values[0]), *to_integers(step("add", values[1]))]
        case Affine(dtype=dtype, clip=clip):
            steps = [step("multiply", values[0]), step("add", values[1])]
            steps += [step("clip", *clip)] if clip else []
            return steps + to_integers() if dtype.kind in "iu" else steps
        case Accumulate(alpha=alpha, beta=beta):
            return [step("multiply", alpha), step("multiply", beta, on=dst), step("add", x, on=dst)]
    return []
