"""Calls on about 3,000 items, where the fixed cost of a call outweighs the copy.

Each call is written as a user would write it, and races the tool that it would replace.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from statistics import fmean
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codegen import system
from codegen.bench.first_call import OURS, in_new_process, race_each_once
from codegen.bench.harness import Contender, Race, check_result, random_bytes
from codegen.bench.results import Timing
from codegen.bench.tables import Columns, wrapped

ROUNDS, REPEATS = 10, 30
"""A call's first repeats are timed in this many rounds, of this many calls."""

WARMING_SECONDS = 1.5
"""A call earns its specialised kernel well within this time."""

SHAPES, BATCHES = 100_000, 10
LEAST_ITEMS, MOST_ITEMS = 1000, 5000


class Row(NamedTuple):
    name: str
    tool: str
    ours: Contender
    usual: Contender

    def race(self, is_cold: bool) -> Race:
        check_result(self.name, self.ours(), self.usual())
        contenders = {OURS: self.ours, self.tool: self.usual}
        return Race(
            self.name, 0, contenders, rounds=range(ROUNDS), is_cold=is_cold, cold_calls=REPEATS
        )


def rows() -> Iterator[Row]:
    """Those whose tool is not installed are left out."""
    cg = import_module("codegen")  # the public names, which are assembled after this stage
    image = random_bytes(32 * 32 * 3).reshape(32, 32, 3).copy()
    arrays = [row.copy() for row in np.arange(2000 * 8, dtype=np.float32).reshape(2000, 8)]
    mean, std = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
    means, stds = np.array([mean, std], np.float32).reshape(2, 3, 1, 1)
    normalize = cg.Normalize(mean, std, axis=2)

    def planes() -> object:
        return image.transpose(2, 0, 1).copy()

    def three_steps() -> object:
        return (image.transpose(2, 0, 1).astype(np.float32, order="C") - means) / stds

    yield Row("relayout", "numpy", lambda: cg.relayout(image, "HWC", "CHW"), planes)
    yield Row(
        "transpose with a Normalize made earlier",
        "numpy",
        lambda: cg.transpose(image, (2, 0, 1), convert=normalize),
        three_steps,
    )
    yield Row(
        "transpose with a Normalize made inside the call",
        "numpy",
        lambda: cg.transpose(image, (2, 0, 1), convert=cg.Normalize(mean, std, axis=2)),
        three_steps,
    )
    if find_spec("einops"):
        einops = import_module("einops")
        yield Row(
            "rearrange",
            "einops",
            lambda: cg.rearrange(image, "h w c -> c h w"),
            lambda: einops.rearrange(image, "h w c -> c h w").copy(),
        )
    if find_spec("torch"):
        (torch := import_module("torch")).set_num_threads(1)
        tensor, tensors = torch.tensor(image), list(map(torch.tensor, arrays))
        yield Row(
            "transpose of a tensor",
            "torch",
            lambda: cg.transpose(tensor, (2, 0, 1)),
            lambda: tensor.permute(2, 0, 1).contiguous(),
        )
        yield Row(
            "stack of 2,000 tensors of 8 items",
            "torch",
            lambda: cg.stack(tensors),
            lambda: torch.stack(tensors),
        )
    yield Row(
        "stack of 2,000 arrays of 8 items",
        "numpy",
        lambda: cg.stack(arrays),
        lambda: np.stack(arrays),
    )
    # These come last, or the first repeats of an equal copy above would find their kernels.
    fixed = cg.transpose_kernel((2, 0, 1), "uint8", image.shape)
    yield Row("kernel(a), fixed shape", "numpy", lambda: fixed(image), planes)
    any_size = cg.transpose_kernel((2, 0, 1), "uint8", (None, None, 3))
    yield Row("kernel(a), run-time shape", "numpy", lambda: any_size(image), planes)


def time_first_repeats() -> list[Timing]:
    return [row.race(is_cold=True).timed() for row in rows()]


def time_warm_calls() -> list[Timing]:
    timings = []
    for row in rows():
        deadline = perf_counter() + WARMING_SECONDS
        while perf_counter() < deadline:
            row.ours()
        timings.append(row.race(is_cold=False).timed())
    return timings


def distinct_shapes() -> NDArray[np.intp]:
    """They are kept in an array, as a leak could hide in the memory that Python's tuples freed."""
    extents = np.arange(2, 60, dtype=np.int32)
    items = reduce(np.multiply.outer, [extents] * 4)
    fitting = np.argwhere((items >= LEAST_ITEMS) & (items <= MOST_ITEMS)) + extents[0]
    return np.random.default_rng(0).choice(fitting, SHAPES, replace=False)


def describe_new_shapes() -> str:
    """Time transposes whose shapes never repeat, and see whether what they leave behind grows."""
    shapes, memory = distinct_shapes(), random_bytes(MOST_ITEMS)
    timings, resident = [], ["unknown"] * BATCHES
    for batch in range(BATCHES):
        calls = [(np.ndarray(s, np.uint8, memory), (0, 3, 1, 2)) for s in shapes[batch::BATCHES]]
        timings.append(race_each_once("new shapes", calls, average=fmean).timed())
        with suppress(OSError):  # macOS cannot say
            resident[batch] = f"{system.resident_bytes() / 1e6:.0f} MB"
    ours, usual = (fmean(t.seconds[name] or 0 for t in timings) * 1e6 for name in (OURS, "numpy"))
    return (
        f"Shapes that never repeat: resident memory is {resident[0]} after {SHAPES // BATCHES:,} "
        f"calls and {resident[-1]} after {SHAPES:,}. The mean call takes {ours:.2f} us, and "
        f"numpy's {usual:.2f} us: {usual / ours:.2f}x."
    )


def print_small_calls() -> None:
    print("Small calls, on one thread. The image is 32 x 32 x 3 uint8.")
    for tool in ("einops", "torch"):
        if not find_spec(tool):
            print(f"{tool} is absent, so its rows are left out: pip install {tool}")
    columns = Columns(["ours, us", "usual, us", "speed"])
    columns.print_headings()
    firsts = in_new_process(time_first_repeats, CODEGEN_COMPILE="never")
    warms = in_new_process(time_warm_calls, CODEGEN_COMPILE="wait")
    for first, warm in zip(firsts, warms):
        _, tool = first.seconds
        print(f"{first.name}, over {tool}")
        for label, case in (f"first {ROUNDS * REPEATS}", first), ("warm", warm):
            times = (time and time * 1e6 for time in case.seconds.values())
            columns.print_figures(label, [*times, case.speed(OURS, [tool])])
            if case.details:
                print(wrapped(f"    {case.details}"))
    print(f"\n{wrapped(in_new_process(describe_new_shapes))}\n")
