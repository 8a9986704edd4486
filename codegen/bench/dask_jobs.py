"""Time a Dask transpose from Zarr to Zarr, beside plain Dask, on worker processes.

Run it as `python -m codegen.bench.dask_jobs`. It needs `distributed`, `zarr` and 2 GB of disk.
"""

from __future__ import annotations

import tempfile
from importlib import import_module
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from codegen.bench.timing import check_result
from codegen.call.one_call import transpose

ROUNDS = 5
CASES = [
    ("uint8", (64, 1080, 1920, 3), (4, 1080, 1920, 3), (0, 3, 1, 2)),
    ("float32", (8192, 12288), (2048, 2048), (1, 0)),
]


def _race(folder: str, source: Any, perm: tuple[int, ...], compressors: object) -> dict[str, float]:
    dask, zarr = import_module("dask.array"), import_module("zarr")

    def store(array: Any, name: str) -> Any:
        options = {"chunks": array.chunksize, "compressors": compressors, "overwrite": True}
        stored = zarr.create_array(
            f"{folder}/{name}", shape=array.shape, dtype=array.dtype, **options
        )
        array.store(stored, lock=False)
        return dask.from_zarr(stored)

    lazy = store(source, "in")
    ways = {"ours": transpose(lazy, perm), "dask": lazy.transpose(perm)}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for number in range(ROUNDS):
        results = []
        for name in sorted(ways, reverse=number % 2 == 0):
            start = perf_counter()
            results.append(store(ways[name], name))
            seconds[name].append(perf_counter() - start)
    check_result("Dask", (results[0] == results[1]).all().compute(), True)
    return {name: median(times) for name, times in seconds.items()}


def main() -> None:
    distributed, dask = import_module("distributed"), import_module("dask.array")
    cluster = distributed.LocalCluster(
        host="127.0.0.1", threads_per_worker=1, dashboard_address=None
    )
    with cluster, distributed.Client(cluster), tempfile.TemporaryDirectory() as folder:
        for dtype, shape, chunks, perm in CASES:
            source = dask.random.default_rng(0).integers(
                16, size=shape, chunks=chunks, dtype=np.uint8
            )
            for label, compressors in (("uncompressed", None), ("zstd", "auto")):
                seconds = _race(folder, source.astype(dtype), perm, compressors)
                print(
                    f"{dtype} {shape}, perm {perm}, {label}: {seconds['ours']:.2f} s, "
                    f"plain Dask {seconds['dask']:.2f} s, {seconds['dask'] / seconds['ours']:.2f}x"
                )


if __name__ == "__main__":
    main()
