"""Every conversion against every permutation to rank 4. Whatever is accepted must render."""

from itertools import permutations, product
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

import codegen as cg
from codegen.describe.copy import with_strides
from codegen.targets import TARGETS
from tests.support.conversions import assert_bit_equal, expected, hard_array
from tests.support.effort import HOST_TARGETS, slow_but
from tests.support.plans import source_of

PERMS = [perm for rank in range(5) for perm in permutations(range(rank))]
CONVERSIONS = {
    "none": ("u2", lambda axis, steps: None),
    "cast": ("f4", lambda axis, steps: cg.Cast("f2")),
    "normalize": ("u1", lambda axis, steps: cg.Normalize(steps, 3, axis=axis)),
    "quantize": ("f4", lambda axis, steps: cg.Quantize(steps, 1, axis=axis)),
    "dequantize": ("i1", lambda axis, steps: cg.Dequantize(steps, -1, axis=axis)),
    "scale": ("c8", lambda axis, steps: cg.Accumulate(2j)),
    "accumulate": ("f8", lambda axis, steps: cg.Accumulate(1, 1)),
}
EXTENTS, ARRAYS = ("fixed", "open", "mixed"), ("dense", "cropped", "flipped")


class Case(NamedTuple):
    conversion: str
    perm: tuple
    extents: str
    array: str

    def drawn(self, long, make):
        """A kernel's arguments and its input. What the sweep leaves free is seeded by the case."""
        random, rank = Random(str(self)), len(self.perm)
        shape = random.sample([random.choice(n) for n in ([1, 2, 17], [1, 3], [16, 19], long)], 4)
        shape = shape if rank == 4 else [random.choice([1, 3, *long, *long]) for _ in range(rank)]
        is_open = {"fixed": 0, "open": 1, "mixed": 0.5}[self.extents]
        fixed = [None if random.random() < is_open else n for n in shape]
        dtype, conversion = CONVERSIONS[self.conversion]
        axis = random.choice([None, *range(rank)])
        convert = conversion(axis, 2 if axis is None else np.arange(1, shape[axis] + 1))
        a = make([n + 2 * (self.array == "cropped") for n in shape], dtype)
        flips = [self.array == "flipped" and random.random() < 0.6 for _ in shape]
        a = a[(*map(slice, shape), ...)][(*(slice(None, None, 1 - 2 * f) for f in flips), ...)]
        return {"perm": self.perm, "dtype": dtype, "shape": fixed, "convert": convert}, a


def check_renders(case):
    arguments, a = case.drawn([64, 301], np.empty)
    target = Random(str(case)).choice(list(TARGETS))
    kernel = cg.transpose_kernel(**arguments, target=target)
    request = kernel._program.request
    if case.array == "dense":
        source = kernel.source
    else:
        out = np.empty(a.transpose(case.perm).shape, kernel._converter.result)
        request, _ = with_strides(request, a.shape, a.strides, out.strides)
        source = source_of(request, TARGETS[target], "transpose")
    assert ("shape[" in source) <= ("const int64_t *shape" in source), case
    assert "void transpose(" in source


def check_runs(case):
    arguments, a = case.drawn([33, 64], hard_array)
    target = Random(str(case)).choice(HOST_TARGETS)
    convert = arguments["convert"]
    old = hard_array(a.shape, getattr(convert, "dtype", a.dtype))
    wanted = expected(convert, a, old) if convert else a
    result = cg.transpose_kernel(**arguments, target=target)(a, old.transpose(case.perm).copy())
    assert_bit_equal(result, wanted.transpose(case.perm))


CASES = [Case(*case) for case in product(CONVERSIONS, PERMS, EXTENTS, ARRAYS)]
SHUFFLED = Random(0).sample(CASES, len(CASES))


@pytest.mark.slow
@pytest.mark.parametrize("perm", PERMS, ids=str)
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_every_request_renders(conversion, perm):
    """A third of the pairs of extents and array, in turn, so each perm meets all nine."""
    turn = list(CONVERSIONS).index(conversion) + PERMS.index(perm)
    for number, extents in enumerate(EXTENTS):
        check_renders(Case(conversion, perm, extents, ARRAYS[(number + turn) % len(ARRAYS)]))


@pytest.mark.parametrize(
    "case",
    slow_but(SHUFFLED[:8], SHUFFLED[:64]),
    ids=lambda case: "-".join(map(str, case)),
)
def test_a_sample_compiles_and_runs(case):
    check_runs(case)


def test_both_sides_of_an_update_are_prefetched_under_their_own_names():
    kernel = cg.transpose_kernel((0, 2, 1), "f8", convert=cg.Accumulate(1, 1))
    a = np.arange(2.0 * 600 * 500).reshape(2, 600, 500)
    assert_bit_equal(kernel(a, np.ones((2, 500, 600))), a.transpose(0, 2, 1) + 1)


def test_the_only_open_extent_may_turn_out_1_in_a_crop():
    kernel = cg.transpose_kernel((0, 3, 1, 2), "u1", (None, 224, 224, 3))
    sources = set()
    for side in (256, 300):
        crop = hard_array((1, side, side, 3), "u1")[:, 16:240, 16:240]
        run = kernel.bind(crop, out := np.empty((1, 3, 224, 224), "u1"))
        run()
        assert_bit_equal(out, crop.transpose(0, 3, 1, 2))
        sources.add(run.source)
    assert len(sources) == 1
