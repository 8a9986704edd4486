"""Bad input is quoted, and nothing is written."""

import re

import numpy as np
import pytest

import codegen as cg
from codegen.build.host import runs
from codegen.targets import TARGETS


def through_a_kernel(a, perm, out=None):
    return cg.transpose_kernel(perm, a.dtype, a.shape)(a, out)


every_way = pytest.mark.parametrize(
    "transpose", [through_a_kernel, cg.generic_transpose, cg.transpose]
)


@every_way
@pytest.mark.parametrize(
    ("shape", "perm", "error"),
    [
        ((1, 2, 3), (1, 0), ValueError),
        ((1, 2, 2, 1), (3, 3, 1, 2), ValueError),
        ((1, 2, 2, 1), (-3, 3, 1, 2), ValueError),
        ((1, 2, 2, 1), (0, 1, 2, 4), ValueError),
        ((2, 2), (1.0, 0), TypeError),
        ((2, 2), (True, False), TypeError),
        ((2, 2), "10", TypeError),
        ((2, 2), {0, 1}, TypeError),
    ],
)
def test_bad_perms(transpose, shape, perm, error):
    with pytest.raises(error, match=re.escape(repr(perm))):
        transpose(np.zeros(shape), perm)


@pytest.mark.parametrize(
    ("arguments", "error", "quoted"),
    [
        (((1, 0), "float33"), TypeError, "'float33'"),
        (((1, 0), None), TypeError, "None"),
        (((1, 0), "3f4"), TypeError, "(3,)"),
        (((1, 0), "f4", (2, -1)), ValueError, "(2, -1)"),
        (((1, 0), "f4", (2, 2.5)), TypeError, "2.5"),
        (((1, 0), "f4", (2**40, 2**40)), ValueError, str(2**40)),
        ((range(10**12), "f4"), ValueError, "more than 64 axes"),
    ],
)
def test_bad_descriptions(arguments, error, quoted):
    with pytest.raises(error, match=re.escape(quoted)):
        cg.transpose_kernel(*arguments)


@pytest.mark.parametrize(
    ("a", "error", "quoted"),
    [
        (np.zeros((2, 3), "float64"), TypeError, "float64"),
        (np.zeros((2, 3), ">f4"), TypeError, ">f4"),
        (np.zeros((2, 4), "float32"), ValueError, "(2, 4)"),
        (np.zeros((2, 3, 1), "float32"), ValueError, "(2, 3, 1)"),
    ],
)
def test_an_input_that_the_kernel_is_not_for(a, error, quoted):
    with pytest.raises(error, match=re.escape(quoted)):
        cg.transpose_kernel((1, 0), "<f4", (None, 3))(a)


def read_only(array):
    array.flags.writeable = False
    return array


@every_way
@pytest.mark.parametrize("rows", [2, 50_000])
@pytest.mark.parametrize(
    ("spoil", "error", "quoted"),
    [
        (read_only, ValueError, "read-only"),
        (lambda out: np.broadcast_to(out[:1], out.shape), ValueError, "strides (0, 8)"),
        (lambda out: np.ndarray(out.shape, out.dtype, out, 0, (8, 8)), ValueError, "overlap"),
        (lambda out: out[:2], ValueError, "shape (2, "),
        (lambda out: out.view("int64"), TypeError, "int64"),
        (lambda out: out.tolist(), TypeError, "list"),
    ],
)
def test_a_bad_out_is_left_as_it_was(transpose, rows, spoil, error, quoted):
    out = np.zeros((3, rows))
    with pytest.raises(error, match=re.escape(quoted)):
        transpose(np.ones((rows, 3)), (1, 0), out=spoil(out))
    assert not out.any()


@every_way
def test_a_read_only_memory_map(transpose, tmp_path):
    np.zeros(6).tofile(tmp_path / "out")
    with pytest.raises(ValueError, match="read-only"):
        transpose(
            np.ones((2, 3)), (1, 0), out=np.memmap(tmp_path / "out", float, "r", shape=(3, 2))
        )


@pytest.mark.parametrize(
    ("threads", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)]
)
def test_bad_thread_counts(threads, error):
    for call in (cg.transpose, cg.transpose_kernel((1, 0), float)):
        with pytest.raises(error, match=f"threads {threads}"):
            call(np.zeros((2, 2)), threads=threads)


def test_an_unknown_target(monkeypatch):
    with pytest.raises(ValueError, match=r"target 'avx3'.*avx2"):
        cg.transpose_kernel((1, 0), float, target="avx3")
    monkeypatch.setenv("CODEGEN_TARGET", "fast")
    with pytest.raises(ValueError, match="CODEGEN_TARGET 'fast'"):
        cg.transpose_kernel((1, 0), float)


def test_a_foreign_target_can_be_read_but_not_called():
    foreign = next(name for name, target in TARGETS.items() if not runs(target))
    kernel = cg.transpose_kernel((1, 0), float, target=foreign)
    assert f"for {foreign}" in kernel.source
    with pytest.raises(ValueError, match=f"'{foreign}' does not run"):
        kernel(np.zeros((2, 2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda long: cg.transpose(np.zeros(2), long),
        lambda long: cg.transpose(np.zeros(2), [long]),
        lambda long: cg.transpose(np.zeros(2), [10**5000]),
        lambda long: cg.transpose(np.zeros(2), threads=10**5000),
        lambda long: cg.transpose(np.zeros(2), convert=list(long)),
        lambda long: cg.transpose(np.zeros(2), convert=cg.Normalize(long, 1)),
        lambda long: cg.relayout(np.zeros(2), long, "C"),
        lambda long: cg.relayout(np.zeros(2), "C", "C", sizes={long: 1}),
        lambda long: cg.rearrange(np.zeros(2), f"{long} -> b"),
        lambda long: cg.transpose_kernel((0,), long),
        lambda long: cg.transpose_kernel((0,), "u1", target=long),
        lambda long: cg.transpose_kernel((0,), "u1").emit(f"{long}?"),
        lambda long: cg.Layout((2,), "u1").offset(long),
        lambda long: cg.Quantize(1, rounding=long),
    ],
)
def test_a_very_long_value_is_quoted_in_part(call):
    with pytest.raises((TypeError, ValueError, IndexError), match=r"\.\.\.|16,610 bits") as caught:
        call("x" * 100_000)
    assert len(str(caught.value)) < 1000
