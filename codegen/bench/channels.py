"""The `channels` suite: joining, picking and splitting short axes and records, into new results."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from codegen.bench.harness import Call, Job, Options, random_bytes, returns, without_compiling
from codegen.bench.limit import straight_copies
from codegen.bench.results import COPY, PLAIN
from codegen.call.joining import concatenate, stack
from codegen.call.picking import repeat, take
from codegen.call.records import to_columns, to_records
from codegen.describe.arguments import Array

RECORDS: dict[str, np.dtype[Any]] = {
    "16-byte records": np.dtype("f4,f4,f4,u4"),
    "32-byte records, padded": np.dtype("f4,f4,f4,u1,u1,u1,f8,u2", align=True),
    "64-byte records": np.dtype("f8,f8,f8,f4,f4,f4,f4,i8,i4,i4,i8"),
}


def jobs(rows: int, _: Options) -> Iterator[Job]:
    """Frames have this many rows, and point clouds a million points for each 1080 rows."""
    count = rows * 1_000_000 // 1080
    grey, bgr, bgra = (random_bytes(rows * 1920 * n).reshape(rows, -1, n).copy() for n in (1, 3, 4))
    alpha = np.broadcast_to(np.uint8(255), grey.shape)
    yield _like_numpy("BGRA to RGBA", take, bgra, [2, 1, 0, 3], -1, image=bgra)
    yield _like_numpy("BGR to RGBA", concatenate, [bgr[..., ::-1], alpha], -1, image=bgr)
    yield _like_numpy("RGBA to BGR", take, bgra, [2, 1, 0], -1, image=bgra)
    yield _like_numpy("GRAY to RGB", repeat, grey, 3, -1, image=grey)
    points = list(np.random.default_rng(0).random((2, count, 3), np.float32))
    yield _like_numpy("xyz joined with rgb", concatenate, points, 1)
    yield _like_numpy("RGB upsampled along its width", repeat, bgr, 2, 1)
    mixed = [np.arange(count).astype(dtype) for dtype in ("f8", "i4", "u1", "f4", "i2", "i8")]
    yield _like_numpy("six columns to a float32 matrix", stack, mixed, 1, dtype="f4")
    for name, dtype in RECORDS.items():
        fields = enumerate(dtype.names or ())
        columns = {field: (np.arange(count) * n).astype(dtype[field]) for n, field in fields}
        join = partial(_to_records, columns, count, dtype)
        records = join()
        split = partial(_to_columns, records)
        yield _job(f"{name} to columns", partial(to_columns, records), numpy=split)
        yield _job(f"{name} from columns", partial(to_records, columns, dtype), numpy=join)


def _to_columns(records: Array) -> dict[str, Array]:
    return {field: records[field].copy() for field in records.dtype.names or ()}


def _to_records(columns: dict[str, Array], count: int, dtype: np.dtype[Any]) -> Array:
    records = np.zeros(count, dtype)
    for field, column in columns.items():
        records[field] = column
    return records


def _like_numpy(name: str, ours: Any, *arguments: Any, image: Any = None, **options: Any) -> Job:
    """Race numpy's function of the same name. An `image` also races OpenCV's colour conversion."""
    rivals = {"numpy": partial(getattr(np, ours.__name__), *arguments, **options)}
    if image is not None and find_spec("cv2"):
        (cv2 := import_module("cv2")).setNumThreads(1)
        code = getattr(cv2, f"COLOR_{name.replace(' to ', '2')}")
        rivals["opencv"] = partial(cv2.cvtColor, image, code)
    return _job(name, partial(ours, *arguments, **options), **rivals)


def _job(name: str, ours: Any, **rivals: Call) -> Job:
    """The limit is a copy of the result's bytes."""
    expected: Any = rivals["numpy"]()
    nbytes = sum(a.nbytes for a in (expected.values() if type(expected) is dict else [expected]))
    limit = straight_copies(random_bytes(nbytes), random_bytes(nbytes))
    ways = {rival: [call] for rival, call in rivals.items()}
    plain = without_compiling(partial(ours, threads=1))
    return Job(name, nbytes, {PLAIN: plain}, {**ways, COPY: limit}, returns(expected))
