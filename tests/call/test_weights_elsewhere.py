"""The stock kernels' work on weights, on NEON, in plain C and under sanitisers."""

from dataclasses import replace

import numpy as np
import pytest

import codegen as cg
from codegen.call import ranges
from codegen.targets import TARGETS
from tests.corpus.case import Buffer, Call, poisoned
from tests.corpus.copies import in_blocks
from tests.corpus.harness import faults_of
from tests.corpus.stock import stock_case
from tests.corpus.toolchains import GCC_SANITIZED, ZIG_FOR_ARM
from tests.support.conversions import BFLOAT16, hard_array

SCALES = np.random.default_rng(0).choice([0.5, -3, 0.1], (37, 3))
BY_32 = {"axis": 1, "block_size": 32}
CONVERSIONS = [
    ("u1", 48, cg.Cast("uint4", unpack="uint4", packed=True)),
    ("u1", 48, cg.Affine(SCALES, 1.5, unpack="int4", dtype="bfloat16", **BY_32)),
    ("u1", 48, cg.Dequantize(SCALES, 7.5, packed="uint4", dtype="f2", **BY_32)),
    ("f4", 90, cg.Affine(SCALES, 8.5, dtype="uint4", rounding="down", packed=True, **BY_32)),
    ("f2", 90, cg.Affine(SCALES, dtype="i4", rounding="down", **BY_32)),
]


def conversion_calls():
    for dtype, columns, convert in CONVERSIONS:
        for perm in (0, 1), (1, 0):
            yield in_blocks(type(convert).__name__, perm, dtype, convert, (37, columns))


def range_calls():
    """Each call is what Python asks of the C, and is held to what numpy gives."""
    for dtype in map(np.dtype, ["u1", "i2", BFLOAT16, "f4", "f8"]):
        a = hard_array((9, 300), dtype)
        for blocks in (1, 32), (4, 1), (2, 130), (9, 11), (1, 3):
            wanted = ranges._in_numpy(a, blocks)
            axes = ranges._merged([(300, a.itemsize, blocks[1]), (9, a.strides[0], blocks[0])])
            fields = [a.itemsize, wanted[0].size, len(axes), *ranges._keys(dtype), *np.ravel(axes)]
            plan = f"(int64_t[]){{{', '.join(map(str, fields))}}}"
            # With a header of 0, an array of pointers stands in for each of numpy's objects.
            arrays = (
                "(int64_t)(uintptr_t)(void *[]){(void *[4]){buffers[1]}, (void *[4]){buffers[0]}}"
            )
            statement = f"block_range_part({plan}, {arrays}, 0, part, parts);"
            buffers = Buffer(poisoned(wanted)), Buffer(a)
            yield Call(f"ranges of {dtype} by {blocks}", statement, buffers, wanted, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("toolchain", "target"), [(ZIG_FOR_ARM, "neon"), (GCC_SANITIZED, "portable")], ids=["arm", "c"]
)
def test_ranges_and_packed_conversions_are_right(toolchain, target, tmp_path):
    toolchain.require()
    stock = stock_case(conversion_calls())
    share = "__typeof__(stock_part) block_range_part;"
    case = replace(
        stock,
        calls=(*stock.calls[: 2 * len(CONVERSIONS)], *range_calls()),
        declarations=lambda target: stock.declarations(target) + share,
    )
    assert faults_of([case], toolchain, TARGETS[target], tmp_path) == []
