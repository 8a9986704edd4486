"""When the one-call functions compile, and what they do when they cannot."""

import gc
import tracemalloc
import weakref
from itertools import count, groupby, permutations
from mmap import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call import route
from codegen.call.operands import may_overlap
from codegen.describe.converter import MAX_CONVERTERS
from codegen.describe.requests import describe_relayout, describe_transpose
from tests.support.arrays import assert_same, random_array, views
from tests.support.conversions import assert_bit_equal, conversions, hard_array
from tests.support.processes import eventually, has_ended
from tests.support.routes import ROUTES, by_route, recording_routes
from tests.support.sandbox import Sandbox

PRELUDE = """
import itertools, warnings, numpy as np, codegen as cg
from codegen.call import route, specialised

# By this clock a copy takes 0.06 s, so that four repeats pay for a compile.
route.perf_counter = itertools.count(0, 0.06).__next__

# Such a clock cannot tell which route is faster, so a kernel is taken as soon as it is ready.
def swap_in(call, move):
    call.move, call.route = move, route.SPECIALISED
route.PreparedCall._keep_the_faster = swap_in

def image(rows=1200, columns=300):
    return (np.arange(rows * columns * 3) % 251).astype("u1").reshape(rows, columns, 3)

def check(a, times=1, **options):
    for _ in range(times):
        assert (cg.transpose(a, (2, 0, 1), **options) == a.transpose(2, 0, 1)).all()

def wait_for_background():
    if thread := specialised.TieringCounter._compiling:
        thread.join()
"""
LOGGED = "logging.getLogger('codegen').setLevel('DEBUG')\n"


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


def choices(log):
    """The routes in turn, each with the number of calls that took it."""
    lines = (line for line in log.splitlines() if line.startswith("DEBUG uint8"))
    taken = ("numpy" if "numpy" in s else "stock" if "stock" in s else "kernel" for s in lines)
    return [(route, len(list(calls))) for route, calls in groupby(taken)]


def test_a_shape_seen_once_compiles_nothing_however_long_it_takes(sandbox):
    script = """
route.perf_counter = itertools.count(0, 1000).__next__
for rows in range(1200, 1220): check(image(rows))
print("jinja2" in sys.modules)
"""
    log = sandbox.run(PRELUDE + LOGGED + script, CODEGEN_COMPILE="wait")
    assert (sandbox.compiles, choices(log), log.split()[-1]) == (0, [("stock", 20)], "False")


def test_a_repeated_shape_gets_a_kernel_which_later_processes_find(sandbox):
    log = sandbox.run(PRELUDE + LOGGED + "check(image(), 9)", CODEGEN_COMPILE=" Wait ")
    assert choices(log) == [("stock", 5), ("kernel", 4)]
    log = sandbox.run(PRELUDE + LOGGED + "check(image(), 9)", CODEGEN_COMPILE="never")
    assert (sandbox.compiles, choices(log)) == (1, [("stock", 2), ("kernel", 7)])


def test_never_means_never(sandbox):
    log = sandbox.run(PRELUDE + LOGGED + "check(image(), 30)", CODEGEN_COMPILE="never")
    assert (sandbox.compiles, choices(log)) == (0, [("stock", 30)])


def test_an_unknown_mode_is_quoted(monkeypatch):
    monkeypatch.setenv("CODEGEN_COMPILE", "later")
    with pytest.raises(ValueError, match=r"'later'.*background, wait, never"):
        cg.transpose(np.zeros((1013, 1019), "u2"))


def test_an_explicit_kernel_warms_the_one_call_functions(sandbox):
    script = "cg.transpose_kernel((2, 0, 1), 'u1', (1200, 300, 3))(image()); check(image(), 4)"
    assert choices(sandbox.run(PRELUDE + LOGGED + script))[1:] == [("stock", 2), ("kernel", 2)]


def test_new_values_share_a_kernel(sandbox):
    script = """
for mean in range(8):
    a, convert = image(), cg.Normalize([mean, 0, 0], 1, axis="C")
    result = cg.relayout(a, "HWC", "CHW4c", convert=convert)
    assert (result[0, ..., :3] == a - np.float32(convert.mean)).all() and not result[..., 3].any()
"""
    log = sandbox.run(PRELUDE + LOGGED + script, CODEGEN_COMPILE="wait")
    assert (sandbox.compiles, choices(log)) == (1, [("stock", 5), ("kernel", 3)])


def test_calls_carry_on_and_may_fork_during_a_compile(sandbox):
    script = """
check(image(), 7)
wait_for("held")
check(image(), 10)
if os.fork() == 0:
    signal.alarm(60)
    check(image())
    print((cg.transpose_kernel((1, 0), "u1", (2, 3))(image(2, 1)[:, 0]) >= 0).all())
    sys.exit()
os.wait()
open("go", "w").close()
wait_for_background()
check(image(), 2)
"""
    sandbox.hold_first_compile()
    log = sandbox.run(PRELUDE + LOGGED + script, PYTHONWARNINGS="ignore")
    assert "True" in log.split()
    assert (sandbox.compiles, choices(log)) == (2, [("stock", 19), ("kernel", 1)])


def test_exit_ends_a_compile_and_does_not_wait_for_it(sandbox):
    sandbox.before_compiling("echo $$ > draft; mv draft pid; sleep 200")
    assert sandbox.run(PRELUDE + "check(image(), 7); wait_for('pid')") == ""
    assert eventually(lambda: has_ended(int((sandbox.root / "pid").read_text())))


@pytest.mark.parametrize("mode", ["background", "wait"])
@pytest.mark.parametrize("compiler", ["false", "no-such-cc"])
def test_with_a_broken_compiler_they_warn_once_and_kernels_raise(sandbox, compiler, mode):
    script = """
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(12):
        check(image()), check(image(), convert=cg.Cast("f4")), wait_for_background()
print(len(caught), caught[0].filename, caught[0].message)
try: cg.transpose_kernel((2, 0, 1), "u1")(image())
except CompileError: print("raised")
"""
    output = sandbox.run(PRELUDE + script, CC=compiler, CODEGEN_COMPILE=mode)
    assert output.startswith("1 <string> tensor-codegen goes on without a specialised kernel")
    assert compiler in output
    assert output.endswith("raised")


def test_a_machine_with_no_compiler_hears_nothing_of_it(sandbox):
    script = "sys.modules['ziglang'] = None\ncheck(image(), 12)"
    log = sandbox.run(PRELUDE + LOGGED + script, CC=None, PATH="", PYTHONWARNINGS="error")
    assert choices(log) == [("stock", 12)]


def test_prepared_calls_are_bounded_and_hold_no_arrays():
    convert, a = cg.Normalize([1, 2], 3, axis=1), np.zeros((2000, 2), "u1")
    for rows in range(1, 2 * route.MAX_CALLS):
        cg.transpose(a[:rows], convert=convert)
    assert 0 < len(route._calls) <= route.MAX_CALLS
    held = [weakref.ref(one) for one in (a, convert, convert._tables["mean"])]
    del a, convert
    gc.collect()
    assert [reference() for reference in held] == [None] * 3


def test_a_conversion_is_freed_at_once_and_keeps_few_converters():
    convert, a = cg.Normalize([1, 2], 3, axis=-2), random_array((3, 4, 5, 2, 3), "u1")
    for perm in permutations(range(5)):
        wanted = (a - np.float32([[1], [2]])) / np.float32(3)
        assert_same(cg.transpose(a, perm, convert=convert), wanted.transpose(perm))
    assert len(convert._converters) <= MAX_CONVERTERS
    gc.disable()
    try:
        table = weakref.ref(convert._tables["mean"])
        del convert
        assert table() is None
    finally:
        gc.enable()


def test_a_described_copy_keeps_its_conversion():
    layouts = cg.Layout((4, 3), "u1"), cg.Layout((4, 3), "f4")
    _, transposing = describe_transpose((1, 0), "u1", (4, 3), cg.Normalize(1, 2))
    _, relaying = describe_relayout(*layouts, cg.Normalize(1, 2))
    gc.collect()
    assert transposing.conversion == relaying.conversion == cg.Normalize(1, 2)


def test_timing_a_few_repeats_counts_the_time_of_all(monkeypatch):
    reads = count(0, 3e-6)
    monkeypatch.setattr(route, "perf_counter", reads.__next__)
    a = random_array((32, 32, 3), "u1")
    with recording_routes() as calls:
        for _ in range(300):
            cg.transpose(a, (2, 0, 1))
    assert calls[0].seconds == pytest.approx(300 * (3e-6 + route.CALL_SECONDS), rel=0.05)
    assert next(reads) / 3e-6 < 100


def test_a_repeat_is_not_prepared_again_even_with_new_values():
    a = random_array((32, 32, 3), "u1")
    with recording_routes() as calls:
        for mean in range(3):
            result = cg.transpose(a.copy(), (2, 0, 1), convert=cg.Normalize([mean] * 3, 1, axis=2))
            assert_same(result, a.transpose(2, 0, 1) - np.float32(mean))
    assert [call.route for call in calls] == ["the stock kernels"]


NAMES = [
    lambda a: cg.transpose(a, (2, 0, 1)),
    lambda a: cg.transpose(a.reshape(-1, a.shape[2])),
    lambda a: cg.relayout(a, "HWC", "CHW"),
    lambda a: cg.rearrange(a, "h w c -> c (h w)"),
    lambda a: cg.ascontiguousarray(a.transpose(2, 0, 1)),
    lambda a: cg.asfortranarray(a.reshape(-1, a.shape[2])),
    lambda a: cg.copyto(
        np.empty_like(a[None].transpose(3, 0, 1, 2), order="C"), a[None].transpose(3, 0, 1, 2)
    ),
]


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ((8, 8, 3), "numpy"),
        ((40, 40, 3), "the stock kernels"),
        ((900, 900, 3), "the stock kernels"),
        ((900, 900, 1), "numpy"),
        ((4100, 4100, 1), "the stock kernels"),
    ],
)
def test_an_equal_copy_takes_an_equal_route_by_any_name(shape, wanted):
    with recording_routes() as calls:
        for call in NAMES:
            call(np.empty(shape, "u1"))
    assert {call.route for call in calls} == {wanted}


def test_equal_copies_count_together_and_share_one_compile(sandbox):
    script = """
a = image()
for _ in range(4):
    cg.transpose(a, (2, 0, 1)), cg.asfortranarray(a.view("i1").reshape(-1, 3))
cg.transpose_kernel((1, 0), "?", (360_000, 3))(a.view("?").reshape(-1, 3))
"""
    log = sandbox.run(PRELUDE + LOGGED + script, CODEGEN_COMPILE="wait")
    assert (sandbox.compiles, choices(log)) == (1, [("stock", 4)])


@pytest.mark.parametrize(
    "call",
    [
        "cg.transpose(image(4, 5), (2, 0, 1))",
        "cg.transpose(image(32, 32), (2, 0, 1), convert=cg.Affine(clip=(0, 99 + number)))",
        "cg.stack([image(40, 40)[..., n].copy() for n in range(3)], -1)",
    ],
)
def test_a_small_call_gets_its_kernel_too(sandbox, call):
    script = f"""
for number in range(7):
    result = {call}
print(*(call.route for call in route._calls.values()))
route._calls.clear(), specialised.counter_for.cache_clear()
print((result == {call}).all())
"""
    log = sandbox.run(PRELUDE + script, CODEGEN_COMPILE="wait")
    assert (sandbox.compiles, log) == (1, "a specialised kernel\nTrue")


@pytest.mark.parametrize(("seconds", "wins"), [(0.9, True), (1.1, False)])
def test_a_kernel_stays_only_if_it_is_the_faster(monkeypatch, seconds, wins):
    clock, taken = [0], []

    def move_taking(time):
        return lambda *_: (clock.append(clock[-1] + time), taken.append(time))

    monkeypatch.setattr(route, "perf_counter", lambda: clock[-1])
    call = route.PreparedCall((1,), 1, "the stock kernels", move_taking(1))
    call._keep_the_faster(move_taking(seconds))
    for _ in range(2 * route.TRIAL_CALLS + 3):
        call.move()
    assert taken == [seconds, 1] * route.TRIAL_CALLS + [seconds if wins else 1] * 3
    assert (call.route == route.SPECIALISED) == wins


def test_the_background_starts_the_compiler_and_no_other_program(sandbox):
    script = """
sys.executable, sys.frozen, programs = "false", True, []
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and programs.append(given[0]))
check(image(), 5), wait_for_background(), check(image(), 2)
print(programs == [os.environ["CC"]])
"""
    log = sandbox.run(PRELUDE + LOGGED + script)
    assert (choices(log), log.split()[-1]) == ([("stock", 6), ("kernel", 1)], "True")


def test_a_passing_failure_to_load_the_stock_kernels_is_not_remembered(sandbox):
    script = """
from codegen.call import stock
load = stock.load_stock
def failing_once(_):
    stock.load_stock = load
    raise MemoryError
stock.load_stock = failing_once
check(image(), 2)
"""
    log = sandbox.run(PRELUDE + LOGGED + script, PYTHONWARNINGS="ignore")
    assert choices(log) == [("numpy", 1), ("stock", 1)]


@pytest.mark.parametrize("rows", [3, 700])
@pytest.mark.parametrize(
    "run",
    [
        lambda a, out: cg.transpose(a, out=out),
        lambda a, out: cg.copyto(np.asarray(out), np.asarray(a).T),
        lambda a, out: cg.copyto(out, a.T, where=np.True_),
        lambda a, out: cg.stack(list(a), -1, out),
        lambda a, out: cg.transpose_kernel((1, 0), "u4").bind(a, out)(),
    ],
)
def test_two_maps_of_one_file_overlap(tmp_path, rows, run):
    np.save(tmp_path / "a.npy", before := random_array((rows, rows), "u4"))
    (tmp_path / "link.npy").hardlink_to(tmp_path / "a.npy")
    run(np.load(tmp_path / "a.npy", "r"), np.load(tmp_path / "link.npy", "r+"))
    assert_same(np.load(tmp_path / "a.npy"), before.T)


def test_only_maps_of_the_same_bytes_overlap(tmp_path):
    def mapped(name, offset):
        return np.memmap(tmp_path / name, "u1", "r+", offset, 5000)

    for name in "ab":
        (tmp_path / name).write_bytes(bytes(20_000))
    assert may_overlap(mapped("a", 4999)[:1], mapped("a", 0))
    assert not may_overlap(mapped("a", 4999)[1:], mapped("a", 0))
    assert not may_overlap(mapped("b", 0), mapped("a", 0))
    with open(tmp_path / "a", "r+b") as file:
        assert may_overlap(*(np.frombuffer(mmap(file.fileno(), 0)) for _ in range(2)))


ORDERS = st.sampled_from(["NCHW", "NHWC", "NCHW16c", "NCHW3c", "NCHW8c2n", "NHCW4c"])


@pytest.mark.parametrize(
    ("route", "examples"),
    [("stock", 100), pytest.param("specialised", 15, marks=pytest.mark.slow)],
)
def test_relayouts_agree_with_numpy(route, examples):
    arguments = {"data": st.data(), "source": ORDERS, "destination": ORDERS}
    settings(max_examples=examples)(given(**arguments)(check_relayout))(route)


def check_relayout(route, data, source, destination):
    extents = [(1, 3, 17), (3, 19), (2, 16), (16, 21, 50)]
    shape = tuple(data.draw(st.sampled_from(choice)) for choice in extents)
    convert, dtype = data.draw(conversions(shape) | st.just((None, np.dtype("u2"))))
    if getattr(convert, "axis", None) is not None:
        convert = type(convert)(**convert._arguments() | {"axis": "NCHW"[convert.axis]})
    storage = [cg.relayout(np.empty(shape, "u1"), "NCHW", o).shape for o in (source, destination)]
    a, _ = data.draw(views(storage[0], dtype))
    a[...] = hard_array(a.shape, dtype)
    out, _ = data.draw(views(storage[1], getattr(convert, "dtype", dtype)))
    options = {"sizes": dict(zip("NCHW", shape)), "convert": convert}
    with by_route("numpy"):
        wanted = cg.relayout(a, source, destination, out=out.copy(), **options)
    with by_route(route):
        assert_bit_equal(cg.relayout(a, source, destination, out=out, **options), wanted)


def test_a_float_perm_is_refused_after_the_equal_integer_one():
    a = random_array((2, 3), "u1")
    cg.transpose(a, (1, 0), out=np.empty((3, 2), "u1"))
    with pytest.raises(TypeError, match=r"1\.0"):
        cg.transpose(a, (1.0, 0.0))


def test_an_axis_that_numpy_would_wrap_is_quoted_when_values_follow_it():
    by_channel = cg.Normalize([1, 2, 3], [2, 3, 4], axis=2)
    with pytest.raises(ValueError, match=str(2**32 + 2)):
        cg.transpose(np.zeros((2, 4, 3), "uint8"), (2**32 + 2, 0, 1), convert=by_channel)


@pytest.mark.parametrize("sizes", [dict, [("C", 3)], {1: 3}])
def test_sizes_must_map_names_to_extents(sizes):
    with pytest.raises(TypeError, match="is not a dict of extents"):
        cg.relayout(np.zeros((1, 1, 2, 2, 16)), "NCHW16c", "NHWC", sizes=sizes)


def test_a_small_out_may_overlap_the_input_at_another_stride():
    x = np.arange(8)
    assert cg.transpose(x[:4], out=x[::2]).tolist() == [0, 1, 2, 3]


def test_a_conversion_in_numpy_needs_no_memory_beside_its_result():
    a = np.random.default_rng(0).standard_normal((3, 1100, 1000), np.float32)
    scale, out = np.float32(np.linspace(0.1, 0.2, 1100)), np.empty((1100, 1000, 3), "i1")
    tracemalloc.start()
    with by_route("numpy"):
        cg.transpose(a, (1, 2, 0), out=out, convert=cg.Quantize(scale, axis=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes
    assert_same(out, np.rint(a / scale[:, None]).astype("i1").transpose(1, 2, 0))


@pytest.mark.parametrize("rows", [3, 300, 3000])
def test_out_is_checked_at_every_size(rows):
    a = random_array((rows, 301), "f4")
    out = cg.transpose(a)
    assert cg.transpose(a, out=out) is out
    assert_same(cg.transpose(a, out=np.empty_like(out, order="F")), a.T)
    alias = a.copy()
    assert_same(cg.transpose(alias, out=alias.reshape(out.shape)), a.T)
    for bad in (out[1:], out.view("i4"), np.ma.array(out), np.broadcast_to(out, out.shape)):
        with pytest.raises((TypeError, ValueError), match="out"):
            cg.transpose(a, out=bad)


def test_an_unknown_target_is_quoted(monkeypatch):
    monkeypatch.setenv("CODEGEN_TARGET", "mmx")
    with pytest.raises(ValueError, match="mmx"):
        cg.transpose(np.zeros((1000, 1100), "u1"))


@pytest.mark.parametrize(
    ("broken", "consequence"),
    [
        ("driver.choose_plans", "goes on without"),
        ("driver.render_copy", "goes on without"),
        ("call.stock.load_stock", "uses numpy"),
    ],
)
def test_a_fault_of_ours_costs_one_warning_and_no_result(sandbox, broken, consequence):
    script = f"""
import codegen.driver
codegen.{broken} = lambda *_: 1 / 0
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    check(image(200)), check(image(), 12), check(image(1201), 12)
print(len(caught), caught[0].filename, caught[0].message)
"""
    output = sandbox.run(PRELUDE + script, CODEGEN_COMPILE="wait")
    assert output.startswith(f"1 <string> tensor-codegen {consequence}")
    assert "ZeroDivisionError" in output


def test_two_layouts_need_no_compiler(sandbox):
    script = """
warnings.simplefilter("error")
gaps = cg.Layout((2, 3), "u1", axes="NC", strides=(-8, 2), base=9)
blocks = cg.Layout((2, 3), "u1", axes="NC", order="NC4c")
stored = cg.relayout(bytes(range(14)), gaps, blocks)
print(stored.ravel(), list(cg.relayout(stored, blocks, gaps, out=bytearray(b"c" * 14))))
"""
    wanted = "[ 9 11 13  0  1  3  5  0] [99, 1, 99, 3, 99, 5, 99, 99, 99, 9, 99, 11, 99, 13]"
    assert sandbox.run(PRELUDE + script, CC="false") == wanted


@pytest.mark.parametrize("route", ROUTES)
def test_padding_by_channel_takes_memory_in_proportion_to_the_result(route):
    convert = cg.Quantize([1, 2, 4], [5, 6, 7], axis="C")

    def run():
        with by_route(route):
            return cg.relayout(np.full((1, 3), 4, "f4"), "NC", "NC9000000c", convert=convert)

    run()
    tracemalloc.start()
    result = run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * result.nbytes
    assert result[0, 0, :3].tolist() == [9, 8, 8]
    assert (result[0, 0, 3:] == 7).all()
