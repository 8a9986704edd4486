"""Equal copies have one key, and copies that differ in anything that the C does have two."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.describe.arguments import row_major
from codegen.describe.copy import with_strides
from codegen.describe.requests import describe_relayout, describe_transpose
from codegen.describe.sizes import LISTED_STRIDE
from codegen.lower.key import nest_key
from codegen.plan.choose import choose_plans
from codegen.targets import TARGETS
from tests.support.arrays import shapes
from tests.support.effort import examples
from tests.support.layouts import LETTERS, orders


def transpose(*arguments):
    return describe_transpose(*arguments)[0]


def relayout(shape, dtype, axes, source, destination):
    pair = (cg.Layout(shape, dtype, axes=axes, order=order) for order in (source, destination))
    return describe_relayout(*pair)[0]


def strided(shape, dtype, *strides):
    return with_strides(transpose(range(len(shape)), dtype, shape), shape, *strides)[0]


MATRIX = transpose((1, 0), "u4", (30, 40))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (MATRIX, transpose((1, 0), "f4", (30, 40))),
        (MATRIX, transpose((1, 0, 2), "u1", (30, 40, 4))),
        (MATRIX, transpose((3, 1, 0, 2), ">i4", (5, 1, 6, 40))),
        (MATRIX, relayout((30, 40), "i4", "HW", "HW", "WH")),
        (MATRIX, relayout((40, 30), "i4", "AB", "BA", "AB")),
        (MATRIX, relayout((30, 40), "i4", "HW", "HW8w", "WH")),
        (MATRIX, strided((40, 30), "f4", (4, 160), (120, 4))),
        (transpose((1, 0), "V12", (5, 7)), transpose((1, 0, 2), "f4", (5, 7, 3))),
        (transpose((1, 0), "u4"), transpose((1, 0, 2), "u1", (None, None, 4))),
        (
            relayout((20, 9), "f4", "CW", "CW", "CW8c"),
            relayout((3, 3, 20), "i4", "HWK", "KHW", "KHW8k"),
        ),
        (
            transpose((1, 0), "u1", (9, 3), cg.Normalize([1, 2, 3], 4, axis=1)),
            transpose((2, 0, 1), "u1", (3, 3, 3), cg.Normalize([7, 8, 9], 5, axis=2)),
        ),
    ],
    ids=str,
)
def test_equal_copies_have_one_key_and_the_same_plans(one, other):
    assert nest_key(one) == nest_key(other)
    assert choose_plans(one, TARGETS["avx2"]) == choose_plans(other, TARGETS["avx2"])


def test_copies_that_differ_have_different_keys():
    far_apart = strided((3, 40), "u1", (LISTED_STRIDE, 1), (1, 3))
    conversions = [
        cg.Cast("f4"),
        cg.Cast("i4"),
        cg.Affine(2),
        cg.Affine([1, 2, 3], axis=0),
        cg.Affine([1, 2, 3], axis=1),
        cg.Affine(2, clip=(0, 1234567)),
        cg.Affine(2, clip=(0, None)),
    ]
    requests = [
        MATRIX,
        replace(MATRIX, bases=(4, 0)),
        replace(MATRIX, bases=(0, 4)),
        far_apart,
        replace(far_apart, is_listed=True),
        *(transpose((1, 0), "u4", shape) for shape in product((None, 40), (None, 30))),
        transpose((2, 1, 0), "u4", (1, None, None)),  # it reads other entries of `shape`
        *(transpose((1, 0), "u4", shape) for shape in ((0, 3), (0, None))),
        transpose((1, 0), "u4", (0, 3), cg.Affine(2)),
        *(strided((40, 30), "f4", (step, 160), (120, 4)) for step in (0, -4, 8)),
        *(relayout((3, 9), "f4", "CW", "CW", order) for order in ("WC", "CW4c", "CW8c")),
        *(transpose((1, 0), t, (3, 3), c) for t, c in product(("u1", "i1"), conversions)),
    ]
    keys = list(map(nest_key, requests))
    assert [str(request) for request, key in zip(requests, keys) if keys.count(key) > 1] == []


def test_transposes_share_a_key_exactly_if_they_move_the_same_bytes():
    pairs = set()
    for shape, size in product(product((1, 2, 3, 4), repeat=3), (1, 2, 3)):
        offsets = np.arange(np.prod(shape) * size).reshape(*shape, size)
        for perm in permutations(range(3)):
            moves = offsets.transpose(*perm, 3).tobytes()
            pairs.add((nest_key(transpose(perm, f"V{size}", shape)), moves))
    keys, effects = map(set, zip(*pairs))
    assert len(keys) == len(effects) == len(pairs)


@settings(max_examples=examples(400))
@given(data=st.data(), shape=shapes(3000, 4))
def test_contiguous_strides_change_no_key(data, shape):
    axes = LETTERS[: len(shape)]
    request = relayout(shape, "f4", axes, data.draw(orders(axes)), data.draw(orders(axes)))
    strides = (row_major(request.storage_shape(side, shape), 4) for side in (0, 1))
    assert nest_key(with_strides(request, shape, *strides)[0]) == nest_key(request)


@pytest.mark.parametrize(
    ("source", "destination"), [("OIHW", "OIHW8i4o"), ("OIHW8i4o", "HWIO"), ("OIHW4i", "OHWI2w8o")]
)
@pytest.mark.parametrize("shape", [(10, 19, 3, 3), (3, 1, 1, 5)])
def test_the_order_of_an_index_changes_no_key_of_several_nests(shape, source, destination):
    def key(axes):
        extents = [shape["OIHW".index(name)] for name in axes]
        return nest_key(relayout(extents, "f4", "".join(axes), source, destination))

    assert len(set(map(key, permutations("OIHW")))) == 1


def test_a_key_is_the_same_in_every_process_and_needs_no_planner():
    script = """
import sys, codegen as cg
from codegen.describe.requests import describe_relayout
from codegen.lower.key import nest_key
source = cg.Layout((None,) * 3, "f4", axes="CHW", strides=(None,) * 3)
blocked = cg.Layout((None,) * 3, "i1", axes="CHW", order="CHW4c")
print(nest_key(describe_relayout(source, blocked, cg.Quantize(2, 3, dtype="i1"))[0]))
assert "codegen.plan.choose" not in sys.modules
"""
    command = [sys.executable, "-c", script]
    keys = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": n}) for n in "12")
    assert len(set(keys)) == 1
