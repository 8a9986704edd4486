"""Packed items, block scales and block padding together, with fixed and run-time extents."""

import ctypes
from dataclasses import replace
from random import Random

import numpy as np
import pytest

import codegen as cg
from codegen.describe.converter import converter_for
from codegen.describe.requests import describe_relayout
from codegen.plan.choose import choose_plans
from codegen.targets import TARGETS
from tests.support.arrays import assert_same, random_array
from tests.support.c_programs import cc
from tests.support.effort import examples
from tests.support.plans import interpret
from tests.support.routes import by_route

ORDERS = "NC", "NC4c", "NC8c", "NC4n4c", "NC4c4n", "CN", "CN4n"


class Case:
    def __init__(self, seed):
        choice, values = Random(seed).choice, np.random.default_rng(seed)
        items, axis = choice(["int4", "uint2", "int8", None]), choice([0, 1])
        shape = [choice([1, 2, 3, 5, 7, 19]) * (1 if items else n) for n in (1, 2)]
        size = choice([2, 4, 8])
        counts, where = choice(
            [
                ((), {}),
                (shape[axis], {"axis": axis}),
                ([-(-n // size) for n in shape], {"block_size": (size, size)}),
            ]
        )
        scaling = values.choice([0.5, 1, 2], counts), values.integers(1, 4, counts)
        if items and seed % 4 == 3:  # Its padding is zero, and not a converted zero.
            self.convert = cg.Affine(*scaling, dtype=items, packed=items != "int8", **where)
        elif items:
            self.convert = cg.Quantize(*scaling, dtype=items, packed=items != "int8", **where)
        if items:
            source = cg.Layout(shape, "f4", axes="NC", order=choice(ORDERS))
            self.src = values.normal(0, 3, source.nbytes // 4).astype("f4").view("u1")
        else:
            self.convert = cg.Dequantize(*scaling, packed="uint4", **where)
            source = cg.Layout((shape[0], shape[1] // 2), "u1", axes="NC", order=choice(ORDERS[:4]))
            self.src = random_array((source.nbytes,), "u1")
        converter, order = converter_for(self.convert, source.dtype, 2), choice(ORDERS)
        last = "NC".index(order[-1].upper())
        shape[last] = -(-shape[last] // converter.per_byte[1])
        self.fixed = source, cg.Layout(shape, converter.result, axes="NC", order=order)
        is_open = choice([(True, True), (True, False), (False, True)])
        self.opened = [
            replace(one, shape=[None if unknown else n for unknown, n in zip(is_open, one.shape)])
            for one in self.fixed
        ]
        self.shape, self.target = source.shape, choice(["sse2", "avx512vbmi", "portable"])
        self.wanted = self.result(lambda out: self.by_route("numpy", out))

    def by_route(self, route, out):
        with by_route(route):
            cg.relayout(self.src, *self.fixed, out=out, convert=self.convert)

    def result(self, run):
        run(out := np.full(self.fixed[1].nbytes, 0x3C, "u1"))
        return out


@pytest.mark.parametrize("seed", range(examples(160)))
def test_in_the_stock_kernels_and_the_interpreter(seed):
    case = Case(seed)
    assert_same(case.result(lambda out: case.by_route("stock", out)), case.wanted)
    for layouts in case.fixed, case.opened:
        request, converter = describe_relayout(*layouts, case.convert)
        plans, out = choose_plans(request, TARGETS[case.target]), ~case.wanted
        interpret(request, plans, case.src, out, case.shape, converter)
        assert_same(out, case.wanted)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_in_c_for_size(seed, tmp_path):
    case = Case(seed)
    kernel = cg.relayout_kernel(*case.opened, convert=case.convert)
    source, _ = kernel.export(tmp_path, optimize="size")
    cc("-Wshadow", "-shared", "-fPIC", source, "-o", library := tmp_path / "relayout.so")
    run, shape = ctypes.CDLL(library).relayout, np.int64(case.shape)
    assert_same(
        case.result(lambda out: run(case.src.ctypes, out.ctypes, shape.ctypes)), case.wanted
    )
