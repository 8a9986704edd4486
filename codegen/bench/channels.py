"""Joining, picking and splitting short axes and records, with new results and nothing compiled."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from codegen.bench.harness import Contender, Race, check_result, random_bytes
from codegen.bench.limit import straight_copies
from codegen.bench.results import PLAIN
from codegen.call.joining import concatenate, stack
from codegen.call.picking import repeat, take
from codegen.call.records import to_columns, to_records
from codegen.call.route import forget_calls, stop_counting
from codegen.describe.arguments import Array

POINTS = 1_000_000
RECORDS: dict[str, Any] = {
    "16-byte records": "f4,f4,f4,u4",
    "32-byte records, padded": np.dtype("f4,f4,f4,u1,u1,u1,f8,u2", align=True),
    "64-byte records": "f8,f8,f8,f4,f4,f4,f4,i8,i4,i4,i8",
}


def channel_races(size: float = 1) -> Iterator[Race]:
    """`size` is the share of a 1080p frame, and of a million points."""
    rows, count = round(1080 * size), round(POINTS * size)
    frames = (random_bytes(rows * 1920 * n).reshape(rows, 1920, n).copy() for n in (1, 3, 4))
    grey, bgr, bgra = frames
    alpha = np.broadcast_to(np.uint8(255), grey.shape)
    columns = [np.arange(count).astype(name) for name in ("f8", "i4", "u1", "f4", "i2", "i8")]
    xyz, rgb = np.random.default_rng(0).random((2, count, 3), np.float32)
    jobs: dict[str, tuple[Any, ...]] = {
        "BGRA to RGBA": (take, (bgra, [2, 1, 0, 3], -1), {}, bgra),
        "BGR to RGBA": (concatenate, ([bgr[..., ::-1], alpha], -1), {}, bgr),
        "RGBA to BGR": (take, (bgra, [2, 1, 0], -1), {}, bgra),
        "GRAY to RGB": (repeat, (grey, 3, -1), {}, grey),
        "xyz joined with rgb": (concatenate, ([xyz, rgb], 1), {}, None),
        "RGB upsampled along its width": (repeat, (bgr, 2, 1), {}, None),
        "six columns to a float32 matrix": (stack, (columns, 1), {"dtype": "f4"}, None),
    }
    for name, (function, arguments, options, image) in jobs.items():
        rivals = {"numpy": partial(getattr(np, function.__name__), *arguments, **options)}
        if image is not None and find_spec("cv2"):
            (cv2 := import_module("cv2")).setNumThreads(1)
            code = getattr(cv2, f"COLOR_{name.replace(' to ', '2')}")
            rivals["opencv"] = partial(cv2.cvtColor, image, code)
        yield _race(name, partial(function, *arguments, **options, threads=1), rivals)
    for name, dtype in RECORDS.items():
        yield from _record_races(name, np.dtype(dtype), count)


def _record_races(name: str, dtype: np.dtype[Any], count: int) -> Iterator[Race]:
    records, names = np.zeros(count, dtype), dtype.names or ()
    for number, field in enumerate(names):
        records[field] = np.arange(count) * number

    def split() -> dict[str, Array]:
        return {field: records[field].copy() for field in names}

    def joined() -> Array:
        result = np.zeros(count, dtype)
        for field in names:
            result[field] = columns[field]
        return result

    columns = split()
    yield _race(f"{name} to columns", partial(to_columns, records, threads=1), {"numpy": split})
    ours = partial(to_records, columns, dtype, threads=1)
    yield _race(f"{name} from columns", ours, {"numpy": joined})


def _race(name: str, ours: Contender, rivals: dict[str, Any]) -> Race:
    """The limit is a copy of the result's bytes."""

    def bytes_from(call: Any) -> Array:
        arrays = result.values() if isinstance(result := call(), dict) else [result]
        return np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays])

    forget_calls()
    ours()  # A small copy is prepared only by its second call.
    nbytes = (result := bytes_from(ours)).size
    stop_counting()
    for rival in rivals.values():
        check_result(name, result, bytes_from(rival))
    limits = straight_copies(random_bytes(nbytes), random_bytes(nbytes), 1)
    return Race(name, nbytes, {PLAIN: ours, **rivals}, limits=limits)
