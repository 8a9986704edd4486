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
from codegen.bench.harness import Race, check_result
from codegen.bench.tables import print_races

ROUNDS = 5
CASES = [
    ("uint8", (64, 1080, 1920, 3), (4, 1080, 1920, 3), (0, 3, 1, 2)),
    ("float32", (8192, 12288), (2048, 2048), (1, 0)),
]


def _race(folder: str, source: Any, perm: tuple[int, ...], compressors: object) -> Race:
    dask, zarr = import_module("dask.array"), import_module("zarr")

    def store(array: Any, name: str) -> Any:
        options = {"chunks": array.chunksize, "compressors": compressors, "overwrite": True}
        stored = zarr.create_array(
            f"{folder}/{name}", shape=array.shape, dtype=array.dtype, **options
        )
        array.store(stored, lock=False)
        return dask.from_zarr(stored)

    def timed(name: str, array: Any) -> None:
        results[name] = store(array, name)

    def details() -> str:
        check_result("Dask", (results["ours"] == results["dask"]).all().compute(), True)
        return f"{source.dtype} {source.shape}, perm {perm}"

    lazy, results = store(source, "in"), dict[str, Any]()
    ways = {"ours": cg.transpose(lazy, perm), "dask": lazy.transpose(perm)}
    contenders = {name: partial(timed, name, array) for name, array in ways.items()}
    name = "zstd" if compressors else "uncompressed"
    return Race(name, source.nbytes, contenders, details, rounds=range(ROUNDS), is_cold=True)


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
        print_races("From Zarr to Zarr, on worker processes.", races)


if __name__ == "__main__":
    main()
