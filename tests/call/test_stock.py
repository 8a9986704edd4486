"""The stock kernels take any copy. The corpus has them under guard pages and sanitisers."""

from dataclasses import replace
from functools import cache, partial
from itertools import product
from math import prod

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.build import host
from codegen.build.loader import ffi
from codegen.build.stock import load_stock
from codegen.call import route, specialised
from codegen.call.stock import Stock, stock
from codegen.describe.converter import converter_for
from codegen.describe.copy import Copy
from codegen.describe.order import straight
from codegen.describe.sizes import Sizes
from codegen.plan.schedule import Measured, Schedule
from codegen.plan.stock_tuning import ZEROS
from codegen.targets import LINE, TARGETS, ZEN_3, Machine
from tests.support.arrays import assert_same, random_array, raw, shapes, spread, views
from tests.support.conversions import (
    REALS,
    assert_bit_equal,
    conversions,
    expected,
    hard_array,
    hard_values,
)
from tests.support.effort import HOST_TARGETS, each_host_target, examples
from tests.support.processes import output_of
from tests.support.relayouts import check_bytes
from tests.support.routes import by_route, recording_routes
from tests.support.strided import SMALL_CACHES, random_copies, small_blocks


@cache
def kernels_for(target):
    return Stock(load_stock(TARGETS[target]), SMALL_CACHES)


def check_transpose(a, perm, offset, threads):
    """The result lies `offset` bytes into a cache line, and the bytes around it must stay."""
    dense = np.empty(a.transpose(perm).shape, "u1")
    out, memory = spread(dense.shape, a.dtype, dense.strides, offset)
    before, out[...] = memory.copy(), a.transpose(perm)
    wanted, memory[...] = memory.copy(), before
    cg.transpose(a, perm, out=out, threads=threads)
    assert np.array_equal(raw(memory), raw(wanted)), (a.dtype, a.shape)


@pytest.fixture
def through_stock(target, monkeypatch):
    monkeypatch.setattr(route, "stock", lambda: kernels_for(target))
    with by_route("stock"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("codegen.call.threads.BYTES_PER_THREAD", 1)
        yield


@pytest.fixture
def plans(target, monkeypatch):
    """Those that the stock kernels run meanwhile."""
    kernels, seen = kernels_for(target), []
    prepare = kernels.prepare
    monkeypatch.setattr(kernels, "prepare", lambda given: seen.extend(given) or prepare(given))
    return seen


@pytest.fixture
def zen_3(target, monkeypatch):
    """A real machine's caches, in which the tests' arrays are small."""
    kernels = kernels_for(target)
    machine = kernels.library.new("struct machine *", ZEN_3.for_stock)
    monkeypatch.setattr(kernels, "machine", machine)


@pytest.fixture(params=["small_caches", "zen_3"])
def machine(request, target):
    """Run the test with tiny caches and with a real machine's, and give the name of each."""
    if request.param == "zen_3":
        request.getfixturevalue("zen_3")
    return request.param


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_any_shape_strides_and_item(target):
    for number, (dtype, shape, perm, strides) in enumerate(random_copies(examples(1500), 400_000)):
        a, _ = spread(shape, dtype, strides[0], offset=number % 5)
        out, memory = spread(a.transpose(perm).shape, dtype, strides[1], offset=number % 3 * 8)
        before, out[...] = memory.copy(), a.transpose(perm)
        wanted, memory[...] = memory.copy(), before
        cg.transpose(a, perm, out=out, threads=number % 3 + 1)
        assert np.array_equal(raw(memory), raw(wanted)), (dtype, shape, perm, strides)


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_every_cast_of_every_hard_value(target):
    swapped = [dtype.newbyteorder() for dtype in REALS if dtype.kind in "iuf"]
    for src, dst in [*product(REALS, REALS), *zip(swapped, swapped[1:] + swapped[:1])]:
        x, convert = hard_values(src)[:: 1 if dst.kind in "fVb" else 7], cg.Cast(dst)
        assert_bit_equal(cg.transpose(x, convert=convert), expected(convert, x))


@each_host_target
@pytest.mark.usefixtures("through_stock")
@settings(max_examples=examples(250))
@given(data=st.data(), shape=shapes(30_000), threads=st.integers(1, 3))
def test_any_conversion(target, data, shape, threads):
    convert, dtype = data.draw(conversions(shape))
    perm = data.draw(st.permutations(range(len(shape))))
    a, _ = data.draw(views(shape, dtype))
    a[...] = hard_array(shape, dtype)
    old = hard_array(shape, getattr(convert, "dtype", dtype))[::-1]
    out, _ = data.draw(views(old.transpose(perm).shape, old.dtype))
    out[...] = old.transpose(perm)
    cg.transpose(a, perm, out=out, convert=convert, threads=threads)
    assert_bit_equal(out, expected(convert, a, old).transpose(perm))


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_conversions_of_long_runs_before_or_after_the_mover(target, plans):
    copies = [copy[1:] for copy in random_copies(examples(600), 60_000, seed=5)]
    for rows, run in product((3, 4, 17, 40), (64, 65, 257, 333)):  # These fit the cache.
        strides = (rows * (run + 1), run + 1, 1), (rows * run, rows, 1)
        copies += [((2, rows, run), (0, 2, 1), strides)] * 21
    for number, (shape, perm, strides) in enumerate(copies):
        scales = np.linspace(0.5, 2, shape[axis := number % len(shape)])
        dtype, convert = [
            ("f4", cg.Cast("f2")),
            ("f8", cg.Cast("i2")),
            ("f4", cg.Quantize(0.5, 3)),
            ("f4", cg.Quantize(scales, axis=axis)),
            ("u1", cg.Normalize(scales, 2, axis=axis)),
            ("i2", cg.Affine(scales, 1, axis=axis)),
            ("f2", cg.Cast("f4")),
        ][number % 7]
        a, _ = spread(shape, np.dtype(dtype), strides[0])
        a[...] = hard_array(shape, a.dtype)
        wanted = expected(convert, a).transpose(perm)
        out, _ = spread(wanted.shape, wanted.dtype, strides[1], offset=number % 3 * 8)
        cg.transpose(a, perm, out=out, convert=convert, threads=number % 3 + 1)
        assert_bit_equal(out, wanted)
    first = {ffi.string(p.schedule.mover)[:5] for p in plans if p.schedule.converts_first}
    assert first == {b"matri", b"merge"} or not TARGETS[target].instructions.widths


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_a_merge_that_converts_first_stays_within_its_stage(target, plans):
    convert = cg.Normalize([0, 0], [1, 2], axis=1, dtype="f2")
    for count in 257, 301:
        a = hard_array((300, 2, count), np.dtype("f4"))
        result = cg.transpose(a, (0, 2, 1), convert=convert, threads=1)
        assert_bit_equal(result, expected(convert, a).transpose(0, 2, 1))
    is_staged = any(p.schedule.converts_first and p.schedule.is_staged for p in plans)
    assert is_staged or not TARGETS[target].instructions.has_nontemporal_stores


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_the_last_panel_holds_a_whole_tile(target):
    for inner, outer, rows in product((*range(20, 34), 43, 50, 65), range(3, 14), (16, 84)):
        a = random_array((rows, outer, inner), "u1")
        assert_same(cg.transpose(a), a.T)


@each_host_target
@pytest.mark.usefixtures("through_stock")
@pytest.mark.parametrize("width", [1, 32, 33, 65, 200, 40_000])
def test_colours_in_any_order_with_or_without_alpha(target, width):
    for channels, taken in product((3, 4), (slice(2, None, -1), slice(3), slice(None, 0, -1))):
        a = random_array((3, width + 5, channels), "u1")[:, :width, taken]
        assert_same(cg.transpose(a, (0, 1, 2)), a)
    grey = np.broadcast_to(random_array((3, width + 5, 1), "u1")[:, :width], (3, width, 3))
    assert_same(cg.transpose(grey, (0, 1, 2)), grey)


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_colours_go_past_the_cache_from_registers_at_any_alignment(target, plans):
    for count, offset in product((64 * 400, 30_011), (0, 1, 16, 48)):
        grey, bgr, bgra = (random_array((count, channels), "u1") for channels in (1, 3, 4))
        for a in np.broadcast_to(grey, (count, 3)), bgr[:, ::-1], bgra[:, 2::-1], bgra[:, :3]:
            check_transpose(a, (0, 1), offset, threads=offset % 3 + 1)
    direct = {ffi.string(p.schedule.mover) for p in plans if p.schedule.is_direct}
    assert len(direct) == 4 or target != "avx2"


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_rows_of_whole_lines_from_any_alignment(target):
    for dtype, rows, offset in product(("u2", "u4", "u8"), (32, 96, 416), (0, 8, 16, 48)):
        a = random_array((rows, 523), dtype)
        out, _ = spread(a.T.shape, a.dtype, (rows, 1), offset=offset)
        assert_same(cg.transpose(a, out=out), a.T)


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_evenly_spaced_rows_need_no_tables_however_they_end(target, plans, machine):
    shapes = product(("u1", "u2", "u4", "u8", "V16"), (5, 17, 33, 64, 65, 130, 600), (1, -1))
    for number, (dtype, rows, step) in enumerate(shapes):
        a = random_array((rows, 3, 140), dtype)[::step]
        for perm in (2, 1, 0), (1, 2, 0):
            check_transpose(a, perm, offset=number % 7 * 8, threads=number % 3 + 1)
    regular = [plan.schedule for plan in plans if plan.schedule.is_regular]
    if TARGETS[target].instructions.widths:
        items = {ffi.string(s.mover).rpartition(b"_")[2] for s in regular}
        assert items >= {b"1", b"2", b"4", b"8"}
    if TARGETS[target].instructions.has_nontemporal_stores:
        assert any(s.is_staged for s in regular) == (machine == "small_caches")


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_small_blocks_are_gathered_by_a_pattern(target, plans, machine):
    for number, (a, perm) in enumerate(small_blocks()):
        check_transpose(a, perm, offset=number % 7 * 8, threads=number % 3 + 1)
    patterns = [p.schedule for p in plans if ffi.string(p.schedule.mover).startswith(b"pattern")]
    if TARGETS[target].instructions.shuffles_bytes and TARGETS[target].instructions.widths:
        assert len(patterns) > len(plans) // 3
        assert any(s.stretch for s in patterns) == (machine == "small_caches")


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_gaps_between_the_items_or_short_rows_of_dst_are_left_alone(target, plans):
    for dtype, channels, step in product(("u1", "u2", "V3", "u8", "V40"), (1, 3, 7), (1, -1)):
        planes = random_array((channels, 2, 1300), dtype)[..., ::step]
        pixels = random_array((2, 1303, channels + 1), dtype, 1).copy()
        wanted = pixels.copy()
        wanted[:, 2:-1, 1:] = planes.transpose(1, 2, 0)
        cg.copyto(pixels[:, 2:-1, 1:], planes.transpose(1, 2, 0), threads=2)
        assert_same(pixels, wanted)
    for dtype, made, channels in product(("u1", "f4", "f8"), ("i2", "f4", "c16"), (1, 2)):
        planes = np.arange(channels * 9100).astype(dtype).reshape(channels, 70, 130)
        for perm in (1, 2, 0), (2, 1, 0):
            view = planes.transpose(perm)
            pixels = np.zeros((*view.shape[:2], 3), made)
            cg.copyto(pixels[..., :channels], view, convert=cg.Cast(made), threads=2)
            assert np.array_equal(pixels, np.pad(view, [(0, 0), (0, 0), (0, 3 - channels)]))
    by_items = [plan.schedule for plan in plans if ffi.string(plan.schedule.mover) == b"items"]
    assert {s.is_staged for s in by_items if s.spacing} == {False, True}
    assert {s.is_staged for s in by_items if s.is_regular} == {False, True}


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_a_broadcast_item_of_any_size_fills_rows_of_any_length(target, plans):
    for dtype, nbytes in product(("u1", "u2", "u4", "u8", "V16"), (64, 80, 208, 70_000)):
        items = random_array((5, 1), dtype)
        rows = np.broadcast_to(items, (5, nbytes // items.itemsize))
        check_transpose(rows, (0, 1), offset=nbytes % 48, threads=2)
    fills = [plan.schedule for plan in plans if ffi.string(plan.schedule.mover) == b"fill"]
    assert {s.unit_lanes for s in fills} >= {1, 2, 4, 8}


@each_host_target
@pytest.mark.usefixtures("through_stock")
@pytest.mark.parametrize("threads", [1, 3])
def test_an_overflow_in_any_threads_share_warns_and_the_next_call_does_not(target, threads):
    casts = [("f8", "f4", 1e300), ("c16", ">c8", 1e300j), ("f4", "f2", 65520), (">f4", ">f2", -1e5)]
    casts += [("f8", "f2", 65520), ("i4", "f2", 70_000), ("u2", "f2", 65535)]
    casts.append(("f8", ml_dtypes.bfloat16, 3.4028236e38))  # just past the greatest float32
    for (dtype, wanted, value), row in product(casts, (0, 101, 202)):
        a = np.ones((203, 70), dtype)
        a[row, -1] = value
        with pytest.warns(RuntimeWarning, match="overflow"):
            cg.ascontiguousarray(a.T, wanted, threads=threads)
        a[row, -1] = 2
        with np.errstate(over="raise"):
            assert cg.ascontiguousarray(a.T, wanted, threads=threads)[-1, row] == 2


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_a_signalling_nan_warns_as_it_is_narrowed(target):
    a = np.ones((203, 70))
    a.view("u8")[5, 7] = 0x7FF0_0000_0000_0001
    with pytest.warns(RuntimeWarning, match="invalid"):
        cg.ascontiguousarray(a.T, "f4")


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_accumulate_updates_each_item_once_in_rows_of_any_length(target):
    for length, rows in product((63, 65, 257, 300, 467, 1500), (2, 3, 4, 9)):
        for a in np.ones((length, rows), "f4").T, np.ones((rows, length), "f4"):
            out = np.zeros((rows, length + 7), "f4")[:, :length]
            cg.copyto(out, a, convert=cg.Accumulate(1, 1))
            assert (out == 1).all(), (length, rows)


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_a_few_channels_go_past_the_cache_from_registers_at_any_alignment(target, plans):
    for dtype, channels, offset, step in product(("u1", "u8"), (2, 3, 4), (0, 1, 16), (1, -1)):
        pixels = random_array((2, 9001, channels), dtype)[..., ::step]
        planes, threads = pixels.transpose(2, 0, 1).copy(), channels - 1
        # A pitch of 9024 pixels is whole cache lines, and leaves a gap after each row.
        out, memory = spread(planes.shape, dtype, (2 * 9024, 9024, 1), offset)
        wanted = memory.copy()
        cg.transpose(pixels, (2, 0, 1), out=out, threads=threads)
        assert_same(out, planes)
        assert_same(memory[9001:9024], wanted[9001:9024])
        out, _ = spread(pixels.shape, dtype, (9024 * channels, channels, 1), offset)
        assert_same(cg.stack(list(planes), -1, out, threads=threads), pixels)
    schedules = [plan.schedule for plan in plans]
    direct = {ffi.string(s.mover)[:5] for s in schedules if s.is_direct}
    assert direct == {b"split", b"merge"} or not TARGETS[target].instructions.has_nontemporal_stores


@each_host_target
@pytest.mark.usefixtures("through_stock")
@pytest.mark.parametrize("offset", [0, 8, 16, 32, 48])
@pytest.mark.parametrize("follows_rows", [False, True])
def test_wide_items_and_blocks_go_past_the_cache_with_no_stage(
    target, plans, offset, follows_rows, monkeypatch
):
    kernels = kernels_for(target)
    machine = kernels.parameters._replace(follows_rows=follows_rows)
    monkeypatch.setattr(kernels, "machine", kernels.library.new("struct machine *", machine))
    wide = product(("V16", "V48", "V64", "V272", "V2048"), (2, 9, 10, 35), (1, 7))
    narrow = product(("u1", "u2", "u4", "u8"), (6, 8, 9, 12, 16), (1216,))
    for number, (dtype, rows, columns) in enumerate([*wide, *narrow]):
        batch = 40_000 // (rows * columns * np.dtype(dtype).itemsize) + 1
        for shape in (batch, rows, columns + 1), (batch, columns, rows):
            a = random_array(shape, dtype)[..., : columns if shape[1] == rows else rows]
            check_transpose(a, (0, 2, 1), offset, threads=number % 3 + 1)
    direct = {ffi.string(p.schedule.mover)[:5] for p in plans if p.schedule.is_direct}
    assert b"items" in direct or not TARGETS[target].instructions.has_nontemporal_stores


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_short_rows_that_follow_one_another_are_joined_in_the_stage(target, plans):
    shapes = product(("u1", "u4"), (17, 21, 37), (5, 19), (33, 70))
    for number, (dtype, rows, outer, inner) in enumerate(shapes):
        a = random_array((150_000 // (rows * outer * inner) + 1, rows, outer, inner), dtype)
        for perm in (0, 3, 2, 1), (0, 2, 3, 1), (2, 0, 3, 1):
            check_transpose(a, perm, offset=number % 3 * 8, threads=number % 3 + 1)
    are_joined = any(plan.schedule.staged_runs > 1 for plan in plans)
    assert are_joined or not TARGETS[target].instructions.has_nontemporal_stores


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_tiles_start_on_the_sources_lines_from_any_alignment(target, plans):
    for dtype, start, width in product(("u1", "u4", "u8"), (0, 1, 4, 7), (1024, 1031)):
        a = random_array((70, 4096), dtype)[:, start : start + width]
        check_transpose(a, (1, 0), offset=start * 8, threads=start % 3 + 1)
    assert any(p.schedule.peels_source for p in plans) or not TARGETS[target].instructions.widths


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_rows_that_would_evict_each_other_are_staged_in_the_cache(target, plans, zen_3):
    shapes = (64, 32, 64), (32, 64, 70), (2,) * 16, (2048, 16), (2048, 9), (2, 1024, 24)
    for number, (dtype, shape) in enumerate(product(("u1", "u2", "u4", "u8"), shapes)):
        a = random_array(shape, dtype)
        check_transpose(a, range(a.ndim)[::-1], offset=number % 5 * 8, threads=number % 3 + 1)
    schedules = [plan.schedule for plan in plans]
    staged = {ffi.string(s.mover)[:5] for s in schedules if s.is_staged and not s.is_nontemporal}
    assert staged == {b"matri", b"split"} or not TARGETS[target].instructions.widths


@each_host_target
@pytest.mark.usefixtures("through_stock")
def test_the_padding_of_long_planes_is_read_from_within_the_zeros(target, plans, zen_3):
    blocks = (1, 2), (2, 3), (3, 4), (7, 4), (3, 16)
    for (channels, block), dtype, nbytes in product(blocks, ("u1", "u4"), (23, 40, 47, 196)):
        a = random_array((channels, nbytes * 1024 // np.dtype(dtype).itemsize), dtype)
        padded = np.pad(a, [(0, -channels % block), (0, 0)]).reshape(-1, block, a.shape[1])
        assert_same(cg.relayout(a, "CW", f"CW{block}c"), padded.transpose(0, 2, 1).copy())
    # What lies after the zeros may be zero too, so the results alone could hide an overrun.
    merges = [p for p in plans if p.request.zeros and b"merge" in ffi.string(p.schedule.mover)]
    for plan in merges:
        longest = plan.schedule.window + plan.schedule.least_window + LINE
        assert longest * plan.request.item_bytes <= ZEROS
    assert merges or not TARGETS[target].instructions.widths


@pytest.fixture
def _no_cache(monkeypatch):
    """With no shared cache, a run-time kernel hands every call to the stock kernels."""
    target = host.host_target()._replace(machine=Machine(shared_cache=0))
    monkeypatch.setattr(host, "host_target", lambda: target)
    monkeypatch.setattr(specialised, "load_described", lambda _: pytest.fail("it was compiled"))


@pytest.mark.usefixtures("_no_cache")
@pytest.mark.parametrize("order", ["HWC", "CHW", "CHW4c"])
@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_a_run_time_kernel_hands_over_the_real_sizes_and_not_its_guesses(order, channels):
    shape = channels, 6, 37
    destination = cg.Layout(shape, "u2", axes="CHW", order=order)
    for strides in (480, 80, 2), (2, -400, 10):
        source = cg.Layout(shape, "u2", axes="CHW", strides=strides, base=2000)
        kernel = cg.relayout_kernel(
            replace(source, shape=(None,) * 3, strides=(None,) * 3),
            replace(destination, shape=(None,) * 3),
        )
        sizes = {"shape": shape, "src_strides": strides}
        check_bytes(source, destination, partial(kernel, **sizes))
        check_bytes(source, destination, lambda *ends, k=kernel, s=sizes: k.bind(*ends, **s)())


@pytest.mark.usefixtures("_no_cache")
def test_a_winner_for_an_unaligned_out_is_not_passed_over_for_the_stock_kernels():
    source = cg.Layout((64, 64), "u1", axes="HW", strides=(None, 1))
    kernel = cg.relayout_kernel(source, cg.Layout((64, 64), "u1", axes="HW", order="WH"))
    program, sizes = kernel._program, Sizes(src_strides=(80, 1))
    assert program._stock_walk(sizes)
    assert not replace(program, measured=(Measured(False, (Schedule(),)),))._stock_walk(sizes)


def test_a_small_copy_is_prepared_only_when_it_comes_again():
    for _, shape, perm, strides in random_copies(400, 100_000, seed=1):
        a, _ = spread(shape, np.dtype("u2"), strides[0])
        with recording_routes() as calls:
            for prepared in 0, 1, 1:
                assert_same(result := cg.transpose(a, perm), a.transpose(perm))
                assert result.flags.carray
                assert len(calls) == prepared


_held = []
"""A field of a cffi struct, such as a plan's schedule, does not keep the struct alive."""


def plan_of(view, target=HOST_TARGETS[0], convert=None):
    """On a named machine, so that the plan is the same everywhere."""
    result, formula, *_ = converter_for(convert, view.dtype, view.ndim)
    strides = view.strides, np.empty(view.shape, result).strides
    kernels = Stock(kernels_for(target).library, ZEN_3)
    plans = kernels.plan(Copy(view.dtype, view.shape, straight(view.ndim), formula, (), strides))
    _held.append(plans)
    return plans[0]


@each_host_target
def test_a_plan_shares_out_every_byte_once(target):
    for dtype, shape, perm, _ in random_copies(300, 30_000_000, seed=3):
        plan = plan_of(view := np.empty(shape, dtype).transpose(perm), target)
        s = plan.schedule
        assert 0 <= s.first_row <= s.first_column <= s.first_outer <= s.rank
        rows = prod(loop.extent for loop in plan.loop[s.first_column : s.rank])
        assert s.unit_lanes * s.row_units * rows == view.nbytes
        assert s.least_window <= s.window <= s.row_units or s.window == s.row_units


@pytest.mark.skipif("avx2" not in HOST_TARGETS, reason="these are AVX2's movers")
@pytest.mark.parametrize(
    ("view", "mover"),
    [
        (np.empty((480, 640, 3), "u1").transpose(2, 0, 1), "split"),
        (np.empty((3, 480, 640), "u1").transpose(1, 2, 0), "merge"),
        (np.empty((2, 3, 4, 640), "u1").transpose(1, 3, 0, 2), "merge_8x"),
        (np.empty((6, 5000), "f4").T, "merge_6x"),
        (np.empty((8, 5000), "f4").T, "merge_8x"),
        (np.empty((16, 5000), "f4").T, "merge_16x"),
        (np.empty((5000, 4), "f4").T, "split"),
        (np.empty((90, 32, 4), "u1").swapaxes(1, 2), "split_32x4"),
        (np.empty((480, 640, 4), "u1")[..., 2::-1], "rgb_from_bgra"),
        (np.empty((480, 640, 3), "u1")[..., ::-1], "rgb_from_bgr"),
        (np.broadcast_to(np.empty((480, 640, 1), "u1"), (480, 640, 3)), "rgb_from_grey"),
        (np.empty((480, 640, 3), "u1")[..., 1], "gather"),
        (np.empty((9000, 4, 4), "f4").swapaxes(1, 2), "pattern"),
        (np.empty((56, 4, 56, 4, 3), "u2").transpose(0, 2, 4, 1, 3), "pattern"),
        (np.empty((500, 700), "f4").T, "matrix"),
        (np.empty((50, 70, 4), "f4").swapaxes(0, 1), "matrix_2x4_of_16"),
        (np.empty((50, 70, 16), "f4").swapaxes(0, 1), "items"),
        (np.empty((50, 70, 600), "f4").swapaxes(0, 1), "runs"),
        (np.broadcast_to(np.empty((500, 1), "f4"), (500, 700)), "fill"),
    ],
)
def test_each_kind_of_copy_gets_its_mover(view, mover):
    assert ffi.string(plan_of(view, "avx2").schedule.mover).decode().startswith(mover)


@pytest.mark.skipif("avx2" not in HOST_TARGETS, reason="it needs non-temporal stores")
def test_only_a_large_copy_goes_past_the_cache_and_then_in_whole_lines():
    plans = [plan_of(np.empty((rows, 2000), "f4").T, "avx2") for rows in (48, 4000, 4096, 4001)]
    schedules = [plan.schedule for plan in plans]
    assert [(s.is_nontemporal, s.is_direct) for s in schedules] == [(0, 0), (1, 1), (1, 0), (1, 0)]
    assert all(s.piece and 4 * s.window % LINE == 0 for s in schedules[1:])


@pytest.mark.skipif("avx2" not in HOST_TARGETS, reason="it needs non-temporal stores")
def test_a_large_copy_stays_in_the_cache_if_its_runs_would_end_inside_lines():
    views = [np.empty((1000, rows, 300, 3), "f4").transpose(2, 0, 3, 1) for rows in (19, 32)]
    assert [plan_of(view, "avx2").schedule.is_nontemporal for view in views] == [0, 1]


@pytest.mark.skipif("avx2" not in HOST_TARGETS, reason="these are AVX2's movers")
def test_only_a_matrix_whose_two_sides_compete_for_cache_sets_is_staged():
    views = [np.empty(shape, "u1").T for shape in product((2000, 2048), repeat=2)]
    plans = [plan_of(view, "avx2") for view in views]
    assert [plan.schedule.is_staged for plan in plans] == [0, 0, 0, 1]
    assert [plan.schedule.is_regular for plan in plans] == [1, 0, 0, 0]


@pytest.mark.skipif("avx2" not in HOST_TARGETS, reason="these are AVX2's movers")
def test_a_split_is_staged_only_if_its_planes_overfill_a_cache_set():
    views = [np.empty((20, pixels, 9), "f4").swapaxes(1, 2) for pixels in (512, 1024)]
    assert [plan_of(view, "avx2").schedule.is_staged for view in views] == [0, 1]


@pytest.mark.skipif("avx2" not in HOST_TARGETS, reason="it needs non-temporal stores")
def test_converted_planes_go_past_the_cache_only_if_they_start_alike_in_a_line():
    views = [np.empty((1081, width, 3), "u1").transpose(2, 0, 1) for width in (1920, 1921)]
    plans = [plan_of(view, "avx2", cg.Normalize(0, 255)) for view in views]
    assert [plan.schedule.is_nontemporal for plan in plans] == [1, 0]


@pytest.mark.skipif("avx2" not in HOST_TARGETS, reason="it needs non-temporal stores")
def test_rows_in_the_same_banks_get_longer_windows_unless_the_source_aliases_too():
    views = [np.empty(shape, "f4").T for shape in [(2064, 4000), (2048, 4000), (2048, 16384)]]
    assert [plan_of(view, "avx2").schedule.window for view in views] == [64, 128, 64]


def test_wide_items_come_from_fewer_rows_if_those_compete_for_a_cache_set():
    views = [np.empty((60, columns, 14), "f4").swapaxes(0, 1) for columns in (500, 512)]
    even, aliased = (plan_of(view).schedule.window for view in views)
    assert even > aliased


@pytest.mark.parametrize("shape", [(6, 0), (0, 6), (0,)])
def test_the_c_itself_writes_nothing_for_an_empty_copy(shape):
    src, memory = np.ones(64, "u1"), np.zeros(64, "u1")
    strided = Copy(
        src.dtype, shape, straight(rank := len(shape)), strides=((1, 6)[:rank], (8, 1)[:rank])
    )
    stock().prepare(stock().plan(strided))(memory, src, (), 1)
    assert not memory.any()


def test_every_axis_that_numpy_allows():
    a = random_array((2, 1, 1, 1) * 16, "u2")
    perm = np.random.default_rng(0).permutation(64)
    assert_same(cg.transpose(a, perm), a.transpose(perm))


def test_a_small_stack_is_enough():
    script = """
import threading, numpy as np, codegen as cg
threading.stack_size(64 * 1024)
a = (np.arange(2**24) % 251).astype("u1")

def work():
    for x in a.reshape(4096, 4096), a.reshape((2,) * 24), a[1:].reshape(-1, 3):
        print((cg.transpose(x, convert=cg.Normalize(1, 1), threads=3) + 1 == x.T).all())

threading.Thread(target=work).start()
"""
    assert output_of(script).split() == ["True"] * 3
