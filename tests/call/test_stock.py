"""The stock kernels take any copy. The corpus has them under guard pages and sanitisers."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.build.stock import load_stock
from codegen.call import route
from codegen.call.stock import Stock, stock
from codegen.describe.strided import StridedCopy
from codegen.targets import TARGETS
from tests.support.arrays import assert_same, random_array, raw, shapes, spread, views
from tests.support.conversions import (
    REALS,
    assert_bit_equal,
    conversions,
    expected,
    hard_array,
    hard_values,
)
from tests.support.effort import each_host_target, examples
from tests.support.processes import output_of
from tests.support.routes import by_route
from tests.support.strided import SMALL_CACHES, random_copies


@cache
def kernels_for(target):
    return Stock(load_stock(TARGETS[target]), SMALL_CACHES)


@pytest.fixture
def through_stock(target, monkeypatch):
    monkeypatch.setattr(route, "stock", lambda: kernels_for(target))
    with by_route("stock"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("codegen.call.threads.BYTES_PER_THREAD", 1)
        yield


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_any_shape_strides_and_item(target):
    for number, (dtype, shape, perm, strides) in enumerate(random_copies(examples(1500), 400_000)):
        a, _ = spread(shape, dtype, strides[0], offset=number % 5)
        out, memory = spread(a.transpose(perm).shape, dtype, strides[1], offset=number % 3 * 8)
        before, out[...] = memory.copy(), a.transpose(perm)
        wanted, memory[...] = memory.copy(), before
        cg.transpose(a, perm, out=out, threads=number % 3 + 1)
        assert np.array_equal(raw(memory), raw(wanted)), (dtype, shape, perm, strides)


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_every_cast_of_every_hard_value(target):
    swapped = [dtype.newbyteorder() for dtype in REALS if dtype.kind in "iuf"]
    for src, dst in [*product(REALS, REALS), *zip(swapped, swapped[1:] + swapped[:1])]:
        x, convert = hard_values(src)[:: 1 if dst.kind in "fVb" else 7], cg.Cast(dst)
        assert_bit_equal(cg.transpose(x, convert=convert), expected(convert, x))


@each_host_target
@pytest.mark.usefixtures("through_stock")
@settings(max_examples=examples(250))
@given(data=st.data(), shape=shapes(30_000), threads=st.integers(1, 3))
def test_any_conversion(target, data, shape, threads):
    convert, dtype = data.draw(conversions(shape))
    perm = data.draw(st.permutations(range(len(shape))))
    a, _ = data.draw(views(shape, dtype))
    a[...] = hard_array(shape, dtype)
    old = hard_array(shape, getattr(convert, "dtype", dtype))[::-1]
    out, _ = data.draw(views(old.transpose(perm).shape, old.dtype))
    out[...] = old.transpose(perm)
    cg.transpose(a, perm, out=out, convert=convert, threads=threads)
    assert_bit_equal(out, expected(convert, a, old).transpose(perm))


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_the_last_panel_holds_a_whole_tile(target):
    for inner, outer, rows in product((*range(20, 34), 43, 50, 65), range(3, 14), (16, 84)):
        a = random_array((rows, outer, inner), "u1")
        assert_same(cg.transpose(a), a.T)


def test_small_arrays_go_the_short_way():
    for dtype, shape, perm, strides in random_copies(400, 900_000, seed=1):
        a, _ = spread(shape, dtype, strides[0])
        assert_same(result := cg.transpose(a, perm), a.transpose(perm))
        assert result.flags.carray


@pytest.mark.parametrize("shape", [(6, 0), (0, 6), (0,)])
def test_the_c_itself_writes_nothing_for_an_empty_copy(shape):
    src, memory = np.ones(64, "u1"), np.zeros(64, "u1")
    strided = StridedCopy(src.dtype, shape, (1, 6)[: len(shape)], (8, 1)[: len(shape)])
    stock().prepare(stock().plan(strided))(memory, src, (), 1)
    assert not memory.any()


def test_every_axis_that_numpy_allows():
    a = random_array((2, 1, 1, 1) * 16, "u2")
    perm = np.random.default_rng(0).permutation(64)
    assert_same(cg.transpose(a, perm), a.transpose(perm))


def test_a_small_stack_is_enough():
    script = """
import threading, numpy as np, codegen as cg
threading.stack_size(64 * 1024)
a = (np.arange(2**24) % 251).astype("u1")

def work():
    for x in a.reshape(4096, 4096), a.reshape((2,) * 24), a[1:].reshape(-1, 3):
        print((cg.transpose(x, convert=cg.Normalize(1, 1), threads=3) + 1 == x.T).all())

threading.Thread(target=work).start()
"""
    assert output_of(script).split() == ["True"] * 3
