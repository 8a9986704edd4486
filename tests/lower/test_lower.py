from codegen.describe.layout import Layout
from codegen.describe.requests import describe_relayout, describe_transpose
from codegen.lower.key import nest_key
from codegen.lower.nest import Loop
from codegen.lower.pieces import lower


def test_axes_that_stay_together_merge():
    (nest,) = lower(describe_transpose((0, 2, 3, 1), "float32", (1, 32, 28, 48))[0])
    assert nest.loops == (Loop(32, 5376, 4), Loop(1344, 4, 128))
    (nest,) = lower(describe_transpose((0, 2, 3, 1), "float32")[0])
    assert len(nest.loops) == 3


def test_a_transpose_and_the_same_relayout_are_one_kernel():
    pair = (Layout((5, 6, 3), "u1", axes="HWC", order=order) for order in ("HWC", "CHW"))
    transpose, _ = describe_transpose((2, 0, 1), "i1", (5, 6, 3))
    assert nest_key(describe_relayout(*pair)[0]) == nest_key(transpose)
