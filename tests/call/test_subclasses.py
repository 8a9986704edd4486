"""Arrays that carry more than their bytes."""

import dask.array as da
import numpy as np
import pytest

import codegen as cg
from codegen.call import one_call
from tests.support.arrays import assert_same


class Labelled(np.ndarray):
    def __array_finalize__(self, parent):
        self.label = getattr(parent, "label", None)


class Length(Labelled):
    """The label is the metres in a unit."""

    def __array_function__(self, function, types, arguments, options):
        if function is np.copyto:
            to, of = arguments
            return np.copyto(np.asarray(to), np.asarray(of) * (of.label / to.label))
        return super().__array_function__(function, types, arguments, options)


def labelled(kind, array, label):
    array = array.view(kind)
    array.label = label
    return array


WAYS = {
    "transpose": cg.transpose,
    "relayout": lambda a, **options: cg.relayout(a, "HW", "WH", **options),
    "blocks": lambda a, out=None: cg.relayout(
        a, "HW", "WH1h", out=None if out is None else out[..., None]
    )[..., 0],
    "rearrange": lambda a, **options: cg.rearrange(a, "h w -> w h", **options),
}
every_way = pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)
every_size = pytest.mark.parametrize("rows", [2, 20_000])


@every_way
@every_size
@pytest.mark.parametrize("kind", [Labelled, Length])
def test_a_result_has_the_class_and_attributes_that_numpy_gives(run, rows, kind):
    a = labelled(kind, np.arange(rows * 3.0).reshape(rows, 3), 1000)
    result = run(a)
    assert (type(result), result.label, result.flags.c_contiguous) == (kind, 1000, True)
    assert_same(np.asarray(result), np.asarray(a).T)


@every_way
@every_size
def test_3_km_are_3000_m(run, rows):
    out = labelled(Length, np.zeros((3, rows)), 1)
    run(labelled(Length, np.full((rows, 3), 3.0), 1000), out=out)
    assert (np.asarray(out) == 3000).all()


def test_blocks_are_padded_in_the_arrays_own_unit():
    result = cg.relayout(labelled(Length, np.ones(3), 1000), "C", "C2c")
    assert (result.label, result.tolist()) == (1000, [[1, 1], [1, 0]])


@every_way
def test_attributes_and_memory_maps_keep_the_fast_way(run, tmp_path, monkeypatch):
    monkeypatch.setattr(one_call, "copied_by_methods", None)
    mapped = np.memmap(tmp_path / "a", "f8", "w+", shape=(2, 3))
    mapped[:] = [[1, 2, 3], [4, 5, 6]]
    assert type(run(mapped)) is np.ndarray
    out = labelled(Labelled, np.zeros((3, 2)), "out")
    run(mapped.view(Labelled), out=out)
    assert (out.label, out.tolist()) == ("out", [[1, 4], [2, 5], [3, 6]])


def test_kernels_and_conversions_see_the_stored_numbers():
    a = labelled(Length, np.full((2, 3), 3.0), 1000)
    for result in (cg.transpose(a, convert=cg.Cast("f8")), cg.transpose_kernel((1, 0), "f8")(a)):
        assert type(result) is np.ndarray
        assert_same(result, np.full((3, 2), 3.0))


def test_a_list_keeps_its_masks():
    rows = [np.ma.masked_equal([1, 2], 2), np.ma.masked_equal([3, 4], 3)]
    assert cg.rearrange(rows, "h w -> w h").tolist() == [[1, None], [None, 4]]


def test_masked_chunks_under_a_plain_meta_stay_masked():
    plain = da.from_array(np.eye(2, 3), chunks=1)
    lazy = plain.map_blocks(np.ma.masked_equal, 1, meta=np.empty((0, 0)))
    for result in (cg.transpose(lazy), cg.relayout(lazy, "HW", "WH")):
        assert result.compute(scheduler="sync").tolist() == [[None, 0], [0, None], [0, 0]]
