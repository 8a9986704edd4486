"""Time `transpose` as a program meets it: from a cold cache, on many shapes, and warm.

Run it as `python -m codegen.bench.one_call`. Each part has a process and a cache of its own.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from math import prod
from pathlib import Path
from time import perf_counter

import numpy as np

from codegen.bench.timing import check_result, random_bytes, take_turns
from codegen.call.arrays import Array
from codegen.call.one_call import transpose
from codegen.call.transpose import transpose_kernel

Call = tuple[Array, tuple[int, ...]]

COUNT = 1000
MOST_BYTES = 16_000_000


def images() -> None:
    memory, random = random_bytes(MOST_BYTES), np.random.default_rng(0)
    sizes = zip(random.integers(1000, 1161, COUNT), random.integers(1800, 2041, COUNT))
    calls = ((np.ndarray((*size, 3), np.uint8, memory), (2, 0, 1)) for size in sizes)
    _from_cold("RGB images around 1080p", calls)


def random_shapes() -> None:
    _from_cold("random shapes and permutations", _random_calls(COUNT))


def warm() -> None:
    tiny = np.ones((8, 16), np.float32)
    seconds = take_turns(
        {"ours": partial(transpose, tiny, (1, 0)), "numpy": lambda: tiny.transpose((1, 0)).copy()}
    )
    print(f"8 x 16 float32: {1e6 * (seconds['ours'] - seconds['numpy']):.2f} us over numpy")
    for shape, perm, dtype in [
        ((512, 512), (1, 0), "float32"),
        ((600, 600, 3), (2, 0, 1), "uint8"),
        ((1080, 1920, 3), (2, 0, 1), "uint8"),
        ((16, 256, 56, 56), (0, 2, 3, 1), "float32"),
    ]:
        a = np.ndarray(shape, dtype, random_bytes(prod(shape) * np.dtype(dtype).itemsize))
        out = transpose(a, perm)
        runs = {
            "bound": transpose_kernel(perm, dtype, shape).bind(a, out, 1),
            "with out": partial(transpose, a, perm, out=out, threads=1),
            "with a new result": partial(transpose, a, perm, threads=1),
        }
        take_turns(runs)  # long enough to find the bound kernel's library
        seconds = take_turns(runs)
        bound = seconds.pop("bound")
        shares = ", ".join(f"{bound / time:.2f} {name}" for name, time in seconds.items())
        print(f"{dtype} {shape}, of the bound kernel's speed: {shares}")


def levels() -> None:
    """Reads Linux's /proc."""

    def report(label: str) -> None:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        maps = Path("/proc/self/maps").read_text().splitlines()
        libraries = {line.split(maxsplit=5)[-1] for line in maps if "/codegen-" in line}
        megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
        print(f"{label}: {megabytes:.0f} MB, {len(libraries)} libraries")

    kernel, small = transpose_kernel((1, 0), "uint8"), np.ones((8, 16), np.uint8)
    for done in range(1, 1_000_001):
        (kernel if done % 2 else transpose)(small)
        if done in (10_000, 1_000_000):
            report(f"after {done:,} calls")
    for done, (a, perm) in enumerate(_random_calls(4000), 1):
        transpose(a, perm)
        if done in (1000, 2000, 4000):
            report(f"after {done:,} shapes")


def _random_calls(count: int) -> Iterator[Call]:
    """Ranks 2 to 5, and sizes from 100 bytes to `MOST_BYTES`, evenly in their logarithms."""
    memory, random = random_bytes(2 * MOST_BYTES), np.random.default_rng(0)
    for _ in range(count):
        dtype, rank = np.dtype(random.choice(["u1", "f2", "f4", "f8"])), random.integers(2, 6)
        items = 100 * (MOST_BYTES / 100) ** random.random() / dtype.itemsize
        shape = [max(int(items**share), 1) for share in random.dirichlet([2] * rank)]
        yield np.ndarray(shape, dtype, memory), tuple(random.permutation(rank).tolist())


def _from_cold(label: str, calls: Iterable[Call]) -> None:
    """The two take turns on every array, and take turns to go first."""
    seconds = {"ours": 0.0, "numpy": 0.0}
    for number, (a, perm) in enumerate(calls):
        results = {}
        for name in sorted(seconds, reverse=number % 2 == 0):
            start = perf_counter()
            results[name] = transpose(a, perm) if name == "ours" else a.transpose(perm).copy()
            seconds[name] += perf_counter() - start
        check_result(
            "one-call", *(result.reshape(-1).view(np.uint8) for result in results.values())
        )
    compiles = len(list(Path(os.environ["CODEGEN_CACHE_DIR"]).glob("*.so")))
    print(
        f"{COUNT:,} {label}: {seconds['ours']:.2f} s with {compiles} compiles; "
        f"numpy {seconds['numpy']:.2f} s, {seconds['numpy'] / seconds['ours']:.2f}x"
    )


PARTS = {part.__name__: part for part in (images, random_shapes, warm, levels)}

if __name__ == "__main__":
    if sys.argv[1:]:
        PARTS[sys.argv[1]]()
    else:
        for part in PARTS:
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, "-m", "codegen.bench.one_call", part]
                subprocess.run(command, env=os.environ | {"CODEGEN_CACHE_DIR": cache}, check=True)
