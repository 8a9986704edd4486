"""The `small` suite: calls on about 3,000 items, where a call's fixed cost outweighs the copy.

Each call is written as a user would write it, and races the tool that it would replace.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from importlib.util import find_spec
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np

from codegen import system
from codegen.bench.first_call import in_new_process, time_each_once
from codegen.bench.harness import Call, Job, Jobs, race, random_bytes, returns
from codegen.bench.passes import IMAGENET
from codegen.bench.results import PLAIN, Timing
from codegen.describe.arguments import Array
from codegen.tune.turns import timed

ROUNDS, REPEATS = 10, 30
"""A call's first repeats are timed in this many rounds, of this many calls."""

WARMING_SECONDS = 1.5
"""A call earns its specialised kernel well within this time."""

SHAPES, BATCHES = 100_000, 10
LEAST_ITEMS, MOST_ITEMS = 1000, 5000


def jobs() -> Iterator[Job]:
    """A job whose tool is not installed is left out."""
    cg = import_module("codegen")  # The public names are assembled after this folder.
    image = random_bytes(32 * 32 * 3).reshape(32, 32, 3).copy()
    arrays = [row.copy() for row in np.arange(2000 * 8, dtype=np.float32).reshape(2000, 8)]
    (mean, std), (means, stds) = IMAGENET, np.array(IMAGENET, np.float32).reshape(2, 3, 1, 1)
    normalize = cg.Normalize(mean, std, axis=2)

    def planes() -> object:
        return image.transpose(2, 0, 1).copy()

    def three_steps() -> object:
        return (image.transpose(2, 0, 1).astype(np.float32, order="C") - means) / stds

    yield _job("relayout", lambda: cg.relayout(image, "HWC", "CHW"), planes)
    yield _job(
        "transpose with a Normalize made earlier",
        lambda: cg.transpose(image, (2, 0, 1), convert=normalize),
        three_steps,
    )
    yield _job(
        "transpose with a Normalize made inside the call",
        lambda: cg.transpose(image, (2, 0, 1), convert=cg.Normalize(mean, std, axis=2)),
        three_steps,
    )
    if find_spec("einops"):
        einops = import_module("einops")
        yield _job(
            "rearrange",
            lambda: cg.rearrange(image, "h w c -> c h w"),
            lambda: einops.rearrange(image, "h w c -> c h w").copy(),
            "einops",
        )
    if find_spec("torch"):
        (torch := import_module("torch")).set_num_threads(1)
        tensor, tensors = torch.tensor(image), list(map(torch.tensor, arrays))
        yield _job(
            "transpose of a tensor",
            lambda: cg.transpose(tensor, (2, 0, 1)),
            lambda: tensor.permute(2, 0, 1).contiguous(),
            "torch",
        )
        name = "stack of 2,000 tensors of 8 items"
        yield _job(name, lambda: cg.stack(tensors), lambda: torch.stack(tensors), "torch")
    yield _job(
        "stack of 2,000 arrays of 8 items", lambda: cg.stack(arrays), lambda: np.stack(arrays)
    )
    # These come last, or the first repeats of an equal copy above would find their kernels.
    for kind, shape in ("fixed", image.shape), ("run-time", (None, None, 3)):
        kernel = cg.transpose_kernel((2, 0, 1), "uint8", shape)
        yield _job(f"kernel(a), {kind} shape", partial(kernel, image), planes)


def _job(name: str, ours: Call, usual: Call, tool: str = "numpy") -> Job:
    return Job(name, 0, {PLAIN: ours}, {tool: [usual]}, returns(usual()))


def first_repeats() -> Iterator[Timing]:
    return (race(job, ROUNDS, partial(timed, calls=REPEATS)) for job in jobs())


def warm_calls() -> Iterator[Timing]:
    for job in jobs():
        ours: Any = job.ours[PLAIN]
        deadline = perf_counter() + WARMING_SECONDS
        while perf_counter() < deadline:
            ours()
        yield race(job, ROUNDS)


def distinct_shapes() -> Array:
    """They are kept in an array, as a leak could hide in the memory that Python's tuples freed."""
    extents = np.arange(2, 60, dtype=np.int32)
    items = reduce(np.multiply.outer, [extents] * 4)
    fitting = np.argwhere((items >= LEAST_ITEMS) & (items <= MOST_ITEMS)) + extents[0]
    return np.random.default_rng(0).choice(fitting, SHAPES, replace=False)


def new_shapes() -> Iterator[Timing]:
    """Time transposes whose shapes never repeat, and see whether what they leave behind grows."""
    shapes, memory = distinct_shapes(), random_bytes(MOST_ITEMS)
    seconds, resident = [], ["unknown"] * BATCHES
    for batch in range(BATCHES):
        calls = [(np.ndarray(s, np.uint8, memory), (0, 3, 1, 2)) for s in shapes[batch::BATCHES]]
        seconds.append(time_each_once("new shapes", calls, total=fmean).seconds)
        with suppress(OSError):  # macOS cannot say.
            resident[batch] = f"{system.resident_bytes() / 1e6:.0f} MB"
    details = (
        f"resident memory is {resident[0]} after {SHAPES // BATCHES:,} calls "
        f"and {resident[-1]} after {SHAPES:,}"
    )
    yield Timing(
        "the mean call", 0, dict(zip((PLAIN, "numpy"), map(fmean, zip(*seconds)))), details
    )


TABLES: dict[str, Jobs] = {
    f"Small calls, on one thread: the first {ROUNDS * REPEATS} repeats. The image is "
    "32 x 32 x 3 uint8. Rows for einops and torch appear if those are installed.": lambda _: (
        in_new_process(first_repeats, CODEGEN_COMPILE="never")
    ),
    "Small calls, warm.": lambda _: in_new_process(warm_calls, CODEGEN_COMPILE="wait"),
    "Small calls, on shapes that never repeat.": lambda _: in_new_process(new_shapes),
}
