"""Each of examples/ runs, and gives what numpy would."""

import runpy
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from tests.support.c_programs import succeeds

PROJECT = Path(__file__).parents[2]
EXAMPLES = PROJECT / "examples"


@pytest.fixture(autouse=True)
def importable_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))


def test_onnx_frames():
    pytest.importorskip("onnxruntime")
    made = runpy.run_path(str(EXAMPLES / "onnx_frames.py"))
    expected = ((made["frames"][..., ::-1] - made["MEAN"]) / made["STD"]).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(made["batch"], expected, strict=True)
    np.testing.assert_array_equal(made["peaks"], expected.max(axis=(2, 3), keepdims=True))


def test_point_cloud():
    made = runpy.run_path(str(EXAMPLES / "point_cloud.py"))
    wanted = np.column_stack([made["scan"]["xyz"], made["scan"]["intensity"]]).astype("float32")
    np.testing.assert_array_equal(made["features"], wanted, strict=True)
    np.testing.assert_array_equal(made["columns"]["ring"], made["scan"]["ring"])


def test_int8_weights():
    made = runpy.run_path(str(EXAMPLES / "int8_weights.py"))
    steps = np.rint(made["weights"] / made["scales"][:, None, None, None]).astype("int8")
    np.testing.assert_array_equal(made["packed"], steps.transpose(0, 2, 3, 1), strict=True)


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
def test_int4_checkpoint(dtype, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    if dtype:
        weights = (
            np.random.default_rng(1)
            .normal(size=(64, 40))
            .astype(import_module("ml_dtypes").bfloat16)
        )
        import_module("safetensors.numpy").save_file({"w": weights}, tmp_path / "model.safetensors")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    made = runpy.run_path(str(EXAMPLES / "int4_checkpoint.py"))
    scales = made["converted"][made["name"] + ".scales"].T.repeat(32, axis=0)
    rounded = np.rint(made["matrix"] / scales) * scales
    assert abs(rounded - made["matrix"]).max() < abs(made["matrix"]).max() / 13
    np.testing.assert_allclose(made["y"], made["x"] @ rounded, atol=1e-4)


@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")
def test_c_program(tmp_path):
    for name in ("Makefile", "main.c"):
        shutil.copy(EXAMPLES / "c_program" / name, tmp_path)
    printed = succeeds("make", "--silent", f"PYTHON={sys.executable}", folder=tmp_path)
    assert "R: 10 11 12 13\nG: 20 21 22 23\nB: 30 31 32 33\n" in printed


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["cmake", "c++"])), reason="needs cmake and c++")
def test_cpp_runtime(tmp_path):
    succeeds("cmake", EXAMPLES / "cpp_runtime", f"-DPYTHON={sys.executable}", folder=tmp_path)
    succeeds("cmake", "--build", tmp_path)
    planes = np.arange(880).reshape(11, 4, 20) * 37 % 101
    sums = np.einsum("chw,ohwc->o", planes[:, 1:, 17:], np.arange(198).reshape(2, 3, 3, 11))
    pooled = planes.reshape(11, 2, 2, 10, 2).max(axis=(2, 4)).ravel()
    assert list(map(int, succeeds(tmp_path / "runtime").split())) == [*sums] * 2 + [*pooled] * 3


@pytest.mark.slow
def test_numba_pooling():
    printed = succeeds(sys.executable, EXAMPLES / "numba_pooling.py").splitlines()
    assert printed == [f"{name} matches numpy: True" for name in ("plain", "padded", "blocked")]


@pytest.mark.slow
def test_dask_zarr(tmp_path):
    zarr = pytest.importorskip("zarr")
    succeeds(sys.executable, EXAMPLES / "dask_zarr.py", tmp_path)
    images, planes = (zarr.open(tmp_path / f"{n}.zarr", mode="r")[:] for n in ("nhwc", "nchw"))
    assert images.any()
    expected = images.transpose(0, 3, 1, 2) / np.float32(255)
    np.testing.assert_array_equal(planes, expected, strict=True)
