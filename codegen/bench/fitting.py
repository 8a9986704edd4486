"""Fit the default plans to this machine, and remember its parameters."""

from functools import cache, partial
from itertools import chain
from math import prod
from statistics import geometric_mean
from time import perf_counter

import numpy as np

from codegen.bench.harness import Call, random_bytes
from codegen.build.cache import disk_cache
from codegen.build.cpu import host_cpu
from codegen.build.host import host_target, remember_machine
from codegen.build.loader import pointer
from codegen.build.process import compile_each
from codegen.call.memory import require_memory
from codegen.call.specialised import NAME, Program
from codegen.describe.requests import describe_transpose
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
    target, requests = host_target(), [describe_transpose(*probe)[0] for probe in PROBES]
    # Every probe has the same signature and flags, so their recipes differ only in the C.
    recipe = Program(requests[0], target).recipe._replace(is_kept=False)

    @cache
    def sources(machine: Machine) -> list[str]:
        return [Program(one, target._replace(machine=machine)).recipe.source() for one in requests]

    @cache  # Many machines share a probe's C.
    def compiled(source: str) -> Call:
        library = disk_cache().load(recipe._replace(description=source, source=lambda: source))
        return partial(getattr(library, NAME), *map(pointer, buffers))

    def race(holder: Machine, challenger: Machine) -> float:
        """Return the challenger's speed over the holder's, on the probes whose C differs."""
        pairs = [(old, new) for old, new in zip(sources(holder), sources(challenger)) if old != new]
        compile_each(compiled, chain(*pairs))
        speeds = [gains([compiled(old), compiled(new)], ROUNDS)[1] for old, new in pairs]
        return geometric_mean(speeds or [1])

    machine = fitted(target.machine, host_cpu().machine, race, deadline, report)
    remember_machine(machine)
    return machine
