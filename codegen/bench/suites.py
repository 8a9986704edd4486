"""The table of all suites, and the cases of the two that have no module of their own."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from codegen.bench import (
    access,
    channels,
    first_call,
    passes,
    small,
    strides,
    view_loops,
    views,
    weights,
)
from codegen.bench.cases import WORKLOADS, Case, make_case, read_cases
from codegen.bench.copies import SetUps, copy_job
from codegen.bench.harness import Jobs
from codegen.bench.peers import set_ups
from codegen.describe.conversions import Accumulate, Affine, Cast, Dequantize, Normalize, Quantize
from codegen.describe.layout import Layout, fixed_addressing


class Suite(NamedTuple):
    tables: Mapping[str, Jobs]
    """By title."""
    takes: str = ""
    """The command's options that apply. Only a suite whose every job has a specialised kernel and
    a copy limit can take `--json` and `--plot`."""


def copies(cases: Callable[[], Iterable[Case]], peers: SetUps) -> Jobs:
    """Make a table of these cases. Any that the user gives take their place."""
    return lambda options: (copy_job(case, peers, options) for case in options.cases or cases())


def relayouts() -> Iterator[Case]:
    """An image and two feature maps: alone, as a batch that outgrows the cache, and quantised."""
    batches = ("float32", 1), ("float32", 16), ("int8", 1)
    maps = (3, 224, 224), (24, 112, 112), (256, 56, 56)
    for (dtype, batch), shape, step in product(batches, maps, (1, -1)):
        orders = ("NCHW", "NCHW16c")[::step]
        src, dst = (Layout((batch, *shape), dtype, axes="NCHW", order=order) for order in orders)
        name = f"{' to '.join(orders)}, {dtype} {src.shape}"
        yield Case(name, (), src.dtype, fixed_addressing(src).storage_shape, layouts=(src, dst))


def conversions() -> Iterator[Case]:
    """Each feature map comes alone, and as a batch that outgrows the cache."""
    frame = (2, 0, 1), "uint8", (1080, 1920, 3)
    case = make_case(*frame, "1080p BGR to normalised RGB CHW", Normalize(*passes.IMAGENET, axis=2))
    yield case._replace(flips_last_axis=True)
    yield make_case(*frame, "1080p HWC to CHW in [-1, 1]", Affine(1 / 127.5, -1))
    to_pixels = Affine(127.5, 127.5, dtype="uint8")
    yield make_case((1, 2, 0), "f4", (3, 1080, 1920), "1080p CHW in [-1, 1] to HWC", to_pixels)
    maps = (1, 256, 56, 56), (16, 256, 56, 56)
    for shape in maps:
        src = Layout(shape, "int8", axes="NCHW", order="NCHW16c")
        stored, name = fixed_addressing(src).storage_shape, "int8 NCHW16c to float32 NCHW"
        case = make_case((0, 1, 4, 2, 3), "int8", stored, name, Dequantize(0.02, -3))
        yield case._replace(layouts=(src, Layout(shape, "float32", axes="NCHW")))
    to_nhwc = (0, 2, 3, 1), "float32"
    for shape in (1, 3, 640, 640), *maps:
        yield make_case(*to_nhwc, shape, "float32 NCHW to int8 NHWC", Quantize(0.02, -3))
    by_channel = Quantize(np.linspace(0.01, 0.03, 512), axis=0)
    yield make_case(*to_nhwc, (512, 512, 3, 3), "OIHW to int8 OHWI, by channel", by_channel)
    yield make_case((1, 0), "float32", (4096, 4096), "to float16", Cast("float16"))
    yield make_case((1, 3, 0, 2), "f8", (20, 100, 100, 100), "B = 2 A' + B / 2", Accumulate(2, 0.5))


_TAKES = "--threads --peers --tune --json --plot"

SUITES = {
    "transpose": Suite(
        {
            "Transposes. The run-time kernel fixes only axes under 16.": copies(
                partial(read_cases, WORKLOADS), set_ups.TRANSPOSES
            )
        },
        _TAKES + " --unaligned",
    ),
    "relayout": Suite(
        {"Relayouts. Bytes are the mean of both sides.": copies(relayouts, set_ups.RELAYOUTS)},
        _TAKES,
    ),
    "convert": Suite(
        {"Conversions. Bytes are the mean of both sides.": copies(conversions, passes.SET_UPS)},
        _TAKES,
    ),
    "weights": Suite(
        {
            "Weights with block scales. Bytes are the mean of both sides.": copies(
                weights.cases, weights.SET_UPS
            ),
            "Whole jobs on weights, scales included.": weights.whole_jobs,
        },
        _TAKES,
    ),
    "views": Suite(
        {"Views with gaps. Bytes leave out the gaps.": views.jobs},
        "--threads --peers --json --plot",
    ),
    "strides": Suite(
        {"Exported C with run-time strides, on one thread.": strides.jobs}, "--json --plot"
    ),
    "channels": Suite(
        {
            f"Channels and records, with new results: {rows} rows of a 1080p frame.": partial(
                channels.jobs, rows
            )
            for rows in (1080, 45)
        }
    ),
    "access": Suite(
        {
            access.TITLE: access.jobs,
            "Loops over views with run-time sizes. CC chooses the C compiler.": view_loops.jobs,
        }
    ),
    "first-call": Suite(first_call.TABLES),
    "small": Suite(small.TABLES),
}
