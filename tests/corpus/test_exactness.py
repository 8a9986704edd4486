"""Under flags that loosen arithmetic, an exported conversion is right or refuses to build."""

import ctypes
import subprocess

import numpy as np
import pytest

import codegen as cg
from codegen.build.host import choose_target
from tests.corpus.toolchains import CLANG, GCC, GCC_11, IS_X86, ZIG
from tests.support.conversions import assert_bit_equal, expected, hard_values

CONVERSIONS = [
    (cg.Quantize(0.3, 5), "f4"),
    (cg.Normalize(-0.0, 3, dtype="f2"), "f4"),
    (cg.Accumulate(1.1), "f8"),
]
FLAGS = [
    "-funsafe-math-optimizations",
    "-ffast-math -fno-finite-math-only",
    "-ffinite-math-only",
    "-freciprocal-math",
    "-fno-signed-zeros",
    "-fassociative-math -fno-signed-zeros -fno-trapping-math",
]
GCC_FLAGS = ["-fsingle-precision-constant", *["-mfpmath=387"] * IS_X86]
BUILDS = [
    *((toolchain, flags) for toolchain in (GCC, GCC_11, CLANG, ZIG) for flags in FLAGS),
    *((toolchain, flags) for toolchain in (GCC, GCC_11) for flags in GCC_FLAGS),
    *((toolchain, "-fno-honor-nans") for toolchain in (CLANG, ZIG)),
]


@pytest.mark.parametrize("target", [None, "portable"])
@pytest.mark.parametrize(
    ("toolchain", "flags"), BUILDS, ids=lambda part: getattr(part, "name", part)
)
def test_it_is_right_or_refused(toolchain, flags, target, tmp_path):
    toolchain.require()
    for number, (convert, dtype) in enumerate(CONVERSIONS):
        x, library = hard_values(dtype), tmp_path / f"{number}.so"
        kernel = cg.transpose_kernel((0,), dtype, x.shape, convert=convert, target=target)
        command = [*toolchain.command, *toolchain.flags, *choose_target(target).instructions.flags]
        command += [*flags.split(), "-shared", "-nostartfiles", "-fPIC", "-o", library]
        source, _ = kernel.export(tmp_path)
        done = subprocess.run([*command, source], capture_output=True, text=True, check=False)
        if done.returncode:
            assert "this conversion is exact" in done.stderr
            continue
        wanted = expected(convert, x)
        result = np.empty_like(wanted)
        ctypes.CDLL(library).transpose(x.ctypes, result.ctypes)
        assert_bit_equal(result, wanted)
