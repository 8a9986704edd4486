"""Views with small gaps get vector tiles, which read nothing outside their first and last item."""

from random import Random

import numpy as np
import pytest

import codegen as cg
from codegen.bench.views import VIEWS
from codegen.describe.copy import short_axes_only, with_strides
from codegen.describe.requests import describe_transpose
from codegen.plan.choose import choose_plans
from codegen.targets import TARGETS
from tests.support.arrays import assert_same, random_array
from tests.support.conversions import assert_bit_equal, expected, hard_array
from tests.support.effort import slow_but
from tests.support.plans import chosen, interpret, shrunken

CONVERSIONS = [
    *((dtype, None) for dtype in ("u1", "u1", "u1", "u2", "u4", "u8", "V3")),
    ("u1", lambda steps: cg.Normalize(steps, 3, axis=2)),
    ("f4", lambda steps: cg.Quantize(steps, steps, axis=2)),
    ("f4", lambda steps: cg.Cast("f2")),
]


def planned(view, perm, target, fixed, convert=None):
    dense, converter = describe_transpose(perm, view.dtype, fixed, convert)
    out = np.zeros(view.transpose(perm).shape, converter.result)
    request, inputs = with_strides(dense, view.shape, view.strides, out.strides)
    return request, choose_plans(request, target), view, out, inputs, converter


@pytest.mark.parametrize("target", slow_but(["avx2"], ["avx512vbmi", "avx512", "avx2", "neon"]))
@pytest.mark.parametrize("case", VIEWS, ids=lambda case: case.name)
def test_the_benchmarks_views_are_vectorised(case, target):
    view = case.of(np.empty(case.shape, case.dtype))
    for fixed in view.shape, short_axes_only(view.shape):
        _, (nest,), _, _, inputs, _ = planned(view, range(view.ndim), TARGETS[target], fixed)
        assert not chosen(nest, inputs).tile.is_scalar


@pytest.mark.parametrize("target", slow_but(["avx2"], ["avx512vbmi", "avx512", "avx2", "neon"]))
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("u2", 2), ("u4", 3), ("u1", 4)])
def test_a_broadcast_item_is_loaded_once(dtype, channels, target):
    view = np.broadcast_to(random_array((200, 1), dtype), (200, channels))
    request, plans, _, out, inputs, converter = planned(view, (0, 1), TARGETS[target], view.shape)
    interpret(request, plans, view, out, inputs, converter, 1)
    assert_same(out, view)
    tile = chosen(plans[0], inputs).tile
    assert len({pixel for (_, pixel), *_ in tile.loads}) == len(tile.loads) > 0


@pytest.mark.parametrize("batch", slow_but([0], range(5)))
def test_any_channels_of_any_pixels(batch):
    """The interpreter's source is just the view's span, and it checks every load."""
    vectorised = 0
    for random in map(Random, range(40 * batch, 40 * batch + 40)):
        dtype, conversion = random.choice(CONVERSIONS)
        channels = random.choice([2, 3, 4, 4, 5, 8])
        shape = random.choice([1, 2, 17]), random.choice([5, 16, 33, 64, 131]), channels
        whole = (hard_array if conversion else random_array)(shape, dtype)
        view = whole[:, :: random.choice([1, 1, -1, 2]), : random.randrange(1, channels)]
        view = view[:, random.choice([0, 0, 1]) :, :: random.choice([1, -1])]
        convert = conversion and conversion(np.arange(1, view.shape[2] + 1))
        perm, target = random.sample(range(3), 3), random.choice(list(TARGETS.values()))
        target = random.choice([target, shrunken(target)])
        fixed = random.choice([view.shape, short_axes_only(view.shape)])
        request, plans, _, out, inputs, converter = planned(view, perm, target, fixed, convert)
        interpret(request, plans, view, out, inputs, converter, random.randint(1, 3))
        if convert:
            assert_bit_equal(out, expected(convert, view, None).transpose(perm))
        else:
            assert_same(out, view.transpose(perm))
        plan = chosen(plans[0], inputs)
        vectorised += plan.geometry.src.has_gaps and not plan.tile.is_scalar
    assert vectorised >= 5
