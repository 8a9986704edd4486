"""The numbers in C are exact, whatever numpy prints and whichever compiler reads them."""

import re

import numpy as np
import pytest

import codegen as cg
from codegen.describe.numbers import literal
from tests.support.arrays import random_array
from tests.support.c_programs import cc

LOSSY = {"legacy": "1.13", "precision": 2, "suppress": True}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_literal_reads_back_as_the_same_bits(dtype):
    values = random_array((2000,), dtype)
    values = np.append(values[np.isfinite(values)], np.array([0.0, -0.0], dtype))
    with np.printoptions(**LOSSY):
        texts = list(map(literal, values))
    assert np.array(texts, dtype).tobytes() == values.tobytes()
    assert all("." in text or "e" in text for text in texts)  # C has no literal such as 1f


def test_print_options_change_no_constant_value_or_command():
    with np.printoptions(**LOSSY):
        convert = cg.Affine(
            np.float32([1.2345678, 3]), axis=0, clip=(np.float32(0.7654321), 7654321)
        )
        source = cg.transpose_kernel(
            (1, 0), "f4", (2, 3), convert=convert, target="portable"
        ).source
    assert "{1.2345678f, 3.0f}" in source
    assert "low[] = {0.7654321f}" in source
    assert "high[] = {7654321.0f}" in source
    assert repr(float(np.float32(1.2345678))) in source.partition("*/")[0]


def test_print_options_change_no_result():
    with np.printoptions(**LOSSY):
        convert = cg.Affine(clip=(0, 1234567), dtype="int32")
        assert cg.transpose(np.full((1, 1), 1e7, "f4"), convert=convert).item() == 1234567


def preprocessed(folder, *macros):
    """A conversion's C, as a compiler that defines only these macros would see it."""
    kernel = cg.transpose_kernel((1, 0), "f4", (2, 3), convert=cg.Affine(2, 3), target="portable")
    (folder / "k.c").write_text(re.sub("#include .*", "", kernel.source))
    cc("-E", "-undef", *(f"-D{name}" for name in macros), "k.c", "-o", "k.i", folder=folder)
    return (folder / "k.i").read_text()


@pytest.mark.parametrize(
    ("macros", "pragma"),
    [
        (["_MSC_VER"], "fp_contract(off)"),
        (["_MSC_VER", "__clang__"], "STDC FP_CONTRACT OFF"),
        ([], "STDC FP_CONTRACT OFF"),
    ],
)
def test_each_compiler_gets_only_its_own_pragma_against_contraction(macros, pragma, tmp_path):
    assert re.findall("#pragma (.*)", preprocessed(tmp_path, *macros)) == [pragma]


def test_microsofts_fast_math_is_refused(tmp_path):
    with pytest.raises(AssertionError, match="without /fp:fast"):
        preprocessed(tmp_path, "_MSC_VER", "_M_FP_FAST")
