"""The `strides` suite: exported C that takes its strides at run time, beside a plain loop."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from codegen.bench.harness import Call, Job, Options, Ways, Writes, random_bytes
from codegen.bench.limit import straight_copies
from codegen.bench.results import COPY, SPECIALISED
from codegen.build.host import choose_target
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.call.kernel import relayout_kernel
from codegen.describe.arguments import Array
from codegen.describe.layout import Layout
from codegen.emit.templates import render
from codegen.targets import Target

BORDER = 4
"""The items around each plane of a padded tensor."""

_int64_array = partial(ffi.new, "int64_t[]")


def jobs(_: Options) -> Iterator[Job]:
    camera = Layout((None, None, 3), "u1", axes="HWC", strides=(None, 4, -1), base=2)
    planes = Layout((None, None, 3), "u1", axes="HWC", order="CHW")
    for height, width in (1080, 1920), (480, 640):
        yield _job("BGRA to planes", camera, planes, (height, width, 3), (4 * width + 64, 4, -1))
    nchw, nhwc = (Layout([None] * 4, "f4", axes=a, strides=[None] * 4) for a in ("NCHW", "NHWC"))
    for channels, side in (3, 224), (64, 112):
        pitch = 4 * (side + 2 * BORDER)
        plane = pitch * (side + 2 * BORDER)
        shape, strides = (1, channels, side, side), (channels * plane, plane, pitch, 4)
        yield _job("padded NCHW to NHWC", nchw, nhwc, shape, strides)


def _job(
    name: str, source: Layout, destination: Layout, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Job:
    perm = [str(source.axes).index(letter) for letter in destination.order or str(destination.axes)]
    reads = random_bytes(shape[0] * strides[0])
    src = np.ndarray(shape, f"u{source.dtype.itemsize}", reads, source.base, strides)
    permuted = src.transpose(perm)
    dst = np.ndarray(permuted.shape, src.dtype, random_bytes(src.nbytes))

    kernel = relayout_kernel(source, destination)._estimated()
    declarations = render("copy.h.j2", signature=kernel._signature("relayout"))
    library = load_library(kernel.source, declarations, choose_target(None))
    sizes = {"shape": shape, "src_strides": strides, "dst_strides": dst.strides}
    arguments = (_int64_array(sizes[array]) for array in kernel._request.size_arrays)
    exported = partial(library.relayout, pointer(reads), pointer(dst), *arguments)
    rivals: dict[str, Ways] = {
        # The loop may follow the destination's order or the source's.
        "plain_loop": [
            _plain_loop(permuted, dst),
            _plain_loop(src, dst.transpose(np.argsort(perm))),
        ],
        "numpy": [partial(np.copyto, dst, permuted)],
        COPY: straight_copies(reads, dst),
    }
    check, details = Writes(dst.view, permuted.copy()), f"{source.dtype} {shape}, strides {strides}"
    return Job(name, dst.nbytes, {SPECIALISED: exported}, rivals, check, details)


def _plain_loop(src: Array, dst: Array) -> Call:
    source = render("plain_loop.c.j2", rank=src.ndim, item_bytes=src.itemsize)
    instructions, machine = choose_target(None)
    optimised = Target(replace(instructions, flags=(*instructions.flags, "-O3")), machine)
    library = load_library(source, render("plain_loop.c.j2", rank=None), optimised)
    sizes = map(_int64_array, (src.shape, src.strides, dst.strides))
    return partial(library.plain_loop, pointer(src), pointer(dst), *sizes)
