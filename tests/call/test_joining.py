"""`concatenate`, `take`, `repeat` and records, against numpy."""

import weakref
from functools import cache
from itertools import product

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call import jobs, together
from codegen.call.stock import Stock, stock
from codegen.lower import strands
from codegen.targets import KIB, Machine
from tests.support.arrays import assert_same, random_array, raw, views
from tests.support.conversions import assert_bit_equal, expected
from tests.support.effort import each_host_target, examples
from tests.support.like_numpy import (
    PADDED,
    TILED_RECORDS,
    assert_like,
    casts,
    dtypes,
    outcome,
)
from tests.support.routes import ROUTES, by_route, recording_routes, set_thresholds_to_zero

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning"
)


@cache
def with_a_tiny_cache(kernels):
    """A few hundred records then fall on both sides of where a weave bypasses the cache."""
    return Stock(kernels.library, Machine(shared_cache=4 * KIB))


@pytest.fixture
def _engine(monkeypatch):
    set_thresholds_to_zero(monkeypatch)
    monkeypatch.setattr(strands, "BAND_BYTES", 0)
    monkeypatch.setattr(together, "CONVERTED_BAND", 4096)
    monkeypatch.setattr(together, "stock", lambda: with_a_tiny_cache(stock()))


engine = pytest.mark.usefixtures("_engine")
threads = st.integers(1, 3)
record_shapes = st.sampled_from([(300,), (1, 77), (5, 67), (3, 2, 130), (2, 2, 2, 17), (4,), (0,)])


@st.composite
def shapes_with_an_axis(draw):
    """Many records, a short axis, and perhaps another after it."""
    records, after = draw(record_shapes), draw(st.sampled_from([(), (), (), (1,), (3,), (40,)]))
    shape = *records, draw(st.integers(1, 5)), *after
    return shape, draw(st.sampled_from([len(records)] * 4 + [0, -1]))


@st.composite
def parts(draw, dtype_of_each):
    shape, axis = draw(shapes_with_an_axis())
    arrays = []
    for number, extent in enumerate(draw(st.lists(st.integers(0, 4), min_size=1, max_size=5))):
        (own := list(shape))[axis] = extent
        view, base = draw(views(own, dtype := draw(dtype_of_each)))
        raw(base)[...] = raw(random_array(base.shape, dtype, number))
        is_constant = view.size and draw(st.integers(0, 5)) == 0
        arrays.append(np.broadcast_to(view[(slice(1),) * len(own)], own) if is_constant else view)
    return arrays, axis


def check_out(data, call, wanted, dtype):
    """`call(module, out)` must leave all the memory behind a strided `out` as numpy does."""
    out, memory = data.draw(views(wanted.shape, dtype))
    before = memory.copy()
    given, after = outcome(call, np, out), memory.copy()
    memory[...] = before
    assert outcome(call, cg, out) is given
    assert_like(memory, after)


@engine
@each_host_target
@settings(max_examples=examples(600))
@given(data=st.data(), dtype=dtypes, cast=casts, count=threads)
def test_concatenate_is_numpys(target, data, dtype, cast, count):
    others = st.sampled_from([dtype, dtype, np.dtype("u1"), np.dtype(">i2")])
    arrays, axis = data.draw(parts(data.draw(st.sampled_from([st.just(dtype), others]))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CODEGEN_TARGET", target)
        wanted = outcome(np.concatenate, arrays, axis, dtype=cast)
        assert_like(outcome(cg.concatenate, arrays, axis, dtype=cast, threads=count), wanted)
        if not isinstance(wanted, type):
            check_out(data, lambda m, out: m.concatenate(arrays, axis, out), wanted, wanted.dtype)


@engine
@each_host_target
@settings(max_examples=examples(600))
@given(data=st.data(), dtype=dtypes, mode=st.sampled_from(["raise", "wrap", "clip"]), count=threads)
def test_take_is_numpys(target, data, dtype, mode, count):
    shape, axis = data.draw(shapes_with_an_axis())
    a, _ = data.draw(views(shape, dtype))
    index = st.integers(-min(shape[axis], 5), min(shape[axis], 5))
    indices = data.draw(st.lists(index, max_size=6) | index | st.just([[0, 0], [0, -1]]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CODEGEN_TARGET", target)
        if a.size:
            wanted = outcome(np.take, a, indices, axis, mode=mode)
            assert_like(outcome(cg.take, a, indices, axis, mode=mode, threads=count), wanted)
            if isinstance(wanted, np.ndarray):
                check_out(data, lambda m, out: m.take(a, indices, axis, out, mode), wanted, dtype)


@engine
@settings(max_examples=examples(400))
@given(data=st.data(), dtype=dtypes, count=threads)
def test_repeat_is_numpys(data, dtype, count):
    shape, axis = data.draw(shapes_with_an_axis())
    a, _ = data.draw(views(shape, dtype))
    each = st.lists(st.integers(0, 3), min_size=(n := min(shape[axis], 6)), max_size=n)
    repeats, axis = data.draw(st.integers(-1, 4) | each), data.draw(st.sampled_from([axis, None]))
    wanted = outcome(np.repeat, a, repeats, axis)
    assert_like(outcome(cg.repeat, a, repeats, axis, threads=count), wanted)


@engine
@settings(max_examples=examples(400))
@given(data=st.data(), count=threads, kind=st.sampled_from(["values", "blocks", "packed"]))
def test_a_conversions_axis_is_one_of_the_results(data, count, kind):
    types = st.sampled_from(["u1", "i2", "f2"] if kind == "values" else ["f2", "f4"])
    arrays, axis = data.draw(parts(types))
    arrays = [np.nan_to_num(one) if one.dtype.kind == "f" else one for one in arrays]
    a, indices = arrays[0], data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=5))
    calls = [("concatenate", arrays, axis), ("repeat", a, 2, axis)]
    calls += [("take", a, np.mod(indices, a.shape[axis]), axis)] if a.size else []
    for name, *arguments in calls:
        plain = getattr(np, name)(*arguments)
        along = data.draw(st.integers(0, plain.ndim - 1))
        if plain.size:
            scales = 1.0 + np.arange(plain.shape[along])
            convert = cg.Normalize(scales, 3, axis=along)
            if kind == "blocks":
                scales = np.ones_like(np.take(plain, range(0, len(scales), 2), along), "f4") * 7
                convert = cg.Quantize(scales, axis=along, block_size=2)
            elif kind == "packed":
                convert = cg.Quantize(scales, axis=along, dtype="int4", packed=True)
            wanted = cg.transpose(plain, range(plain.ndim), convert=convert)
            assert_bit_equal(getattr(cg, name)(*arguments, convert=convert, threads=count), wanted)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_usual_changes_of_colour_are_planned_once_as_a_weave(monkeypatch, threads):
    plans, plan = [], together._plan_weave
    monkeypatch.setattr(jobs, "_jobs", {})
    monkeypatch.setattr(together, "_plan_weave", lambda *a: plans.append(plan(*a)) or plans[-1])
    for seed in range(3):
        bgra = random_array((600, 701, 4), "u1", seed)
        assert_same(cg.take(bgra, [2, 1, 0, 3], -1, threads=threads), bgra[..., [2, 1, 0, 3]])
        channels = [bgra[..., 2::-1], np.broadcast_to(np.uint8(seed), (600, 701, 1))]
        assert_same(cg.concatenate(channels, -1, threads=threads), np.concatenate(channels, -1))
    assert [plan is not None for plan in plans] == [True, True]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("convert", [None, cg.Normalize([1, 2, 3, 4, 5, 6], 7, axis=1)])
def test_a_repeat_broadcasts_on_every_route(route, convert):
    a = random_array((300, 2), "u1")
    wanted = np.repeat(a, 3, 1)
    with by_route(route):
        ours = cg.repeat(a, 3, 1, convert=convert)
    assert_bit_equal(ours, expected(convert, wanted) if convert else wanted)


@engine
def test_a_repeated_take_follows_its_indices_and_mode():
    a = random_array((300, 4), "u1")
    # The last two lists have the same bytes.
    lists = [2, 1, 0], [0, 1, 5], [2.0, 0.0], [True, False], np.int8([-1, 0]), np.uint8([255, 0])
    for indices, mode in 2 * [*product([[2**64 - 1], *lists], ("raise", "wrap", "clip"))]:
        wanted = outcome(np.take, a, indices, 1, mode=mode)
        assert_like(outcome(cg.take, a, indices, 1, mode=mode), wanted)


@engine
def test_a_repeated_job_holds_no_array_and_follows_what_its_layouts_do_not_say():
    marked = np.dtype("i8", metadata={"unit": "m"})
    for seed, dtype in enumerate([np.dtype("i8"), np.dtype(np.longlong), marked] * 2):
        a, b = (random_array((300, n), "i8", seed).view(dtype) for n in (2, 3))
        records = random_array((300, 2), "i8", seed).view([("x", dtype), ("y", "i8")])
        pairs = [
            (cg.concatenate([a, b], 1), np.concatenate([a, b], 1)),
            (cg.stack([a, a], -1, dtype=dtype), np.stack([a, a], -1, dtype=dtype)),
            (cg.take(b, [2, 0, 0], 1), np.take(b, [2, 0, 0], 1)),
            (cg.repeat(b, 2, 1), np.repeat(b, 2, 1)),
            (cg.to_columns(records)["x"], records["x"].copy()),
            (cg.to_records(cg.to_columns(records)), records.copy()),
        ]
        for ours, wanted in pairs:
            assert_same(ours, wanted)
            assert (ours.dtype.char, ours.dtype.metadata) == (
                wanted.dtype.char,
                wanted.dtype.metadata,
            )
            assert ours.flags.owndata
        alive = [weakref.ref(one) for one in (a, b, records, *(ours for ours, _ in pairs))]
        del a, b, records, pairs, ours
        assert not any(ref() is not None for ref in alive)
    out = np.zeros((300, 4), "i8")
    cg.concatenate([out[:, :1] + 1, out[:, 1:] + 1], 1, out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        cg.concatenate([out[:, :1] + 1, out[:, 1:] + 1], 1, out)


@engine
def test_renaming_a_results_fields_does_not_rename_the_next_results():
    left, right = (np.ones((300, 2), [("a", "u2"), ("b", "u2")]) for _ in range(2))
    for join in [cg.concatenate, cg.stack] * 2:
        result = join([left, right], 1)
        assert_same(result, getattr(np, join.__name__)([left, right], 1))
        result.dtype.names = "p", "q"


SIGNALLING_NAN = np.uint32(0x7FA00000).view("f4")


@engine
@pytest.mark.parametrize(
    ("number", "dtype", "words"),
    [(1e300, "f4", "overflow"), (SIGNALLING_NAN, "f8", "invalid"), (1j, "f4", "imaginary")],
)
def test_a_cast_warns_once_for_each_part_on_every_call(number, dtype, words):
    parts = [np.full((3000, 2), number), np.ones((3000, 1))]
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=words) as caught:
            cg.concatenate(parts, 1, dtype=dtype, casting="unsafe")
        assert len(caught) == 1


@engine
def test_a_cast_to_bool_raises_as_errstate_asks():
    parts = [np.full((300, 2), SIGNALLING_NAN), np.ones((300, 1), bool)]
    with np.errstate(invalid="raise"):
        ours, wanted = (
            outcome(m.concatenate, parts, 1, dtype=bool, casting="unsafe") for m in (cg, np)
        )
    assert_like(ours, wanted)


@engine
def test_a_column_that_only_numpy_can_cast_is_cast_once():
    with pytest.warns(RuntimeWarning, match="overflow") as caught:
        cg.to_records({"a": np.full(5000, 1e300, np.longdouble)}, [("a", "f4")])
    assert len(caught) == 1


@engine
@pytest.mark.parametrize("others", [[], [("x", "u2")]])
def test_a_string_of_no_characters_takes_no_byte_of_its_neighbour(others):
    records = np.ones(300, [("name", bytes), *others])
    for _ in range(2):
        columns = cg.to_columns(records)
        assert columns["name"].tolist() == [b""] * 300
        assert cg.to_records(columns).tolist() == records.tolist()


@engine
def test_an_out_that_overlaps_is_written_from_the_values_before():
    a = random_array((500, 4), "u2")
    wanted = a[:, [2, 1, 0, 3]]
    assert_same(cg.take(a, [2, 1, 0, 3], 1, a), wanted)
    assert_same(cg.concatenate([a[:, 3:], a[:, :3]], 1, a), np.roll(wanted, 1, 1))
    records, wanted = a.view("u2,u2,u4")[:, 0], a[:, [1, 0, 2, 3]]
    cg.to_records({"f0": records["f1"], "f1": records["f0"], "f2": records["f2"]}, out=records)
    assert_same(a, wanted)


@engine
def test_a_bad_index_is_refused_before_a_byte_is_written():
    out = np.zeros((500, 3), "u1")
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 1"):
        cg.take(np.ones((500, 4), "u1"), [0, 2, 4], 1, out)
    with pytest.raises(ValueError, match="must match exactly"):
        cg.concatenate([np.ones((500, 2), "u1"), np.ones((499, 1), "u1")], 1, out)
    assert not out.any()


@engine
def test_accumulate_adds_each_part_once():
    a, out = np.arange(900.0).reshape(300, 3), np.ones((300, 4))
    cg.concatenate([a, a[:, :1]], 1, out, convert=cg.Accumulate(2, 1))
    assert_same(out, 2 * a[:, [0, 1, 2, 0]] + 1)


def test_dask_arrays_stay_lazy():
    a, convert = random_array((40, 4), "u1"), cg.Normalize([1, 2, 3, 4, 5, 6, 7, 8], 2, axis=1)
    chunked = da.from_array(a, chunks=(16, 3))
    for name, arguments in [
        ("concatenate", lambda x: ([x, a], 1)),
        ("take", lambda x: (x, [3, 2, 1, 0, 0, 1, 2, 7], 1, None, "wrap")),
        ("repeat", lambda x: (x, 2, 1)),
    ]:
        result = getattr(cg, name)(*arguments(chunked), convert=convert)
        assert_same(result.compute(), expected(convert, getattr(np, name)(*arguments(a))))


@engine
def test_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(1200.0).reshape(300, 4).bfloat16()
    assert torch.equal(cg.concatenate([x, x[:, :1]], 1), torch.cat([x, x[:, :1]], 1))
    assert torch.equal(cg.take(x, torch.tensor([2, 0, 3]), 1), x[:, [2, 0, 3]])
    assert torch.equal(cg.repeat(x, 2, 1), x.repeat_interleave(2, 1))
    assert_same(cg.to_records({"x": x[:, 0].float()})["x"], x[:, 0].float().numpy())


@st.composite
def record_types(draw, depth=1):
    plain = st.sampled_from(
        ["u1", "u1", "i2", ">u2", "f4", "f4", "f8", "c16", "S3", "M8[s]", "V40"]
    )
    kinds = plain | record_types(depth - 1) if depth else plain
    shapes = st.sampled_from([(), (), (), (), (3,), (2, 2), (0,)])
    fields = draw(st.lists(st.tuples(kinds, shapes), min_size=1, max_size=6))
    return np.dtype([(f"f{n}", *f) for n, f in enumerate(fields)], align=draw(st.booleans()))


def assign_leaves(dst, src):
    for name in dst.dtype.names or ():
        assign_leaves(dst[name], src[name])
    if not dst.dtype.names:
        raw(dst)[...] = raw(src)


@engine
@each_host_target
@settings(max_examples=examples(500))
@given(data=st.data(), dtype=record_types(), shape=record_shapes, count=threads)
def test_records_go_to_columns_and_back(target, data, dtype, shape, count):
    if not dtype.itemsize:
        return
    records, _ = data.draw(views(shape, dtype))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CODEGEN_TARGET", target)
        columns = cg.to_columns(records, threads=count)
        assert tuple(columns) == dtype.names
        assert all(
            column.flags.c_contiguous and column.flags.owndata for column in columns.values()
        )
        assign_leaves(wanted := np.zeros(shape, dtype), records)
        shuffled = dict(reversed(columns.items()))
        assert_same(cg.to_records(shuffled, dtype, threads=count), wanted)

        out, memory = data.draw(views(shape, dtype))
        raw(memory)[...] = np.frombuffer(b"\xa5" * dtype.itemsize, raw(memory).dtype)
        before = raw(memory).copy()
        assign_leaves(out, records)
        after, raw(memory)[...] = raw(memory).copy(), before
        assert cg.to_records(shuffled, out=out, threads=count) is out
        assert_same(raw(memory), after)


@engine
@each_host_target
@pytest.mark.parametrize("dtype", TILED_RECORDS, ids=str)
def test_records_of_whole_words_go_through_tiles(target, dtype, monkeypatch):
    weaves, weave_of = [], together.weave_of
    monkeypatch.setattr(together, "weave_of", lambda *a: weaves.append(weave_of(*a)) or weaves[-1])
    monkeypatch.setattr(jobs, "_jobs", {})
    monkeypatch.setenv("CODEGEN_TARGET", target)
    together._plan_weave.cache_clear()
    for threads, shape in enumerate([(64,), (2000,), (3, 191)], 1):
        records = random_array((*shape, dtype.itemsize), "u1", threads).view(dtype)[..., 0]
        columns = cg.to_columns(records, threads=threads)
        for name, column in columns.items():
            assert_same(column, records[name])
        assign_leaves(wanted := np.zeros(shape, dtype), records)
        assert_same(raw(cg.to_records(columns, dtype, threads=threads)), raw(wanted))
    assert [any(s.splits for s in weave.strands) for weave in weaves] == [True, False] * 3
    assert [any(s.merges for s in weave.strands) for weave in weaves] == [False, True] * 3
    assert any(s.is_nontemporal for s in weaves[2].strands)


@engine
def test_fields_that_share_bytes_each_get_their_column():
    formats, offsets = ["u4", "u1", "u2", "u4", "u4"], [0, 0, 2, 4, 4]
    union = np.dtype({"names": [*"abcde"], "formats": formats, "offsets": offsets})
    records = random_array((777, 8), "u1").view(union)[:, 0]
    for name, column in cg.to_columns(records).items():
        assert_same(column, records[name])
    columns = {name: random_array((777,), union[name], n) for n, name in enumerate(union.names)}
    wanted = np.zeros(777, union)
    for name, column in columns.items():
        wanted[name] = column
    assert_same(raw(cg.to_records(columns, union)), raw(wanted))


@engine
@pytest.mark.parametrize("threads", [1, 3])
def test_mixed_columns_are_cast_in_the_weave_and_only_a_bad_number_is_done_again(
    monkeypatch, threads
):
    redone, assign = [], together.assign_parts
    monkeypatch.setattr(together, "_copy_parts", None)
    monkeypatch.setattr(together, "assign_parts", lambda parts: redone.append(assign(parts)))
    columns = [np.arange(5000).astype(dtype) for dtype in ("f8", "i4", "u1", ">f4", "i2", "i8")]
    for number, warning in (0.1, None), (1e300, "overflow"), (7, None):
        columns[0][4321] = number
        redone.clear()
        with np.errstate(over="ignore"):
            wanted = np.stack(columns, 1, dtype="f4")
        with pytest.warns(RuntimeWarning, match=warning) if warning else np.errstate(all="raise"):
            assert_same(cg.stack(columns, 1, dtype="f4", threads=threads), wanted)
        assert bool(redone) == bool(warning)


@pytest.mark.parametrize("rows", [3, 50_000])
def test_columns_are_cast_as_copyto_casts(rows):
    columns = {"a": np.arange(rows, dtype="u4"), "b": np.arange(rows) % 7, "c": np.full(rows, "x")}
    assert cg.to_records(columns).dtype == [("a", "u4"), ("b", "i8"), ("c", "U1")]
    records = cg.to_records(columns, [("c", "O"), ("b", ">f4"), ("a", "u2")])
    assert records.tolist() == [("x", n % 7, n) for n in range(rows)]
    records = cg.to_records({"a": columns["a"], "b": columns["b"]}, [("b", ">f4"), ("a", "u2")])
    assert records.tolist() == [(n % 7, n) for n in range(rows)]


@pytest.mark.parametrize(
    ("columns", "error", "words"),
    [
        ({"a": np.ones(9, "u1")}, ValueError, "'b' has no column"),
        ({"a": np.ones(9, "u1"), "b": [1] * 9, "c": 1}, ValueError, "'c' is no field"),
        ({"a": np.ones(9, "u1"), "b": [1] * 8}, ValueError, r"'b' has shape \(8,\).*\(9,\)"),
        ({"a": np.ones(9, "u1"), "b": np.ones(9)}, TypeError, "'b' has dtype float64"),
        ({"a": np.ma.ones(9, "u1"), "b": [1] * 9}, TypeError, "mask"),
        ([np.ones(9)], TypeError, "not a mapping"),
        ({}, ValueError, "empty"),
    ],
)
def test_columns_that_do_not_fit_are_refused_before_a_byte_is_written(columns, error, words):
    out = np.zeros(9, PADDED)
    with pytest.raises(error, match=words):
        cg.to_records(columns, out=out)
    assert not out.view("u1").any()


def test_an_array_with_no_fields_has_no_columns():
    with pytest.raises(TypeError, match="records needs named fields"):
        cg.to_columns(np.ones(3))


def test_picks_may_not_part_a_packed_byte():
    packed, convert = np.ones((3, 2), "u1"), cg.Dequantize(1, packed="uint4")
    assert cg.take(packed, [2, 0], 0, convert=convert).shape == (2, 4)
    for call in cg.take, cg.repeat:
        with pytest.raises(TypeError, match="several items in each byte"):
            call(packed, 1, -1, convert=convert)


def test_many_small_parts_are_left_to_numpy(monkeypatch):
    monkeypatch.setattr("codegen.call.joining.plan_together", None)
    ragged = [np.ones((13, 20 + n % 30), "f4") for n in range(500)]
    assert_same(cg.concatenate(ragged, 1), np.concatenate(ragged, 1))
    a = random_array((20_000, 4), "u1")
    assert_same(cg.repeat(a, [20, 30, 10, 40], 1), np.repeat(a, [20, 30, 10, 40], 1))


def test_a_dask_array_is_a_sequence_to_concatenate():
    assert cg.concatenate(da.ones((2, 3, 4)), np.int64(1)).compute().shape == (3, 8)


@pytest.mark.parametrize(
    ("count", "shape", "is_ours"),
    [(100, (20, 224), False), (8, (66, 300), False), (8, (5000, 40), True), (100, (300,), True)],
)
def test_arrays_of_few_wide_rows_are_left_to_numpy(count, shape, is_ours):
    """Each would be a copy of its own, whose call takes longer than numpy's loop over the rows."""
    arrays = [random_array(shape, "f4", seed) for seed in range(count)]
    with recording_routes() as calls:
        assert_same(cg.stack(arrays, 1), np.stack(arrays, 1))
    assert bool(calls) == is_ours


@pytest.mark.parametrize(("width", "is_woven"), [(5, True), (60, False)])
def test_a_part_with_many_strands_is_copied_by_itself(width, is_woven):
    arrays = [random_array((3000, width, 3), "u1")[..., 0], random_array((3000, 2), "u1")]
    with recording_routes() as calls:
        assert_same(cg.concatenate(arrays, 1), np.concatenate(arrays, 1))
    assert len(calls) == (0 if is_woven else 2)
