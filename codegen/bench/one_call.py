"""Time `transpose` as a program meets it: from a cold cache, on many shapes, and warm.

Run it as `python -m codegen.bench.one_call`. Each part has a process and a cache of its own.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from pathlib import Path
from statistics import fmean

import numpy as np

from codegen.bench.harness import Contender, Race, check_result, random_bytes
from codegen.bench.job import as_bytes
from codegen.bench.tables import print_races
from codegen.call.arrays import Array
from codegen.call.kernels import transpose_kernel
from codegen.call.one_call import transpose

Call = tuple[Array, tuple[int, ...]]

COUNT = 1000
MOST_BYTES = 16_000_000


def images() -> Iterator[Race]:
    memory, random = random_bytes(MOST_BYTES), np.random.default_rng(0)
    sizes = zip(random.integers(1000, 1161, COUNT), random.integers(1800, 2041, COUNT))
    calls = [(np.ndarray((*size, 3), np.uint8, memory), (2, 0, 1)) for size in sizes]
    yield _from_cold("RGB images around 1080p", calls)


def random_shapes() -> Iterator[Race]:
    yield _from_cold("random shapes and permutations", list(_random_calls(COUNT)))


def warm() -> Iterator[Race]:
    tiny = np.ones((8, 16), np.float32)
    contenders: dict[str, Contender] = {
        "ours": partial(transpose, tiny, (1, 0)),
        "numpy": lambda: tiny.transpose((1, 0)).copy(),
    }
    yield Race("float32 (8, 16)", tiny.nbytes, contenders)
    for shape, perm, dtype in [
        ((512, 512), (1, 0), "float32"),
        ((600, 600, 3), (2, 0, 1), "uint8"),
        ((1080, 1920, 3), (2, 0, 1), "uint8"),
        ((16, 256, 56, 56), (0, 2, 3, 1), "float32"),
    ]:
        a = np.ndarray(shape, dtype, random_bytes(prod(shape) * np.dtype(dtype).itemsize))
        out = transpose(a, perm)
        contenders = {
            "with out": partial(transpose, a, perm, out=out, threads=1),
            "new result": partial(transpose, a, perm, threads=1),
            "bound": transpose_kernel(perm, dtype, shape).bind(a, out, 1),
        }
        race = Race(f"{dtype} {shape}", a.nbytes, contenders)
        race.timed()  # long enough to find the bound kernel's library
        yield race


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


def _from_cold(label: str, calls: Sequence[Call]) -> Race:
    """Each round has a new array, and the time is the mean, so that compiles count."""
    (a, perm), results = calls[0], dict[str, Array]()

    def rounds() -> Iterator[None]:
        nonlocal a, perm
        for call in calls:
            a, perm = call
            yield
            check_result("one-call", *(as_bytes(results.pop(name)) for name in contenders))

    def details() -> str:
        return f"{len(list(Path(os.environ['CODEGEN_CACHE_DIR']).glob('*.so')))} compiles"

    contenders = {
        "ours": lambda: results.update(ours=transpose(a, perm)),
        "numpy": lambda: results.update(numpy=a.transpose(perm).copy()),
    }
    name, nbytes = f"{len(calls):,} {label}", sum(a.nbytes for a, _ in calls) // len(calls)
    return Race(name, nbytes, contenders, details, rounds=rounds(), is_cold=True, average=fmean)


RACES = {part.__name__: part for part in (images, random_shapes, warm)}

if __name__ == "__main__":
    if sys.argv[1:] == ["levels"]:
        levels()
    elif sys.argv[1:]:
        print_races(f"The one-call function: {sys.argv[1]}.", RACES[sys.argv[1]]())
    else:
        for part in (*RACES, "levels"):
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, "-m", "codegen.bench.one_call", part]
                subprocess.run(command, env=os.environ | {"CODEGEN_CACHE_DIR": cache}, check=True)
