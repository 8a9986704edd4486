"""The wheel for Linux on Arm, cross-built, installed and run under qemu."""

import sys

import pytest

from tests.support import stock_calls
from tests.support.arm import Arm, require_qemu
from tests.support.c_programs import succeeds

pytestmark = pytest.mark.install


def test_the_one_call_functions_run_on_the_stock_kernels(tmp_path):
    require_qemu()
    for package in ("uv", "ziglang"):
        pytest.importorskip(package, reason=f"needs `pip install {package}`")
    succeeds(sys.executable, "-m", "codegen.build.wheels", tmp_path, "manylinux_2_17_aarch64")
    system = Arm(tmp_path)
    system.install(*tmp_path.glob("*-py3-none-manylinux_2_17_aarch64.whl"), "einops")
    settings = {"CODEGEN_COMPILE": "never", "CODEGEN_CACHE_DIR": tmp_path / "cache"}
    printed = system.run(stock_calls.__file__, CODEGEN_TARGET="neon", **settings)
    assert printed.startswith(f"312 calls were right on aarch64, from {system.packages}")
