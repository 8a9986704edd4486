import errno
import io
import os
import pty
import shutil
import signal
import stat
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from math import prod
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen.cli.options import parse_size
from codegen.cli.transpose import transpose
from codegen.files.slabs import merged, permuted, slab_shape
from codegen.files.stored import StoredArray
from codegen.files.transpose import transpose_file
from codegen.system.whole_output import whole_output
from tests.support.arrays import assert_same, random_array, shapes
from tests.support.effort import examples
from tests.support.processes import run_python

IN, OUT = Path("in.npy"), Path("out.npy")
MATRIX = random_array((70, 50), "f4")
COMMAND = [sys.executable, "-m", "codegen", "transpose"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)
    np.save(IN, MATRIX)


def saved(array, version=None):
    with io.BytesIO() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about versions that an old numpy cannot read
        np.lib.format.write_array(stream, array, version)
        return stream.getvalue()


def with_header(text, version=b"\1\0"):
    length = len(text).to_bytes(2 if version == b"\1\0" else 4, "little")
    return b"\x93NUMPY" + version + length + text


def archive():
    with io.BytesIO() as stream:
        np.savez(stream, MATRIX)
        return stream.getvalue()


TRANSPOSED = saved(MATRIX.T.copy())


def convert(source=IN, destination=OUT, axes=None, memory=1000, **options):
    transpose_file(Path(source), Path(destination), axes, memory=memory, **options)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def check_fails(message, *arguments, **options):
    before = contents()
    with pytest.raises((ValueError, OSError), match=message):
        convert(*arguments, **options)
    assert contents() == before


def run_after(setup):
    """The command on in.npy and out.npy, in a process that first runs `setup`."""
    code = f"{setup}\nfrom codegen.cli import main\nmain()"
    return run_python("-c", code, "transpose", IN, OUT, "--memory", "2kB")


@settings(max_examples=examples(80))
@given(
    data=st.data(),
    shape=shapes(most_items=3000, most_rank=7),
    dtype=st.sampled_from(["u1", "<i2", ">f4", ">c16", "S3", "<U5", "M8[ns]", "u1,>f8", "V300"]),
    order=st.sampled_from("CF"),
    memory=st.integers(1000, 6000),
)
def test_writes_what_numpy_would(data, shape, dtype, order, memory):
    perm = data.draw(st.permutations(range(len(shape))))
    array = random_array(shape, dtype).copy(order)
    IN.write_bytes(saved(array))
    convert(axes=perm, memory=memory)
    assert OUT.read_bytes() == saved(array.transpose(perm).copy())


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((), "f8"), ((1, 1), "u1"), ((0,), "f4"), ((3, 0, 2), "f4"), ((2, 3), []), ((2,) * 12, "u2")],
)
def test_unusual_shapes_are_reversed_by_default(shape, dtype):
    array = random_array(shape, dtype)
    np.save(IN, array)
    convert()
    assert OUT.read_bytes() == saved(array.T.copy())


@pytest.mark.parametrize(
    ("dtype", "version", "written_as"),
    [
        ("f4", (2, 0), 1),
        ("f4", (3, 0), 1),
        (np.dtype([("é", "u1"), ("b", ">f8", (2,))], align=True), None, 1),
        ([(f"field_{number:050}", "u1") for number in range(1100)], None, 2),
        ([("温度", "f4"), ("é\\😀'", [("Å", "u1")])], None, 3),
    ],
)
def test_header_versions_and_records(dtype, version, written_as):
    array = random_array((5, 7), dtype)
    IN.write_bytes(saved(array, version))
    convert(memory=5000)
    assert_same(np.load(OUT, max_header_size=10**6), array.T)
    assert OUT.read_bytes()[6] == written_as
    assert (OUT.stat().st_size - array.nbytes) % 64 == 0


def test_a_file_from_python_2_with_bytes_after_its_array():
    text = b"{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 2L), }\n"
    IN.write_bytes(with_header(text) + b"abcd and more")
    convert()
    assert np.load(OUT).tobytes() == b"acbd"


def test_large_slabs_stay_within_memory_and_are_reported():
    array, reports = random_array((1501, 1303), ">f4"), []
    np.save(IN, array)
    convert(memory=10**6)  # so that the compiler's side is loaded
    tracemalloc.start()
    convert(memory=10**6, threads=2, report=lambda *report: reports.append(report))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.2e6
    assert_same(np.load(OUT), array.T)
    assert reports == sorted(reports)
    assert reports[0][0] < reports[-1][0] == reports[-1][1] == array.nbytes


@given(st.data(), st.lists(st.sampled_from([1, 2, 3, 17, 640, 30011, 10**7]), max_size=8))
def test_slabs_fit_and_have_long_runs_in_both_files(data, extents):
    shape, perm = merged(tuple(extents), tuple(data.draw(st.permutations(range(len(extents))))))
    room = data.draw(st.sampled_from([1, 10**3, 10**5, 10**7]))
    slab = slab_shape(shape, perm, 4, 4 * room)
    assert prod(slab) <= room
    for order in (range(len(shape)), perm):
        file = StoredArray(None, 0, permuted(shape, order), 1)
        _, run = next(file.runs(tuple(map(range, permuted(slab, order))), range(room)))
        assert len(run) >= min(room**0.5, prod(shape)) / 4


def test_slabs_take_no_more_memory_than_pays():
    assert 4 * prod(slab_shape((10**9, 3), (1, 0), 4, 10**9)) < 4e6
    assert 4 * prod(slab_shape((10**4, 10**4), (1, 0), 4, 10**9)) < 7e7


BAD_INPUTS = [
    (b"", "is empty"),
    (saved(MATRIX)[:4], "is cut short: it ends within its header"),
    (saved(MATRIX)[:50], "is cut short: it ends within its header"),
    (saved(MATRIX)[:-1], "is cut short: .* 14,000 bytes, but it holds 13,999"),
    (saved(np.array([{}, None])), "holds pickled"),
    (saved(np.zeros(2, "f4,O")), "holds pickled"),
    (archive(), "is an .npz"),
    (b"1,2,3\n4,5,6\n", "is not a .npy file"),
    (with_header(b"{}", b"\4\0"), "has .npy version 4.0"),
    (b"\x93NUMPY\2\0\xff\xff\xff\xff", "has a header of 4,294,967,295 bytes"),
    (with_header(b"{'descr': ("), "has a damaged header"),
    (with_header(b"\xff", b"\3\0"), "has a damaged header"),
    (saved(MATRIX).replace(b"(70,", b"(-7,"), "has a damaged header"),
    (saved(MATRIX).replace(b"<f4", b"<q9"), "has a damaged header"),
]


@pytest.mark.parametrize(("content", "message"), BAD_INPUTS, ids=[why for _, why in BAD_INPUTS])
def test_bad_inputs_are_named(content, message):
    IN.write_bytes(content)
    check_fails(f"^'in.npy' {message}")


def test_bad_names_and_arguments():
    os.mkfifo("pipe")
    check_fails("cannot read 'absent.npy': No such file", "absent.npy")
    check_fails("'.' is a folder", ".")
    check_fails("'pipe' is a pipe", "pipe")
    check_fails("'.' is a folder", IN, ".")
    check_fails("the folder '.*absent' does not exist", IN, "absent/out.npy")
    check_fails("cannot write 'in.npy/out.npy': Not a directory", IN, "in.npy/out.npy")
    check_fails("each of the 2 axes", axes=(2, 1, 0))
    check_fails("threads 0", threads=0)
    check_fails("memory of 512 bytes is too small", memory=512)
    np.save(IN, np.zeros(2, "S900"))
    check_fails("at least 1,800")


def test_an_input_that_shrinks_meanwhile():
    with pytest.raises(ValueError, match="cut short while"):
        convert(report=lambda *_: os.truncate(IN, 200))
    assert list(contents()) == [IN]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_the_input_is_never_the_output(link):
    if link:
        link(IN, OUT)
    check_fails("are the same file", IN, OUT if link else IN)
    check_fails("are the same file", OUT if link else IN.absolute(), IN)


@pytest.mark.parametrize(
    ("owner", "call", "code", "message"),
    [
        (StoredArray, "write", errno.ENOSPC, "cannot write 'out.npy': No space left"),
        (os, "fsync", errno.ENOSPC, "cannot write 'out.npy': No space left"),
        (StoredArray, "read", errno.EIO, "cannot read 'in.npy': Input/output error"),
    ],
)
def test_a_failing_disk_leaves_the_old_output(monkeypatch, owner, call, code, message):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    OUT.write_bytes(b"old")
    monkeypatch.setattr(owner, call, fail)
    check_fails(message)


def test_lack_of_space_is_found_before_any_work(monkeypatch):
    disk = shutil.disk_usage(".")._replace(free=5000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    check_fails("takes 14,128 bytes, .* has 5,000 free", report=lambda *_: pytest.fail("too late"))


def test_a_limit_on_file_size_is_one_line():
    done = run_after(
        "import sys; sys.dont_write_bytecode = True  # The limit would cut .pyc files short.\n"
        "from resource import *; setrlimit(RLIMIT_FSIZE, (5000, 5000))"
    )
    assert (done.returncode, done.stderr) == (1, "error: cannot write 'out.npy': File too large\n")
    assert list(contents()) == [IN]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_output(number):
    OUT.write_bytes(b"old")
    before = contents()
    done = run_after(
        f"import os, signal; signal.signal({number}, signal.SIG_DFL)\n"
        f"os.fsync = lambda *_: signal.raise_signal({number})"
    )
    assert (done.returncode, done.stderr) == (128 + number, "")
    assert contents() == before


def test_nohup_is_respected():
    done = run_after(
        "import os, signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)\n"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGHUP)"
    )
    assert (done.returncode, OUT.read_bytes()) == (0, TRANSPOSED)


def test_permissions_follow_the_umask_or_the_replaced_file():
    umask = os.umask(0o027)
    try:
        convert()
        assert stat.S_IMODE(OUT.stat().st_mode) == 0o640
        OUT.chmod(0o604)
        convert()
        assert stat.S_IMODE(OUT.stat().st_mode) == 0o604
    finally:
        os.umask(umask)


def test_a_read_only_output_is_kept(monkeypatch):
    OUT.write_bytes(b"old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    check_fails("cannot write 'out.npy': it is read-only")


def test_a_symbolic_link_is_written_through():
    target = Path("x" * 251 + ".npy")  # the longest name there is
    OUT.symlink_to(target)
    for _ in ("dangling", "present"):
        convert()
        assert OUT.is_symlink()
        assert target.read_bytes() == TRANSPOSED
        target.write_bytes(b"old")


def test_a_pipe_is_written_to_and_stays():
    os.mkfifo(OUT)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(OUT.read_bytes)
        convert()
    assert received.result() == TRANSPOSED
    assert OUT.is_fifo()


def test_the_null_device_needs_no_space_and_no_rename(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: pytest.fail("a file was made"))
    convert(IN, os.devnull)
    assert Path(os.devnull).is_char_device()


def test_standard_output_may_be_an_open_file():
    with OUT.open("w+b") as file:
        subprocess.run([*COMMAND, IN, "/dev/stdout"], stdout=file, check=True)
        file.seek(0)
        assert file.read() == TRANSPOSED


@pytest.mark.parametrize(
    ("text", "size"),
    [("1GB", 10**9), ("512M", 512e6), ("1.5GiB", 3 << 29), (" 2 gb", 2e9), ("4096", 4096)],
)
def test_sizes(text, size):
    assert parse_size(text, "memory") == size


@pytest.mark.parametrize("text", ["", "GB", "-1GB", "1,5GB", "1iB", "lots"])
def test_bad_sizes(text):
    with pytest.raises(ValueError, match=f"memory '{text}' is not a size"):
        parse_size(text, "memory")


def test_the_command_is_silent_off_a_terminal(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    transpose(IN, str(OUT), perm="(1, 0)", memory="2 kb", threads=1)
    assert capsys.readouterr() == ("", "")
    assert OUT.read_bytes() == TRANSPOSED


def test_the_command_takes_a_final_slash_for_a_folder():
    with pytest.raises(ValueError, match="'results/' is a folder; name the output file in it"):
        transpose(IN, "results/")


def test_a_terminal_shows_progress(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    subprocess.run([*COMMAND, IN, OUT], stderr=terminal, check=True)
    shown = os.read(screen, 2**16)
    os.close(screen)
    os.close(terminal)
    assert b"14.0/14.0 kB" in shown


@pytest.mark.slow
def test_the_benchmark_runs_and_cleans_up():
    done = run_python("-m", "tests.benchmarks.files", "--cases=cube", "--sizes=50kB", "--rounds=1")
    assert "cube, 50kB: " in done.stdout, done.stderr
    assert list(Path().iterdir()) == [IN]


def test_a_mac_is_asked_to_flush_the_drive_too(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda _, command: asked.append(command))
    with whole_output(tmp_path / "out", 1) as file:
        file.write(b"x")
    assert asked == [51]
