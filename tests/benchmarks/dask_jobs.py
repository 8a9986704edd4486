"""Time a Dask transpose from Zarr to Zarr, beside plain Dask, on worker processes.

Run it as `python -m tests.benchmarks.dask_jobs`. It needs `distributed`, `zarr` and 2 GB of disk.
"""

from __future__ import annotations

import tempfile
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np

import codegen as cg
from codegen.bench.harness import Job, race
from codegen.bench.results import PLAIN, Timing
from codegen.bench.tables import print_table
from codegen.tune.turns import timed

ROUNDS = 5
CASES = [
    ("uint8", (64, 1080, 1920, 3), (4, 1080, 1920, 3), (0, 3, 1, 2)),
    ("float32", (8192, 12288), (2048, 2048), (1, 0)),
]


def _race(folder: str, source: Any, perm: tuple[int, ...], compressors: object) -> Timing:
    dask, zarr = import_module("dask.array"), import_module("zarr")

    def store(array: Any, name: str) -> Any:
        options = {"chunks": array.chunksize, "compressors": compressors, "overwrite": True}
        stored = zarr.create_array(
            f"{folder}/{name}", shape=array.shape, dtype=array.dtype, **options
        )
        array.store(stored, lock=False)
        return dask.from_zarr(stored)

    lazy = store(source, "in")
    expected = lazy.transpose(perm)
    job = Job(
        "zstd" if compressors else "uncompressed",
        source.nbytes,
        {PLAIN: partial(store, cg.transpose(lazy, perm), "ours")},
        {"dask": [partial(store, expected, "dask")]},
        lambda call: (call() == expected).all().compute(),
        f"{source.dtype} {source.shape}, perm {perm}",
    )
    return race(job, ROUNDS, timed)


def main() -> None:
    distributed, dask = import_module("distributed"), import_module("dask.array")
    cluster = distributed.LocalCluster(
        host="127.0.0.1", threads_per_worker=1, dashboard_address=None
    )
    with cluster, distributed.Client(cluster), tempfile.TemporaryDirectory() as folder:
        random = partial(dask.random.default_rng(0).integers, 16, dtype=np.uint8)
        races = (
            _race(folder, random(size=shape, chunks=chunks).astype(dtype), perm, compressors)
            for (dtype, shape, chunks, perm), compressors in product(CASES, (None, "auto"))
        )
        print_table("From Zarr to Zarr, on worker processes.", races)


if __name__ == "__main__":
    main()
