"""The wheel for Windows, cross-built, installed and run under Wine."""

import sys

import numpy as np
import pytest

from codegen.build.compiler import packaged_zig
from tests.support.c_programs import succeeds
from tests.support.effort import HOST_TARGETS
from tests.support.wine import Windows, as_windows, require_wine

pytestmark = pytest.mark.install

START = """
import contextlib, logging, sys, threading, numpy as np, codegen as cg
logging.basicConfig(stream=sys.stdout, level="DEBUG", format="%(message)s")
assert sys.platform == "win32" and "site-packages" in cg.__file__
a = np.random.default_rng(0).integers(256, size=(1500, 1600, 3), dtype="uint8")
planar = a.transpose(2, 0, 1)
"""
ONE_CALL = """
for _ in range(3):  # a freed result's memory is used again
    assert (cg.transpose(a, (2, 0, 1), threads=4) == planar).all()
assert (cg.transpose(a, (2, 0, 1), convert=cg.Cast("f4"), threads=4) == planar).all()
assert (cg.ascontiguousarray(a.T, threads=4) == a.T).all()
assert (cg.stack(list(planar.copy()), axis=-1, threads=4) == a).all()
assert (cg.relayout(a, "HWC", "CHW4c", threads=4)[0, ..., :3] == a).all()
assert (cg.transpose(a.copy(), (1, 0, 2), in_place=True) == a.transpose(1, 0, 2)).all()
with np.errstate(over="raise"):
    assert (cg.concatenate([a[:9] / 3, a[:9]], 2, dtype="f4")[..., 3:] == a[:9]).all()
    with contextlib.suppress(FloatingPointError):
        cg.concatenate([a[:9] * 1e300, a[:9]], 2, dtype="f4")
        sys.exit("a weave missed an overflow")
assert "codegen-3" in [thread.name for thread in threading.enumerate()]
"""
KERNELS = """
kernel = cg.transpose_kernel((2, 0, 1), "uint8", (None, None, 3), convert=cg.Normalize(1, 2))
assert (kernel(a, threads=4) == (planar - 1.0) / 2).all()
assert cg.access_kernel(cg.Layout((2, 3), "int16", strides=(0, 2))).offset((1, 2)) == 4
"""
CLEAR_WHILE_LOADED = """
import subprocess
subprocess.run([sys.executable, "-m", "codegen", "cache", "clear"], check=True)
assert (kernel(a) == (planar - 1.0) / 2).all()
"""
REPEATS = """
import time
messages = []
logging.getLogger("codegen").addFilter(lambda record: messages.append(record.getMessage()))
deadline = time.monotonic() + 200
while not any(message.startswith("compiled (") for message in messages):
    assert time.monotonic() < deadline, set(messages)
    result = cg.transpose(a, (2, 0, 1))
for thread in threading.enumerate():
    if thread.name == "codegen-compile":
        thread.join()
for _ in range(40):  # The new kernel takes turns with the stock kernels. A failed load would warn.
    assert (cg.transpose(a, (2, 0, 1)) == planar).all()
"""


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    require_wine()
    for package in ("uv", "ziglang"):
        pytest.importorskip(package, reason=f"needs `pip install {package}`")
    folder = tmp_path_factory.mktemp("windows")
    succeeds(sys.executable, "-m", "codegen.build.wheels", folder, "win_amd64")
    system = Windows(folder)
    try:
        system.install(*folder.glob("*-py3-none-win_amd64.whl"))
        yield system
    finally:
        system.stop()


@pytest.fixture
def with_compiler(windows, tmp_path):
    """zig for Windows does not run under Wine."""
    zig = packaged_zig("--target=x86_64-windows-gnu").command
    with windows.lent(zig, tmp_path / "compiler") as command:
        yield {"CC": command, "CODEGEN_CACHE_DIR": as_windows(tmp_path / "the cache")}


@pytest.mark.parametrize("target", HOST_TARGETS)
def test_the_one_call_functions_run_on_threads_with_no_compiler(windows, target, tmp_path):
    log = windows.run("-c", START + ONE_CALL, folder=tmp_path, CODEGEN_TARGET=target)
    assert {line.rpartition(": ")[2] for line in log.splitlines()} == {"the stock kernels"}


def test_a_file_is_converted_in_slabs_over_an_old_one(windows, tmp_path):
    a = np.random.default_rng(0).random((130, 170, 90), dtype="float32")
    np.save(tmp_path / "in.npy", a)
    (tmp_path / "out.npy").write_text("old")
    command = "-m codegen transpose in.npy out.npy --perm 2,0,1 --memory 3MB"
    windows.run(*command.split(), folder=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), a.transpose(2, 0, 1))
    assert {path.name for path in tmp_path.iterdir()} == {"in.npy", "out.npy"}


def test_kernels_are_compiled_once_and_cleared_while_loaded(windows, with_compiler, tmp_path):
    first = windows.run("-c", START + KERNELS, folder=tmp_path, **with_compiler)
    assert first.count("compiled ") == len(list(tmp_path.glob("the cache/*.dll"))) == 2
    script = START + KERNELS + CLEAR_WHILE_LOADED
    second = windows.run("-c", script, folder=tmp_path, **with_compiler)
    assert (second.count("loaded "), second.count("compiled ")) == (2, 0)
    assert not list(tmp_path.glob("the cache/*.dll"))


def test_a_repeated_call_is_compiled_in_the_background(windows, with_compiler, tmp_path):
    windows.run("-c", START + REPEATS, folder=tmp_path, **with_compiler)
    assert len(list(tmp_path.glob("the cache/*.dll"))) == 1
