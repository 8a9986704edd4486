"""The stand-ins against numpy's own calls: values, dtype, flags, identity and errors."""

import tracemalloc
import warnings
from itertools import product

import einops
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call import together
from tests.support.arrays import assert_same, random_array, raw, shapes, views
from tests.support.conversions import assert_bit_equal, expected
from tests.support.effort import each_host_target, examples
from tests.support.like_numpy import assert_like, casts, dtypes, outcome
from tests.support.routes import set_thresholds_to_zero

ORDERED = ["ascontiguousarray", "asfortranarray"]

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning"
)


@pytest.fixture
def _engine(monkeypatch):
    set_thresholds_to_zero(monkeypatch)


engine = pytest.mark.usefixtures("_engine")


@pytest.fixture(params=["usual", "zero"])
def _thresholds(request, monkeypatch):
    if request.param == "zero":
        set_thresholds_to_zero(monkeypatch)


at_any_threshold = pytest.mark.usefixtures("_thresholds")


@engine
@pytest.mark.parametrize("name", ORDERED)
@settings(max_examples=examples(400))
@given(data=st.data(), shape=shapes(5000), dtype=dtypes, cast=casts)
def test_an_ordered_array_is_numpys(name, data, shape, dtype, cast):
    a, _ = data.draw(views(shape, dtype, broadcasts=True))
    result, wanted = (outcome(getattr(module, name), a, cast) for module in (cg, np))
    assert_like(result, wanted)
    if not isinstance(wanted, type):
        assert (result is a) == (wanted is a)
        assert np.may_share_memory(result, a) == np.may_share_memory(wanted, a)


@pytest.mark.parametrize("name", ORDERED)
@pytest.mark.parametrize(
    ("a", "dtype"),
    [
        (3, None),
        (np.float32(2), "i1"),
        (np.array(5), None),
        ([[1, 2], [3, 300]], "u1"),
        (b"abc", None),
        (bytearray(b"abc"), None),
        (np.empty((0, 3)).T, None),
        (np.ones((99, 98), object)[::2], None),
        (np.ones((99, 98))[::2], "U"),
        (np.ma.ones((99, 98))[::2], None),
        (np.ones((99, 98)).view(np.recarray).T, None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_odd_input_goes_as_in_numpy(name, a, dtype):
    assert_like(*(outcome(getattr(module, name), a, dtype) for module in (cg, np)))


def copied_into(a, dtype, module):
    module.copyto(result := np.empty(a.shape, dtype), a)
    return result


CASTING_CALLS = {
    "ascontiguousarray": lambda a, dtype, module: module.ascontiguousarray(a, dtype),
    "asfortranarray": lambda a, dtype, module: module.asfortranarray(a.T, dtype),
    "copyto": copied_into,
    "stack": lambda a, dtype, module: module.stack([a, a], -1, dtype=dtype),
}


@pytest.mark.parametrize("call", CASTING_CALLS.values(), ids=CASTING_CALLS)
@pytest.mark.parametrize("side", [3, 300])
@pytest.mark.parametrize(
    ("value", "given", "wanted"),
    [
        (1e6, "f4", "f2"),
        (-65520, "f8", ">f2"),
        (65519, "f4", "f2"),
        (np.inf, "f4", "f2"),
        (np.nan, "f8", "f4"),
        (1e300, "f8", "f4"),
        (1e300, "f8", "c8"),
        (1e300j, "c16", "c8"),
        (70_000, "i4", "f2"),
        (65_535, "u2", "f2"),
        (1e-9, "f4", "f2"),
    ],
)
def test_a_cast_warns_and_raises_as_numpys_does(call, side, value, given, wanted):
    a = np.ones((side, side + 1), given).T
    a[-1, -2] = value

    def reports(module, **state):
        with warnings.catch_warnings(record=True) as caught, np.errstate(**state):
            warnings.simplefilter("always")
            error = outcome(call, a, wanted, module)
        return error is FloatingPointError, {(w.category, str(w.message)) for w in caught}

    for state in {}, {"over": "ignore"}, {"over": "raise"}, {"all": "raise"}, {"under": "warn"}:
        assert reports(cg, **state) == reports(np, **state), state
    assert_like(call(a, wanted, cg), call(a, wanted, np))


@at_any_threshold
@pytest.mark.parametrize("call", CASTING_CALLS.values(), ids=CASTING_CALLS)
@pytest.mark.parametrize("dtype", [np.dtypes.Float64DType, np.dtypes.StrDType, np.longlong])
def test_a_class_of_dtypes_means_what_it_does_to_numpy(call, dtype):
    a = np.arange(9000).reshape(90, 100).T
    assert_like(*(outcome(call, a, dtype, module) for module in (cg, np)))


@at_any_threshold
def test_metadata_is_numpys():
    plain = np.ones((90, 100), "f4").T
    tagged = plain.view(np.dtype("f4", metadata={"unit": "m"}))
    cast, doubling = cg.Cast("f4"), cg.Accumulate(2)
    for a in tagged, plain, tagged:
        assert cg.transpose(a, convert=cast).dtype.metadata == a.astype("f4").dtype.metadata
        for result in cg.transpose(a.T), cg.ascontiguousarray(a), cg.transpose(a, convert=doubling):
            assert result.dtype.metadata == a.dtype.metadata
        assert cg.ascontiguousarray(plain, a.dtype).dtype.metadata == a.dtype.metadata
        for arrays in [a, plain], [a, tagged]:
            assert cg.stack(arrays, -1).dtype.metadata == np.stack(arrays, -1).dtype.metadata


@pytest.mark.parametrize("name", ORDERED)
def test_an_object_is_asked_for_the_dtype_that_is_wanted(name):
    class Exact:
        def __array__(self, dtype=None, copy=None):
            return np.full((90, 100), 2**53 + 1, dtype or "f8")

    assert int(getattr(cg, name)(Exact(), "i8")[0, 0]) == 2**53 + 1


@at_any_threshold
def test_numpys_further_keywords():
    a, mask = random_array((90, 100), "u1").T, random_array((90,), "u1") > 99
    for convert in None, cg.Cast("f4"):
        cg.copyto(result := np.zeros(a.shape, "f4"), a, where=mask, convert=convert)
        assert_same(result, np.where(mask, a, 0).astype("f4"))
    for options in [
        {"dtype": "f4"},
        {"dtype": "i1"},
        {"dtype": "i1", "casting": "safe"},
        {"casting": "any"},
        {"dtype": "u1", "out": np.empty((100, 90, 2), "u1")},
    ]:
        assert_like(*(outcome(module.stack, [a, a], -1, **options) for module in (cg, np)))
    for name, like in product(ORDERED, [a, [1]]):
        assert_like(*(outcome(getattr(module, name), a, like=like) for module in (cg, np)))


@pytest.mark.parametrize("side", [3, 300])
def test_they_can_take_the_place_of_numpys_own(monkeypatch, side):
    a = random_array((side, side), "u2")
    for name in [*ORDERED, "copyto", "stack", "transpose"]:
        monkeypatch.setattr(np, name, getattr(cg, name))
    np.copyto(result := np.ones_like(a), np.asfortranarray(a))
    assert_same(np.ascontiguousarray(np.stack([a, result], -1)[..., 1].T), np.transpose(a))


@at_any_threshold
def test_an_empty_stack_writes_nothing():
    memory = np.zeros(99, "u1")
    cg.stack([np.ones(0, "u1")] * 6, 0, np.ndarray((6, 0), "u1", memory, 8, (1, 6)))
    assert not memory.any()


def test_the_padding_of_records_whose_fields_overlap_is_untouched():
    dtype = np.dtype({"names": ["a", "b"], "formats": ["u2"] * 2, "offsets": [0, 0], "itemsize": 4})
    dst = np.zeros((100, 90), "u4")
    cg.copyto(dst.view(dtype), np.full((90, 100), 0x01010101, "u4").view(dtype).T)
    assert (dst == 0x0101).all()


@pytest.mark.parametrize("count", [130, 13_000, 1_300_000])
@pytest.mark.parametrize("where", [True, np.True_])
def test_copyto_reads_an_overlap_of_another_dtype_as_it_was(count, where):
    src = np.arange(count, dtype="i8")
    cg.copyto(dst := src.view("i4")[16 : count + 16], src, where=where)
    assert_same(dst, np.arange(count, dtype="i4"))


@pytest.mark.parametrize("shape", [(2_000_000,), (2000, 1000)])
@pytest.mark.parametrize("ends", [(np.s_[:], np.s_[:]), np.s_[:-1, 1:], np.s_[3:, :-3]])
def test_a_shift_along_one_memory_takes_no_temporary(shape, ends):
    a = random_array(shape, "u4")
    wanted = a[ends[1]].copy()
    tracemalloc.start()
    cg.copyto(a[ends[0]], a[ends[1]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert_same(a[ends[0]], wanted)


@engine
@settings(max_examples=examples(600))
@given(
    data=st.data(),
    shape=shapes(5000),
    dtype=dtypes,
    cast=casts,
    casting=st.sampled_from(["same_kind", "same_kind", "unsafe", "unsafe", "no", "safe", "any"]),
)
def test_copyto_is_numpys(data, shape, dtype, cast, casting):
    sides = [data.draw(st.sampled_from([n] * 8 + [1, 1, 2])) for n in (1, *shape)]
    src, _ = data.draw(views(sides[data.draw(st.integers(0, len(shape))) :], dtype))
    dst, memory = data.draw(views(shape, cast or dtype))
    before = raw(memory).copy()
    error, wanted = outcome(np.copyto, dst, src, casting), raw(memory).copy().view(memory.dtype)
    raw(memory)[...] = before
    assert outcome(cg.copyto, dst, src, casting) is error
    assert_like(memory, wanted) if cast else assert_same(memory, wanted)


@pytest.mark.parametrize(
    "ends",
    [lambda a: (a, a.T), lambda a: (a[1:], a[:-1]), lambda a: (a[:, ::-1], a[7]), lambda a: (a, a)],
)
def test_copyto_reads_an_overlap_as_it_was(ends):
    ours, theirs = (random_array((600, 600), "u4") for _ in range(2))
    cg.copyto(*ends(ours))
    np.copyto(*ends(theirs))
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("dst", "src"),
    [
        (np.zeros((99, 99), "u1"), 300),
        (np.zeros((99, 99), "u1"), 1.5),
        (np.broadcast_to(np.zeros(99), (99, 99)), np.ones((99, 99))),
        ([0.0], np.ones(1)),
        (np.zeros((99, 99)), np.ones((98, 99)).T),
    ],
)
def test_copyto_fails_as_numpy_does(dst, src):
    assert outcome(cg.copyto, dst, src) is outcome(np.copyto, dst, src)


@pytest.mark.parametrize("size", [5, 150])
@pytest.mark.parametrize("channels", [1, 3])
def test_copyto_converts_along_the_sources_own_axis(size, channels):
    src, dst = random_array((size, channels), "u1"), np.empty((3, size, 200), "f4").T
    convert = cg.Normalize(np.arange(channels), 3, axis=1)
    cg.copyto(dst, src, convert=convert)
    assert_same(dst, np.broadcast_to(expected(convert, src), dst.shape))
    with pytest.raises(TypeError, match="dst has dtype float64"):
        cg.copyto(dst.astype("f8"), src, convert=convert)
    with pytest.raises(ValueError, match="could not broadcast"):
        cg.copyto(dst[:, 1:], src, convert=convert)


@st.composite
def stacks(draw, dtype):
    """Separate arrays, most of them with the same strides."""
    count = draw(st.sampled_from([1, 2, 3, 4, 5, 8, 15, 17, 70, 300]))
    shape = draw(shapes(20_000 // count, 3))
    kinds = [draw(views(shape, dtype, broadcasts=True)) for _ in range(2)]
    odd, arrays = draw(st.integers(0, 3 * count)), []
    for number in range(count):
        view, base = kinds[number == odd]
        own = random_array(base.shape, dtype, offset=number * base.itemsize)
        start = view.ctypes.data - base.ctypes.data
        arrays.append(np.ndarray(shape, dtype, raw(own).reshape(-1), start, view.strides))
    return arrays, draw(st.integers(-len(shape) - 1, len(shape)))


@engine
@each_host_target
@settings(max_examples=examples(400))
@given(data=st.data(), dtype=dtypes, cast=casts)
def test_stack_is_numpys(target, data, dtype, cast):
    arrays, axis = data.draw(stacks(dtype))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CODEGEN_TARGET", target)
        assert_like(cg.stack(arrays, axis), wanted := np.stack(arrays, axis))
        out, memory = data.draw(views(wanted.shape, cast or dtype))
        before = memory.copy()
        given, wanted = outcome(np.stack, arrays, axis, out), memory.copy()
        memory[...] = before
        assert outcome(cg.stack, arrays, axis, out) is given
    assert_like(memory, wanted)


@engine
@settings(max_examples=examples(200))
@given(data=st.data())
def test_stack_converts_along_each_arrays_own_axis(data):
    arrays, axis = data.draw(stacks(np.dtype("u1")))
    along = data.draw(st.integers(-arrays[0].ndim, arrays[0].ndim - 1))
    convert = cg.Normalize(np.arange(arrays[0].shape[along]), 3, axis=along)
    result = cg.stack(arrays, axis, convert=convert)
    assert_bit_equal(result, np.stack([expected(convert, a) for a in arrays], axis))
    assert result.flags.c_contiguous


@pytest.mark.parametrize(("count", "dtype"), [(3, "u1"), (8, "f4"), (200, "i2"), (700, "u1")])
def test_a_large_stack_takes_no_temporary_and_few_calls(monkeypatch, count, dtype):
    arrays = [random_array((12_000_000 // count // 97, 97), dtype, n) for n in range(count)]
    wanted, calls, original = np.stack(arrays, -1), [], together.copy
    monkeypatch.setattr(together, "copy", lambda *given: calls.append(original(*given).shape))
    out = np.empty_like(wanted)
    tracemalloc.start()
    cg.stack(arrays, -1, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_same(out, wanted)
    assert peak < 500_000
    assert 0 < len(calls) <= 1 + count // together.MOST_IN_GROUP


def test_stack_reads_an_overlap_as_it_was():
    a = random_array((3, 300, 200), "u2")
    wanted = np.stack(list(a), -1)
    assert_same(cg.stack(a, -1, a.reshape(wanted.shape)), wanted)


@pytest.mark.parametrize("convert", [None, cg.Cast("f4")])
@pytest.mark.parametrize(
    ("arrays", "axis"),
    [
        ([], 0),
        ([np.ones((99, 99)), np.ones((99, 98))], 0),
        ([np.ones((99, 99))] * 2, 3),
        ([np.ones((99, 99))] * 2, 1.0),
        (iter([np.ones(3)]), 0),
    ],
)
def test_stack_fails_as_numpy_does(arrays, axis, convert):
    assert outcome(cg.stack, arrays, axis, convert=convert) is outcome(np.stack, arrays, axis)


@pytest.mark.parametrize(
    "arrays",
    [[1, 2.5], [[1], [2]], [np.ones((99, 99), d) for d in ("u1", "f2")], [np.ma.ones(9999)] * 2],
    ids=["numbers", "lists", "dtypes", "masked"],
)
def test_stack_takes_what_numpy_does(arrays):
    assert_like(cg.stack(arrays, -1), np.stack(arrays, -1))


@pytest.mark.parametrize("rows", [2, 90])
@pytest.mark.parametrize("axis", [None, 0, 2])
@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        ("n h w -> h w n", {}),
        ("n h w -> (n h) w", {}),
        ("(a b) h w -> (a h) (b w)", {"a": 2}),
        ("(a b) h w -> b h w a", {"a": 2}),
        ("(a b c) h (w p) -> p c (h w) b a", {"a": 3, "c": 1, "p": 5}),
    ],
)
def test_a_list_is_rearranged_as_its_stack(monkeypatch, pattern, sizes, axis, rows):
    arrays = [random_array((rows, 150), "u1", n)[:, ::-1] for n in range(6)]
    whole, convert = np.stack(arrays), None
    if axis is not None:
        convert = cg.Normalize(np.arange(whole.shape[axis]), 3, axis=axis)
        whole = expected(convert, whole)
    monkeypatch.setattr("codegen.call.one_call.as_numpy", None)
    result = cg.rearrange(arrays, pattern, sizes=sizes, convert=convert)
    assert_same(result, einops.rearrange(whole, pattern, **sizes))
