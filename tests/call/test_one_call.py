"""When the one-call functions compile, and what they do when they cannot."""

import tracemalloc
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call import routes
from tests.support.arrays import assert_same, random_array, views
from tests.support.conversions import assert_bit_equal, conversions, hard_array
from tests.support.processes import eventually, has_ended
from tests.support.routes import ROUTES, by_route
from tests.support.sandbox import Sandbox

PRELUDE = """
import itertools, warnings, numpy as np, codegen as cg
from codegen.call import background, routes

# By this clock a copy takes 0.3 s, so that four repeats pay for a compile.
routes.perf_counter = itertools.count(0, 0.3).__next__

def image(rows=1200, columns=300):
    return (np.arange(rows * columns * 3) % 251).astype("u1").reshape(rows, columns, 3)

def check(a, times=1, **options):
    for _ in range(times):
        assert (cg.transpose(a, (2, 0, 1), **options) == a.transpose(2, 0, 1)).all()

def wait_for_background():
    with background._busy:
        pass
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
routes.perf_counter = itertools.count(0, 1000).__next__
for rows in range(1200, 1220): check(image(rows))
print("jinja2" in sys.modules)
"""
    log = sandbox.run(PRELUDE + LOGGED + script, CODEGEN_COMPILE="wait")
    assert (sandbox.compiles, choices(log), log.split()[-1]) == (0, [("stock", 20)], "False")


def test_a_repeated_shape_gets_a_kernel_which_later_processes_find(sandbox):
    log = sandbox.run(PRELUDE + LOGGED + "check(image(), 9)", CODEGEN_COMPILE=" Wait ")
    assert choices(log) == [("stock", 6), ("kernel", 3)]
    log = sandbox.run(PRELUDE + LOGGED + "check(image(), 9)", CODEGEN_COMPILE="never")
    assert (sandbox.compiles, choices(log)) == (1, [("stock", 3), ("kernel", 6)])


def test_never_means_never(sandbox):
    log = sandbox.run(PRELUDE + LOGGED + "check(image(), 30)", CODEGEN_COMPILE="never")
    assert (sandbox.compiles, choices(log)) == (0, [("stock", 30)])


def test_an_unknown_mode_is_quoted(monkeypatch):
    monkeypatch.setenv("CODEGEN_COMPILE", "later")
    with pytest.raises(ValueError, match=r"'later'.*background, wait, never"):
        cg.transpose(np.zeros((1013, 1019), "u2"))


def test_an_explicit_kernel_warms_the_one_call_functions(sandbox):
    script = "cg.transpose_kernel((2, 0, 1), 'u1', (1200, 300, 3))(image()); check(image(), 4)"
    assert choices(sandbox.run(PRELUDE + LOGGED + script)) == [("stock", 3), ("kernel", 1)]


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
    assert (sandbox.compiles, choices(log)) == (2, [("stock", 18), ("kernel", 2)])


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


def test_many_shapes_leave_a_bounded_number_of_counters():
    a = np.zeros(2 * routes.COUNTED_BYTES, "u1")
    for extra in range(routes.MAX_COUNTERS + 9):
        cg.transpose(a[extra:]), cg.transpose(a[extra:])
    assert routes._counter.cache_info().currsize == routes.MAX_COUNTERS >= len(routes._seen)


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
