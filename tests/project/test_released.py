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
from tests.support.public_interface import interface, parameters_of

RELEASES = Path(__file__).with_name("released")
every_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)


def loaded(release):
    return pickle.loads((RELEASES / release / "objects.pickle").read_bytes())


@every_release
def test_the_values_load_whole(release):
    objects = loaded(release)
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


def test_the_values_that_87b1ec7_added_load_whole():
    objects, blocks = loaded("87b1ec7"), {"axis": 1, "block_size": 2}
    values = {
        "affine": cg.Affine(127.5, 127.5, dtype="uint8", clip=(0, 200)),
        "saturating_cast": cg.Cast("float8_e4m3fn", saturate=True),
        "block_quantize": cg.Quantize([[1, 2]], dtype="int4", packed=True, **blocks),
        "block_dequantize": cg.Dequantize([[1, 2]], packed="int4", **blocks),
        "pitched": cg.Layout((None, None, 3), "u1", axes="HWC", strides=(None, 4, -1), base=2),
    }
    assert {name: objects[name] for name in values} == values


def test_the_conversions_and_the_kernel_that_87b1ec7_added_run():
    objects, row = loaded("87b1ec7"), np.float32([[1, -2, 6, -8]])
    packed = cg.transpose(row, (0, 1), convert=objects["block_quantize"])
    assert packed.tobytes() == b"\xe1\xc3"
    assert_same(cg.transpose(packed, (0, 1), convert=objects["block_dequantize"]), row)
    assert cg.transpose(row, (0, 1), convert=objects["affine"]).tolist() == [[200, 0, 200, 0]]
    bgra = random_array((5, 9, 4), "u1")
    planes = objects["pitched_kernel"](bgra, shape=(5, 7, 3), src_strides=(36, 4, -1))
    assert_same(planes, bgra[:, :7, 2::-1].transpose(2, 0, 1))


@every_release
def test_the_kernels_run(release):
    objects, image = loaded(release), random_array((5, 7, 3), "u1")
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


@every_release
@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_new_pickles_name_no_private_module(protocol, release):
    objects = loaded(release) | {"error": cg.CompileError("problem", "remedy", ["cc"], "output")}
    stored = pickle.dumps(objects, protocol)
    assert not [text for _, text, _ in pickletools.genops(stored) if "codegen." in str(text)]
    assert repr(pickle.loads(stored)) == repr(objects)


def takes_the_same_calls(old, new):
    """Whether `new` only adds parameters that no call of `old` has to give or could reach."""
    added = [parameter for parameter in new if parameter not in old]

    def by_position(parameters):
        return [parameter for parameter in parameters if "POSITIONAL" in parameter[1]]

    return (
        all(parameter in new for parameter in old)
        and by_position(new)[: len(by_position(old))] == by_position(old)
        and all(default or kind == "VAR_KEYWORD" for _, kind, default in added)
    )


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (lambda a, b=1, where=True, *, like=None, c=2, **axis_sizes: 0, True),
        (lambda a, where=True, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, like: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, b=1, **axis_sizes: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
    ],
)
def test_only_optional_parameters_may_be_added(new, is_compatible):
    old = parameters_of(lambda a, b=1, *, c=2: 0)
    assert takes_the_same_calls(old, parameters_of(new)) == is_compatible


@every_release
def test_released_signatures_still_take_the_same_calls(release):
    old, new = json.loads((release / "interface.json").read_bytes()), interface()
    for name, parameters in old["python"].items():
        assert name in new["python"]
        assert takes_the_same_calls(parameters or [], new["python"][name] or []), name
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
