import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from tests.support.arrays import assert_same, random_array
from tests.support.effort import examples
from tests.support.processes import output_of


@st.composite
def chunked(draw, array):
    """Ragged and empty chunks."""
    cuts = [sorted(draw(st.lists(st.integers(0, n), max_size=2))) for n in array.shape]
    chunks = tuple(tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, array.shape))
    array.flags.writeable = False
    return da.from_array(array, chunks=chunks)


def check_lazy(result, wanted):
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
    assert_same(result.compute(scheduler="sync"), wanted)
    last = result.blocks[(-1,) * result.ndim].compute(scheduler="sync")
    assert last.shape == tuple(chunks[-1] for chunks in result.chunks)


@settings(max_examples=examples(25))
@given(data=st.data(), perm=st.permutations(range(3)), axis=st.integers(0, 2))
def test_transposes_equal_dasks(data, perm, axis):
    a = random_array((5, 7, 4), "i1")
    lazy = data.draw(chunked(a))
    assert cg.transpose(lazy, perm).chunks == lazy.transpose(perm).chunks
    check_lazy(cg.transpose(lazy, perm), lazy.transpose(perm).compute(scheduler="sync"))
    convert = cg.Dequantize(np.arange(1, a.shape[axis] + 1), 3, axis=axis)
    check_lazy(cg.transpose(lazy, perm, convert=convert), cg.transpose(a, perm, convert=convert))


ORDERS = st.sampled_from(["NCH", "HCN", "NCH4c", "NCH6c", "CNH2c2n2c"])


@settings(max_examples=examples(60))
@given(data=st.data(), source=ORDERS, destination=ORDERS, axis=st.sampled_from("NC"))
def test_chunks_may_cut_through_blocks_and_scales(data, source, destination, axis):
    sizes = {
        "N": data.draw(st.sampled_from([3, 0])),
        "C": data.draw(st.sampled_from([27, 3])),
        "H": 2,
    }
    x = np.random.default_rng(0).normal(size=list(sizes.values())).astype("f4")
    a, steps = cg.relayout(x, "NCH", source), np.arange(sizes[axis])
    convert = data.draw(st.sampled_from([None, cg.Quantize(0.01 + steps / 100, steps, axis=axis)]))
    options = {"sizes": sizes, "convert": convert}
    wanted = cg.relayout(a, source, destination, **options)
    check_lazy(cg.relayout(data.draw(chunked(a)), source, destination, **options), wanted)


def test_nothing_is_computed_and_different_requests_have_different_keys():
    lazy = da.zeros((4, 4), chunks=2).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0)))
    converts = [None, cg.Normalize(0, 1), cg.Normalize(1, 1), cg.Cast("f4")]
    results = [cg.transpose(lazy, p, convert=c) for c in converts for p in [(0, 1), (1, 0)]]
    assert len({result.name for result in results}) == len(results)
    assert cg.transpose(lazy).name == results[1].name


def test_scalars_and_unknown_chunks():
    assert cg.transpose(da.full((), 300), convert=cg.Cast("u1")).compute(scheduler="sync") == 44
    rows = da.ones((4, 3), chunks=2)[da.arange(4, chunks=2) > 0]
    assert cg.transpose(rows).compute(scheduler="sync").shape == (3, 3)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        cg.relayout(rows, "NC", "NC4n")
    assert cg.relayout(rows, "NC", "NC4c").compute(scheduler="sync").shape == (3, 1, 4)


def test_what_cannot_be_lazy_is_refused_at_once():
    lazy = da.ones((4, 3))
    with pytest.raises(TypeError, match="store"):
        cg.transpose(lazy, out=np.empty((3, 4)))
    with pytest.raises(ValueError, match="2 values"):
        cg.transpose(lazy, convert=cg.Normalize([1, 2], 1, axis=1))
    with pytest.raises(TypeError, match="masked"):
        cg.relayout(da.ma.masked_equal(lazy, 1), "NC", "NC4c")


def test_a_masked_array_keeps_its_mask_where_there_are_no_blocks():
    lazy = da.ma.masked_equal(da.from_array(np.eye(2, 3)), 1)
    assert cg.relayout(lazy, "NC", "CN").compute().tolist() == [[None, 0], [0, None], [0, 0]]


@pytest.mark.slow
def test_workers_in_other_processes_compile_nothing_for_a_short_job(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "kernels"))
    a = random_array((4, 24, 64, 64), "u1")
    zarr.create_array(tmp_path / "in", data=a, chunks=(2, 20, 64, 64))
    convert = cg.Normalize(np.arange(24), 2, axis="C")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        lazy = cg.relayout(da.from_zarr(str(tmp_path / "in")), "NCHW", "NCHW16c", convert=convert)
        lazy.to_zarr(str(tmp_path / "out"))
    assert not list((tmp_path / "kernels").glob("*.so"))
    wanted = cg.relayout(a, "NCHW", "NCHW16c", convert=convert)
    assert_same(zarr.open_array(tmp_path / "out")[...], wanted)


@pytest.mark.parametrize("wrap", [lambda a: a, xr.DataArray, lambda a: xr.Variable(list("xyz"), a)])
def test_the_stand_ins_stay_lazy_and_so_does_xarray(wrap):
    whole, computed = random_array((20, 30, 8), "u1"), []
    counted = da.from_array(whole, chunks=(20, 16, 8)).map_blocks(
        lambda chunk: computed.append(1) or chunk, meta=whole[:0, :0, :0]
    )
    a, convert = wrap(counted), cg.Normalize(np.arange(30), 2, axis=1)
    results = [
        (cg.transpose(a), whole.T),
        (cg.relayout(a, "HWC", "CHW"), whole.transpose(2, 0, 1)),
        (cg.ascontiguousarray(a, "f4"), whole.astype("f4")),
        (cg.asfortranarray(a), whole),
        (cg.stack([a, whole], -1), np.stack([whole, whole], -1)),
        (cg.stack([a, a], 1, convert=convert), cg.stack([whole, whole], 1, convert=convert)),
    ]
    for refused in (
        lambda: cg.rearrange(a, "h w c -> c h w"),
        lambda: cg.copyto(whole.copy(), a),
        lambda: cg.stack([a], out=whole[None].copy()),
        lambda: cg.transpose(a, in_place=True),
    ):
        with pytest.raises(TypeError, match=r"Dask|no memory"):
            refused()
    assert not computed
    for result, wanted in results:
        check_lazy(result, wanted)
    chunks = cg.asfortranarray(a).to_delayed().ravel()
    assert all(chunk.compute(scheduler="sync").flags.f_contiguous for chunk in chunks)


def test_an_xarray_in_memory_is_read_as_it_is():
    whole = random_array((20, 30, 8), "u1")
    assert_same(cg.transpose(xr.DataArray(whole)), whole.T)
    assert cg.ascontiguousarray(xr.DataArray(whole)) is whole


def test_query_planning_gives_no_warning():
    script = """
import dask
dask.config.set({"array.query-planning": True})
import dask.array as da, numpy as np, codegen as cg, warnings
warnings.simplefilter("error")
a = da.ones((4, 6), chunks=2)
for result in cg.transpose(a), cg.asfortranarray(a), cg.stack([a, a], dtype="f4"):
    print(result.compute().sum())
"""
    assert output_of(script).split() == ["24.0", "24.0", "48.0"]
