"""The one-call functions give the same bytes by every route and at every size."""

from math import prod

import einops
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.describe.sizes import Sizes
from tests.support.arrays import views
from tests.support.conversions import assert_bit_equal, conversions, expected, hard_array
from tests.support.effort import examples, slow_but
from tests.support.routes import ROUTES, by_route


def check_every_route(data, call, shape, wanted_from):
    """`wanted_from` takes the converted input."""
    convert, dtype = data.draw(conversions(shape) | st.just((None, np.dtype("u2"))))
    a, _ = data.draw(views(shape, dtype))
    a[...] = hard_array(shape, dtype)
    old = hard_array(shape, getattr(convert, "dtype", dtype))[::-1]
    wanted = wanted_from(expected(convert, a, old) if convert else a, convert)
    out, _ = data.draw(views(wanted.shape, wanted.dtype))
    for route in ROUTES:
        out[...] = wanted_from(old, None)
        with by_route(route):
            assert call(a, out=out, convert=convert) is out
        assert_bit_equal(out, wanted)


SIZES = st.sampled_from([(1, 3, 1), (5, 1, 7), (2, 19, 33), (40, 3, 300), (70, 65, 130)])


@pytest.mark.parametrize("examples", slow_but([4], [4, 40]))
def test_transposes(examples):
    @settings(max_examples=examples)
    @given(data=st.data(), shape=SIZES, perm=st.permutations(range(3)))
    def check(data, shape, perm):
        def call(a, **options):
            return cg.transpose(a, perm, **options)

        check_every_route(data, call, shape, lambda x, _: x.transpose(perm))

    check()


@pytest.mark.parametrize("examples", slow_but([3], [3, 30]))
def test_relayouts(examples):
    @settings(max_examples=examples)
    @given(data=st.data(), shape=SIZES, block=st.sampled_from([3, 4, 16, 100]))
    def check(data, shape, block):
        def blocked(x, convert):
            fill = np.array(convert.zero_point if isinstance(convert, cg.Quantize) else 0)
            whole = np.empty((shape[0], -(-shape[1] // block) * block, shape[2]), x.dtype)
            if fill.ndim:
                fill = fill.take(range(whole.shape[convert.axis]), mode="clip")
                fill = fill.reshape([-1] + [1] * (2 - convert.axis))
            whole[...], whole[:, : shape[1]] = fill, x
            return whole.reshape(shape[0], -1, block, shape[2]).swapaxes(2, 3)

        def call(a, **options):
            return cg.relayout(a, "NCW", f"NCW{block}c", **options)

        check_every_route(data, call, shape, blocked)

    check()


@st.composite
def patterns(draw):
    """A pattern, its sizes and the input's shape. Many only merge, or only split."""
    sizes = dict(
        zip("abcde", draw(st.lists(st.sampled_from([2, 3, 1, 17]), min_size=1, max_size=4)))
    )

    def grouped(names, may_group):
        groups = [[]]
        for name in names:
            if groups[-1] and not (may_group and draw(st.booleans())):
                groups.append([])
            groups[-1].append(name)
        if draw(st.integers(0, 5)) == 5:
            groups.insert(draw(st.integers(0, len(groups))), [])
        return groups

    splits, merges, permutes = (draw(st.booleans()) for _ in range(3))
    left = grouped(sizes, splits)
    right = grouped(draw(st.permutations(list(sizes))) if permutes else sizes, merges)
    pattern = " -> ".join(" ".join(f"({' '.join(g)})" for g in side) for side in (left, right))
    return pattern, sizes, tuple(prod(sizes[name] for name in group) for group in left)


@settings(max_examples=examples(300))
@given(data=st.data(), drawn=patterns())
def test_rearrange_with_values_is_einops(data, drawn):
    pattern, sizes, shape = drawn
    a, _ = data.draw(views(shape, "u1"))
    axis = data.draw(st.integers(0, len(shape) - 1))
    convert = cg.Normalize(10 * np.arange(shape[axis]), 1, axis=axis)
    wanted = einops.rearrange(expected(convert, a), pattern, **sizes)
    out, _ = data.draw(views(wanted.shape, "f4"))
    assert_bit_equal(cg.rearrange(a, pattern, sizes=sizes, convert=convert), wanted)
    assert_bit_equal(cg.rearrange(a, pattern, sizes=sizes, convert=convert, out=out), wanted)


@pytest.mark.parametrize("examples", slow_but([5], [5, 60]))
def test_rearranges(examples):
    @settings(max_examples=examples)
    @given(data=st.data(), drawn=patterns())
    def check(data, drawn):
        pattern, sizes, shape = drawn

        def call(a, **options):
            return cg.rearrange(a, pattern, sizes=sizes, **options)

        check_every_route(data, call, shape, lambda x, _: einops.rearrange(x, pattern, **sizes))

    check()


@pytest.mark.parametrize("route", ROUTES)
def test_values_follow_their_axis_through_a_merge(route):
    convert = cg.Normalize([10, 20, 30], 1, axis="c")
    with by_route(route):
        planes = cg.rearrange(
            np.full((1, 3, 2, 2), 100, "u1"), "b c h w -> b (c h w)", convert=convert
        )
        pixels = cg.rearrange(np.full((2, 2, 3), 100, "u1"), "h w c -> (h w c)", convert=convert)
    assert planes.tolist() == [[90] * 4 + [80] * 4 + [70] * 4]
    assert pixels.tolist() == [90, 80, 70] * 4


@pytest.mark.parametrize("route", ROUTES)
def test_any_byte_but_0_is_true(route):
    with by_route(route):
        result = cg.transpose(np.uint8([[0, 255]]).view(bool), convert=cg.Cast("bfloat16"))
    assert result.tolist() == [[0], [1]]


def test_c_is_never_given_a_short_table():
    kernel = cg.transpose_kernel((1, 0), "u1", convert=cg.Normalize([1] * 20, 1, axis=1))
    a, out = np.zeros((4, 21), "u1"), np.zeros((21, 4), "f4")
    with pytest.raises(ValueError, match="reads 21 values, but was given 20"):
        kernel._program.bind(a, out, Sizes(a.shape), kernel._converter.tables, 1)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])
@pytest.mark.parametrize("zero_points", [0, [0, 0], [1, 0]])
def test_a_negative_scale_leaves_no_sign_in_the_padding(route, dtype, zero_points):
    convert = cg.Quantize(-0.5, zero_points, dtype=dtype, axis="N")
    with by_route(route):
        result = cg.relayout(np.ones((2, 3), "f4"), "NC", "NC16c", convert=convert)
    assert result[1, 0, :3].tolist() == [-2] * 3
    assert not result[1, 0, 3:].view("u1").any()
