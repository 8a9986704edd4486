"""Kernels that are optimised for size are right, and about as small as a loop by hand."""

import re
from dataclasses import replace
from functools import partial

import pytest

import codegen as cg
from codegen.targets import TARGETS
from tests.corpus.cases import cases_for
from tests.corpus.harness import faults_of
from tests.corpus.toolchains import CLANG_SANITIZED, GCC, ZIG, shared
from tests.support.c_programs import WARNINGS, succeeds

PORTABLE = TARGETS["portable"]
CORTEX_M4 = "--target=thumb-linux-musleabihf", "-mcpu=cortex_m4+vfp4d16sp", "-g0", "-Os"

BY_HAND = """
#include <stdint.h>
#include <string.h>
void kernel(const {} *src, {} *dst, const int64_t *shape) {{ (void)shape; {} }}
"""
NORMALIZE = cg.Normalize([1, 2, 3], [5, 6, 7], axis=2)
KERNELS = {
    "split": (
        cg.transpose_kernel((2, 0, 1), "u1", (96, 96, 3)),
        "uint8_t",
        "uint8_t",
        "for (int c = 0; c < 3; c++) for (int i = 0; i < 9216; i++)"
        " dst[c * 9216 + i] = src[3 * i + c];",
    ),
    "any_matrix": (
        cg.transpose_kernel((1, 0), "i2"),
        "int16_t",
        "int16_t",
        "const int h = shape[0], w = shape[1];"
        "for (int x = 0; x < w; x++) for (int y = 0; y < h; y++) dst[x * h + y] = src[y * w + x];",
    ),
    "blocks": (
        cg.relayout_kernel(*(cg.Layout((3, 99), "i1", axes="CW", order=o) for o in ("CW", "CW4c"))),
        "int8_t",
        "int8_t",
        "for (int i = 0; i < 99; i++) for (int c = 0; c < 4; c++)"
        " dst[4 * i + c] = c < 3 ? src[99 * c + i] : 0;",
    ),
    "normalize": (
        cg.transpose_kernel((2, 0, 1), "u1", (96, 96, 3), convert=NORMALIZE),
        "uint8_t",
        "float",
        "static const float mean[] = {1, 2, 3}, std[] = {5, 6, 7};"
        "for (int c = 0; c < 3; c++) for (int i = 0; i < 9216; i++)"
        " dst[c * 9216 + i] = (src[3 * i + c] - mean[c]) / std[c];",
    ),
}


@pytest.mark.parametrize(
    "build", shared([replace(GCC, flags=("-Os",)), CLANG_SANITIZED], PORTABLE), ids=str
)
def test_the_corpus_is_right(build, tmp_path):
    toolchain, _, first, every = build
    toolchain.require()
    cases = [
        replace(case, source=partial(case.source, optimize="size"))
        for case in cases_for(PORTABLE)[first::every]
        if case.name != "stock"
    ]
    assert faults_of(cases, toolchain, PORTABLE, tmp_path) == []


def built_for_cortex_m4(text, path):
    """The bytes of code in all its functions, and what it needs from libraries."""
    path.write_text(text)
    code = path.with_suffix(".o")
    succeeds(*ZIG.command, *CORTEX_M4, *WARNINGS, "-c", path, "-o", code)
    symbols = succeeds("readelf", "--symbols", "--wide", code)
    sizes = re.findall(r"(\d+) FUNC", symbols)
    return sum(map(int, sizes)), set(re.findall(r"UND (?!__aeabi_unwind)(\w+)", symbols))


@pytest.mark.parametrize("name", KERNELS)
def test_it_is_within_twice_a_plain_loop(name, tmp_path):
    ZIG.require()
    kernel, *by_hand = KERNELS[name]
    ours, needs = built_for_cortex_m4(kernel.emit("kernel", optimize="size"), tmp_path / "ours.c")
    plain, _ = built_for_cortex_m4(BY_HAND.format(*by_hand), tmp_path / "plain.c")
    assert 0 < ours <= 2 * plain
    assert not needs  # such as a division
