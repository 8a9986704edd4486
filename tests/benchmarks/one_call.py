"""Time `transpose` in a program that goes on: on tiny arrays, on repeats, and over a long run.

Run it as `python -m tests.benchmarks.one_call`. It needs Linux or Windows.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import codegen as cg
from codegen import system
from codegen.bench.first_call import random_transposes
from codegen.bench.harness import Job, WithCheck, Writes, race, random_bytes, returns
from codegen.bench.results import PLAIN, SPECIALISED
from codegen.bench.tables import print_table


def warm() -> Iterator[Job]:
    tiny = np.ones((8, 16), np.float32)
    ours = {PLAIN: lambda: cg.transpose(tiny, (1, 0))}
    rivals = {"numpy": [lambda: tiny.transpose((1, 0)).copy()]}
    yield Job("float32 (8, 16)", tiny.nbytes, ours, rivals, returns(tiny.T))
    for shape, perm, dtype in [
        ((600, 600, 3), (2, 0, 1), "uint8"),
        ((1080, 1920, 3), (2, 0, 1), "uint8"),
        ((16, 256, 56, 56), (0, 2, 3, 1), "float32"),
    ]:
        a = np.ndarray(shape, dtype, random_bytes(prod(shape) * np.dtype(dtype).itemsize))
        out = cg.transpose(a, perm)
        expected = a.transpose(perm).copy()
        bound = cg.transpose_kernel(perm, dtype, shape).bind(a, out, 1)
        ours = {
            PLAIN: partial(cg.transpose, a, perm, threads=1),
            SPECIALISED: WithCheck(bound, Writes(out.view, expected)),
        }
        with_out = {"with out": [partial(cg.transpose, a, perm, out=out, threads=1)]}
        job = Job(f"{dtype} {shape}", a.nbytes, ours, with_out, returns(expected))
        race(job)  # This takes long enough for the plain calls to find the bound kernel's library.
        yield job


def print_delays(cache: Path) -> None:
    """Repeats a call until well after its kernel is compiled."""
    a, times = np.ones((1500, 1400), np.float32), list[float]()
    cg.transpose(a, threads=1)
    while sum(times) < 5:
        start = perf_counter()
        cg.transpose(a, threads=1)
        times.append(perf_counter() - start)
    compiles = len(list(cache.glob(f"*{system.LIBRARY_SUFFIX}")))
    usual, longest = median(times), max(times)
    print(
        f"{len(times):,} calls, with {compiles} compiled meanwhile: "
        f"the median took {1000 * usual:.1f} ms, and the longest {1000 * longest:.1f} ms.\n"
    )


def print_memory() -> None:
    def report(label: str) -> None:
        print(f"Resident after {label}: {system.resident_bytes() / 1e6:.0f} MB")

    kernel, small = cg.transpose_kernel((1, 0), "uint8"), np.ones((8, 16), np.uint8)
    for done in range(1, 1_000_001):
        (kernel if done % 2 else cg.transpose)(small)
        if done in (10_000, 1_000_000):
            report(f"{done:,} calls")
    for done, (a, perm) in enumerate(random_transposes(16_000, 100, 16_000_000), 1):
        cg.transpose(a, perm)
        if done in (1000, 4000, 16_000):
            report(f"{done:,} shapes")


if __name__ == "__main__":
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["CODEGEN_CACHE_DIR"] = folder
        print_delays(Path(folder))
        print_memory()
        print_table("Repeated calls, on one thread.", map(race, warm()))
