"""The one-call functions as a script meets them: an empty cache, new shapes and new results.

Each part runs in several new processes, and the median counts. In each, every array is seen once.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, TypeVar

import numpy as np

from codegen.bench.cases import WORKLOADS, read_cases
from codegen.bench.harness import Race, check_result, random_bytes, unsteadiness_warning
from codegen.bench.job import as_bytes
from codegen.bench.results import Timing
from codegen.bench.tables import print_suite
from codegen.build.fingerprint import PACKAGE
from codegen.call.one_call import transpose
from codegen.call.stock import stock
from codegen.describe.arguments import Array
from codegen.describe.conversion import Conversion
from codegen.describe.conversions import Cast, Normalize
from codegen.targets import KIB, MIB

T = TypeVar("T")
Call: TypeAlias = tuple[Array, tuple[int, ...]]

PROCESSES = 3
OURS = "ours"
START = """
import time, numpy as np
a = np.ones((400, 600, 3), "uint8")
start = time.perf_counter()
import codegen
codegen.transpose(a, (2, 0, 1))
print(time.perf_counter() - start)
"""


def workloads() -> Iterator[Race]:
    cases = read_cases(WORKLOADS)
    memory = random_bytes(max(case.nbytes for case in cases))
    for case in cases:
        yield race_each_once(case.name, [(np.ndarray(case.shape, case.dtype, memory), case.perm)])


def random_shapes() -> Iterator[Race]:
    """The time is the geometric mean, so that the shapes where numpy is slowest count no more."""
    for size in 64 * KIB, 256 * KIB, MIB, 4 * MIB:
        calls = list(random_calls(200, size, size))
        yield race_each_once(f"200 shapes of {size // KIB} KiB", calls, average=geometric_mean)


def jobs() -> Iterator[Race]:
    random, memory = np.random.default_rng(0), random_bytes(32 * MIB)
    frame = np.ndarray((1080, 1920, 3), np.uint8, memory)
    sizes = zip(random.integers(400, 1080, 100), random.integers(600, 1920, 100))
    mean, std = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)

    def normalised(planes: Array) -> Array:
        result = planes.astype(np.float32, order="C")
        result -= mean[:, None, None]
        result /= std[:, None, None]
        return result

    crops: list[Call] = [(frame[-rows:, -columns:], (2, 0, 1)) for rows, columns in sizes]
    imagenet = Normalize(mean, std, axis=2)
    yield race_each_once("100 cropped frames, normalised", crops, imagenet, {"numpy": normalised})

    weights = random.standard_normal(768 * 3072, np.float32) / 50
    layer = (768, 2304), (768, 768), (768, 3072), (3072, 768)
    matrices: list[Call] = [(weights[: prod(s)].reshape(s).copy(), (1, 0)) for s in layer * 12]
    ways = {
        "numpy": lambda view: view.astype(np.float16, order="C"),
        "numpy, cast first": lambda view: view.astype(np.float16).copy(),
    }
    yield race_each_once("GPT-2's 48 matrices, to float16", matrices, Cast("float16"), ways)

    state = np.ndarray((2,) * 21, np.complex64, memory)
    turns = [(state, tuple(random.permutation(21).tolist())) for _ in range(40)]
    yield race_each_once("40 permutations of 21 axes of 2", turns)

    bonds = ((left, 4, 4, right) for left, right in random.integers(100, 400, (60, 2)))
    tensors = (np.ndarray(shape, np.float64, memory) for shape in bonds)
    yield race_each_once("60 rank-4 tensors", [(a, _moving(random, 4)) for a in tensors])


PARTS = {"workloads": workloads, "random shapes": random_shapes, "whole jobs": jobs}


def print_first_calls(parts: Iterable[str] = PARTS) -> None:
    for part in parts:
        runs = [in_new_process(_time_part, part) for _ in range(PROCESSES)]
        timings = list(map(_median, zip(*runs)))
        print_suite(f"First calls, on one thread: {part}.", timings)
        gains = [(case.speed(OURS, ["numpy"]) or 0, case) for case in timings]
        worst, case = min((g for g in gains if g[1].nbytes >= 1e6), key=lambda gain: gain[0])
        mean = geometric_mean(gain for gain, _ in gains)
        print(f"Over numpy: geometric mean {mean:.2f}x.")
        print(f"The worst of 1 MB or more: {worst:.2f}x ({case.name}).\n")
    seconds = median(float(_run_script(START)) for _ in range(PROCESSES))
    print(f"`import codegen` and a first call take {1000 * seconds:.0f} ms.\n")


def random_calls(count: int, least: int, most: int) -> Iterator[Call]:
    """Of ranks 2 to 5, and of about so many bytes, evenly in the logarithm."""
    memory, random = random_bytes(4 * most), np.random.default_rng(most)
    for _ in range(count):
        dtype, rank = np.dtype(random.choice(["u1", "f2", "f4", "f8"])), int(random.integers(2, 6))
        items = least * (most / least) ** random.random() / dtype.itemsize
        shape = [max(round(items**share), 2) for share in random.dirichlet([2] * rank)]
        shape[np.argmax(shape)] = max(round(max(shape) * items / prod(shape)), 2)
        yield np.ndarray(shape, dtype, memory), _moving(random, rank)


def _moving(random: np.random.Generator, rank: int) -> tuple[int, ...]:
    while (perm := random.permutation(rank).tolist()) == sorted(perm):
        pass
    return tuple(perm)


def race_each_once(
    name: str,
    calls: Sequence[Call],
    convert: Conversion | None = None,
    in_numpy: Mapping[str, Callable[[Array], Array]] = {"numpy": np.ndarray.copy},
    average: Callable[[list[float]], float] = sum,
) -> Race:
    """Each round is one of the calls. `in_numpy` has the ways to finish a transposed view."""
    (a, perm), results = calls[0], list[Array]()

    def rounds() -> Iterator[None]:
        nonlocal a, perm
        for a, perm in calls:  # noqa: B007
            yield
            for result in results[1:]:
                check_result("one-call", as_bytes(result), as_bytes(results[0]))
            results.clear()

    def by_numpy(way: Callable[[Array], Array]) -> None:
        results.append(way(a.transpose(perm)))

    contenders: dict[str, Any] = {name: partial(by_numpy, way) for name, way in in_numpy.items()}
    contenders[OURS] = lambda: results.append(transpose(a, perm, convert=convert, threads=1))
    nbytes = round(average([a.nbytes for a, _ in calls]))
    return Race(name, nbytes, contenders, rounds=rounds(), is_cold=True, average=average)


def _median(runs: tuple[Timing, ...]) -> Timing:
    """numpy's best way counts."""
    times = {name: [run.seconds[name] or 0 for run in runs] for name in runs[0].seconds}
    times = {OURS: times.pop(OURS), "numpy": min(times.values(), key=median)}
    seconds = {name: median(each) for name, each in times.items()}
    return Timing(runs[0].name, runs[0].nbytes, seconds, unsteadiness_warning(times))


def in_new_process(function: Callable[..., T], *arguments: object, **settings: str) -> T:
    """Call `function` with an empty kernel cache, and with these environment variables."""
    script = f"from {__name__} import _answer_call; _answer_call()"
    result: T = pickle.loads(_run_script(script, pickle.dumps((function, arguments)), **settings))
    return result


def _answer_call() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    stock()  # the time to load the stock kernels is given once, with that of the import
    pickle.dump(function(*arguments), sys.stdout.buffer)


def _run_script(script: str, given: bytes = b"", **settings: str) -> bytes:
    with TemporaryDirectory() as cache:
        environment = os.environ | settings | {"CODEGEN_CACHE_DIR": cache}
        return subprocess.check_output(
            [sys.executable, "-c", script], input=given, env=environment, cwd=PACKAGE.parent
        )


def _time_part(part: str) -> list[Timing]:
    return [race.timed() for race in PARTS[part]()]
