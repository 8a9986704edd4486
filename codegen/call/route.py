"""`copy`, which every public function ends in, and the choice between numpy and C.

A copy takes one of three routes: numpy, the stock kernels, or a specialised kernel. The work that
does not depend on the arrays' addresses (checking, choosing the route, planning) is done once and
kept as a prepared call. A repeat looks that up, checks for overlap, allocates the result and moves
the bytes.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from codegen.build import log
from codegen.build.host import choose_target, target_setting
from codegen.build.loader import pointer
from codegen.cached import remember
from codegen.call import in_numpy
from codegen.call.memory import allocating
from codegen.call.operands import check_output, checked_input, has_own_rules, may_overlap
from codegen.call.specialised import compile_mode, counter_for
from codegen.call.stock import Move, loaded_stock, stock
from codegen.call.threads import thread_count
from codegen.describe.arguments import Array, row_major
from codegen.describe.converter import Converter
from codegen.describe.copy import Copy
from codegen.describe.digits import storage_shape
from codegen.describe.formula import Formula
from codegen.describe.numbers import SMALL_FLOATS
from codegen.describe.order import Orders, straight
from codegen.describe.sizes import NO_SIZES
from codegen.lower.key import nest_key
from codegen.lower.strands import WIDEST_RECORD
from codegen.targets import KIB, LINE, MIB, Target

TINY_ITEMS = 2_000
"""A copy of fewer items goes to numpy if `dst[...] = src` can do it, because numpy finishes in the
time that it takes us to call C."""

CALLS_APART = 4
"""Copying one array of a join by itself takes Python as long as this many plain calls."""

LONG_ROW = 1 * KIB
"""numpy is as fast as the cache allows on contiguous runs of at least this many bytes."""

LARGE_BYTES = 1 * MIB
"""Copies of this size may get threads. They also take long enough that writing to the log and
reading environment variables cost nothing noticeable."""

STRAIGHT_BYTES = 16 * MIB
"""A contiguous copy is left to numpy below this size. Above it, threads and non-temporal stores
make ours faster."""

CALL_SECONDS = 2e-6
"""Python's share of a call, which is added to the time that is measured around the move."""

SAMPLED_SECONDS = 50e-6
"""Reading the clock twice would add a tenth to a small call. So in each stretch of repeats that
lasts this long, one call is timed and counts for them all."""

COUNTED_SECONDS = 0.002
"""A prepared call reports to its tiering counter each time that it has used this much time. The
first report lowers the copy to find the counter, which takes a tenth as long."""

TRIAL_CALLS = 9
"""A new specialised kernel and the previous route each get this many calls. The faster stays."""

MAX_CALLS = 512
"""The cache of prepared calls is emptied at this size, which bounds its memory."""

STOCK, SPECIALISED = "the stock kernels", "a specialised kernel"


class Listed(NamedTuple):
    """Separate arrays of one shape, dtype and strides, as one source whose first axis counts them.

    They must share no memory with the destination.
    """

    arrays: Sequence[Array]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


class PreparedCall:
    """A copy that is checked and has its route, ready for any arrays with the same layout.

    It holds no array and no table of values, so it keeps none of the user's memory.
    """

    def __init__(self, shape: tuple[int, ...], nbytes: int, route: str, move: Move) -> None:
        self.shape, self.nbytes, self.route, self.move = shape, nbytes, route, move
        self.allocate, self.seconds = allocating(np.empty, nbytes), 0.0
        self.untimed = 0
        """How many more repeats go straight to `move`, before the next goes through `run`."""
        self._stands_for = 0
        """How many calls the next timing counts for. The first counts for none."""
        self.request: Copy | None = None
        """The copy, for as long as its repeats count towards a specialised kernel."""
        self.target: str | None = None
        """For a large copy, the value of `CODEGEN_TARGET` that it was prepared for."""
        self._key: tuple[str, Target] | None = None

    def run(self, dst: Array, src: Any, converter: Converter | None, threads: int | None) -> None:
        """Make the move and time it. A large copy also gets its threads and its line in the log."""
        count = 1
        if is_large := self.nbytes >= LARGE_BYTES:
            log.debug("%s %s: %s", src.dtype, src.shape, self.route)
            count = 1 if threads == 1 else thread_count(threads, self.nbytes)
        start = perf_counter()
        self.move(dst, src, converter.tables if converter else (), count)
        seconds = perf_counter() - start + CALL_SECONDS
        self.seconds += seconds * self._stands_for
        self.untimed = 0 if is_large else int(SAMPLED_SECONDS / seconds)
        self._stands_for = self.untimed + 1
        if self.seconds >= COUNTED_SECONDS:
            self.count(converter)

    def count(self, converter: Converter | None) -> None:
        """Report the time used to the counter, and try the specialised kernel if it is ready."""
        seconds, self.seconds = self.seconds, 0.0
        if not (request := self.request):
            return
        self._key = key = self._key or (nest_key(request), choose_target(None))
        if program := counter_for(*key).add(seconds, request, key[1]):
            move = program.prepare(NO_SIZES, converter.tables if converter else ())
            self.request = None
            self._keep_the_faster(_adapted(move, request, converter))

    def _keep_the_faster(self, specialised: Move) -> None:
        """Alternate between both routes for a few calls. The stock kernels win on some shapes."""
        moves, times = (specialised, self.move), (list[float](), list[float]())

        def take_turn(*arguments: Any) -> None:
            turn, start = len(times[0]) > len(times[1]), perf_counter()
            moves[turn](*arguments)
            times[turn].append(perf_counter() - start)
            if len(times[1]) >= TRIAL_CALLS:
                ours, theirs = (sorted(each)[len(each) // 2] for each in times)
                self.move = moves[ours > theirs]
                self.route = self.route if ours > theirs else SPECIALISED

        self.move = take_turn


_calls: dict[object, PreparedCall] = {}
_seen: dict[int, None] = {}
"""The hashes of small copies that have come once. Such a copy is prepared if it comes again, so
shapes that never repeat push no prepared call out."""


def copy(
    dst: Array | None,
    src: Any,
    converter: Converter | None = None,
    threads: int | None = None,
    orders: Orders | None = None,
    shape: Any = None,
    kernel: Any = None,
) -> Array:
    """Copy `src` to `dst`, or to a new C-contiguous array, and return the array written.

    `src` is a plain numpy array or a `Listed`. Both sides have the same shape, unless `shape` is
    given. Then `orders` says how each side stores those items, or else `src` is broadcast to them.
    The caller has checked that the converter's values fit the source. If a `kernel` is given, it
    prepares and caches its own calls.
    """
    calls = _calls if kernel is None else kernel._calls
    written = dst is None or (dst.shape, dst.strides, dst.dtype)
    key = src.shape, src.strides, src.dtype, written, converter and converter[:4], orders, shape
    call = calls.get(key)
    if call is None or (call.target is not None and call.target != target_setting()):
        is_plain = dst is None and not (converter or orders or kernel) and src.dtype.isbuiltin == 1
        if is_plain and src.nbytes < LARGE_BYTES and (digest := hash(key)) not in _seen:
            remember(_seen, digest, None, MAX_CALLS)
            return _copy_unprepared(src)
        call = (_prepare if kernel is None else kernel._prepare)(dst, src, converter, orders, shape)
        if call.route != _LAST_RESORT:
            remember(calls, key, call, MAX_CALLS)

    if dst is None:
        dst = call.allocate(call.shape, src.dtype if converter is None else converter.result)
    elif not dst.flags.writeable:
        check_output(dst, dst.shape, dst.dtype)
    elif type(src) is not Listed and may_overlap(src, dst):
        if not (converter or orders or kernel) and in_numpy.move_if_shifted(dst, src):
            return dst
        # Tiles are moved in any order, so an overlapping source has to be saved first.
        return copy(dst, copy(None, src, None, threads), converter, threads, orders, shape, kernel)
    if call.untimed > 0:
        call.untimed -= 1
        call.move(dst, src, () if converter is None else converter.tables, 1)
    else:
        call.run(dst, src, converter, threads)
    return dst


def apart_from(array: Any, written: Any) -> Any:
    """Return `array`, or a copy of it if writing to `written` might change it."""
    are_numpys = isinstance(array, np.ndarray) and isinstance(written, np.ndarray)
    if not (are_numpys and may_overlap(np.asarray(array), np.asarray(written))):
        return array
    return array.copy() if has_own_rules(array) else copy(None, np.asarray(array))


def forget_calls() -> None:
    """Drop the plain calls that are prepared, and their counters, so each finds its route again."""
    _calls.clear()
    _seen.clear()
    counter_for.cache_clear()


def stop_counting() -> None:
    """Keep the calls that are prepared so far on their present route, for timing it."""
    for call in _calls.values():
        call.request = None


def _copy_unprepared(src: Array) -> Array:
    """Copy a small array whose layout is new.

    Preparing a call would take longer than the copy, and many programs never repeat a shape.
    """
    if src.size < TINY_ITEMS or src.dtype.hasobject or not (kernels := loaded_stock()):
        return src.copy()
    dst = allocating(np.empty, src.nbytes)(src.shape, src.dtype)
    kernels.copy_unplanned(dst, src)
    return dst


def _prepare(
    dst: Array | None, src: Any, converter: Converter | None, orders: Orders | None, shape: Any
) -> PreparedCall:
    dtype, formula, follows = (src.dtype, None, ()) if converter is None else converter[:3]
    if shape and not orders:
        # The plan keeps the broadcast's strides of 0, and numpy's route broadcasts by itself. So
        # this view, which is slow to make, is needed only here and not on each call.
        src = np.broadcast_to(src, shape)
    if formula and formula.is_packed and not orders:
        orders, shape = straight(len(src.shape)), converter.unpacked(src.shape)  # type: ignore[union-attr]
    stored = src.shape
    if orders:
        stored = storage_shape(shape, orders.destination, formula.per_byte[1] if formula else 1)
        if src.dtype.hasobject and orders.blocked:
            checked_input(src)  # This refuses objects, since block padding could not hold one.
    if dst is not None:
        check_output(dst, stored, dtype)
    elif converter:
        converter.check_output(dst)
    dst_strides: Any = row_major(stored, dtype.itemsize) if dst is None else dst.strides
    how = shape if orders else stored, orders or straight(len(stored)), formula, follows
    request = Copy(src.dtype, *how, (src.strides, dst_strides), type(src) is Listed)
    nbytes = max(prod(stored) * dtype.itemsize, prod(src.shape) * src.dtype.itemsize)
    route, move, may_gain = choose_route(request, converter, nbytes)
    call = PreparedCall(stored, nbytes, route, move)
    if may_gain:
        call.request = request
    if nbytes >= LARGE_BYTES:
        compile_mode()  # A mistake in that setting shows at once, and not at the first compile.
        call.target = target_setting()
    return call


_LAST_RESORT = "numpy, for lack of the stock kernels"


def choose_route(request: Copy, converter: Converter | None, nbytes: int) -> tuple[str, Move, bool]:
    """Return the route's name, its move, and whether a specialised kernel could be faster."""
    dtype, formula, orders = request.dtype, request.formula, request.orders
    is_listed = request.is_listed
    shape: Any = request.fixed_shape
    # numpy is a candidate only if `dst[...] = src` does exactly this copy.
    is_assignment = (
        orders is straight(len(shape))
        and not is_listed
        and (not formula or (converter and converter.warns))
    )
    assign = in_numpy.assign if dtype.names is None else in_numpy.assign_records
    items, may_gain = prod(shape), nbytes > 0 and not dtype.hasobject
    if is_assignment and (items < TINY_ITEMS or not may_gain):
        return "numpy", assign, may_gain and request.strides[0] != request.strides[1]
    if may_gain and (kernels := stock()):
        if converter and request.regroups_fields:
            return STOCK, _packing_afterwards(converter, orders, shape), False
        plans = kernels.plan(request)
        if is_assignment and (plan := plans[0]).suits_numpy and _has_vector_loop(formula):
            run = plan.inner_items
            is_long = run * nbytes >= items * LONG_ROW and nbytes < LARGE_BYTES
            if is_long or (run == items and nbytes < STRAIGHT_BYTES):
                return "numpy", assign, False
        return STOCK, _adapted(kernels.prepare(plans), request, converter, plans[0]), True

    def in_general(dst: Array, src: Any, *_: object) -> None:
        whole = np.array(src.arrays) if is_listed else src
        if converter and converter.warns:
            return in_numpy.assign(dst, whole)
        in_numpy.copy_in_numpy(whole, dst, converter or Converter(dtype), orders, shape)

    return _LAST_RESORT, in_general, False


def _packing_afterwards(converter: Converter, orders: Orders, shape: Any) -> Move:
    """Return a move that converts to one item per byte, and then packs in a second pass.

    The stock kernels have one loop over the items of a packed byte. Repacking an axis to another
    number of bits would need two, one for each side.
    """
    # The move is cached, so it must hold neither the user's tables nor their conversion.
    first, packing = converter._replace(tables=()).keeping(None).packing_apart()

    def move(dst: Array, src: Array, tables: Any, threads: int) -> None:
        items = copy(None, src, first._replace(tables=tables), threads, orders, shape)
        copy(dst, items, packing, threads)

    return move


def is_tiny(items: int) -> bool:
    """Whether numpy would be done with so few items before C had been called."""
    return items < TINY_ITEMS


def numpy_stacks_faster(first: Array, count: int, axis: int) -> bool:
    """Whether to hand a join to numpy before even looking at each of its arrays."""
    if is_tiny(first.size * count):
        return True
    if first.nbytes >= LARGE_BYTES and first.nbytes * count >= STRAIGHT_BYTES:
        return False
    rows, is_dense = prod(first.shape[:axis]), first.flags.c_contiguous
    if is_dense and (rows == 1 or first.nbytes >= rows * LONG_ROW):
        return True
    # If the joined rows are too wide to weave, each array takes a call of its own. That pays only
    # where numpy is slow on an array: it has many rows, or many items that are not contiguous.
    is_wide = first.nbytes >= rows * LINE and first.nbytes * count > rows * WIDEST_RECORD
    return is_wide and is_tiny(rows if is_dense else first.size // CALLS_APART)


def _has_vector_loop(formula: Formula | None) -> bool:
    """Whether numpy casts at the speed of a copy. It takes other types an item at a time."""
    ends = (formula.src, formula.dst) if formula else ()
    return all(not n.is_swapped and n.parts == 1 and n.name not in SMALL_FLOATS for n in ends)


def _adapted(move: Move, request: Copy, converter: Converter | None, plan: Any = None) -> Move:
    """Wrap a move in C with the offsets of separate arrays, and with numpy's warnings for casts.

    Searching the result for an overflow takes as long as the cast. So that is skipped if the stock
    kernels' `plan` shows that the CPU has flagged none.
    """

    def move_listed(dst: Array, src: Listed, tables: Sequence[Array], threads: int) -> None:
        first = pointer(src.arrays[0])
        offsets = np.array([pointer(array) - first for array in src.arrays], np.int64)
        move(dst, src.arrays[0], (offsets, *tables), threads)

    in_c = move_listed if request.is_listed else move
    formula = request.formula
    if not (formula and converter and converter.warns and converter.result.kind not in "iu"):
        return in_c
    # A cast to a 16-bit float from any type but float32 may round in software, which sets no flag.
    is_flagged = plan and (formula.src.name == "float32" or formula.dst.name not in SMALL_FLOATS)

    def cast(dst: Array, src: Any, tables: Sequence[Array], threads: int) -> None:
        errors = np.geterr()
        pairs = zip(dst, src.arrays) if request.is_listed else [(dst, src)]
        if errors["under"] != "ignore" or errors["invalid"] not in ("ignore", "warn"):
            for pair in pairs:  # Only numpy can report underflow and invalid values.
                in_numpy.assign(*pair)
            return
        reports = formula.may_overflow and errors["over"] != "ignore"
        overflows = reports and is_flagged and plan.overflows
        in_c(dst, src, tables, threads)
        if reports and (not is_flagged or plan.overflows != overflows):
            for pair in pairs:
                in_numpy.report_overflow(*pair)

    return cast
