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


def test_sizes_may_be_keywords():
    a = np.arange(24).reshape(4, 6)
    wanted = einops.rearrange(a, "(h p) (w q) -> h w p q", p=2, q=3)
    assert np.array_equal(cg.rearrange(a, "(h p) (w q) -> h w p q", p=2, sizes={"q": 3}), wanted)
    with pytest.raises(TypeError, match="'p' is both"):
        cg.rearrange(a, "(h p) w -> h w p", p=2, sizes={"p": 2})
    with pytest.raises(TypeError, match=r"2\.0"):
        cg.rearrange(a, "(h p) (w q) -> h w p q", p=2.0, q=3)


@pytest.mark.parametrize("as_given", [np.asarray, list])
@pytest.mark.parametrize(("name", "axis"), [("n", 0), ("N", 1), ("chan", 2), ("w", 3), ("P", 4)])
def test_values_follow_any_name_in_the_pattern(as_given, name, axis):
    a = np.arange(720, dtype="f4").reshape(2, 3, 4, 5, 6)
    means = np.arange(a.shape[axis], dtype="f4") * 1000
    wanted = (a - means.reshape(-1, *[1] * (4 - axis))).transpose(4, 2, 0, 1, 3).reshape(6, 4, 30)
    given, convert = as_given(a.reshape(6, 4, 30)), cg.Normalize(means, 1, axis=name)
    result = cg.rearrange(given, "(n N) chan (w p) -> p chan (n N w)", n=2, p=6, convert=convert)
    assert np.array_equal(result, wanted)


def test_an_unknown_name_is_quoted_beside_the_known_ones():
    with pytest.raises(ValueError, match=r"'c' is none of .*: h, p, chan"):
        cg.rearrange(np.ones((4, 3)), "(h p) chan -> h p chan", p=2, convert=cg.Affine(axis="c"))


@pytest.mark.parametrize("pattern", ["a b -> (a b) 1", "a b -> b a 1", "a b -> 1 (b a)"])
def test_packing_is_along_the_results_last_axis_even_if_that_is_new(pattern):
    a, packing = np.arange(8, dtype="f4").reshape(2, 4), cg.Quantize(1, dtype="uint4", packed=True)
    loose = einops.rearrange(a, pattern)
    wanted = cg.transpose(loose, range(loose.ndim), convert=packing)
    assert np.array_equal(cg.rearrange(a, pattern, convert=packing), wanted)
