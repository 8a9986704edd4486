"""Fit the default plans to this machine, and remember its parameters."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from math import prod
from statistics import geometric_mean
from time import perf_counter

import numpy as np

from codegen.bench.harness import Call, random_bytes
from codegen.build.cache import Recipe, disk_cache
from codegen.build.cpu import host_cpu
from codegen.build.host import host_target, remember_machine
from codegen.build.loader import pointer
from codegen.call.memory import require_memory
from codegen.call.specialised import NAME, Program
from codegen.call.tuning import MOST_COMPILERS
from codegen.describe.requests import describe_transpose
from codegen.system.cpus import usable_cpus
from codegen.targets import Machine
from codegen.tune.fit import fitted
from codegen.tune.turns import Report, gains

PROBES = (
    *(((0, 2, 1), "f4", (batch, 112, 3360)) for batch in (1, 2, 4, 8, 16)),
    *(((0, 2, 1, 3), "f2", (batch, 304, 20, 128)) for batch in (1, 2, 4, 8, 16)),
    ((2, 0, 1), "u1", (1200, 1600, 3)),
    ((1, 0), "u2", (6144, 4096)),
    ((1, 0), "f4", (4501, 4503)),
    ((1, 0), "f4", (17600, 1200)),
    ((2, 0, 3, 1), "f4", (40, 400, 14, 96)),
    ((3, 2, 1, 0), "f4", (160, 45, 30, 96)),
    ((1, 3, 0, 4, 2), "f4", (25, 25, 144, 5, 48)),
    ((1, 0, 2), "f4", (900, 60, 400)),
)
"""Sizes that double from 1.5 MB, to find where each cache ends, and large ones of each kind."""

ROUNDS = 5


def fit_machine(seconds: float, report: Report) -> Machine:
    """Search for this machine's parameters. Processes that start later plan with them."""
    deadline = perf_counter() + seconds
    nbytes = max(prod(shape) * np.dtype(dtype).itemsize for _, dtype, shape in PROBES)
    require_memory(2 * nbytes, "fitting the default plans")
    buffers = random_bytes(nbytes), random_bytes(nbytes)
    kernels: dict[str, Call] = {}  # They are kept by their C, which many machines share.

    @cache
    def recipes_for(machine: Machine) -> list[tuple[str, Recipe]]:
        target = host_target()._replace(machine=machine)
        recipes = (Program(describe_transpose(*probe)[0], target).recipe for probe in PROBES)
        return [(recipe.source(), recipe) for recipe in recipes]

    def kernel_for(source: str, recipe: Recipe) -> Call:
        if source not in kernels:
            trial = recipe._replace(description=source, source=lambda: source)
            function = getattr(disk_cache().load_once(trial), NAME)
            kernels[source] = partial(function, *map(pointer, buffers))
        return kernels[source]

    def race(holder: Machine, challenger: Machine) -> float:
        """Return the challenger's speed over the holder's, on the probes whose C differs."""
        both = zip(recipes_for(holder), recipes_for(challenger))
        differing = [one for old, new in both if old[0] != new[0] for one in (old, new)]
        with ThreadPoolExecutor(min(usable_cpus(), MOST_COMPILERS)) as pool:
            calls = list(pool.map(lambda one: kernel_for(*one), differing))
        speeds = [gains(pair, ROUNDS)[1] for pair in zip(calls[::2], calls[1::2])]
        return geometric_mean(speeds or [1])

    machine = fitted(host_target().machine, host_cpu().machine, race, deadline, report)
    remember_machine(machine)
    return machine
