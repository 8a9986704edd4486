"""`optimize="size"`. The corpus has more cases, and counts the bytes."""

import re

import numpy as np
import pytest

import codegen as cg
from tests.support.arrays import random_array
from tests.support.c_programs import call_exported
from tests.support.effort import slow_but

SCALES = np.linspace(0.5, 2, 12).reshape(6, 2)
CONVERSIONS = {
    "none": ("u1", None),
    "affine": ("i1", cg.Affine(np.arange(6), 0.5, axis=0)),
    "packs": ("i1", cg.Quantize(SCALES, dtype="int4", axis=1, block_size=8, packed=True)),
    "unpacks": ("u1", cg.Dequantize(0.5, packed="int2")),
}


@pytest.mark.parametrize("name", slow_but(["none"], CONVERSIONS))
@pytest.mark.parametrize("perm", slow_but([(1, 0)], [(1, 0), (0, 1)]), ids=str)
def test_it_gives_what_the_fast_kernel_does(name, perm, tmp_path):
    dtype, convert = CONVERSIONS[name]
    a = random_array((6, 13), "u1").view(dtype)
    if name == "packs":
        a = a.astype("f4") / 16
    kernel = cg.transpose_kernel(perm, a.dtype, a.shape, convert=convert)
    wanted = kernel(a).tobytes()
    source, _ = kernel.export(tmp_path, optimize="size")
    assert call_exported(source, a, len(wanted)) == wanted


def test_it_is_plain_loops_whatever_the_target():
    (source,) = {
        cg.transpose_kernel((2, 0, 1), "f4", target=target).emit(optimize="size")
        for target in ("avx512", "neon", None)
    }
    code = re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)
    assert code.count("for (intptr_t ") == 2
    assert not re.search(r"[/%]|vec\d|\w \w+\[\d+\]", code)  # a division, a vector or a buffer


def test_each_nest_keeps_its_names_to_itself():
    """Both nests name the length of a row, though one has no loop to define it in."""
    plain, padded = (cg.Layout((5, None), "u1", axes="AB", order=o) for o in ("AB", "A3aB"))
    source = cg.relayout_kernel(plain, padded).emit(optimize="size")
    assert source.count("row_bytes = ") == 2
    assert "\n    const intptr_t row_bytes" not in source


@pytest.mark.parametrize("optimize", ["small", "", None, 2])
def test_an_unknown_aim_is_quoted(optimize, tmp_path):
    with pytest.raises(ValueError, match=f"optimize {optimize!r} is none of"):
        cg.transpose_kernel((1, 0), "f4").export(tmp_path, optimize=optimize)
    assert not any(tmp_path.iterdir())
