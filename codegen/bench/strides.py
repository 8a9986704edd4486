"""The races for exported C that takes its strides at run time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from codegen.bench.copies import Buffers
from codegen.bench.harness import Contender, Race, least_seconds, random_bytes
from codegen.bench.job import as_bytes
from codegen.bench.limit import straight_copies
from codegen.bench.results import OURS
from codegen.build.host import choose_target
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.call.kernel import relayout_kernel
from codegen.describe.arguments import Array
from codegen.describe.layout import Layout
from codegen.emit.templates import render
from codegen.targets import Target

BORDER = 4
"""Items around each plane of a padded tensor."""


class Strided(NamedTuple):
    name: str
    source: Layout
    destination: Layout
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _cases() -> Iterator[Strided]:
    camera = Layout((None, None, 3), "u1", axes="HWC", strides=(None, 4, -1), base=2)
    planes = Layout((None, None, 3), "u1", axes="HWC", order="CHW")
    for height, width in (1080, 1920), (480, 640):
        yield Strided("BGRA to planes", camera, planes, (height, width, 3), (4 * width + 64, 4, -1))
    nchw, nhwc = (Layout([None] * 4, "f4", axes=a, strides=[None] * 4) for a in ("NCHW", "NHWC"))
    for channels, side in (3, 224), (64, 112):
        pitch = 4 * (side + 2 * BORDER)
        plane = pitch * (side + 2 * BORDER)
        shape, strides = (1, channels, side, side), (channels * plane, plane, pitch, 4)
        yield Strided("padded NCHW to NHWC", nchw, nhwc, shape, strides)


def stride_races() -> Iterator[Race]:
    """On one thread. The plain loop follows the source or the destination, whichever is faster."""
    return map(_race, _cases())


def _race(case: Strided) -> Race:
    source, destination = case.source, case.destination
    perm = [str(source.axes).index(letter) for letter in destination.order or str(destination.axes)]
    nbytes = case.shape[0] * case.strides[0]
    reads, writes = random_bytes(nbytes), random_bytes(nbytes)
    src = np.ndarray(case.shape, f"u{source.dtype.itemsize}", reads, source.base, case.strides)
    wanted = src.transpose(perm)
    dst = np.ndarray(wanted.shape, src.dtype, writes)
    buffers = Buffers(src, dst, partial(np.copyto, dst, wanted), as_bytes(wanted.copy()), False)

    kernel = relayout_kernel(source, destination)._estimated()
    sizes = {"shape": src.shape, "src_strides": src.strides}
    sizes |= {"dst_strides": dst.strides} if destination.strides else {}
    given = (sizes[name] for name in kernel._request.size_arrays)
    declarations = render("copy.h.j2", signature=kernel._signature("relayout"))
    library = load_library(kernel.source, declarations, choose_target(None))
    exported = partial(library.relayout, pointer(reads), pointer(dst), *map(_array, given))
    contenders = {
        OURS: buffers.checked(OURS, exported),
        "plain_loop": min(
            (buffers.checked("plain", _plain_loop(*ends)) for ends in _orders(src, dst, perm)),
            key=least_seconds,
        ),
        "numpy": buffers.checked("numpy", buffers.in_numpy),
    }
    details = f"{source.dtype} {src.shape}, strides {src.strides}"
    limits = straight_copies(reads[: dst.nbytes], as_bytes(dst), 1)
    return Race(case.name, dst.nbytes, contenders, lambda: details, limits)


def _orders(src: Array, dst: Array, perm: list[int]) -> list[tuple[Array, Array]]:
    return [(src.transpose(perm), dst), (src, dst.transpose(np.argsort(perm)))]


def _plain_loop(src: Array, dst: Array) -> Contender:
    sizes = map(_array, (src.shape, src.strides, dst.strides))
    return partial(_library(src.ndim, src.itemsize).plain_loop, pointer(src), pointer(dst), *sizes)


def _array(sizes: tuple[int, ...]) -> Any:
    return ffi.new("int64_t[]", sizes)


@cache
def _library(rank: int, item_bytes: int) -> Any:
    source = render("plain_loop.c.j2", rank=rank, item_bytes=item_bytes)
    instructions, machine = choose_target(None)
    at_best = Target(replace(instructions, flags=(*instructions.flags, "-O3")), machine)
    return load_library(source, render("plain_loop.c.j2", rank=None), at_best)
