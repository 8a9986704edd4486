"""Finding the compiler, running it, and loading what it builds."""

import os
import pickle
import signal
from importlib.util import find_spec

import numpy as np
import pytest

import codegen as cg
from codegen.build import compiler
from codegen.build.cache import Recipe, disk_cache
from codegen.build.library import is_built, load_described, load_library
from codegen.targets import TARGETS
from tests.support.processes import eventually, has_ended, output_of
from tests.support.sandbox import ANSWER, Sandbox

PORTABLE = TARGETS["portable"]
HANG = "echo thinking; sleep 100 & echo $$ $! > pids.new; mv pids.new pids; wait"


@pytest.fixture
def box(tmp_path, monkeypatch):
    """Its settings apply to this process too."""
    box = Sandbox(tmp_path)
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(box.cache))
    monkeypatch.setenv("TMPDIR", str(box.temporary))
    monkeypatch.setenv("CC", str(box.compiler))
    return box


def compiler_has_ended(box):
    return all(has_ended(int(pid)) for pid in (box.root / "pids").read_text().split())


def test_one_compile_serves_every_shape_and_later_processes(box):
    kernel = cg.transpose_kernel((1, 0), "int16", (None, 1009))
    for rows in (3, 40, 1):
        a = np.arange(rows * 1009).astype("int16").reshape(rows, 1009)
        assert (kernel(a) == a.T).all()
    script = """
import numpy as np, codegen as cg
print(cg.transpose_kernel((1, 0), "int16", (None, 1009))(np.ones((2, 1009), "int16")).sum())
"""
    assert (box.run(script), box.compiles) == ("2018", 1)


def test_a_kernel_compiles_on_its_first_call_and_stays_in_memory(box):
    kernel = cg.transpose_kernel((1, 0), "int16", (7, 1013))
    assert kernel.source
    assert "tile" in str(kernel.plan)
    assert box.compiles == 0
    a = np.zeros((7, 1013), "int16")
    kernel(a)
    assert box.file(".c").read_text().startswith(kernel.source.partition("\n *\n")[0])
    box.file(".so").unlink()
    cg.transpose_kernel((1, 0), "int16", a.shape)(a)
    assert box.compiles == 1


def test_a_failed_build_reports_everything_and_keeps_only_its_source(box):
    with pytest.raises(cg.CompileError) as caught:
        load_library("#error out of cheese", "", PORTABLE)
    error = pickle.loads(pickle.dumps(caught.value))
    assert "-shared" in error.command
    assert "out of cheese" in error.output
    assert "out of cheese" in error.in_one_line()
    assert str(box.file(".c")) in error.remedy
    assert error.remedy in str(error)
    assert box.suffixes == [".c"]


def test_a_trial_kernel_loads_and_leaves_no_entry(box):
    source, declarations = "int one(void) { return 1; }", "int one(void);"
    trial = Recipe("a trial", PORTABLE, lambda: source, lambda: declarations, is_kept=False)
    assert disk_cache().load(trial).one() == 1
    assert box.suffixes == []


def test_a_library_that_does_not_load_is_not_kept(box):
    box.before_compiling('for last; do :; done; echo junk > "$last"; exit')
    assert box.error().startswith("False the compiled kernel does not load")
    assert box.suffixes == [".c"]


def test_a_failure_to_write_the_source_is_not_blamed_on_the_cache(box):
    def missing_template():
        raise OSError("no such template")

    with pytest.raises(OSError, match="no such template"):
        load_described(Recipe("unwritten", PORTABLE, missing_template, str))
    assert box.suffixes == []


def test_a_hanging_compiler_is_killed_with_all_that_it_started(box):
    box.before_compiling(HANG)
    short_timeout = """
import subprocess
communicate = subprocess.Popen.communicate
subprocess.Popen.communicate = lambda *a, **k: wait_for("pids") or communicate(*a, **k)
compiler.TIMEOUT_SECONDS = 0.2
"""
    message = box.error(short_timeout)
    assert "stopped after 0.2 seconds" in message
    assert message.endswith("thinking")
    assert eventually(lambda: compiler_has_ended(box))
    assert box.suffixes == [".c"]


def test_ctrl_c_kills_the_compiler_with_all_that_it_started(box):
    # More than a pipe holds, so that the compiler goes on only once its output is being read.
    box.before_compiling(f"head -c 2000000 /dev/zero; {HANG}")
    with box.start("signal.signal(signal.SIGINT, signal.default_int_handler); load()") as process:
        assert eventually((box.root / "pids").exists)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0].endswith("KeyboardInterrupt\n")
    assert eventually(lambda: compiler_has_ended(box))
    assert box.suffixes == []


@pytest.mark.parametrize(
    "settings",
    [
        {"CC": "./watched cc"},
        {"CC": "watched cc", "PATH": f".{os.pathsep}{os.environ['PATH']}"},
        {"CC": "sh './watched cc'"},
    ],
    ids=["CC", "PATH", "launcher"],
)
def test_relative_settings_survive_a_change_of_directory(box, settings):
    script = f"load(1); os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); {ANSWER}"
    assert box.run(script, CODEGEN_CACHE_DIR=box.cache.name, **settings) == "42"
    assert (box.compiles, box.suffixes.count(".so")) == (2, 2)


def test_a_deleted_working_directory_does_no_harm(box):
    assert box.run(f"os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); {ANSWER}") == "42"


@pytest.mark.skipif(not find_spec("ziglang"), reason="the ziglang package is not installed")
def test_ziglang_is_the_last_resort(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    program, verb = compiler.find_compilers()[0].command
    assert (os.path.basename(program), verb) == ("zig", "cc")
    assert os.access(program, os.X_OK)


def test_no_compiler_says_how_to_get_one(box):
    message = box.error("sys.modules['ziglang'] = None", CC=None, PATH="")
    assert message.startswith("False no C compiler was found")
    assert "pip install ziglang" in message


def test_a_kernel_without_a_compiler_raises_and_writes_nothing(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    out = np.zeros((1019, 2))
    with pytest.raises(cg.CompileError, match="no-such-cc"):
        cg.transpose_kernel((1, 0), float, (2, 1019))(np.ones((2, 1019)), out)
    assert not out.any()


@pytest.mark.parametrize("setting", ["no-such-cc", "cc 'open"])
def test_a_bad_cc_is_quoted(setting, monkeypatch):
    monkeypatch.setenv("CC", setting)
    assert not is_built("anything", PORTABLE)
    with pytest.raises(cg.CompileError, match=setting):
        compiler.find_compilers()


def test_importing_loads_nothing_that_only_a_build_or_a_command_needs():
    script = "import sys, numpy; old = {*sys.modules}; import codegen; print(*{*sys.modules} - old)"
    heavy = {"typer", "rich", "click", "pycparser", "jinja2"}
    heavy |= {"codegen.driver", "codegen.plan.tiles.tile", "codegen.bench.harness"}
    assert not heavy & set(output_of(script).split())


def stub_compiler(folder, name, body):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)


def test_a_cc_that_fails_gives_way_to_the_next_unless_it_was_named(box):
    stub_compiler(box.root, "cc", "echo >> tried; echo no developer tools; exit 1")
    stub_compiler(box.root, "gcc", f'PATH="{os.environ["PATH"]}" exec "{box.compiler}" "$@"')
    path = f"{box.root}{os.pathsep}{os.environ['PATH']}"
    assert box.run(f"load(1); {ANSWER}", CC=None, PATH=path) == "42"
    assert (box.compiles, (box.root / "tried").read_text()) == (2, "\n")
    assert "no developer tools" in box.error(CC="cc", PATH=path, CODEGEN_CACHE_DIR=box.root / "new")


def test_when_all_compilers_fail_the_first_is_shown_and_the_others_are_named(box):
    for name in ("cc", "clang"):
        stub_compiler(box.root, name, f"echo {name} is broken; exit 1")
    message = box.error("sys.modules['ziglang'] = None", CC=None, PATH=box.root)
    assert "clang failed too" in message
    assert message.endswith("cc is broken")


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ziglang"), reason="the ziglang package is not installed")
def test_zig_builds_for_the_baseline_and_keeps_its_files_in_our_cache(box):
    stub_compiler(box.root, "cc", "exit 1")
    settings = {"CC": None, "PATH": box.root, "HOME": box.root / "home", "XDG_CACHE_HOME": None}
    script = """
source = "int is_tuned(void) {\\n#ifdef __AVX__\\nreturn 1;\\n#endif\\nreturn 0; }"
print(library.load_library(source, "int is_tuned(void);", PORTABLE).is_tuned())
"""
    assert box.run(script, **settings) == "0"
    before = sorted((box.cache / "codegen-zig").rglob("*"))
    assert box.run(**settings) == "42"
    assert sorted((box.cache / "codegen-zig").rglob("*")) == before
    assert 0 < sum(path.stat().st_size for path in before) < 16e6
    assert not (box.root / "home").exists()

    for library in (box.cache / "codegen-zig").rglob("*.a"):
        library.write_text("damaged")
    assert box.run("print(load(7).answer())", **settings) == "7"
    box.run("load(8)", **settings)
    box.command("clear")
    assert box.suffixes == []


@pytest.mark.parametrize(("machine", "flags"), [("armv8l", ("-mfpu=neon",)), ("aarch64", ())])
def test_32_bit_arm_is_told_that_it_has_neon(monkeypatch, machine, flags):
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert compiler.flags_here(TARGETS["neon"]) == flags
    assert compiler.flags_here(PORTABLE) == ()
