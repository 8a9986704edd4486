"""The `views` suite: channels that are reordered, split or merged, and items with gaps between."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from codegen.bench.harness import (
    MALLOC_OFFSET,
    Call,
    Job,
    Options,
    Ways,
    Writes,
    random_bytes,
    without_compiling,
)
from codegen.bench.limit import straight_copies
from codegen.bench.peers.task import in_order
from codegen.bench.results import COPY, PLAIN, SPECIALISED
from codegen.call.kernel import transpose_kernel
from codegen.call.like_numpy import copyto
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array

FEW_CHANNELS = 4

InOpenCV = Callable[[Any, Array, Array], object]
"""Takes `cv2`, the whole array and the output."""


class View(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    of: Callable[[Array], Array]
    """Takes the view from an array of that shape and dtype."""
    in_opencv: InOpenCV


def _recoloured(code: str) -> InOpenCV:
    return lambda cv2, a, out: cv2.cvtColor(a, getattr(cv2, code), out)


def _halved(cv2: Any, volume: Array, out: Array) -> None:
    for plane, result in zip(volume[::2], out):
        cv2.resize(plane, result.shape[::-1], result, interpolation=cv2.INTER_NEAREST)


_RGB, _RGBA = ((1080, 1920, 3), "u1"), ((1080, 1920, 4), "u1")

VIEWS = (
    View("BGR as RGB", *_RGB, lambda a: a[..., ::-1], _recoloured("COLOR_BGR2RGB")),
    View("BGRA as RGB", *_RGBA, lambda a: a[..., 2::-1], _recoloured("COLOR_BGRA2RGB")),
    View("RGBA as RGB", *_RGBA, lambda a: a[..., :3], _recoloured("COLOR_RGBA2RGB")),
    View(
        "RGB split into planes",
        *_RGB,
        lambda a: a.transpose(2, 0, 1),
        lambda cv2, a, out: cv2.split(a, list(out)),
    ),
    View(
        "three planes merged",
        (3, 1080, 1920),
        "u1",
        lambda a: a.transpose(1, 2, 0),
        lambda cv2, a, out: cv2.merge(list(a), out),
    ),
    View(
        "BGRA as RGB planes",
        *_RGBA,
        lambda a: a[..., 2::-1].transpose(2, 0, 1),
        lambda cv2, a, out: cv2.mixChannels([a], list(out), [2, 0, 1, 1, 0, 2]),
    ),
    View(
        "one channel of three",
        *_RGB,
        lambda a: a[..., 1],
        lambda cv2, a, out: cv2.extractChannel(a, 1, out),
    ),
    View(
        "one of two 16-bit channels",
        (1, 2_880_000, 2),
        "i2",
        lambda a: a[..., 0],
        lambda cv2, a, out: cv2.extractChannel(a, 0, out),
    ),
    View("steps of 2 in a volume", (256, 256, 256), "u2", lambda a: a[::2, ::2, ::2], _halved),
    View(
        "x, y and z of 16-byte records",
        (1, 500_000, 4),
        "i4",
        lambda a: a[..., :3],
        lambda cv2, a, out: cv2.mixChannels([a], [out], [0, 0, 1, 1, 2, 2]),
    ),
    View(
        "a 4-byte field of 13-byte records",
        (1, 500_000, 13),
        "u1",
        lambda a: a[..., 4:8].view("i4"),
        lambda cv2, a, out: cv2.mixChannels([a], [out.view("u1")], [4, 0, 5, 1, 6, 2, 7, 3]),
    ),
)


def jobs(options: Options) -> Iterator[Job]:
    """Every contender has the same buffers, aligned as `np.empty` aligns them.

    The limit is a copy of the view's own bytes, though its gaps have to be read too.
    """
    for name, shape, dtype, view_of, in_opencv in VIEWS:
        nbytes = MALLOC_OFFSET + np.empty(shape, dtype).nbytes
        whole = np.ndarray(shape, dtype, random_bytes(nbytes), MALLOC_OFFSET)
        src = view_of(whole)
        dst = np.ndarray(src.shape, src.dtype, random_bytes(nbytes), MALLOC_OFFSET)
        threads = thread_count(options.threads, src.nbytes)
        kernel = transpose_kernel(range(src.ndim), src.dtype, src.shape)._estimated()
        plain = without_compiling(partial(copyto, dst, src, threads=threads))
        ours: dict[str, Call] = {PLAIN: plain, SPECIALISED: kernel.bind(src, dst, threads)}
        rivals: dict[str, Ways] = {"numpy": _in_numpy(src, dst)}
        if "opencv" in options.peers:
            (cv2 := import_module("cv2")).setNumThreads(threads)
            rivals["opencv"] = [partial(in_opencv, cv2, whole, dst)]
        rivals[COPY] = straight_copies(whole, dst, threads)
        details = f"{src.dtype} {src.shape}, strides {src.strides}"
        yield Job(name, src.nbytes, ours, rivals, Writes(dst.view, src.copy()), details)


def _in_numpy(src: Array, dst: Array) -> Iterator[Call]:
    """numpy is slow to start a row, so short ones go better a channel at a time, or as one item."""
    yield partial(np.copyto, dst, src)
    if (channels := src.shape[-1]) <= FEW_CHANNELS:
        yield in_order([partial(np.copyto, dst[..., n], src[..., n]) for n in range(channels)])
        if src.strides[-1] == src.itemsize:
            pixel = f"V{src.itemsize * channels}"
            yield partial(np.copyto, dst.view(pixel), src.view(pixel))
