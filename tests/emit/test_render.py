"""Emitted C is a product: it builds cleanly, reads well, and the gallery is current."""

import os
import platform
import re
import runpy
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.build.compiler import find_compilers
from codegen.describe.requests import describe_transpose
from codegen.emit.names import checked_name
from codegen.targets import TARGETS
from tests.support.arrays import item_dtypes, shapes
from tests.support.effort import examples, slow_but
from tests.support.plans import shrunken, source_of

GENERATED = Path(__file__).parents[2] / "generated"
REFRESH = runpy.run_path(str(GENERATED / "refresh.py"))

REQUESTS = [
    ((1, 0), "float32", None),
    ((1, 0), "uint8", (5000, 3001)),
    ((2, 0, 1), "uint8", (None, None, 3)),
    ((1, 2, 0), "float32", (3, 224, 224)),
    ((1, 0, 2), "int16", None),
    ((1, 0), "complex128", (8, 12)),
    ((1, 0), "V3", (None, 0)),
    ((0,), "complex128", (None,)),
    ((), "float64", ()),
    (tuple(range(21, -1, -1)), "complex64", (2,) * 22),
]


def builds_here(target):
    instructions = TARGETS[target].instructions
    is_x86 = instructions.builtins == "x86" and platform.machine() == "x86_64"
    return is_x86 or not instructions.flags


def check_builds(source, target):
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", *TARGETS[target].instructions.flags]
    flags += ["-std=c99", "-pedantic"] if target == "portable" else []
    command = [*find_compilers()[0].command, *flags, "-c", "-xc", "-", "-o", os.devnull]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


every_target = pytest.mark.parametrize(
    "target", slow_but(["portable"], filter(builds_here, TARGETS))
)


@every_target
@pytest.mark.parametrize("request_", REQUESTS, ids=str)
def test_c_builds_without_warnings(request_, target):
    check_builds(cg.transpose_kernel(*request_, target=target).source, target)


@every_target
@settings(max_examples=examples(20))
@given(data=st.data(), dtype=item_dtypes, shape=shapes(20_000))
def test_c_past_the_cache_builds_without_warnings(target, data, dtype, shape):
    request, _ = describe_transpose(data.draw(st.permutations(range(len(shape)))), dtype, shape)
    check_builds(source_of(request, shrunken(TARGETS[target])), target)


@every_target
@pytest.mark.parametrize("destination", ["NCHW16c", "NCHW12c4n", "NHWC"])
def test_relayouts_build_without_warnings(destination, target):
    pair = (
        cg.Layout((3, 19, 5, 8), "int16", axes="NCHW", order=o) for o in ("NCHW8c", destination)
    )
    check_builds(cg.relayout_kernel(*pair, target=target).source, target)


@pytest.mark.parametrize(
    "layout",
    [
        cg.Layout((), "float64"),
        cg.Layout((0, None), "bool"),
        cg.Layout((None,), "float16"),
        cg.Layout((1, 4), ">f4", strides=(0, 0)),
        cg.Layout((None, 3), "complex64", strides=(16, 24)),
        cg.Layout((None, None, 5), [("*/", "i4")], axes="OIW", order="OIw4i16o4i"),
    ],
    ids=repr,
)
def test_access_builds_without_warnings(layout):
    check_builds(cg.access_kernel(layout).source, "portable")


def test_a_c_program_uses_the_gallery(tmp_path):
    program = """
#include "filter_ohwi.c"
static float filters[64][7][7][3];
int main(void)
{
    filter_ohwi_write(filters, 9, 2, 5, 6, 1.5f);
    filters[1][2][3][0] = 4;
    return !(filters[9][5][6][2] == 1.5f && filter_ohwi_read(filters, 1, 0, 2, 3) == 4);
}
"""
    (tmp_path / "main.c").write_text(program)
    command = [*find_compilers()[0].command, f"-I{GENERATED}", "main.c", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"], check=False).returncode == 0


def test_c_opens_with_the_request_and_the_plan():
    source = cg.transpose_kernel((0, 2, 3, 1), "float32", (1, 32, 28, 48), target="avx512").source
    request, loops, *_ = source.splitlines()
    assert (
        request == "/* float32 [1, 32, 28, 48] -> [1, 28, 48, 32], perm (0, 2, 3, 1), for avx512."
    )
    assert loops == " * Merged to 1344 x 32 lanes of 4 bytes."
    assert "void transpose(const void *src, void *dst)" in source


def test_every_name_that_the_c_defines_is_reserved():
    definition = (
        r"^(?:#define (\w+)|(?:static|[A-Z]+_INLINE) [^(]*?(\w+)\(|typedef .*? (\w+) __attribute__)"
    )
    sources = [cg.transpose_kernel(*r, target=t).source for r in REQUESTS for t in TARGETS]
    names = {"".join(found) for found in re.findall(definition, "\n".join(sources), re.MULTILINE)}
    assert {"transpose_tile", "vec32", "SHUFFLE"} <= names
    for name in names:
        if not name.startswith("transpose_"):
            with pytest.raises(ValueError, match="helper"):
                checked_name(name)


def test_the_gallery_is_current():
    stored = {path.stem: path.read_bytes() for path in GENERATED.glob("*.c")}
    current = {name: REFRESH["emitted"](name) for name in REFRESH["GALLERY"]}
    assert stored == current, "run: make gallery"


@pytest.mark.parametrize("target", ["neon", "portable", "wasm", "rvv"])
def test_no_x86_builtin_is_printed_for_another_architecture(target):
    conversions = [None, cg.Quantize(0.5), cg.Cast("f2"), cg.Cast("i4"), cg.Accumulate(1, 1)]
    for convert in conversions:
        assert (
            "ia32" not in cg.transpose_kernel((1, 0), "f4", convert=convert, target=target).source
        )
