from hypothesis import given, settings
from hypothesis import strategies as st

from codegen.symbolic import Variable, evaluate
from tests.support.effort import examples

x, y = Variable("x"), Variable("y")

OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a * a // (b * b + 1),
    lambda a, b: a * a % (b * b + 1),
]
trees = st.recursive(
    st.one_of(st.sampled_from(["x", "y"]), st.integers(-4, 9)),
    lambda branches: st.tuples(st.sampled_from(OPERATIONS), branches, branches),
    max_leaves=8,
)


def build(tree, leaves):
    if isinstance(tree, tuple):
        return tree[0](build(tree[1], leaves), build(tree[2], leaves))
    return leaves.get(tree, tree)


@settings(max_examples=examples(400))
@given(trees, st.integers(0, 50), st.integers(0, 50))
def test_simplifying_and_printing_keep_the_value(tree, at_x, at_y):
    values = {"x": at_x, "y": at_y}
    size, expected = build(tree, {"x": x, "y": y}), build(tree, values)
    assert evaluate(size, values) == expected
    assert eval(str(size).replace("/", "//"), {}, values) == expected


def test_equal_products_compare_equal():
    assert 4 * x * y == y * (x * 2) * 2
    assert (x + 3) - x == 3
