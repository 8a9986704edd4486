"""What each release stored still opens, and what it offered is still there."""

import inspect
import json
import pickle
import pickletools
import typing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import codegen as cg
from codegen.bench.saved import read_report
from tests.support.arrays import assert_same, random_array
from tests.support.public_interface import interface

RELEASES = Path(__file__).with_name("released")
every_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)


def loaded(release="3e253b7"):
    return pickle.loads((RELEASES / release / "objects.pickle").read_bytes())


def test_the_values_of_3e253b7_load_whole():
    objects = loaded()
    values = {
        "padded": cg.Layout((1, 3, 4, 4), "f4", axes="NCHW", strides=(432, 144, 24, 4), base=28),
        "blocked": cg.Layout((1, 20, 8, 8), "int8", axes="NCHW", order="NCHW16c"),
        "open": cg.Layout((None, None, 3), "uint8"),
        "index": cg.Index([1, 2, 3]),
        "cast": cg.Cast("float16"),
        "normalize": cg.Normalize([1, 2, 3], [4, 5, 6], axis=2),
        "quantize": cg.Quantize([0.5, 0.25], [1, -1], axis=0, rounding="away"),
        "dequantize": cg.Dequantize(0.5, 3),
        "accumulate": cg.Accumulate(2, 0.5),
    }
    assert {name: objects[name] for name in values} == values
    assert objects["benchmark"].shape == (8, 16)
    assert objects["benchmark"].share_of_copy() == pytest.approx(1.1954, abs=1e-4)


def test_the_kernels_of_3e253b7_run():
    objects, image = loaded(), random_array((5, 7, 3), "u1")
    wanted = (image - np.float32([1, 2, 3])) / np.float32([4, 5, 6])
    assert_same(objects["fixed_kernel"](image), wanted.transpose(2, 0, 1))
    swapped = random_array((5, 7), ">f4")
    assert_same(objects["open_kernel"](swapped), swapped.T)
    planes = random_array((1, 20, 8, 8), "i1")
    assert_same(objects["relayout_kernel"](planes), cg.relayout(planes, "NCHW", "NCHW16c"))
    assert objects["access_kernel"].offset((0, 17, 0, 1)) == 1041


@every_release
def test_a_saved_run_loads_whole(release):
    report, saved = read_report(release / "bench.json"), (release / "bench.json").read_bytes()
    saved = json.loads(saved)
    assert vars(report.setting) == saved["setting"]
    timings = [[vars(timing) for timing in suite.timings] for suite in report.suites]
    assert timings == [suite["timings"] for suite in saved["suites"]]


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_new_pickles_name_no_private_module(protocol):
    objects = loaded() | {"error": cg.CompileError("problem", "remedy", ["cc"], "output")}
    stored = pickle.dumps(objects, protocol)
    assert not [text for _, text, _ in pickletools.genops(stored) if "codegen." in str(text)]
    assert repr(pickle.loads(stored)) == repr(objects)


@every_release
def test_released_signatures_still_take_the_same_calls(release):
    old, new = json.loads((release / "interface.json").read_bytes()), interface()
    for name, parameters in old["python"].items():
        assert name in new["python"]
        added = [p for p in new["python"][name] or () if p not in (parameters or ())]
        assert [p for p in new["python"][name] or () if p not in added] == (parameters or []), name
        assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in added), name
    for command, options in old["commands"].items():
        assert set(options) <= set(new["commands"][command]), command
    assert set(old["c"]) <= set(new["c"])


@pytest.mark.parametrize("name", cg.__all__)
def test_public_names_can_be_inspected(name):
    value = getattr(cg, name)
    assert f" {name}" in inspect.getsource(value)
    methods = inspect.getmembers(value, inspect.isfunction) if isinstance(value, type) else []
    for annotated in (value, *(method for _, method in methods)):
        assert typing.get_type_hints(annotated).keys() >= inspect.get_annotations(annotated).keys()


def test_the_version_is_the_installed_one():
    assert cg.__version__ == version("tensor-codegen")
