"""The `first-call` suite: `transpose` as a script meets it, with new shapes and an empty cache.

A first call cannot be checked beforehand or repeated. So each table is timed in several new
processes, of which the median counts, and each result is checked after its one call.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import prod
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from codegen.bench.cases import WORKLOADS, read_cases
from codegen.bench.harness import Call, Jobs, as_bytes, median_timing, random_bytes, require_right
from codegen.bench.passes import IMAGENET
from codegen.bench.results import PLAIN, Timing
from codegen.build.fingerprint import PACKAGE
from codegen.call.one_call import transpose
from codegen.call.stock import stock
from codegen.describe.arguments import Array
from codegen.describe.conversion import Conversion
from codegen.describe.conversions import Cast, Normalize
from codegen.targets import KIB, MIB
from codegen.tune.turns import take_turns, timed

Transpose = tuple[Array, tuple[int, ...]]

PROCESSES = 3

START_SCRIPT = """
import time, numpy as np
a = np.ones((400, 600, 3), "uint8")
start = time.perf_counter()
import codegen
codegen.transpose(a, (2, 0, 1))
print(time.perf_counter() - start)
"""


class Pass(NamedTuple):
    """The times of one pass over some arrays."""

    name: str
    nbytes: int
    seconds: list[float]
    """Ours first, and then each of numpy's ways."""


def time_each_once(
    name: str,
    transposes: Sequence[Transpose],
    convert: Conversion | None = None,
    in_numpy: Sequence[Callable[[Array], Array]] = (np.ndarray.copy,),
    total: Callable[[list[float]], float] = sum,
) -> Pass:
    """Time each of the transposes once, by us and by numpy, and check that the results agree.

    `in_numpy` lists numpy's ways to turn a transposed view into the result. `total` combines the
    transposes' times into one figure.
    """
    results: list[Any] = []  # They are kept for the check, which also keeps their freeing untimed.
    a, perm = transposes[0]

    def rounds() -> Iterator[None]:
        nonlocal a, perm
        for a, perm in transposes:  # noqa: B007
            yield
            first, *others = map(as_bytes, results)
            require_right(all(np.array_equal(first, other) for other in others), PLAIN, name)
            del first, others, results[:]

    def by_numpy(finish: Callable[[Array], Array]) -> Call:
        return lambda: results.append(finish(a.transpose(perm)))

    def ours() -> None:
        results.append(transpose(a, perm, convert=convert, threads=1))

    times = take_turns([ours, *map(by_numpy, in_numpy)], rounds(), timed, name)
    return Pass(name, round(total([a.nbytes for a, _ in transposes])), list(map(total, times)))


def workloads() -> Iterator[Pass]:
    cases = read_cases(WORKLOADS)
    memory = random_bytes(max(case.nbytes for case in cases))
    for case in cases:
        yield time_each_once(case.name, [(np.ndarray(case.shape, case.dtype, memory), case.perm)])


def random_shapes() -> Iterator[Pass]:
    """The time is the geometric mean, so that the shapes where numpy is slowest count no more."""
    for size in 64 * KIB, 256 * KIB, MIB, 4 * MIB:
        transposes = list(random_transposes(200, size, size))
        yield time_each_once(f"200 shapes of {size // KIB} KiB", transposes, total=geometric_mean)


def whole_jobs() -> Iterator[Pass]:
    random, memory = np.random.default_rng(0), random_bytes(32 * MIB)
    frame = np.ndarray((1080, 1920, 3), np.uint8, memory)
    sizes = zip(random.integers(400, 1080, 100), random.integers(600, 1920, 100))
    mean, std = np.array(IMAGENET, np.float32).reshape(2, 3, 1, 1)

    def normalised(planes: Array) -> Array:
        result = planes.astype(np.float32, order="C")
        result -= mean
        result /= std
        return result

    crops = [(frame[-rows:, -columns:], (2, 0, 1)) for rows, columns in sizes]
    imagenet = Normalize(*IMAGENET, axis=2)
    yield time_each_once("100 cropped frames, normalised", crops, imagenet, [normalised])

    weights = random.standard_normal(768 * 3072, np.float32) / 50
    layer = (768, 2304), (768, 768), (768, 3072), (3072, 768)
    matrices = [(weights[: prod(shape)].reshape(shape).copy(), (1, 0)) for shape in layer * 12]
    casts = [lambda view: view.astype("f2", order="C"), lambda view: view.astype("f2").copy()]
    yield time_each_once("GPT-2's 48 matrices, to float16", matrices, Cast("float16"), casts)

    state = np.ndarray((2,) * 21, np.complex64, memory)
    turns = [_shuffled(random, state) for _ in range(40)]
    yield time_each_once("40 permutations of 21 axes of 2", turns)

    bonds = ((left, 4, 4, right) for left, right in random.integers(100, 400, (60, 2)))
    tensors = [_shuffled(random, np.ndarray(shape, np.float64, memory)) for shape in bonds]
    yield time_each_once("60 rank-4 tensors", tensors)


def random_transposes(count: int, least: int, most: int) -> Iterator[Transpose]:
    """The ranks are 2 to 5, and the sizes in bytes are spread evenly in the logarithm."""
    memory, random = random_bytes(4 * most), np.random.default_rng(most)
    for _ in range(count):
        dtype, rank = np.dtype(random.choice(["u1", "f2", "f4", "f8"])), int(random.integers(2, 6))
        items = least * (most / least) ** random.random() / dtype.itemsize
        shape = [max(round(items**share), 2) for share in random.dirichlet([2] * rank)]
        shape[np.argmax(shape)] = max(round(max(shape) * items / prod(shape)), 2)
        yield _shuffled(random, np.ndarray(shape, dtype, memory))


def _shuffled(random: np.random.Generator, a: Array) -> Transpose:
    """Pair an array with a random permutation other than the identity."""
    while (perm := random.permutation(a.ndim).tolist()) == sorted(perm):
        pass
    return a, tuple(perm)


def over_processes(
    passes: Callable[[], Iterable[Pass]], _: object = None, processes: int = PROCESSES
) -> Iterator[Timing]:
    for runs in zip(*(in_new_process(passes) for _ in range(processes))):
        ours, *in_numpy = zip(*(run.seconds for run in runs))
        yield median_timing(runs[0].name, runs[0].nbytes, {PLAIN: [ours], "numpy": in_numpy})


def _start(_: object) -> Iterator[Timing]:
    seconds = [float(_run_script(START_SCRIPT)) for _ in range(PROCESSES)]
    yield median_timing("`import codegen` and a first call", 0, {PLAIN: [seconds]})


def in_new_process(generator: Callable[[], Iterable[Any]], **settings: str) -> Any:
    """List what `generator` yields, with an empty kernel cache and these environment variables."""
    script = f"from {__name__} import _serve; _serve()"
    return pickle.loads(_run_script(script, pickle.dumps(generator), **settings))


def _serve() -> None:
    generator = pickle.load(sys.stdin.buffer)
    stock()  # The time to load the stock kernels is reported once, with that of the import.
    pickle.dump(list(generator()), sys.stdout.buffer)


def _run_script(script: str, given: bytes = b"", **settings: str) -> bytes:
    with TemporaryDirectory() as cache:
        environment = os.environ | settings | {"CODEGEN_CACHE_DIR": cache}
        return subprocess.check_output(
            [sys.executable, "-c", script], input=given, env=environment, cwd=PACKAGE.parent
        )


TABLES: dict[str, Jobs] = {
    "First calls, on one thread: workloads.": partial(over_processes, workloads),
    "First calls, on one thread: random shapes.": partial(over_processes, random_shapes),
    "First calls, on one thread: whole jobs.": partial(over_processes, whole_jobs),
    "The start of a script, after numpy's own import.": _start,
}
