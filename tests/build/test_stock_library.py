"""In a checkout the stock kernels follow the code, and outlive the cache."""

import shutil
from pathlib import Path

import pytest

from codegen.build.host import choose_target
from tests.support.sandbox import Sandbox

PROJECT = Path(__file__).parents[2]
SCRIPT = """
import numpy as np, codegen as cg
assert cg.__file__.startswith(os.getcwd())
a = np.arange(300 * 400).reshape(300, 400)
print((cg.transpose(a) == a.T).all())
"""


@pytest.mark.slow
def test_an_edit_or_damage_builds_them_again(tmp_path, monkeypatch):
    def compiles():
        shutil.rmtree(box.cache, ignore_errors=True)
        settings = {"PYTHONWARNINGS": "error"}
        assert box.run(SCRIPT, **settings) == "True"
        return box.compiles

    box = Sandbox(tmp_path)
    monkeypatch.chdir(tmp_path)
    for folder in "codegen", "templates":
        shutil.copytree(PROJECT / folder, tmp_path / folder)
    assert compiles() == 0
    with open(tmp_path / "templates/stock/walk.c.j2", "a") as template:
        template.write("/* edited */\n")
    assert [compiles(), compiles()] == [1, 1]
    (library,) = tmp_path.glob(f"codegen/_stock/{choose_target(None).name}-*.so")
    library.write_bytes(b"")
    assert [compiles(), compiles()] == [2, 2]
