"""Fit the default plans to this machine, and remember its parameters."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from statistics import geometric_mean
from time import perf_counter

import numpy as np

from codegen.build.cache import Recipe, disk_cache
from codegen.build.cpu import host_cpu
from codegen.build.host import host_target, remember_machine
from codegen.build.loader import Library, pointer
from codegen.call.memory import on_a_page, require_memory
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
    """Processes that start later plan for it."""
    deadline = perf_counter() + seconds
    machine = fitted(host_target().machine, host_cpu().machine, _Probes().race, deadline, report)
    remember_machine(machine)
    return machine


class _Probes:
    def __init__(self) -> None:
        nbytes = max(prod(shape) * np.dtype(dtype).itemsize for _, dtype, shape in PROBES)
        require_memory(2 * nbytes, "fitting the default plans")
        self._buffers = [on_a_page(nbytes) for _ in range(2)]
        for buffer in self._buffers:
            buffer.fill(1)
        self._recipes: dict[Machine, list[Recipe]] = {}
        self._libraries: dict[str, Library] = {}

    def race(self, holder: Machine, challenger: Machine) -> float:
        both = zip(self._recipes_for(holder), self._recipes_for(challenger))
        pairs = [(old, new) for old, new in both if old.description != new.description]
        with ThreadPoolExecutor(min(usable_cpus(), MOST_COMPILERS)) as pool:
            kernels = list(pool.map(self._kernel, sum(pairs, ())))
        speeds = [gains(pair, ROUNDS)[1] for pair in zip(kernels[::2], kernels[1::2])]
        return geometric_mean(speeds or [1])

    def _recipes_for(self, machine: Machine) -> list[Recipe]:
        """Each is described by its C, which many machines share."""
        if machine not in self._recipes:
            target = host_target()._replace(machine=machine)
            recipes = (Program(describe_transpose(*probe)[0], target).recipe for probe in PROBES)
            self._recipes[machine] = [_described_by_source(recipe) for recipe in recipes]
        return self._recipes[machine]

    def _kernel(self, recipe: Recipe) -> Callable[[], None]:
        if recipe.description not in self._libraries:
            self._libraries[recipe.description] = disk_cache().load_once(recipe)
        function = getattr(self._libraries[recipe.description], NAME)
        return partial(function, *map(pointer, self._buffers))


def _described_by_source(recipe: Recipe) -> Recipe:
    source = recipe.source()
    return Recipe(source, recipe.target, lambda: source, recipe.declarations)
