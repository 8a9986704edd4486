"""Compiler flags and floating-point modes neither change a result nor leak into the process."""

import platform
import shlex
import shutil

import pytest

from codegen.build.compiler import find_compilers
from tests.support.sandbox import Sandbox

SUBNORMAL = "import numpy as np, codegen as cg\ntiny = np.array([1], 'u4').view('f4')\n"


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_fast_math_in_cc_changes_neither_the_process_nor_a_conversion(tmp_path):
    script = """
x = np.arange(4096, dtype="f4") / 7
result = cg.transpose_kernel((0,), "f4", convert=cg.Quantize(0.3, 5, dtype="i2"))(x)
print((result == np.rint(x / np.float32(0.3)) + 5).all(), (tiny * 2).view("u4"))
"""
    compiler = "gcc -Ofast -ffast-math -funsafe-math-optimizations"
    assert Sandbox(tmp_path).run(SUBNORMAL + script, CC=compiler) == "True [2]"


def test_fast_math_that_cannot_be_undone_leaves_the_process_as_it_was(tmp_path):
    box = Sandbox(tmp_path)
    box.before_compiling(f'exec {shlex.join(find_compilers()[0].command)} "$@" -ffast-math')
    assert box.run(SUBNORMAL + "load(); print((tiny * 2).view('u4'))") == "[2]"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets an x86 register")
def test_helpers_take_the_callers_mode(tmp_path):
    script = """
source = "void set_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }"
set_mode = library.load_library(source, "void set_mode(unsigned);", PORTABLE).set_mode
a = np.broadcast_to(tiny, (2000, 1000)).copy()
kernel = cg.transpose_kernel((1, 0), "f4", a.shape, convert=cg.Cast("f8"))
for mode in (0x1F80, 0x9FC0, 0x1F80):
    set_mode(mode)
    print({int(np.count_nonzero(kernel(a, threads=2).view("u8"))) for _ in range(10)})
"""
    assert Sandbox(tmp_path).run(SUBNORMAL + script).split() == ["{2000000}", "{0}", "{2000000}"]
