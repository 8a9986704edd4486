"""Whatever strategy can be built is right, however its parameters are drawn."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from math import gcd, prod
from random import Random

import numpy as np
import pytest
from codegen.plan.strategies.blocking import Blocking, StripShape
from codegen.plan.strategies.kinds import (
    Direct,
    IllegalStrategy,
    Prefetch,
    Rows,
    Staged,
    Tiled,
    Writes,
    Zeros,
)
from codegen.plan.strategies.plan import Choice, Plan

import codegen as cg
from codegen.build.library import load_library
from codegen.build.loader import ffi, pointer
from codegen.describe.converter import converter_for
from codegen.describe.copy import Copy, short_axes_only, with_strides
from codegen.describe.digits import storage_shape
from codegen.describe.order import parse_orders
from codegen.emit.copy import render_copy
from codegen.emit.templates import render
from codegen.emit.tree.expand import expand
from codegen.emit.tree.signature import signature_of
from codegen.plan.choose import choose_plans
from codegen.plan.tiles.choose import choose_tiles
from codegen.plan.tiles.scalar_tiles import scalar_tiles, single_lane
from codegen.plan.tiles.vector_tiles import vector_tiles
from codegen.plan.tiles.whole_lines import filling_lines
from codegen.targets import LINE, TARGETS
from tests.support.arrays import assert_same, random_array
from tests.support.conversions import assert_bit_equal, hard_array
from tests.support.effort import HOST_TARGETS, examples, slow_but
from tests.support.plans import interpret, plan_for
from tests.support.routes import by_route

COPIES = [(dtype, None) for dtype in ("u1", "u1", "u2", "u4", "u4", "u8", "V3", "V16")]
CONVERSIONS = [
    *COPIES,
    ("f4", lambda axis, steps: cg.Cast("f2")),
    ("u1", lambda axis, steps: cg.Normalize(steps, 3, axis=axis)),
    ("f4", lambda axis, steps: cg.Quantize(steps, steps % 100, axis=axis)),
    ("f4", lambda axis, steps: cg.Accumulate(2, 3)),
]


class Case:
    """A request on real arrays, with a drawn strategy for each of its nests."""

    def __init__(self, seed, targets, fuses=False, skews=False):
        self.random = random = Random(seed)
        self.fuses, self.skews = fuses, skews
        self.target, self.parts = TARGETS[random.choice(targets)], random.randint(1, 3)
        extents = [random.choice([1, 2, 3, 5, 16, 19, 33, 64, 70, 130]) for _ in range(3)]
        while prod(extents) > 12_000:
            extents[extents.index(max(extents))] //= 3
        dtype, conversion = random.choice(COPIES if fuses or skews else CONVERSIONS)
        if skews:
            extents = [random.choice([1, 2, 3]) * LINE // gcd(np.dtype(dtype).itemsize, 16)]
            extents += random.choice([1, 2, 3, 5]), random.choice([2, 5, 16, 19, 33])
        shape, axis = tuple(extents), random.randrange(3)
        convert = conversion and conversion(axis, np.arange(1, shape[axis] + 1))
        self.converter = converter = converter_for(convert, np.dtype(dtype), 3)
        blocks = [random.choice(["", "", "", "", "", "4b", "16b", "3a8b"]) for _ in range(2)]
        self.orders = "ABC" + blocks[0], "".join(random.sample("ABC", 3)) + blocks[1]
        self.orders = ("ABC", "CBA") if fuses else self.orders
        if skews:
            self.orders = "ABC", random.choice(["CBA", "BCA"])
            shape = (shape[0] // 2, 2 * shape[1], shape[2]) if fuses else shape
        orders = parse_orders(*self.orders)
        self.src, _ = self._array(storage_shape(shape, orders.source), dtype, bool(convert))
        self.dst, self.memory = self._array(
            storage_shape(shape, orders.destination), converter.result, bool(convert)
        )
        fixed = random.choice([shape, shape, short_axes_only(shape, orders.blocked)])
        dense = Copy(np.dtype(dtype), fixed, orders, converter.formula, converter.follows)
        self.request, self.inputs = with_strides(dense, shape, self.src.strides, self.dst.strides)
        self.plans = list(map(self._redrawn, choose_plans(self.request, self.target)))

    def _array(self, shape, dtype, is_number):
        steps = [self.random.choice([1] * 10 + [-1, 2]) for _ in shape]
        whole = [n * abs(step) + self.random.choice([0, 0, 0, 3]) for n, step in zip(shape, steps)]
        memory = hard_array(whole, dtype) if is_number else random_array(whole, dtype, 1).copy()
        return memory[tuple(slice(None, None, s) for s in steps)][tuple(map(slice, shape))], memory

    def _redrawn(self, estimated):
        geometry, instructions = estimated.geometry, self.target.instructions
        geometry = (self.fuses and geometry.fused) or geometry
        tiles = [*scalar_tiles(geometry), *vector_tiles(geometry, instructions)]
        tiles += 3 * choose_tiles(geometry, instructions)
        if instructions.has_nontemporal_stores:
            tiles += [filling_lines(tile, geometry) for tile in tiles]
        for draw in range(5000):
            with suppress(IllegalStrategy):
                strategy = self._strategy(geometry, instructions, self.random.choice(tiles))
                if self.skews and draw < 200:  # some nests cannot be
                    strategy = self._skewed(strategy)
                choice = Choice(strategy)
                return Plan((choice, *estimated.choices[-1:] * bool(choice.conditions)))
        raise AssertionError(f"nothing is legal for {self.request}")

    def _strategy(self, geometry, instructions, tile):
        choice = self.random.choice

        def order():
            return tuple(self.random.sample(geometry.loops, len(geometry.loops)))

        whole_runs = choice([(), tuple(choice([1, 100, 1024]) for _ in geometry.loops)])
        strip = StripShape(tile.counts, choice([1, 24, 64, 128, 300]), whole_runs)
        peels = choice([False, True]), choice([False, False, True])
        blocking = Blocking(strip, choice([1, 500, 2048, 8192]), order(), *peels)
        common, writes = (geometry, instructions, blocking), choice(list(Writes))
        if (kind := choice([Direct, Direct, Direct, Staged, Rows, Zeros])) is Zeros:
            return Zeros(*common)
        if kind is Rows:
            return Rows(*common, writes, choice([False, True]))
        prefetches = choice(list(Prefetch)), choice(list(Prefetch))
        return kind(*common, tile, order(), writes, choice([False, True]), *prefetches)

    def _skewed(self, strategy):
        if not isinstance(strategy, Tiled):
            raise IllegalStrategy
        blocking = replace(strategy.blocking, peels=False)
        stores = {"writes": Writes.NONTEMPORAL, "dst_prefetch": Prefetch.NOTHING}
        return replace(strategy, blocking=blocking, skews=True, **stores)

    def check(self, run):
        """Against numpy's route, which test_routes.py holds to the plain formulas."""
        before, sizes = self.memory.copy(), dict(zip("ABC", self.inputs))
        convert = self.converter.conversion
        with by_route("numpy"):
            cg.relayout(self.src, *self.orders, sizes=sizes, out=self.dst, convert=convert)
        wanted, self.memory[...] = self.memory.copy(), before
        result = run()
        (assert_bit_equal if convert else assert_same)(self.memory, wanted)
        return result

    def interpreted(self):
        arguments = self.src, self.dst, self.inputs, self.converter, self.parts
        past_lines = (self.random.choice([0, 0, 1, 16, 24, 48, 63]) for _ in range(2))
        return interpret(self.request, self.plans, *arguments, *past_lines)

    def compiled(self):
        signature = signature_of(self.request, "kernel")
        module = expand(self.plans, signature)
        source = render_copy(module, self.request, self.plans, self.target, signature)
        library = load_library(source, render("copy.h.j2", signature=signature), self.target)
        shape = [] if self.request.is_fixed else [list(self.inputs)]
        tables = [ffi.from_buffer("float[]", table) for table in self.converter.tables]
        for part in range(self.parts):
            library.kernel_part(
                pointer(self.src), pointer(self.dst), *shape, *tables, part, self.parts
            )


@pytest.mark.parametrize("batch", slow_but([0], range(12)))
def test_in_the_interpreter(batch):
    for seed in range(100 * batch, 100 * batch + examples(100)):
        case = Case(seed, list(TARGETS))
        case.check(case.interpreted)


def fused_cases(batch, targets, count):
    cases = (Case(seed, targets, fuses=True) for seed in range(1000 * batch, 1000 * (batch + 1)))
    fused = (case for case in cases if case.plans[0].choices[0].strategy.geometry.unfused)
    return [next(fused) for _ in range(count)]  # raises if too few can be fused


@pytest.mark.parametrize("batch", slow_but([0], range(4)))
def test_fused_loops_in_the_interpreter(batch):
    for case in fused_cases(batch, list(TARGETS), examples(40)):
        case.check(case.interpreted)


def skewed_cases(batch, targets, count):
    seeds = range(1000 * batch, 1000 * (batch + 1))
    targets = [name for name in targets if TARGETS[name].instructions.has_nontemporal_stores]
    cases = (Case(seed, targets, fuses=seed % 3 == 0, skews=True) for seed in seeds)
    skewed = (case for case in cases if getattr(case.plans[0].choices[0].strategy, "skews", False))
    return [next(skewed) for _ in range(count)]


@pytest.mark.parametrize("batch", slow_but([0], range(6)))
def test_skews_in_the_interpreter(batch):
    for case in skewed_cases(batch, list(TARGETS), examples(25)):
        case.check(case.interpreted)


@pytest.mark.parametrize("batch", slow_but([0], range(4)))
def test_skews_in_c(batch):
    if not any(TARGETS[name].instructions.has_nontemporal_stores for name in HOST_TARGETS):
        pytest.skip("this CPU has no non-temporal stores")
    for case in skewed_cases(batch, HOST_TARGETS, examples(6)):
        case.check(case.compiled)


def test_the_corner_of_two_axes_padding_takes_the_zero_point():
    plain = cg.Layout((2, 3), "f4", axes="AB")
    blocked = cg.Layout((2, 3), "i1", axes="AB", order="AB3a4b")
    convert = cg.Quantize(1, [10, 20, 30], axis="B")
    out = cg.relayout_kernel(plain, blocked, convert=convert)(np.ones(6, "f4"), np.zeros(12, "i1"))
    assert out.tolist() == [11, 21, 31, 30] * 2 + [10, 20, 30, 30]


@pytest.mark.parametrize("batch", slow_but([0], range(20)))
def test_a_sample_in_c(batch):
    for seed in range(8 * batch, 8 * batch + 8):
        case = Case(seed, HOST_TARGETS)
        case.check(case.compiled)


@pytest.mark.parametrize("batch", slow_but([0], range(4)))
def test_fused_loops_in_c(batch):
    for case in fused_cases(batch, HOST_TARGETS, examples(8)):
        case.check(case.compiled)


@pytest.mark.slow
def test_the_draws_reach_every_kind_and_every_parameter():
    seen = Counter()
    for seed in range(1200):
        for strategy in (nest.choices[0].strategy for nest in Case(seed, list(TARGETS)).plans):
            values = [*vars(strategy).values(), strategy.blocking.peels and "peels"]
            values.append(strategy.blocking.peels_source and "peels the source")
            values.append(getattr(strategy, "packs", False) and "packs")
            drawn = (v for v in values if isinstance(v, Writes | Prefetch | str))
            seen.update((type(strategy), value) for value in (None, *drawn))
    wanted = {(kind, value) for kind in (Direct, Staged) for value in (*Writes, "packs", *Prefetch)}
    wanted |= {(kind, "peels") for kind in (Direct, Staged, Rows, Zeros)}
    wanted |= {(kind, "peels the source") for kind in (Direct, Staged, Rows)}
    wanted |= {(Rows, Writes.CACHED), (Rows, Writes.NONTEMPORAL)}
    assert wanted - set(seen) == {(Direct, Writes.COMBINED)}


def test_a_vector_that_is_stored_in_pieces_cannot_bypass_the_cache():
    (choice,) = plan_for((1, 0), "u1", (64, 64), "avx512").choices
    geometry, instructions = choice.strategy.geometry, choice.strategy.instructions
    split = next(
        t for t in vector_tiles(geometry, instructions) if t.width == 64 and t.stores[0][1:]
    )
    blocking = Blocking(StripShape(split.counts, 64), 4096, (0, 1))
    legal = Direct(geometry, instructions, blocking, split, (0, 1))
    with pytest.raises(IllegalStrategy, match="each one whole vector"):
        replace(legal, writes=Writes.NONTEMPORAL)


@pytest.mark.parametrize("target", ["sse2", "avx2"])
def test_short_vectors_bypass_the_cache_only_as_whole_lines(target):
    (choice,) = plan_for((1, 0), "f4", (64, 64), target).choices
    geometry, instructions = choice.strategy.geometry, choice.strategy.instructions

    def bypassing(tile):
        blocking = Blocking(StripShape(tile.counts, 64), 4096, (0, 1))
        return Direct(geometry, instructions, blocking, tile, (0, 1), Writes.NONTEMPORAL)

    with pytest.raises(IllegalStrategy, match="together are whole lines"):
        bypassing(choice.strategy.tile)
    assert bypassing(filling_lines(choice.strategy.tile, geometry)).tile.counts[0] == LINE // 4


@pytest.mark.parametrize(
    ("target", "changes", "requirement"),
    [
        ("neon", {"writes": Writes.NONTEMPORAL}, "non-temporal stores"),
        ("portable", {"packs": True}, "vectors"),
        ("portable", {"src_prefetch": Prefetch.RUNS}, "C99"),
        ("avx2", {"tile_order": (0, 0)}, "each loop once"),
        ("avx2", {"instructions": TARGETS["sse2"].instructions}, "that the target has"),
    ],
)
def test_an_illegal_strategy_names_what_it_requires(target, changes, requirement):
    with pytest.raises(IllegalStrategy, match=requirement):
        replace(plan_for((1, 0), "f4", (64, 72), target).choices[0].strategy, **changes)


def test_a_stage_must_fit_and_a_plan_must_end_in_what_always_applies():
    strategy = plan_for((1, 0), "f4", (4001, 4000)).choices[0].strategy
    wide = replace(strategy.blocking, strip=replace(strategy.blocking.strip, row_bytes=16_000))
    with pytest.raises(IllegalStrategy, match="<= 49152"):
        replace(strategy, blocking=wide)
    with pytest.raises(IllegalStrategy, match="may not hold"):
        Plan(plan_for((1, 0), "f4", None).choices[:-1])


@pytest.mark.parametrize("extent", [66, 330])
@pytest.mark.parametrize("row_bytes", [1, 64])
def test_a_peel_is_counted_in_the_destinations_items_and_ends_with_its_loop(extent, row_bytes):
    src, convert = hard_array((extent, 19), "f4"), cg.Quantize(0.5, 0)
    converter = converter_for(convert, src.dtype, 2)
    request = Copy(src.dtype, src.shape, parse_orders("AB", "BA"), converter.formula)
    geometry, target = choose_plans(request, TARGETS["avx2"])[0].geometry, TARGETS["avx2"]
    blocking = Blocking(StripShape((1, 1), row_bytes), 1, (1, 0), peels=True)
    tile = single_lane(geometry)
    packed = Direct(geometry, target.instructions, blocking, tile, (0, 1), packs=True)
    dst = np.zeros((19, extent), converter.result)
    interpret(request, [Plan((Choice(packed),))], src, dst, (), converter, past_line=1)
    assert_same(dst, cg.transpose(src, convert=convert))
