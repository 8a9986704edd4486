"""`block_range`, and the manual's recipes that are built on it."""

import re
from pathlib import Path
from random import Random

import numpy as np
import pytest

import codegen as cg
from codegen.bench.harness import Options, race
from codegen.bench.weights import whole_jobs
from codegen.call import ranges, threads
from tests.support.arrays import assert_same
from tests.support.conversions import BFLOAT16, FLOAT8S, REALS, assert_bit_equal, hard_array
from tests.support.effort import examples

DTYPES = [*REALS, *map(np.dtype, 3 * ["f4", "f2", BFLOAT16]), np.dtype(">f4"), FLOAT8S[0]]


def one_by_one(a, blocks):
    counts = [-(-extent // block) for extent, block in zip(a.shape, blocks)]
    low, high = (np.empty(counts, a.dtype) for _ in range(2))
    for index in np.ndindex(*counts):
        block = a[tuple(slice(n * size, (n + 1) * size) for n, size in zip(index, blocks))]
        with np.errstate(invalid="ignore"):
            low[index], high[index] = block.min(), block.max()
    return low, high


@pytest.mark.parametrize("seed", range(examples(240)))
def test_any_blocks_of_any_view(seed, monkeypatch):
    choice = Random(seed).choice
    shape = [choice([1, 2, 5]) for _ in range(choice([0, 1, 2]))] + [choice([1, 7, 16, 50, 300])]
    order = np.random.default_rng(seed).permutation(len(shape))
    steps = [slice(None, None, choice([1, 1, 1, -1, 2])) for _ in shape]
    a = hard_array(shape, choice(DTYPES))[tuple(steps)].transpose(order)
    if choice([True, True, False]):  # Otherwise most blocks of floats would hold a NaN.
        a[a != a] = choice([0, -0.0])
    sizes, axis = [choice([1, 1, 2, 8, 16, 32, 40, 128, 999]) for _ in shape], choice(order)
    along = [n == axis for n in range(a.ndim)]
    how, blocks = choice(
        [
            ({}, a.shape),
            ({"axis": axis - a.ndim}, np.where(along, 1, a.shape)),
            ({"axis": axis, "block_size": sizes[axis]}, np.where(along, sizes, 1)),
            ({"block_size": sizes}, sizes),
        ]
    )
    monkeypatch.setattr(threads, "BYTES_PER_THREAD", 50)
    in_c = cg.block_range(a, **how, threads=choice([1, 3]))
    monkeypatch.setattr(ranges, "stock", lambda: None)
    for found, in_numpy, wanted in zip(in_c, cg.block_range(a, **how), one_by_one(a, blocks)):
        wanted = wanted if "block_size" in how else wanted.reshape([-1] * len(how))
        assert (found.shape, found.dtype) == (wanted.shape, a.dtype)
        with np.errstate(invalid="ignore"):  # for signalling NaNs
            np.testing.assert_array_equal(found.astype("f8"), wanted.astype("f8"))
        assert a.dtype.kind not in "iu" or (found == wanted).all()
        assert_bit_equal(in_numpy, found)


@pytest.mark.parametrize("how", [{}, {"axis": 1}, {"axis": 0, "block_size": 2}])
def test_the_results_fit_quantize(how):
    a = np.arange(1, 16, dtype="f4").reshape(3, 5)
    assert cg.Quantize(cg.block_range(a, **how)[1] / 100, **how)(a).max() == 100


def test_scalars_and_empty_arrays():
    assert [end.tolist() for end in cg.block_range(2.5)] == [2.5, 2.5]
    assert cg.block_range(np.ones((0, 64)), axis=1, block_size=32)[0].shape == (0, 2)
    with pytest.raises(ValueError, match=r"shape \(0, 64\), so its blocks are empty"):
        cg.block_range(np.ones((0, 64)), axis=1)


def test_a_tensor_gives_tensors():
    torch = pytest.importorskip("torch")
    a = torch.arange(12, dtype=torch.bfloat16).reshape(3, 4).T
    low, high = cg.block_range(a, axis=0)
    assert torch.equal(low, a.amin(1))
    assert torch.equal(high, a.amax(1))


@pytest.mark.parametrize(
    ("a", "how", "error", "message"),
    [
        (np.ones(3, "c8"), {}, TypeError, "block_range takes .* not complex64"),
        (np.ma.ones(3), {}, TypeError, "masked"),
        (np.ones(3), {"axis": 1}, ValueError, "axis 1 is out of range"),
        (np.ones(3), {"block_size": 2}, ValueError, "block_size 2 needs axis="),
        (np.ones(3), {"block_size": (2, 2)}, ValueError, "2 sizes, for an input of 1"),
        (np.ones(3), {"threads": 0}, ValueError, "threads 0"),
    ],
)
def test_bad_arguments_are_quoted(a, how, error, message):
    with pytest.raises(error, match=message):
        cg.block_range(a, **how)


@pytest.mark.parametrize("rounded_to", ["f4", BFLOAT16], ids=["float32", "with ties"])
def test_the_manuals_recipes_match_gguf(rounded_to):
    gguf, recipes = pytest.importorskip("gguf"), {}
    page = Path(__file__).parents[2] / "docs/conversions.md"
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(example, recipes)
    matrix = np.random.default_rng(0).normal(size=(96, 320)).astype(rounded_to).astype("f4")
    matrix[0], matrix[1], matrix[2, :32], matrix[3, :64] = 0, -0.0, 3, np.tile([-2, 2, 2, -2], 16)
    kinds = gguf.GGMLQuantizationType
    for name in "Q8_0", "Q4_0":
        written = recipes[f"write_{name.lower()}"](matrix)
        assert written.tobytes() == gguf.quantize(matrix, kinds[name]).tobytes()
    stored = gguf.quantize(matrix, kinds.Q4_1)
    assert_same(recipes["read_q4_1"](stored), gguf.dequantize(stored, kinds.Q4_1))


def test_every_contender_of_the_whole_jobs_is_right():
    pytest.importorskip("gguf")
    timings = [race(job, 1, lambda call: 1) for job in whole_jobs(Options(), 64, 96)]
    assert [all(timing.seconds.values()) for timing in timings] == [True] * 5


def test_an_array_of_numpys_greatest_rank():
    a = np.float32([3, -2]).reshape((1,) * 63 + (2,))
    low, high = cg.block_range(a, axis=-1, block_size=2)
    assert (low.ndim, low.item(), high.item()) == (64, -2, 3)
