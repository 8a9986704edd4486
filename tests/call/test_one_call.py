"""When the one-call functions compile, and what they do when they cannot."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen as cg
from codegen.call import in_memory
from codegen.describe.order import parse_orders, permuting
from tests.support.arrays import assert_same, random_array, views
from tests.support.conversions import assert_bit_equal, conversions, hard_array
from tests.support.sandbox import Sandbox

PRELUDE = """
import warnings, numpy as np, codegen as cg
from codegen.call import in_memory, routes

# By this clock a copy takes 60 ms, so that the fifth pays for a compile, and a compile no time.
routes.perf_counter = lambda: now
now = 0
def slow(function):
    def slowed(*arguments, **options):
        global now
        now += 0.06
        return function(*arguments, **options)
    return slowed
in_memory.copy_in_numpy = slow(in_memory.copy_in_numpy)
routes.Program.prepare = slow(routes.Program.prepare)

def image(rows, columns=300):
    return (np.arange(rows * columns * 3) % 251).astype("u1").reshape(rows, columns, 3)

def check(a, **options):
    assert (cg.transpose(a, (2, 0, 1), **options) == a.transpose(2, 0, 1)).all()
"""
LOGGED = "logging.getLogger('codegen').setLevel('DEBUG')\n"


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


def choices(log):
    lines = [line for line in log.splitlines() if line.startswith("DEBUG uint8")]
    return [
        "numpy" if "numpy" in line else "run-time" if "n1" in line else "fixed" for line in lines
    ]


def test_work_that_does_not_come_back_compiles_nothing(sandbox):
    log = sandbox.run(PRELUDE + LOGGED + "check(image(2)), check(image(200)), check(image(201))")
    assert (sandbox.compiles, choices(log)) == (0, ["numpy"] * 3)


def test_shapes_share_a_kernel_once_it_pays_and_later_processes_use_it_at_once(sandbox):
    log = sandbox.run(PRELUDE + LOGGED + "for rows in range(200, 220): check(image(rows))")
    assert choices(log) == ["numpy"] * 5 + ["run-time"] * 15
    assert log.count("INFO compiled") == 1
    log = sandbox.run(PRELUDE + LOGGED + "check(image(500)); print('jinja2' in sys.modules)")
    assert (sandbox.compiles, choices(log), log.split()[-1]) == (1, ["run-time"], "False")


def test_a_shape_that_keeps_coming_gets_its_own_kernel(sandbox):
    log = sandbox.run(PRELUDE + LOGGED + "for _ in range(40): check(image(200))")
    assert list(dict.fromkeys(choices(log))) == ["numpy", "run-time", "fixed"]
    assert sandbox.compiles == 2


def test_an_explicit_kernel_warms_the_one_call_functions(sandbox):
    script = "cg.transpose_kernel((2, 0, 1), 'u1', (None, None, 3))(image(1)); check(image(200))"
    assert choices(sandbox.run(PRELUDE + LOGGED + script)) == ["run-time"]


def test_one_array_may_pay_for_a_compile(sandbox):
    script = "in_memory.numpy_seconds = lambda *_: 1.0\ncheck(image(200))"
    assert choices(sandbox.run(PRELUDE + LOGGED + script)) == ["run-time"]


def test_only_large_arrays_are_sampled_and_the_estimate_grows_with_them():
    def estimate(rows):
        a = np.broadcast_to(np.zeros(1000, "f4"), (rows, 1000))
        return in_memory.numpy_seconds(a, (1, 0), in_memory.converter_for(None, a.dtype, 2))

    assert estimate(1000) == 0
    assert estimate(10**12) > 1000


def test_blocked_shapes_and_new_values_share_a_kernel(sandbox):
    script = """
for rows in range(200, 212):
    a, convert = image(rows), cg.Normalize([rows, 0, 0], 1, axis="C")
    result = cg.relayout(a, "HWC", "CHW4c", convert=convert)
    assert (result[0, ..., :3] == a - np.float32(convert.mean)).all() and not result[..., 3].any()
"""
    assert choices(sandbox.run(PRELUDE + LOGGED + script))[-1] == "run-time"
    assert sandbox.compiles == 1


@pytest.mark.parametrize("compiler", ["false", "no-such-cc"])
def test_without_a_compiler_they_warn_once_and_kernels_raise(sandbox, compiler):
    script = """
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for rows in range(200, 220):
        check(image(rows)), check(image(rows), convert=cg.Cast("f4"))
print(len(caught), caught[0].message)
try: cg.transpose_kernel((2, 0, 1), "u1")(image(200))
except CompileError: print("raised")
"""
    output = sandbox.run(PRELUDE + script, CC=compiler)
    assert output.startswith("1 tensor-codegen uses numpy")
    assert compiler in output
    assert output.endswith("raised")


def test_others_carry_on_and_may_fork_during_a_compile(sandbox):
    script = """
worker = threading.Thread(target=lambda: [check(image(200)) for _ in range(6)])
worker.start()
wait_for("held")
check(image(201))
if os.fork() == 0:
    signal.alarm(60)
    print((cg.transpose_kernel((1, 0), "u1", (2, 3))(image(2, 1)[:, 0]) >= 0).all(), flush=True)
    os._exit(0)
os.wait()
open("go", "w").close()
worker.join()
"""
    sandbox.hold_first_compile()
    assert sandbox.run(PRELUDE + script, PYTHONWARNINGS="ignore") == "True"


def test_many_shapes_leave_a_bounded_number_of_routes():
    a = np.zeros(200_000, "u1")
    for extra in range(2 * in_memory.MAX_ROUTES):
        cg.transpose(a[: 140_000 + extra])
    assert in_memory._route.cache_info().currsize == in_memory.MAX_ROUTES


ORDERS = st.sampled_from(["NCHW", "NHWC", "NCHW16c", "NCHW3c", "NCHW8c2n", "NHCW4c"])


@pytest.mark.slow
@settings(max_examples=15)
@given(data=st.data(), source=ORDERS, destination=ORDERS)
def test_run_time_relayout_kernels_agree_with_numpy(data, source, destination):
    extents = [(1, 3, 17), (3, 19), (2, 16), (16, 21, 50)]
    shape = tuple(data.draw(st.sampled_from(choice)) for choice in extents)
    convert, dtype = data.draw(conversions(shape) | st.just((None, np.dtype("u2"))))
    if getattr(convert, "axis", None) is not None:
        convert = type(convert)(**convert._arguments() | {"axis": "NCHW"[convert.axis]})
    storage = [cg.relayout(np.empty(shape, "u1"), "NCHW", o).shape for o in (source, destination)]
    a, _ = data.draw(views(storage[0], dtype))
    a[...] = hard_array(a.shape, dtype)
    out, _ = data.draw(views(storage[1], getattr(convert, "dtype", dtype)))
    orders = parse_orders(source, destination)
    shape = tuple(shape["NCHW".index(letter)] for letter in orders.axes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(in_memory, "SMALL_BYTES", np.inf)
        wanted = in_memory.moved(a, orders, shape, out.copy(), convert, 1)
        patch.setattr(in_memory, "SMALL_BYTES", 0)
        assert_bit_equal(in_memory.moved(a, orders, shape, out, convert, 1, is_part=True), wanted)


@pytest.mark.slow
@settings(max_examples=10)
@given(data=st.data(), perm=st.permutations(range(3)))
def test_run_time_transpose_kernels_take_any_strides(data, perm):
    a, _ = data.draw(views((130, 3, 190), "u2", broadcasts=True))
    out, _ = data.draw(views(a.transpose(perm).shape, "u2"))
    assert_same(
        in_memory.moved(a, permuting(tuple(perm)), a.shape, out, None, 1, is_part=True),
        a.transpose(perm),
    )


def test_a_float_perm_is_refused_after_the_equal_integer_one():
    a = random_array((2, 3), "u1")
    cg.transpose(a, (1, 0), out=np.empty((3, 2), "u1"))
    with pytest.raises(TypeError, match=r"1\.0"):
        cg.transpose(a, (1.0, 0.0))


def test_a_small_out_may_overlap_the_input_at_another_stride():
    x = np.arange(8)
    assert cg.transpose(x[:4], out=x[::2]).tolist() == [0, 1, 2, 3]


def test_a_conversion_in_numpy_needs_no_memory_beside_its_result(monkeypatch):
    monkeypatch.setattr(in_memory, "SMALL_BYTES", np.inf)
    a = np.random.default_rng(0).standard_normal((3, 1100, 1000), np.float32)
    scale, out = np.float32(np.linspace(0.1, 0.2, 1100)), np.empty((1100, 1000, 3), "i1")
    tracemalloc.start()
    cg.transpose(a, (1, 2, 0), out=out, convert=cg.Quantize(scale, axis=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes
    assert_same(out, np.rint(a / scale[:, None]).astype("i1").transpose(1, 2, 0))


def test_a_repeated_call_is_checked_as_the_first_was(monkeypatch):
    a = random_array((300, 301), "f4")
    cg.transpose_kernel((1, 0), a.dtype, a.shape)(a)
    out = cg.transpose(a)
    with monkeypatch.context() as patch:
        patch.setattr(in_memory, "_route", None)  # the usual way is closed
        assert_same(cg.transpose(a), a.T)
        assert cg.transpose(a, out=out) is out
    assert_same(cg.transpose(a, out=np.empty_like(out, order="F")), a.T)
    alias = a.copy()
    assert_same(cg.transpose(alias, out=alias.reshape(out.shape)), a.T)
    for bad in (out[1:], out.view("i4"), np.ma.array(out), np.broadcast_to(out, out.shape)):
        with pytest.raises((TypeError, ValueError), match="out"):
            cg.transpose(a, out=bad)
    monkeypatch.setenv("CODEGEN_TARGET", "mmx")
    with pytest.raises(ValueError, match="mmx"):
        cg.transpose(a)


@pytest.mark.parametrize("broken", ["choose_plans", "render_copy"])
def test_a_fault_in_the_generator_costs_one_warning_and_no_result(sandbox, broken):
    script = f"""
import codegen.driver
codegen.driver.{broken} = lambda *_: 1 / 0
pixels = cg.Layout((2, 300, 3), "u1", axes="HWC")
planes = cg.Layout((2, 300, 3), "u1", axes="HWC", order="CHW")
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for rows in range(200, 220):
        check(image(rows))
    assert (cg.relayout(image(2), pixels, planes) == image(2).transpose(2, 0, 1)).all()
print(len(caught), caught[0].filename, caught[0].message)
"""
    output = sandbox.run(PRELUDE + script)
    assert output.startswith("1 <string> tensor-codegen uses numpy")
    assert "ZeroDivisionError" in output


def test_two_layouts_need_no_compiler(sandbox):
    script = """
warnings.simplefilter("ignore")
gaps = cg.Layout((2, 3), "u1", axes="NC", strides=(-8, 2), base=9)
blocks = cg.Layout((2, 3), "u1", axes="NC", order="NC4c")
stored = cg.relayout(bytes(range(14)), gaps, blocks)
print(stored.ravel(), list(cg.relayout(stored, blocks, gaps, out=bytearray(b"c" * 14))))
"""
    wanted = "[ 9 11 13  0  1  3  5  0] [99, 1, 99, 3, 99, 5, 99, 99, 99, 9, 99, 11, 99, 13]"
    assert sandbox.run(PRELUDE + script, CC="false") == wanted


@pytest.mark.parametrize("small_bytes", [0, np.inf])
def test_padding_by_channel_takes_memory_in_proportion_to_the_result(monkeypatch, small_bytes):
    monkeypatch.setattr(in_memory, "SMALL_BYTES", small_bytes)
    convert, orders = cg.Quantize([1, 2, 4], [5, 6, 7], axis="C"), parse_orders("NC", "NC9000000c")

    def run():
        return in_memory.moved(np.full((1, 3), 4, "f4"), orders, (1, 3), None, convert, 1, True)

    run()
    tracemalloc.start()
    result = run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * result.nbytes
    assert result[0, 0, :3].tolist() == [9, 8, 8]
    assert (result[0, 0, 3:] == 7).all()
