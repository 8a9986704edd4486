"""Installed away from the checkout, the package still has its templates, workloads and script."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

PROJECT = Path(__file__).parents[2]
SCRIPT = """
import numpy as np, codegen as cg
from codegen.bench.cases import WORKLOADS, read_cases
a = np.arange(6000, dtype="uint8").reshape(40, 50, 3)
assert (cg.transpose_kernel((2, 0, 1), "uint8")(a) == a.transpose(2, 0, 1)).all()
assert read_cases(WORKLOADS)
print(cg.__file__)
"""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_compiles_and_runs(origin, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "env")
    python = tmp_path / "env/bin/python"
    if origin == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", PROJECT)
        run(python, "-m", "pip", "install", *tmp_path.glob("*.whl"))
    else:
        run(python, "-m", "pip", "install", f"git+{PROJECT.as_uri()}")
    assert "site-packages" in run(python, "-c", SCRIPT)
    assert "tile" in run(python.with_name("tensor-codegen"), "explain", "--perm=1,0", "--dtype=u1")
