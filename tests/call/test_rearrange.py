import einops
import numpy as np
import pytest

import codegen as cg
from tests.support.arrays import assert_same, check_writes, random_array
from tests.support.conversions import expected
from tests.support.effort import slow_but
from tests.support.routes import ROUTES, by_route

PATTERNS = [
    ("b c (h p) (w q) -> b (h w) (p q c)", {"p": 4, "q": 2}),
    ("b (c p) h w -> b c (h p) w", {"p": 2}),
    ("b c h w -> (b c h w)", {}),
    ("b c h w -> w h c b", {}),
    ("b c h w -> b c h w", {"c": 6}),
    ("b ... w -> w 1 (...) () b", {}),
    ("... (x y z) -> z ... y x", {"x": 2, "z": np.int64(1)}),
    ("batch (g c) h w -> (h batch) (c g) w", {"g": 3}),
]


@pytest.fixture(params=slow_but(ROUTES[:2], ROUTES))
def either_way(request):
    with by_route(request.param):
        yield


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("pattern", "sizes"), PATTERNS)
def test_results_are_einops(pattern, sizes):
    a = random_array((2, 6, 8, 20), "u2")
    wanted = einops.rearrange(a, pattern, **sizes)
    result = cg.rearrange(a, pattern, sizes=sizes)
    assert result.flags.c_contiguous
    assert not np.may_share_memory(result, a)
    check_writes(lambda out: cg.rearrange(a, pattern, sizes=sizes, out=out), wanted)
    assert_same(result, wanted)


@pytest.mark.parametrize(("pattern", "sizes"), PATTERNS)
def test_any_strides_and_no_items_will_do(pattern, sizes):
    for a in (random_array((20, 8, 6, 4), "u2").T[::-2], np.empty((0, 6, 8, 20), "u2")):
        wanted = einops.rearrange(a, pattern, **sizes)
        out = np.zeros(wanted.shape[::-1], "u2").T
        assert_same(cg.rearrange(a, pattern, sizes=sizes, out=out), wanted)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("pattern", "sizes"), PATTERNS[:2] + PATTERNS[-2:])
@pytest.mark.parametrize("axis", [1, -1])
def test_values_follow_an_axis_that_is_split(pattern, sizes, axis):
    a = random_array((2, 6, 8, 20), "u1")
    convert = cg.Normalize(np.arange(a.shape[axis]), 3, axis=axis)
    wanted = einops.rearrange(expected(convert, a), pattern, **sizes)
    assert_same(cg.rearrange(a, pattern, sizes=sizes, convert=convert), wanted)


def test_an_axis_may_go_by_its_letter():
    convert = cg.Normalize([0, 1], 1, axis="c")
    result = cg.rearrange(
        np.ones((1, 1, 2, 1)), "... c (w p) -> (c ... w p)", sizes={"p": 1}, convert=convert
    )
    assert result.tolist() == [1, 0]


def test_references_and_masks_are_kept():
    a = np.ma.masked_equal([[1, 2], [3, 4]], 2)
    assert cg.rearrange(a, "h w -> (w h)").tolist() == [1, 3, None, 4]
    assert cg.rearrange(np.array([[{}, 2]]), "h w -> w h").tolist() == [[{}], [2]]


@pytest.mark.parametrize(
    ("pattern", "sizes", "error"),
    [
        ("h w -> h", None, ValueError),
        ("h w c -> c h w", None, ValueError),
        ("(h p) w -> h p w", {"p": 3}, ValueError),
        ("(h p) w -> h p w", {"p": 0}, ValueError),
        ("(h p) w -> h p w", None, ValueError),
        ("h w", None, ValueError),
        ("h w -> w h", {"q": 1}, ValueError),
        (7, None, TypeError),
    ],
)
def test_a_bad_pattern_is_quoted(pattern, sizes, error):
    with pytest.raises(error) as caught:
        cg.rearrange(np.ones((4, 2)), pattern, sizes=sizes)
    assert repr(pattern) in str(caught.value)
