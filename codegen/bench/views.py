"""The races for channels that are reordered, split or merged, and for items with gaps between."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from codegen.bench.copies import MALLOC_OFFSET, Buffers
from codegen.bench.harness import Contender, Race, least_seconds, random_bytes
from codegen.bench.job import as_bytes
from codegen.bench.limit import straight_copies
from codegen.bench.results import OURS, PLAIN
from codegen.call.kernel import transpose_kernel
from codegen.call.like_numpy import copyto
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array

FEW_CHANNELS = 4


class View(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    of: Callable[[Array], Array]
    in_opencv: Callable[[Any, Array, Array], object]
    """Takes `cv2`, the whole array and the result."""


def _halved(cv2: Any, volume: Array, out: Array) -> None:
    for plane, result in zip(volume[::2], out):
        cv2.resize(plane, result.shape[::-1], result, interpolation=cv2.INTER_NEAREST)


VIEWS = (
    View(
        "BGR as RGB",
        (1080, 1920, 3),
        "u1",
        lambda a: a[..., ::-1],
        lambda cv2, a, out: cv2.cvtColor(a, cv2.COLOR_BGR2RGB, out),
    ),
    View(
        "RGB split into planes",
        (1080, 1920, 3),
        "u1",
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
        "BGRA as RGB",
        (1080, 1920, 4),
        "u1",
        lambda a: a[..., 2::-1],
        lambda cv2, a, out: cv2.cvtColor(a, cv2.COLOR_BGRA2RGB, out),
    ),
    View(
        "RGBA as RGB",
        (1080, 1920, 4),
        "u1",
        lambda a: a[..., :3],
        lambda cv2, a, out: cv2.cvtColor(a, cv2.COLOR_RGBA2RGB, out),
    ),
    View(
        "BGRA as RGB planes",
        (1080, 1920, 4),
        "u1",
        lambda a: a[..., 2::-1].transpose(2, 0, 1),
        lambda cv2, a, out: cv2.mixChannels([a], list(out), [2, 0, 1, 1, 0, 2]),
    ),
    View(
        "one channel of three",
        (1080, 1920, 3),
        "u1",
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


def view_races(threads: int, has_opencv: bool) -> Iterator[Race]:
    """The limit is a copy of the view's own bytes, though its gaps have to be read too.

    Every contender has the same buffers, aligned as `np.empty` aligns them.
    """
    for case in VIEWS:
        yield _race(case, threads, has_opencv)


def _race(case: View, threads: int, has_opencv: bool) -> Race:
    nbytes = np.empty(case.shape, case.dtype).nbytes
    whole, room = (random_bytes(MALLOC_OFFSET + nbytes)[MALLOC_OFFSET:] for _ in range(2))
    whole = np.ndarray(case.shape, case.dtype, whole)
    src = case.of(whole)
    dst, threads = np.ndarray(src.shape, src.dtype, room), thread_count(threads, src.nbytes)
    buffers = Buffers(src, dst, partial(np.copyto, dst, src), as_bytes(src.copy()), False)
    kernel = transpose_kernel(range(src.ndim), src.dtype, src.shape)
    contenders = {
        PLAIN: buffers.plain(partial(copyto, dst, src, threads=threads)),
        OURS: buffers.bound(OURS, kernel._estimated(), threads),
    }
    ways = [buffers.in_numpy, *_by_channel(src, dst)]
    contenders["numpy"] = min((buffers.checked("numpy", way) for way in ways), key=least_seconds)
    if has_opencv:
        cv2 = import_module("cv2")
        cv2.setNumThreads(threads)
        contenders["opencv"] = buffers.checked("opencv", partial(case.in_opencv, cv2, whole, dst))
    details = f"{src.dtype} {src.shape}, strides {src.strides}"
    limits = straight_copies(as_bytes(whole)[: src.nbytes], as_bytes(dst), threads)
    return Race(case.name, src.nbytes, contenders, lambda: details, limits)


def _by_channel(src: Array, dst: Array) -> Iterator[Contender]:
    """numpy is slow to start a row, so short ones go better a channel at a time, or as one item."""
    if src.shape[-1] <= FEW_CHANNELS:
        channels = [partial(np.copyto, dst[..., n], src[..., n]) for n in range(src.shape[-1])]
        yield lambda: [copy() for copy in channels]
        if src.strides[-1] == src.itemsize:
            pixel = np.dtype((np.void, src.itemsize * src.shape[-1]))
            yield partial(np.copyto, dst.view(pixel), src.view(pixel))
