"""Every legal schedule gives the right bytes, however it is drawn. The others are refused."""

from itertools import count, islice, product
from math import gcd, prod
from random import Random

import numpy as np
import pytest

import codegen as cg
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.describe.converter import converter_for
from codegen.describe.copy import Copy, short_axes_only, with_strides
from codegen.describe.digits import storage_shape
from codegen.describe.order import parse_orders
from codegen.describe.requests import describe_relayout, describe_transpose
from codegen.emit.copy import render_copy
from codegen.emit.templates import render
from codegen.emit.tree.expand import expand
from codegen.emit.tree.signature import signature_of
from codegen.plan import alignment
from codegen.plan.choose import choose_plans
from codegen.plan.legality import unmet_requirement
from codegen.plan.plan import Plan
from codegen.targets import LINE, TARGETS
from tests.support.arrays import assert_same, random_array
from tests.support.conversions import assert_bit_equal, hard_array
from tests.support.effort import HOST_TARGETS, examples, slow_but
from tests.support.plans import SCHEDULE_FIELDS, drawn_plans, interpret
from tests.support.routes import by_route

ROWS = {"walk": "rows", "tile": "any extent"}
COPIES = [(dtype, None) for dtype in ("u1", "u1", "u2", "u4", "u4", "u8", "V3", "V16")]
CONVERSIONS = [
    *COPIES,
    ("f4", lambda axis, steps: cg.Cast("f2")),
    ("u1", lambda axis, steps: cg.Normalize(steps, 3, axis=axis)),
    ("f4", lambda axis, steps: cg.Quantize(steps, steps % 100, axis=axis)),
    ("f4", lambda axis, steps: cg.Accumulate(2, 3)),
]


@pytest.fixture
def short_slabs(monkeypatch):
    """Small arrays can then be aligned."""
    monkeypatch.setattr(alignment, "SHORTEST_SLAB", 8 * LINE)


class Case:
    """A request on real arrays, with a drawn schedule for each of its nests."""

    def __init__(self, seed, targets, aligns=False):
        self.random = random = Random(seed)
        self.target, self.parts = TARGETS[random.choice(targets)], random.randint(1, 3)
        dtype, conversion = random.choice(CONVERSIONS)
        extents = [random.choice([1, 2, 3, 5, 16, 19, 33, 64, 70, 130]) for _ in range(3)]
        blocks = [random.choice(["", "", "", "", "", "4b", "16b", "3a8b"]) for _ in range(2)]
        self.orders = "ABC" + blocks[0], "".join(random.sample("ABC", 3)) + blocks[1]
        if aligns:  # The destination's rows are whole lines, alone or two at a time.
            halves = random.choice([1, 2, 2, 4, 6, 16])
            extents[0] = halves * LINE // 2 // gcd(np.dtype(dtype).itemsize, 16)
            extents[1:] = random.choice([1, 2, 3, 4, 10]), random.choice([2, 5, 16, 19, 33])
            self.orders = "ABC", random.choice(["CBA", "BCA"])
        wanted = {"aligns": aligns}
        if not aligns and seed % 5 == 0:  # Few other draws would have a common run.
            self.orders, wanted = ("ABC", "BAC"), {"aligns": False, "packs": False, **ROWS}
        while prod(extents) > 12_000:
            extents[extents.index(max(extents[aligns:]), aligns)] //= 3
        shape, axis = tuple(extents), random.randrange(3)
        self.convert = convert = conversion and conversion(axis, np.arange(1, shape[axis] + 1))
        self.converter = converter = converter_for(convert, np.dtype(dtype), 3)
        orders = parse_orders(*self.orders)
        self.src, _ = self._array(storage_shape(shape, orders.source), dtype, bool(convert))
        self.dst, self.memory = self._array(
            storage_shape(shape, orders.destination), converter.result, bool(convert)
        )
        fixed = random.choice([shape, shape, short_axes_only(shape, orders.blocked)])
        dense = Copy(np.dtype(dtype), fixed, orders, converter.formula, converter.follows)
        self.request, sizes = with_strides(dense, shape, self.src.strides, self.dst.strides)
        self.sizes = sizes._replace(shape=shape)  # A blocked source is stored in another shape.
        self.plans = drawn_plans(self.request, self.target, random, **wanted)

    def _array(self, shape, dtype, is_number):
        steps = [self.random.choice([1] * 10 + [-1, 2]) for _ in shape]
        whole = [n * abs(step) + self.random.choice([0, 0, 0, 3]) for n, step in zip(shape, steps)]
        memory = hard_array(whole, dtype) if is_number else random_array(whole, dtype, 1).copy()
        return memory[tuple(slice(None, None, s) for s in steps)][tuple(map(slice, shape))], memory

    def check(self, run):
        """Against numpy's route, which test_routes.py holds to the plain formulas."""
        before, sizes = self.memory.copy(), dict(zip("ABC", self.sizes.shape))
        convert = self.convert
        with by_route("numpy"):
            cg.relayout(self.src, *self.orders, sizes=sizes, out=self.dst, convert=convert)
        wanted, self.memory[...] = self.memory.copy(), before
        run()
        (assert_bit_equal if convert else assert_same)(self.memory, wanted)

    def interpreted(self):
        arguments = self.src, self.dst, self.sizes, self.converter, self.parts
        past_lines = (self.random.choice([0, 0, 1, 16, 24, 48, 63]) for _ in range(2))
        interpret(self.request, self.plans, *arguments, *past_lines)

    def compiled(self):
        signature = signature_of(self.request, "kernel")
        module = expand(self.plans, signature)
        source = render_copy(module, self.request, self.plans, self.target, signature)
        library = load_library(source, render("copy.h.j2", signature=signature), self.target)
        sizes = [getattr(self.sizes, name) for name in self.request.size_arrays]
        tables = [ffi.from_buffer("float[]", table) for table in self.converter.tables]
        for part in range(self.parts):
            library.kernel_part(
                pointer(self.src), pointer(self.dst), *sizes, *tables, part, self.parts
            )


def aligned_cases(batch, targets, number):
    cases = (Case(seed, targets, aligns=True) for seed in count(1000 * batch))
    return islice((case for case in cases if case.plans[0][0].slab), number)


@pytest.mark.parametrize("batch", slow_but([0], range(6)))
def test_in_the_interpreter(batch):
    for seed in range(100 * batch, 100 * batch + examples(100)):
        case = Case(seed, list(TARGETS))
        case.check(case.interpreted)


@pytest.mark.parametrize("batch", slow_but([0], range(4)))
def test_aligned_walks_in_the_interpreter(batch, short_slabs):
    for case in aligned_cases(batch, list(TARGETS), examples(60)):
        case.check(case.interpreted)


@pytest.mark.parametrize("batch", slow_but([0], range(4)))
def test_a_sample_in_c(batch):
    for seed in range(20 * batch, 20 * batch + examples(20)):
        case = Case(seed, HOST_TARGETS)
        case.check(case.compiled)


@pytest.mark.parametrize("batch", slow_but([0], range(2)))
def test_aligned_walks_in_c(batch, short_slabs):
    for case in aligned_cases(batch, HOST_TARGETS, examples(16)):
        case.check(case.compiled)


@pytest.mark.slow
def test_the_draws_reach_every_value_and_every_kind_of_slab(short_slabs):
    cases = *(Case(seed, list(TARGETS)) for seed in range(50)), *aligned_cases(0, list(TARGETS), 40)
    plans = [case.plans[0][0] for case in cases]
    for name, values in SCHEDULE_FIELDS.items():
        assert {getattr(plan.schedule, name) for plan in plans} == set(values)
    slabs = {(plan.slab.last > 0, plan.schedule.walk) for plan in plans if plan.slab}
    assert slabs == set(product([False, True], ["direct", "staged"]))


def test_the_corner_of_two_axes_padding_takes_the_zero_point():
    plain = cg.Layout((2, 3), "f4", axes="AB")
    blocked = cg.Layout((2, 3), "i1", axes="AB", order="AB3a4b")
    convert = cg.Quantize(1, [10, 20, 30], axis="B")
    out = cg.relayout_kernel(plain, blocked, convert=convert)(np.ones(6, "f4"), np.zeros(12, "i1"))
    assert out.tolist() == [11, 21, 31, 30] * 2 + [10, 20, 30, 30]


def transposing(shape, dtype="f4", convert=None, perm=(1, 0)):
    return describe_transpose(perm, dtype, shape, convert)[0]


def blocking(shape, order):
    return describe_relayout(*(cg.Layout(shape, "f4", axes="AB", order=o) for o in ("AB", order)))[
        0
    ]


MATRIX, LONG_ROWS = transposing((64, 72)), transposing((4096, 72))
UPDATE = transposing((64, 72), convert=cg.Accumulate(1, 1))
RUNS = transposing((9, 8, 4096), perm=(1, 0, 2))
HALVED_RUNS = transposing((9, 8, 64), convert=cg.Cast("f2"), perm=(1, 0, 2))
FIVE_ROWS = transposing((5, 16, 64), perm=(2, 1, 0))
BACKWARDS = with_strides(MATRIX, (64, 72), (288, -4), (256, 4))[0]
PADDED_RUNS, ZEROS = blocking((9, 5), "AB8b"), blocking((9, 5), "AB1024b")
NONTEMPORAL, STAGED = {"stores": "nontemporal"}, {"walk": "staged"}
ALIGNED = {"aligns": True, **STAGED}

REFUSALS = [
    ("a tile of the kind", MATRIX, "portable", {"tile": "whole loads"}),
    ("a tile that fits", transposing((12, 72)), "avx2", NONTEMPORAL),
    ("a target with non-temporal", MATRIX, "neon", NONTEMPORAL | STAGED),
    ("cached stores where", UPDATE, "avx2", NONTEMPORAL | STAGED),
    ("a stage, whose margins", MATRIX, "avx2", {"stores": "combined"}),
    ("a source to prefetch", ZEROS, "avx2", {"src_prefetch": "panel", **ROWS}),
    ("more than C99", MATRIX, "portable", {"src_prefetch": "panel"}),
    ("more than C99", MATRIX, "portable", {"dst_prefetch": "panel"}),
    ("more than C99", MATRIX, "portable", {"packs": True}),
    ("more than C99", MATRIX, "portable", STAGED),
    ("buffers that fit", LONG_ROWS, "avx2", {"row": 16_000, **STAGED}),
    ("buffers that fit", LONG_ROWS, "avx2", {"panel": 2**20, "packs": True}),
    ("rows of any length", RUNS, "avx2", {"walk": "rows"}),
    ("tiles, to read a packed", RUNS, "avx2", {"packs": True, **ROWS}),
    ("a run that both", MATRIX, "avx2", ROWS),
    ("a destination with no padding", PADDED_RUNS, "avx2", ROWS),
    ("a plain copy or an update", HALVED_RUNS, "avx2", ROWS),
    ("something to load", ZEROS, "avx2", {}),
    ("source rows that run forwards", BACKWARDS, "avx2", {"packs": True}),
    ("that each item is updated once", UPDATE, "avx2", {}),
    ("stores that are each one", MATRIX, "avx512", {"tile": "narrow", **NONTEMPORAL}),
    ("stores that are each one", HALVED_RUNS, "avx2", NONTEMPORAL),
    ("a long unbroken run", transposing((8, 8)), "avx2", {"aligns": True}),
    ("several strips", LONG_ROWS, "avx2", {"aligns": True, "row": 16_000}),
    ("tiles, to align", RUNS, "avx2", {"aligns": True, **ROWS}),
    ("no prefetch past", MATRIX, "avx2", {"dst_prefetch": "strip", **ALIGNED}),
    ("strips of whole lines", FIVE_ROWS, "portable", {"row": 64, "aligns": True}),
    ("a stage, or a tile", MATRIX, "avx2", {"aligns": True}),
]


@pytest.mark.parametrize(("requirement", "request_", "target", "fields"), REFUSALS)
def test_an_illegal_schedule_names_what_it_lacks(requirement, request_, target, fields):
    nest = choose_plans(request_, TARGETS[target])[-1][0].nest
    assert requirement in str(unmet_requirement(Plan(nest, TARGETS[target]).changed(**fields)))
