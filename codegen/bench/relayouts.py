"""Time conversions to and from a blocked layout."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from codegen.bench.copies import race_with_copies
from codegen.bench.timing import check_writes, random_bytes
from codegen.call.in_numpy import relayout_in_numpy
from codegen.call.relayout import relayout_kernel
from codegen.call.threads import thread_count
from codegen.describe.layout import Layout
from codegen.describe.relayout import describe_relayout


@dataclass(frozen=True)
class RelayoutCase:
    source: Layout
    destination: Layout

    @property
    def name(self) -> str:
        orders = (layout.order or layout.axes for layout in (self.source, self.destination))
        return "{} to {}, {} {}".format(*orders, self.source.dtype, self.source.shape)

    @property
    def nbytes(self) -> int:
        """The mean of both sides, which padding makes unequal."""
        return (self.source.nbytes + self.destination.nbytes) // 2


def relayout_cases() -> list[RelayoutCase]:
    """An image and two feature maps: alone, as a batch that outgrows the cache, and quantised."""
    return [
        RelayoutCase(
            *(Layout((batch, *shape), dtype, axes="NCHW", order=order) for order in orders)
        )
        for dtype, batch in [("float32", 1), ("float32", 16), ("int8", 1)]
        for shape in [(3, 224, 224), (24, 112, 112), (256, 56, 56)]
        for orders in [("NCHW", "NCHW16c"), ("NCHW16c", "NCHW")]
    ]


def measure_relayout(case: RelayoutCase, threads: int) -> dict[str, float]:
    """Seconds for `"specialised"`, `"numpy"`, which has one thread, and `"copy"`."""
    threads = thread_count(threads, case.destination.nbytes)
    request, converter = describe_relayout(case.source, case.destination)
    reads, writes = request.src, request.dst
    src_bytes, dst_bytes = (random_bytes(max(reads.nbytes, writes.nbytes)) for _ in range(2))
    src = np.ndarray(reads.storage_shape, case.source.dtype, src_bytes)
    dst = np.ndarray(writes.storage_shape, case.source.dtype, dst_bytes)
    in_numpy = partial(relayout_in_numpy, src, dst, converter, request)
    in_numpy()
    specialised = {
        "specialised": relayout_kernel(case.source, case.destination).bind(src, dst, threads)
    }
    check_writes(specialised, dst_bytes[: dst.nbytes], dst_bytes[: dst.nbytes].copy())
    contenders = {**specialised, "numpy": in_numpy}
    return race_with_copies(contenders, src_bytes[: case.nbytes], dst_bytes[: case.nbytes], threads)
