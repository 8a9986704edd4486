"""Arrays that are known only by DLPack or by the buffer protocol."""

import array

import numpy as np
import pytest

import codegen as cg
from tests.arrays import assert_same
from tests.processes import output_of


class Packed:
    def __init__(self, items, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = items.__dlpack__, lambda: device


@pytest.mark.parametrize("wrap", [Packed, memoryview])
@pytest.mark.parametrize("run", [cg.transpose, cg.transpose_kernel((1, 0), "f4")])
def test_they_are_read_and_written_in_place(wrap, run):
    a, memory = np.arange(24, dtype="f4").reshape(4, 6)[:, ::2], np.zeros((3, 4), "f4")
    assert_same(run(wrap(a)), a.T)
    out = wrap(memory)
    assert run(wrap(a), out=out) is out
    assert_same(memory, a.T)


def test_flat_buffers_have_their_own_item_type():
    assert cg.rearrange(b"abcdef", "(h w) -> (w h)", sizes={"w": 2}).tobytes() == b"acebdf"
    assert_same(cg.transpose(array.array("h", [1, 2])), np.int16([1, 2]))


def test_another_device_and_a_read_only_buffer_are_refused():
    a = np.zeros(2, "u1")
    with pytest.raises(ValueError, match=r"device \(2, 0\)"):
        cg.transpose(Packed(a, device=(2, 0)))
    with pytest.raises(ValueError, match="read-only"):
        cg.transpose(a, out=b"ab")


def test_no_optional_library_is_imported_until_it_is_used():
    script = "import sys, codegen; codegen.transpose([[1, 2]]); print(*sys.modules)"
    optional = {"torch", "dask", "einops", "ml_dtypes", "jinja2", "cffi", "matplotlib"}
    assert not optional & set(output_of(script).split())


def test_a_refused_export_is_an_error_and_not_an_array_of_one_object():
    with pytest.raises(TypeError, match="a Packed, gave no memory"):
        cg.transpose(Packed(np.zeros(2, ">f4")))
