"""The disk cache, under each of the faults that it meets in the field."""

import os
import shutil
import signal
import sys
from contextlib import ExitStack

import pytest

from codegen.build import fingerprint
from tests.support.processes import eventually
from tests.support.sandbox import ANSWER, Sandbox

ONE_ENTRY = [".c", ".py", ".so"]
SAY_ALL = "logging.getLogger('codegen').setLevel('DEBUG')\n"


@pytest.fixture
def box(tmp_path):
    yield Sandbox(tmp_path)
    (tmp_path / "go").touch()  # ends a compiler that is still held


def assert_fell_back(box, output, reason):
    warning, *answers = output.splitlines()
    (spare,) = box.temporary.iterdir()
    assert warning.startswith(f"WARNING keeping kernels in {spare}")
    assert reason in warning
    assert set(answers) == {"42"}
    assert spare.stat().st_mode & 0o777 == 0o700


def test_a_warm_start_writes_no_text_and_runs_no_compiler_and_both_starts_are_logged(box):
    compiled, cold = box.run(SAY_ALL + "print(is_built(), load().answer(), is_built())").split("\n")
    assert cold == "False 42 True"
    assert compiled.startswith("INFO compiled answer 42 for portable in ")
    assert f" s: '{box.compiler}' -O2 -fno-fast-math -ffp-contract=off" in compiled
    script = """
print(is_built(), is_built(43), load_as("answer 42", None).answer())
print(*{"jinja2", "pycparser"} & set(sys.modules))
"""
    loaded, warm = box.run(SAY_ALL + script).split("\n")
    assert (warm, box.compiles) == ("True False 42", 1)
    assert loaded == f"DEBUG loaded answer 42 for portable from {box.file('.so')}"


def test_a_machine_that_has_lost_its_compiler_loads_what_it_built(box):
    script = f"""
load()
sys.modules["ziglang"] = None
for os.environ["CC"], os.environ["PATH"] in ("", ""), ("false", "/usr/bin:/bin"), ("absent", ""):
    library._recent.clear()
    {ANSWER}
"""
    assert (box.run(script).split(), box.compiles) == (["42"] * 3, 1)


def test_many_processes_on_a_cold_key_compile_once(box):
    box.before_compiling("until [ $(ls ready* | wc -l) = 3 ]; do sleep 0.05; done")
    script = f"is_built(); open(f'ready{{os.getpid()}}', 'w').close(); {ANSWER}"
    with ExitStack() as stack:
        processes = [stack.enter_context(box.start(script)) for _ in range(3)]
        assert [process.communicate()[0] for process in processes] == ["42\n"] * 3
    assert (box.compiles, box.suffixes) == (1, ONE_ENTRY)


@pytest.mark.parametrize("next_number", [42, 43])
def test_a_killed_build_blocks_nobody_and_is_swept(box, next_number):
    box.hold_first_compile()
    with box.start() as builder:
        assert eventually((box.root / "held").exists)
        builder.kill()
    assert len(box.suffixes) == 2
    assert box.run(f"print(load({next_number}).answer())") == str(next_number)
    assert box.suffixes == ONE_ENTRY


def test_a_stopped_builder_holds_others_up_only_until_the_timeout(box):
    box.hold_first_compile()
    impatient = """
from codegen.build import cache, claim
cache.claim = lambda path, patience: claim.claim(path, patience / 1000)
"""
    with box.start() as builder:
        assert eventually((box.root / "held").exists)
        builder.send_signal(signal.SIGSTOP)
        assert box.run(impatient + ANSWER) == "42"
        (box.root / "go").touch()
        builder.send_signal(signal.SIGCONT)
        assert builder.communicate()[0] == "42\n"
    assert box.suffixes == ONE_ENTRY


def test_a_file_system_without_locks_serves(box):
    script = """
import errno, fcntl
def refuse(*_): raise OSError(errno.ENOLCK, "No locks available")
fcntl.lockf = refuse
print(load().answer(), is_built())
"""
    assert box.run(script) == "42 True"


def test_a_damaged_entry_is_rebuilt(box):
    box.run()
    for suffix, damage in [
        (".so", lambda data: data[: len(data) // 3]),
        (".so", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        (".py", lambda data: data.replace(b"answer", b"answex")),
        (".py", lambda data: b""),
    ]:
        compiles = box.compiles
        box.file(suffix).write_bytes(damage(box.file(suffix).read_bytes()))
        warning, *answers = box.run(f"{ANSWER}; library._recent.clear(); {ANSWER}").splitlines()
        assert warning.startswith(f"WARNING rebuilding the damaged {box.file('.so')}")
        assert (answers, box.compiles) == (["42", "42"], compiles + 1)


@pytest.mark.parametrize("full_for", ["*.c", "probe", "*.py"])
def test_a_full_disk_falls_back(box, full_for):
    if full_for == "probe":  # the source fits, and the compiler meets the end of the disk
        box.before_compiling('case "$*" in *"my cach"*) exit 1; esac')
    script = f"""
import errno, pathlib
real_open = pathlib.Path.open
def open_unless_full(path, mode="r", *more, **options):
    if "w" in mode and "my cach" in str(path) and path.match({full_for!r}):
        raise OSError(errno.ENOSPC, "No space left on device")
    return real_open(path, mode, *more, **options)
pathlib.Path.open = open_unless_full
"""
    assert_fell_back(box, box.run(script + ANSWER), "No space left")
    assert box.suffixes == []


def test_no_room_anywhere_is_an_error_that_leaves_nothing_behind(box):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    message = box.error(limit)
    assert message.startswith("False the kernel cache has nowhere to go")
    assert all(part in message for part in (str(box.cache), "too large", "CODEGEN_CACHE_DIR"))
    assert box.suffixes == []
    assert box.run() == "42"


def test_an_unwritable_home_falls_back_and_stays_warm(box):
    (box.root / ".cache").touch()
    (box.root / "Library").touch()
    home = {"HOME": box.root, "CODEGEN_CACHE_DIR": None, "XDG_CACHE_HOME": None}
    assert_fell_back(box, box.run(f"load(1); {ANSWER}", **home), "Not a directory")
    assert box.run(f"print(is_built()); {ANSWER}", **home).split() == ["True", "42"]
    assert box.compiles == 2


def test_a_missing_home_falls_back_and_is_not_created(box):
    output = box.run(HOME=box.root / "nobody", CODEGEN_CACHE_DIR=None, XDG_CACHE_HOME=None)
    assert_fell_back(box, output, "no home")
    assert not (box.root / "nobody").exists()


def test_a_path_that_is_not_text_falls_back(box):
    output = box.run(CODEGEN_CACHE_DIR=box.root / os.fsdecode(b"\xff"), PYTHONUTF8=1)
    assert_fell_back(box, output, "not valid text")


def test_a_read_only_cache_serves_what_it_has(box):
    box.run()
    script = """
import errno
def refuse(*_, **__): raise OSError(errno.EROFS, "Read-only file system")
os.open = os.mkdir = os.utime = refuse
"""
    assert box.run(script + ANSWER) == "42"


def test_the_key_covers_target_flags_package_cpu_and_compiler(box):
    script = """
from dataclasses import replace
from codegen.build import cache
load()
def found(target=PORTABLE):
    print(cache.DiskCache().find("answer 42", target) is not None)
found()
found(PORTABLE._replace(machine=replace(PORTABLE.machine, private_cache=1)))
for module, name, value in [
    (compiler, "CODE_FLAGS", ()), (cache, "package_fingerprint", str), (cache, "cpu_features", set)
]:
    original = getattr(module, name)
    setattr(module, name, value)
    found()
    setattr(module, name, original)
os.utime(os.environ["CC"], (0, 0))
found()
"""
    assert box.run(script).split() == ["True"] + ["False"] * 5


@pytest.mark.parametrize("templates", ["templates", "codegen/templates"])
def test_the_fingerprint_follows_code_and_templates(tmp_path, monkeypatch, templates):
    files = [tmp_path / "codegen/plan/tile.py", tmp_path / templates / "tile.c.j2"]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    monkeypatch.setattr(fingerprint, "PACKAGE", tmp_path / "codegen")
    monkeypatch.setattr(fingerprint, "IS_CHECKOUT", templates == "templates")
    assert fingerprint.package_fingerprint() != fingerprint.package_fingerprint()  # edited live
    monkeypatch.setattr(fingerprint, "_IMPORTED_AT", float("inf"))
    seen = {fingerprint.package_fingerprint(), fingerprint.package_fingerprint()}
    for file in files:
        file.write_text("changed")
        seen.add(fingerprint.package_fingerprint())
    assert len(seen) == 3


def test_nothing_is_kept_once_the_package_changes_under_a_process(box):
    script = "from codegen.build import cache; is_built(); cache.package_fingerprint = str\n"
    assert box.run(script + ANSWER) == "42"
    assert box.suffixes == []


def test_the_cache_is_private_and_a_folder_that_is_not_is_refused(box):
    box.run("os.umask(0); load()")
    assert {path.stat().st_mode & 0o077 for path in (box.cache, *box.cache.iterdir())} == {0}
    message = box.error(f"os.geteuid = lambda: {os.geteuid() + 1}")
    assert message.startswith(f"False the kernel cache '{box.cache}' belongs to user")
    for mode in 0o775, 0o1757:
        box.cache.chmod(mode)
        message = box.error()
        assert message.startswith(f"False the kernel cache '{box.cache}' can be written by others")
        assert "chmod 700" in message
    suggested = message.split("'")[-2]
    assert box.run(CODEGEN_CACHE_DIR=suggested) == "42"


def test_the_least_recently_used_go_first_and_the_users_files_stay(box):
    box.run("load(1); load(2)")
    two_entries = sum(path.stat().st_size for path in box.cache.iterdir())
    for path in box.cache.iterdir():
        os.utime(path, (1000, 1000))
    (box.cache / "mine.so").write_bytes(bytes(two_entries))
    box.run(f"eviction.LIMIT_BYTES = {two_entries * 5 // 4}; load(1); load(3)")
    assert box.run("print(*map(is_built, (1, 2, 3)))") == "True False True"
    assert box.suffixes == sorted([*ONE_ENTRY, *ONE_ENTRY, ".so"])


def test_info_and_clear_touch_only_what_the_cache_made(box):
    assert box.command("clear").stdout == f"{box.cache}: deleted 0 kernels\n"
    box.run()
    mine = {box.cache / name for name in ("a.so", f"{'0' * 32}.c", "codegen-notes.py", "b.lock")}
    for path in mine:
        path.touch()
    assert box.command("info").stdout == f"{box.cache}: 1 kernel, 0.0 of 64 MiB\n"
    assert box.command("clear").stdout == f"{box.cache}: deleted 1 kernel\n"
    assert set(box.cache.iterdir()) == mine


def test_the_commands_cover_the_fallback(box):
    box.cache.touch()
    box.run()
    (spare,) = box.temporary.iterdir()
    assert box.command("clear").stdout.endswith(f"{spare}: deleted 1 kernel\n")
    assert not any(spare.iterdir())


def test_clearing_between_the_check_and_the_load_costs_a_compile(box):
    box.run()
    script = """
from codegen.build.entry import Entry
verify = Entry.verified_bindings
def verify_then_clear(entry):
    bindings = verify(entry)
    eviction.trim(entry.folder, 0)
    return bindings
Entry.verified_bindings = verify_then_clear
eviction.LIMIT_BYTES = 0
"""
    assert box.run(script + ANSWER) == "42"
    assert (box.compiles, box.suffixes) == (2, [])


@pytest.mark.parametrize("how", ["cache clear", "rm -r"])
def test_a_build_survives_the_cache_being_emptied(box, how):
    box.hold_first_compile()
    with box.start() as builder:
        assert eventually((box.root / "held").exists)
        if how == "rm -r":
            shutil.rmtree(box.cache)
        else:
            assert box.command("clear").returncode == 0
        (box.root / "go").touch()
        assert builder.communicate()[0].splitlines()[-1] == "42"
    assert box.compiles == (2 if how == "rm -r" else 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
def test_a_library_is_mapped_for_as_long_as_it_is_held_and_no_longer(box):
    script = """
import gc, pathlib
gc.disable()
def mapped():
    with open("/proc/self/maps") as maps:
        return len({line.split()[4] for line in maps if "/codegen-" in line})
library.MAX_LIBRARIES = 2
whole, function = load(0), load(1).answer
counts = [load(number).answer() and mapped() for number in range(2, 8)]
eviction.trim(pathlib.Path(os.environ["CODEGEN_CACHE_DIR"]), 0)
print(*set(counts[1:]), whole.answer(), function())
del whole, function
print(mapped())
"""
    assert box.run(script).split() == ["4", "0", "1", "2"]
