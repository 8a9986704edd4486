"""The compiler and both caches."""

import pickle
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import codegen as cg
from codegen.build import cache, compiler
from codegen.targets import TARGETS
from tests.processes import output_of

SOURCE, PORTABLE = "int answer(void) { return 42; }", TARGETS["portable"]
SCRIPT = """
import numpy as np, codegen as cg
kernel = cg.transpose_kernel((1, 0), "int16")
for rows in (3, 40, 1):
    a = np.arange(rows * 50, dtype="int16").reshape(rows, 50)
    assert (kernel(a) == a.T).all()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "my cach\u00e9"))
    return tmp_path / "my cach\u00e9"


@pytest.fixture
def compiles(tmp_path, folder, monkeypatch):
    """Counts the runs of the compiler."""
    log, wrapper = tmp_path / "log", tmp_path / "counting cc"
    command = shlex.join(compiler.find_compiler().command)
    wrapper.write_text(f'#!/bin/sh\necho >> {shlex.quote(str(log))}\nexec {command} "$@"\n')
    wrapper.chmod(0o755)
    log.touch()
    monkeypatch.setenv("CC", str(wrapper))
    return lambda: len(log.read_text())


def test_one_compile_serves_every_shape_and_later_processes(compiles):
    output_of(SCRIPT)
    output_of(SCRIPT)
    assert compiles() == 1


def test_a_kernel_compiles_on_its_first_call_and_stays_in_memory(compiles, folder):
    kernel = cg.transpose_kernel((1, 0), "int16", (7, 1013))
    assert kernel.source
    assert "tile" in str(kernel.plan)
    assert compiles() == 0
    a = np.zeros((7, 1013), "int16")
    kernel(a)
    assert next(folder.glob("*.c")).read_text() == kernel.source
    next(folder.glob("*.so")).unlink()
    cg.transpose_kernel((1, 0), "int16", a.shape)(a)
    assert compiles() == 1


def test_the_key_covers_source_compiler_flags_and_cpu(folder, monkeypatch):
    paths = [cache.built_library(SOURCE, PORTABLE), cache.built_library(SOURCE + " ", PORTABLE)]
    monkeypatch.setattr(cache, "FLAGS", (*cache.FLAGS, "-g"))
    paths.append(cache.built_library(SOURCE, PORTABLE))
    monkeypatch.setattr(cache, "cpu_features", lambda: frozenset({"OTHER"}))
    paths.append(cache.built_library(SOURCE, PORTABLE))
    monkeypatch.setenv("CC", shlex.join([*compiler.find_compiler().command, "-w"]))
    paths.append(cache.built_library(SOURCE, PORTABLE))
    assert len(set(paths)) == 5


def test_processes_may_race_for_one_entry(folder):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(output_of, [SCRIPT] * 4))
    assert sorted(path.suffix for path in folder.iterdir()) == [".c", ".so"]


def test_an_entry_that_does_not_load_is_rebuilt(compiles, folder):
    output_of(SCRIPT)
    next(folder.glob("*.so")).write_text("not a library")
    output_of(SCRIPT)
    assert compiles() == 2


def test_a_failed_build_reports_everything_and_publishes_nothing(folder):
    with pytest.raises(cg.CompileError) as caught:
        cache.built_library("#error out of cheese", PORTABLE)
    error = pickle.loads(pickle.dumps(caught.value))
    assert "-shared" in error.command
    assert "out of cheese" in error.output
    assert "out of cheese" in error.in_one_line()
    assert error.remedy in str(error)
    assert [path.suffix for path in folder.iterdir()] == [".c"]


def test_no_compiler_says_how_to_get_one(folder, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(compiler, "find_spec", lambda name: None)
    out = np.zeros((1019, 2))
    with pytest.raises(cg.CompileError, match="pip install ziglang"):
        cg.transpose_kernel((1, 0), float, (2, 1019))(np.ones((2, 1019)), out)
    assert not out.any()


@pytest.mark.parametrize("setting", ["no-such-cc", "cc 'open"])
def test_a_bad_cc_is_quoted(setting, monkeypatch):
    monkeypatch.setenv("CC", setting)
    with pytest.raises(cg.CompileError, match=setting):
        compiler.find_compiler()


def test_a_cache_that_cannot_be_written_is_named(folder):
    folder.write_text("a file")
    with pytest.raises(cg.CompileError, match=r"my cach.*CODEGEN_CACHE_DIR"):
        cache.built_library(SOURCE, PORTABLE)


def test_importing_loads_no_command_line_library():
    loaded = output_of("import sys, codegen; print(*sys.modules)").split()
    assert not {"typer", "rich", "click"} & set(loaded)
