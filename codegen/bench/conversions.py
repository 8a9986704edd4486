"""Time conversions beside the several passes that other libraries take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codegen.bench.cases import Case, make_case
from codegen.bench.copies import race_with_copies
from codegen.bench.passes import SET_UPS
from codegen.bench.results import COPY, OURS, Timing
from codegen.bench.timing import Run, check_result, least_seconds, random_bytes
from codegen.bench.transposes import check_memory
from codegen.call.in_numpy import transpose_in_numpy
from codegen.call.kernel import Kernel
from codegen.call.relayout import relayout_kernel
from codegen.call.threads import thread_count
from codegen.call.transpose import transpose_kernel
from codegen.describe.conversions import (
    Accumulate,
    Cast,
    Conversion,
    Dequantize,
    Normalize,
    Quantize,
)
from codegen.describe.converter import converter_for
from codegen.describe.layout import Layout

ARRAYS = 8
"""Of float32 or of the case's wider side, at once: the buffers, scratch, and the checks."""


@dataclass(frozen=True)
class ConversionCase:
    transpose: Case
    convert: Conversion
    flips_last_axis: bool = False
    layouts: tuple[Layout, Layout] | None = None
    """For a relayout, which the other libraries do as `transpose`."""

    @property
    def name(self) -> str:
        return self.transpose.name

    def kernel(self) -> Kernel:
        if self.layouts:
            return relayout_kernel(*self.layouts, convert=self.convert)
        case = self.transpose
        return transpose_kernel(case.perm, case.dtype, case.shape, convert=self.convert)


def conversion_cases() -> list[ConversionCase]:
    """Each feature map comes alone, and as a batch that outgrows the cache."""
    imagenet = Normalize([123.675, 116.28, 103.53], [58.395, 57.12, 57.375], axis=2)
    frame = make_case((2, 0, 1), "uint8", (1080, 1920, 3), "1080p BGR to normalised RGB CHW")
    maps = [(1, 256, 56, 56), (16, 256, 56, 56)]
    weights = make_case((0, 2, 3, 1), "float32", (512, 512, 3, 3), "OIHW to int8 OHWI, by channel")
    return [
        ConversionCase(frame, imagenet, flips_last_axis=True),
        *map(_unblocking, maps),
        *(
            ConversionCase(
                make_case((0, 2, 3, 1), "float32", shape, "float32 NCHW to int8 NHWC"),
                Quantize(0.02, -3),
            )
            for shape in [(1, 3, 640, 640), *maps]
        ),
        ConversionCase(weights, Quantize(np.linspace(0.01, 0.03, 512), axis=0)),
        ConversionCase(make_case((1, 0), "float32", (4096, 4096), "to float16"), Cast("float16")),
        ConversionCase(
            make_case((1, 3, 0, 2), "float64", (20, 100, 100, 100), "B = 2 A' + B / 2"),
            Accumulate(2, 0.5),
        ),
    ]


def _unblocking(shape: tuple[int, ...]) -> ConversionCase:
    n, c, h, w = shape
    case = make_case(
        (0, 1, 4, 2, 3), "int8", (n, c // 16, h, w, 16), "int8 NCHW16c to float32 NCHW"
    )
    source = Layout(shape, "int8", axes="NCHW", order="NCHW16c")
    layouts = source, Layout(shape, "float32", axes="NCHW")
    return ConversionCase(case, Dequantize(0.02, -3), layouts=layouts)


def time_conversion(case: ConversionCase, threads: int, peers: Sequence[str]) -> Timing:
    """numpy has one thread. The copy is of the mean of both sides' bytes."""
    perm, dtype, shape = case.transpose.perm, case.transpose.dtype, case.transpose.shape
    converter = converter_for(case.convert, dtype, len(shape))
    converter.check_shape(shape)
    items = case.transpose.nbytes // dtype.itemsize
    widest = max(dtype.itemsize, converter.result.itemsize)
    check_memory(case.transpose, ARRAYS * max(widest, 4) // dtype.itemsize)
    memory = [random_bytes(items * widest) for _ in range(2)]
    stored = np.ndarray(shape, dtype, memory[0])
    if dtype.kind not in "iu":  # random bits would be mostly huge, tiny or NaN
        stored[...] = np.random.default_rng(0).standard_normal(shape, np.float32)
        if isinstance(case.convert, Cast) and converter.result.kind == "u":
            np.abs(stored, out=stored)  # the others leave a cast out of range undefined
    src = stored[..., ::-1] if case.flips_last_axis else stored
    dst = np.ndarray(src.transpose(perm).shape, converter.result, memory[1])
    dst[...] = 1
    transpose_in_numpy(src, dst, converter, perm)
    expected = dst.copy()

    def checked(name: str, run: Run) -> Run:
        dst[...] = 1
        run()
        # OpenCV multiplies by 1 / std, and numpy may fuse a complex product.
        is_near = name != OURS and dst.dtype.kind in "fc" and np.allclose(dst, expected, 1e-5, 1e-5)
        check_result(name, expected if is_near else dst, expected)
        return run

    threads = thread_count(threads, items * widest)
    contenders = {OURS: checked(OURS, case.kernel().bind(src, dst, threads))}
    names = [name for name in SET_UPS if name == "numpy" or name in peers]
    for name in names:
        if runs := [
            checked(name, run) for run in SET_UPS[name](src, perm, dst, converter, threads)
        ]:
            contenders[name] = min(runs, key=least_seconds)
    nbytes = (src.nbytes + dst.nbytes) // 2
    seconds = race_with_copies(
        contenders,
        memory[0][:nbytes],
        memory[1][:nbytes],
        threads,
        settle=bool(peers) and threads > 1,
    )
    details = f"{dtype} {shape}, perm {perm}"
    return Timing(case.name, nbytes, {n: seconds.get(n) for n in (OURS, *names, COPY)}, details)
