"""A layout's access functions as a case, with numpy's results."""

from dataclasses import replace

import numpy as np

import codegen as cg
from codegen.describe.access import describe_access
from codegen.emit.access import render_access
from tests.corpus.case import Call, Case, aligned, poisoned
from tests.support.arrays import random_array
from tests.support.layouts import every_index, offsets_of


def access(name, shape, dtype, is_run_time=False, **arrangement):
    layout = cg.Layout(shape, dtype, **arrangement)
    unknown = (None,) * len(shape)
    opened = replace(layout, shape=unknown, strides=layout.strides and unknown)
    served = opened if is_run_time else layout

    def source(target, optimize="speed"):
        return render_access(describe_access(served), name, is_small=optimize == "size")

    indices = np.random.default_rng(0).permutation(every_index(shape))
    offsets = offsets_of(layout)[tuple(indices.T)]
    places = np.add.outer(offsets, np.arange(layout.dtype.itemsize))
    memory = random_array((places.max() + 1,), "u1")
    values, blank = memory[places], memory.copy()
    blank[places] = ~values
    from_the_end, last_is_bad = indices - shape, np.vstack([indices[:-1], shape])
    count = len(indices)

    def call(function, output_at, wanted, *inputs, before=None, returns=count):
        """The function takes `inputs`, with the output put in among them at `output_at`."""
        arrays = [poisoned(wanted) if before is None else before, *inputs]
        arguments = [f"buffers[{n}]" for n in range(1, len(arrays))] + [str(count)]
        arguments.insert(output_at, "buffers[0]")
        for sizes in filter(None, (shape, layout.strides) if is_run_time else ()):
            arguments.append(f"buffers[{len(arrays)}]")
            arrays.append(np.array(sizes))
        statement = f"if (!part && {name}_{function}({', '.join(arguments)}) != {returns}) abort();"
        label = f"{name}_{function}, giving {returns}"
        return Call(label, statement, tuple(map(aligned, arrays)), wanted)

    calls = (
        call("offsets", 1, offsets, from_the_end),
        call("indices", 1, indices, offsets),
        call("gather", 2, values, memory, indices),
        call("scatter", 0, memory, indices, values, before=blank),
        call("scatter", 0, blank, last_is_bad, values, before=blank, returns=count - 1),
    )
    return Case(name, source, calls)
