"""Arrays that are known only by DLPack or by the buffer protocol."""

import array
from datetime import datetime

import numpy as np
import pytest

import codegen as cg
from tests.support.arrays import assert_same
from tests.support.processes import output_of


class Packed:
    def __init__(self, items, device=(1, 0)):
        self.items, self.device = items, device

    def __dlpack__(self, **options):
        return self.items.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


@pytest.mark.parametrize("wrap", [Packed, memoryview])
@pytest.mark.parametrize("run", [cg.transpose, cg.transpose_kernel((1, 0), "f4")])
def test_they_are_read_and_written_in_place(wrap, run):
    a, memory = np.arange(24, dtype="f4").reshape(4, 6)[:, ::2], np.zeros((3, 4), "f4")
    assert_same(run(wrap(a)), a.T)
    out = wrap(memory)
    if wrap is Packed and not np.from_dlpack(out).flags.writeable:
        pytest.skip("this numpy takes all DLPack as read-only")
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
    optional = {"torch", "dask", "einops", "ml_dtypes", "jinja2", "pycparser", "matplotlib"}
    assert not optional & set(output_of(script).split())


def test_a_refused_export_is_an_error_and_not_an_array_of_one_object():
    with pytest.raises(TypeError, match="a Packed, gave no memory"):
        cg.transpose(Packed(np.zeros(2, ">f4")))


class OldStyle:
    """DLPack from before it could say that memory is writable."""

    def __init__(self, items):
        self.items = items

    def __dlpack__(self, stream=None):
        return self.items.__dlpack__()

    def __dlpack_device__(self):
        return 1, 0


def test_an_out_with_old_style_dlpack_is_written_through_its_buffer():
    class Both(OldStyle, bytearray):
        def __init__(self):
            bytearray.__init__(self, 2)
            self.items = np.frombuffer(self, "u1")

    assert bytes(cg.transpose(np.uint8([1, 2]), out=Both())) == b"\1\2"
    with pytest.raises(ValueError, match=r"DLPack 1\.0 and numpy 2\.2\.5"):
        cg.transpose(np.uint8([1, 2]), out=OldStyle(np.zeros(2, "u1")))


@pytest.mark.parametrize("refused", ["__dlpack__", "__dlpack_device__"])
def test_an_array_that_shares_no_memory_is_what_numpy_makes_of_it(refused):
    """As jax's are, when sharded or of a dtype that DLPack lacks."""

    def refuse(*_, **__):
        raise BufferError("no")

    methods = {refused: refuse, "__array__": lambda self, *_, **__: self.items}
    a = np.arange(6).reshape(2, 3)
    sharded = type("Sharded", (OldStyle,), methods)(a)
    assert_same(cg.transpose(sharded), a.T)
    assert_same(cg.relayout(sharded, cg.Layout.of(a), cg.Layout.of(a)), a)


class Sparse:
    shape = (2, 2)

    def toarray(self):
        return np.eye(2)


@pytest.mark.parametrize(
    "a", [Sparse(), {1: 2}, {1, 2}, iter([1]), None], ids=lambda a: type(a).__name__
)
def test_what_numpy_can_only_wrap_whole_is_refused(a):
    for run in (cg.transpose, lambda a: cg.relayout(a, "", ""), lambda a: cg.rearrange(a, "->")):
        with pytest.raises(TypeError, match=f"a is a {type(a).__name__}, which numpy cannot read"):
            run(a)


@pytest.mark.parametrize("items", [[1, None, 3], [True, False], [datetime(2020, 1, 2)], ["a"]])
def test_an_arrow_array_that_dlpack_refuses_is_what_numpy_makes_of_it(items):
    a = pytest.importorskip("pyarrow").array(items)
    cg.copyto(out := np.empty_like(np.asarray(a)), a)
    for result in cg.ascontiguousarray(a), cg.transpose(a), cg.stack([a, a])[1], out:
        np.testing.assert_array_equal(result, np.asarray(a), strict=True)


@pytest.mark.parametrize("rows", [2, 2000])
def test_a_quantity_keeps_its_unit_in_every_function(rows):
    quantity = pytest.importorskip("pint").get_application_registry().Quantity
    km = quantity(np.full((rows, 3), 3.0), "km")

    def metres(*shape):
        return quantity(np.zeros(shape), "m")

    cg.copyto(copied := metres(rows, 3), km)
    for result in [
        copied,
        cg.stack([copied, km], -1),
        cg.transpose(km),
        cg.transpose(km, out=metres(3, rows)),
        cg.transpose([copied, km]),
        cg.relayout(km, "HW", "WH", out=metres(3, rows)),
        cg.relayout(km, "HW", "HW2w")[:, 0],
        cg.rearrange(km, "h w -> (w h)"),
        cg.rearrange([copied, km], "n h w -> h (w n)"),
    ]:
        assert (result.m_as("m") == 3000).all()
    for call in [
        lambda: cg.copyto(copied, km, convert=cg.Cast("f8")),
        lambda: cg.transpose(km, convert=cg.Cast("f4")),
        lambda: cg.transpose(km, in_place=True),
    ]:
        with pytest.raises(TypeError, match="Quantity"):
            call()
