import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import codegen as cg
from codegen.call.threads import default_threads, thread_count
from codegen.system import cpus
from tests.support.arrays import assert_same, random_array
from tests.support.processes import output_of
from tests.support.sandbox import Sandbox
from tests.support.small_stacks import ON_A_SMALL_STACK

MEETING = """
from codegen.build.loader import ffi
from codegen.call.threads import threaded_call
from codegen.emit.tree.signature import Signature
from codegen.emit.templates import render
values = {"signature": Signature("", ()), "names": ["meet"]}
source = '''#include <stdint.h>
void meet(const void *src, void *dst) {}
void meet_part(const void *wanted, void *met, int64_t part, int64_t parts) {
    __atomic_add_fetch((int *)met, 1 << part, __ATOMIC_SEQ_CST);
    while (__atomic_load_n((int *)met, __ATOMIC_SEQ_CST) < *(const int *)wanted) {}
}
''' + render("pool.c.j2", **values).replace("< 200;", "< 1 << 30;")
meeting = library.load_library(source, render("pool.h.j2", **values), PORTABLE)
def meet(threads, wanted):
    met = ffi.new("int *")
    threaded_call(meeting, "meet", [ffi.new("int *", wanted), met], threads, 0)()
    print(bin(met[0]))
"""


def test_parts_run_at_once_and_each_once(tmp_path):
    """No part ends before all have begun. Helpers wait for long here, so that none misses it."""
    assert Sandbox(tmp_path).run(MEETING + "meet(3, 0b111)") == "0b111"


def test_the_caller_does_every_part_when_no_thread_can_start(tmp_path):
    script = """
def refuse(_):
    raise RuntimeError("can't start new thread")
threading.Thread.start = refuse
meet(4, 0)
"""
    assert Sandbox(tmp_path).run(MEETING + script) == "0b1111"


def test_each_item_is_updated_once_while_callers_compete_for_helpers():
    kernel = cg.transpose_kernel((1, 0), "float32", convert=cg.Accumulate(1, 1))

    def add_up(threads):
        a, out = np.ones((700, 801), "float32"), np.zeros((801, 700), "float32")
        for _ in range(100):
            kernel(a, out, threads=threads)
        return np.unique(out).tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(add_up, (2, 3, 4))) == [[100]] * 3


def test_only_large_arrays_get_threads():
    assert [thread_count(8, nbytes) for nbytes in (0, 10**6, 15 * 10**5, 10**9)] == [1, 1, 2, 8]


def test_the_default_count_follows_the_settings(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert default_threads() == 5
    monkeypatch.setenv("CODEGEN_NUM_THREADS", " 3 ")
    assert default_threads() == 3
    monkeypatch.setenv("CODEGEN_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="'many'"):
        default_threads()


def test_python_threads_share_a_kernel():
    kernel = cg.transpose_kernel((1, 0), "float32")
    arrays = [random_array((1100 + extra, 1000), "float32") for extra in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for a, result in zip(arrays, pool.map(lambda a: kernel(a, threads=2), arrays)):
            assert_same(result, a.T)


def test_threads_work_after_fork_and_at_exit():
    script = """
import atexit, os, numpy as np, codegen as cg
a = np.arange(2_000_000, dtype="float32").reshape(1000, -1)
def check():
    print((cg.transpose_kernel((1, 0), a.dtype)(a, threads=2) == a.T).all(), flush=True)
check()
if os.fork() == 0:
    check()
    os._exit(0)
os.wait()
atexit.register(check)
"""
    assert output_of(script).split() == ["True"] * 3


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_the_default_count_follows_affinity():
    script = """
import os
from codegen.call.threads import default_threads
default_threads()
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(default_threads())
"""
    assert output_of(script) == "1"


def test_the_default_count_follows_the_quota(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for quota, count in [(3, 3), (100, 64), (None, 64)]:
        monkeypatch.setattr(cpus, "cgroup_quota", lambda quota=quota: quota)
        assert default_threads() == count


@pytest.mark.parametrize(
    ("membership", "root", "quotas", "expected"),
    [
        ("0::/", "/", {".": 150}, 2),
        ("0::/", "/", {".": "max"}, None),
        ("0::/pod/box", "/", {"pod": 300, "pod/box": "max", "other": 100}, 3),
        ("0::/pod/box", "/", {"pod": 300, "pod/box": 10}, 1),
        ("3:cpuset:/other\n2:cpu,cpuacct:/pod/box", "/", {".": -1, "pod": 400, "other": 100}, 4),
        ("2:cpu:/docker/1f/job", "/docker/1f", {".": 800, "job": 200}, 2),
        ("nonsense", "/", {}, None),
    ],
)
def test_the_quota_is_the_tightest_above_the_process(tmp_path, membership, root, quotas, expected):
    kind = "cgroup2" if membership.startswith("0::") else "cgroup"
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / "mountinfo").write_text(f"37 36 0:33 {root} {tmp_path}/fs rw - {kind} cgroup rw\n")
    for name, quota in quotas.items():
        group = tmp_path / "fs" / name
        group.mkdir(parents=True, exist_ok=True)
        if kind == "cgroup2":
            (group / "cpu.max").write_text(f"{quota} 100\n")
        else:
            (group / "cpu.cfs_quota_us").write_text(f"{quota}\n")
            (group / "cpu.cfs_period_us").write_text("100\n")
    assert cpus.cgroup_quota(str(tmp_path)) == expected


def test_python_runs_during_a_call(tmp_path):
    """The C returns only once Python has answered it, which takes the GIL."""
    script = """
from codegen.build.loader import ffi
source = "void meet(volatile int *flag) { *flag = 1; while (*flag != 2) {} }"
meet = library.load_library(source, "void meet(int *flag);", PORTABLE).meet
flag = ffi.new("int *")
caller = threading.Thread(target=meet, args=[flag])
caller.start()
while flag[0] != 1:
    time.sleep(0.001)
flag[0] = 2
caller.join()
print("met")
"""
    assert Sandbox(tmp_path).run(script) == "met"


def test_many_threads_on_a_cold_key_write_and_compile_once(tmp_path):
    script = """
from concurrent.futures import ThreadPoolExecutor
meeting = threading.Barrier(8)
def source():
    print("written")
    return "int answer(void) { return 42; }"
def ask(_):
    meeting.wait()
    return load_as("shared", source).answer()
print(*ThreadPoolExecutor(8).map(ask, range(8)))
"""
    box = Sandbox(tmp_path)
    assert box.run(script).split() == ["written"] + ["42"] * 8
    assert box.compiles == 1


def test_a_child_forked_during_a_compile_builds_and_shares_its_result(tmp_path):
    script = """
builder = threading.Thread(target=load)
builder.start()
wait_for("held")
if (child := os.fork()) == 0:
    signal.alarm(60)
    print(load(1).answer())
    open("go", "w").close()
    print(load().answer())
    sys.exit()
builder.join()
print(os.waitpid(child, 0)[1])
"""
    box = Sandbox(tmp_path)
    box.hold_first_compile()
    assert box.run(script).split() == ["1", "42", "0"]
    assert box.compiles == 2
    assert box.suffixes == sorted([".c", ".py", ".so"] * 2)


def test_a_fork_waits_for_an_import_that_a_build_has_begun(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import __main__ as main\nmain.importing.set()\nmain.forking.wait()\n"
        "SOURCE = 'int answer(void) { return 7; }'"
    )
    script = """
sys.path.append(os.getcwd())
importing, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)
def ask(description):
    source = lambda: __import__("slow").SOURCE
    return load_as(description, source).answer()
threading.Thread(target=ask, args=["parent"]).start()
importing.wait()
if (child := os.fork()) == 0:
    signal.alarm(30)
    os._exit(ask("child"))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert Sandbox(tmp_path).run(script) == "7"


def test_kernels_compile_and_run_on_a_small_stack():
    assert output_of(ON_A_SMALL_STACK) == "[True, True, True]"


def test_threads_take_turns_with_a_spare_buffer_when_malloc_fails(tmp_path):
    box = Sandbox(tmp_path)
    (tmp_path / "no_heap.h").write_text("#include <stdlib.h>\n#define malloc(bytes) 0\n")
    box.before_compiling('set -- -include no_heap.h "$@"')
    script = """
import numpy as np, codegen as cg
a = np.arange(2051 * 1100, dtype="f4").reshape(2051, 1100)
print((cg.transpose_kernel((1, 0), "f4", a.shape)(a, threads=4) == a.T).all())
"""
    assert box.run(script) == "True"


def test_settings_are_read_from_a_mapping_that_stands_in_for_the_environment(monkeypatch):
    monkeypatch.setattr("os.environ", {"CODEGEN_NUM_THREADS": " 7 "})
    assert default_threads() == 7
