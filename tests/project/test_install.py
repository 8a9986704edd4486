"""Installed away from the checkout, the package has its templates, stock kernels and script."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.effort import HOST_TARGETS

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
FIRST_CALL = """
import logging, sys, numpy as np, codegen as cg
logging.basicConfig(stream=sys.stdout, level="DEBUG")
a = np.random.default_rng(0).integers(256, size=(900, 800, 3), dtype="uint8")
assert (cg.transpose(a, (2, 0, 1), convert=cg.Cast("f4")) == a.transpose(2, 0, 1)).all()
"""


@pytest.mark.parametrize("origin", ["a wheel of the git URL", "an sdist, with no compiler"])
def test_an_installed_package_compiles_and_runs(origin, tmp_path):
    def run(*command, **settings):
        environment = os.environ | {"CODEGEN_CACHE_DIR": str(tmp_path / "cache")} | settings
        return subprocess.check_output(command, cwd=tmp_path, text=True, env=environment)

    run(sys.executable, "-m", "venv", "env")
    python = tmp_path / "env/bin/python"
    if "wheel" in origin:
        run(python, "-m", "pip", "wheel", "--no-deps", f"git+{PROJECT.as_uri()}")
        (wheel,) = tmp_path.glob("*.whl")
        assert not wheel.name.endswith("-any.whl")
        run(python, "-m", "pip", "install", wheel)
    else:
        build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path]
        subprocess.run(build, cwd=PROJECT, check=True)
        run(python, "-m", "pip", "install", *tmp_path.glob("*.tar.gz"), PATH="")
    for target in HOST_TARGETS:
        log = run(python, "-W", "error", "-c", FIRST_CALL, PATH="", CODEGEN_TARGET=target)
        assert log.endswith("the stock kernels\n")
    assert not (tmp_path / "cache").exists()
    assert "site-packages" in run(python, "-c", SCRIPT)
    assert "tile" in run(python.with_name("tensor-codegen"), "explain", "--perm=1,0", "--dtype=u1")
