"""Exported C, in C and C++ programs and in other packages' extension modules."""

import ctypes
import errno
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import codegen as cg
from codegen.build.host import runs
from codegen.emit.names import checked_name
from codegen.targets import TARGETS
from tests.support.c_programs import WARNINGS, call_exported, cc, succeeds
from tests.support.conversions import assert_bit_equal, expected, hard_array, transposed
from tests.support.processes import output_of

STRICT_C = ["-std=c99", "-pedantic", "-Wmissing-prototypes", "-Wstrict-prototypes"]
MATRIX = cg.transpose_kernel((1, 0), "int16", (2, 3), target="portable")
CONVERSIONS = [
    ("float32", cg.Cast("float16")),
    ("float16", cg.Cast("int8")),
    (">f8", cg.Cast("bfloat16")),
    ("bfloat16", cg.Cast("bool")),
    ("uint64", cg.Cast("float16")),
    ("uint8", cg.Normalize((1, 2, 3), (4, 5, 6), axis=1)),
    ("float32", cg.Quantize((1, 2, 3), 7, axis=1, rounding="away")),
    ("int8", cg.Dequantize(0.5, -3)),
    ("complex64", cg.Accumulate(1j, 2)),
]


def converting_kernels(target):
    for dtype, convert in CONVERSIONS:
        yield cg.transpose_kernel((1, 0), dtype, (None, 3), convert=convert, target=target)
    plain = cg.Layout((40, 3), "float32", axes="NC")
    blocked = cg.Layout((40, 3), "int8", axes="NC", order="NC8c")
    yield cg.relayout_kernel(plain, blocked, convert=cg.Quantize(2, 5), target=target)


PROGRAM = """
#include "flip.h"
#include "flip.h"
#include "Flip2.h"
#include "blocked.h"
#include "columns.h"
#include "pairs.h"

int main(void)
{
    const int16_t rows[2][3] = {{1, 2, 3}, {4, 5, 6}};
    const int64_t shape[] = {2, 3}, index[] = {-1, 1};
    int16_t flipped[3][2], padded[2][4], item;
    float scaled[3][2], complexes[2][3][2];
    pairs_item pair = {{0, 0, 0, 0, 0, 0, 0, 7}};

    flip(rows, flipped);
    Flip2_part(rows, scaled, shape, 0, 2);
    Flip2_part(rows, scaled, shape, 1, 2);
    blocked(rows, padded);
    pairs_write(complexes, 1, 2, pair, shape);
    return !(columns_read(flipped, 0, 2) == 3 && columns_offset(1, 2) == 10
        && columns_gather(flipped, index, &item, 1) == 1 && item == 5
        && (int)scaled[2][1] == 12 && padded[1][2] == 6 && padded[1][3] == 0
        && pairs_locate(index, shape) == 32 && pairs_read(complexes, 1, 2, shape).bytes[7] == 7);
}
"""


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """A folder of several kernels, compiled as strict C."""
    folder = tmp_path_factory.mktemp("objects")
    plain, columns, blocked = (
        cg.Layout((2, 3), "int16", axes="HW", order=order) for order in ("HW", "WH", "HW4w")
    )
    kernels = {
        "flip": MATRIX,
        "Flip2": cg.transpose_kernel(
            (1, 0), "int16", convert=cg.Normalize(0, 0.5), target="portable"
        ),
        "blocked": cg.relayout_kernel(plain, blocked, target="portable"),
        "columns": cg.access_kernel(columns),
        "pairs": cg.access_kernel(cg.Layout((None, None), "complex64")),
    }
    cc(*STRICT_C, "-c", *(k.export(folder, name)[0] for name, k in kernels.items()), folder=folder)
    return folder


@pytest.mark.parametrize(
    ("compiler", "main"),
    [("gcc", "main.c"), ("clang", "main.c"), ("g++", "main.cpp"), ("clang++", "main.cpp")],
)
def test_several_kernels_make_one_program(objects, compiler, main):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    (objects / main).write_text(PROGRAM)
    flags = STRICT_C if main == "main.c" else ["-std=c++11", "-pedantic"]
    succeeds(compiler, *WARNINGS, *flags, main, *objects.glob("*.o"), "-o", "main", folder=objects)
    succeeds(objects / "main")


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("nm"), reason="needs ELF and nm")
def test_kernels_need_only_the_simplest_of_the_c_library(objects):
    needed = succeeds("nm", "--undefined-only", *objects.glob("*.o"))
    assert set(re.findall(r" U ([a-z]\w*)", needed)) <= {"memcpy", "memset"}


@pytest.mark.parametrize("target", [name for name, target in TARGETS.items() if runs(target)])
def test_each_target_builds_as_its_header_says(target, tmp_path):
    a = np.arange(40 * 24, dtype="float32").reshape(40, 24)
    source, _ = cg.transpose_kernel((1, 0), a.dtype, a.shape, target=target).export(tmp_path)
    assert call_exported(source, a, a.nbytes) == a.T.tobytes()


def test_portable_conversions_are_strict_c99(tmp_path):
    kernels = enumerate(converting_kernels("portable"))
    cc(
        *STRICT_C,
        "-O2",
        "-c",
        *(k.export(tmp_path, f"k{n}")[0] for n, k in kernels),
        folder=tmp_path,
    )


@pytest.mark.parametrize(
    ("kernel", "lines"),
    [
        (MATRIX, ["int16 [2, 3] -> [3, 2], perm (1, 0), for portable", "dst    12 bytes"]),
        (
            cg.transpose_kernel((1, 0), "uint8", (None, 3), convert=cg.Cast("f4"), target="avx2"),
            ["src    3 * n0 bytes", "dst    12 * n0 bytes", "{n0, 3}", "-O2 -mavx2 -mf16c"],
        ),
        (
            cg.relayout_kernel(
                cg.Layout((2, 3), "int8", axes="NC", strides=(8, 1), base=4),
                cg.Layout((2, 3), "int8", axes="NC", order="NC16c"),
            ),
            ["src    15 bytes", "dst    32 bytes"],
        ),
        (cg.access_kernel(cg.Layout((2, 3), "float32")), ["buffer  24 bytes"]),
        (
            cg.access_kernel(cg.Layout((None, 3), "float32", axes="NC", order="NC8c")),
            ["buffer  32 * shape[0] bytes", "shape   all 2 extents"],
        ),
        (
            cg.access_kernel(cg.Layout((None, 3), "int8", strides=(8, -1), base=2)),
            ["buffer  8 * shape[0] - 5 bytes"],
        ),
    ],
)
def test_a_header_states_the_request_and_its_buffers(kernel, lines, tmp_path):
    comment, _, _ = kernel.export(tmp_path)[1].read_text().partition("*/")
    assert [line for line in lines if line not in comment] == []


def test_two_headers_of_one_name_do_not_hide_each_other(tmp_path):
    kernels = (cg.access_kernel(cg.Layout((n, n), "int8")) for n in (2, 3))
    assert (
        len({re.search("#ifndef .*", k.export(tmp_path)[1].read_text())[0] for k in kernels}) == 2
    )


def test_every_name_that_a_conversion_or_a_header_defines_is_reserved(tmp_path):
    texts = [kernel.source for target in TARGETS for kernel in converting_kernels(target)]
    texts += [path.read_text() for path in cg.access_kernel(cg.Layout((2,), "f4")).export(tmp_path)]
    definition = (
        r"^(?:#define (\w+)|(?:static|ALWAYS_INLINE) [^(\[]*?(\w+)[(\[]|typedef .*? (\w+) __)"
    )
    names = {"".join(found) for found in re.findall(definition, "\n".join(texts), re.MULTILINE)}
    bare = {name for name in names if not re.match("(transpose|relayout|access)_", name)}
    assert [n for n in bare if not re.fullmatch(r"[A-Z]\w+|vec\d+|[fiu]\d+x\d+(_picks)?", n)] == []
    assert {"BITS", "RARELY"} <= bare
    for name in bare:
        with pytest.raises(ValueError, match="helper"):
            checked_name(name)


@pytest.mark.parametrize("options", [{}, {"optimize": "size", "values": "arguments"}])
def test_a_kernel_may_share_its_name_with_a_parameter_or_a_local(options, tmp_path):
    convert = cg.Normalize((1, 2, 3), 2, axis=1)
    kernel = cg.transpose_kernel((1, 0), "uint8", (None, 3), convert=convert, target="portable")
    names = ["mean", "src", "dst", "shape", "part", "parts", "n0", "x", "a"]
    sources = [kernel.export(tmp_path, name, **options)[0] for name in names]
    cc(*STRICT_C, "-fsyntax-only", *sources)


@pytest.mark.parametrize(
    "name", ["", "a b", "../up", "é", "class", "std", "exp", "free", "String", "stdint", "args", 7]
)
def test_a_bad_name_is_quoted_and_leaves_nothing(name, tmp_path):
    with pytest.raises((ValueError, TypeError), match=re.escape(repr(name))):
        MATRIX.export(tmp_path / "new", name)
    assert not any(tmp_path.iterdir())


def test_no_text_from_a_dtype_or_from_axes_reaches_the_c(tmp_path):
    record = np.dtype([("*/ escaped /*\n#error escaped", "i4")])
    layout = cg.Layout((2, 3), record, axes="HW")
    kernels = [
        cg.transpose_kernel((1, 0), record),
        cg.relayout_kernel(layout, layout),
        cg.access_kernel(layout),
    ]
    for kernel in kernels:
        texts = [kernel.emit(), *(path.read_text() for path in kernel.export(tmp_path))]
        assert "escaped" not in "".join(texts)
    for letters in ({"axes": "*/"}, {"axes": "H\\"}, {"axes": "HW", "order": "HW*/"}):
        with pytest.raises(ValueError, match="where an axis letter"):
            cg.Layout((2, 3), "int8", **letters)


def test_a_full_disk_leaves_the_old_pair(tmp_path, monkeypatch):
    old = {path: path.read_text() for path in MATRIX.export(tmp_path)}
    room = iter([True, False])

    def allocate(*_):
        if not next(room):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", allocate, raising=False)
    with pytest.raises(OSError, match=r"No space.*transpose\.h"):
        cg.transpose_kernel((1, 0), "float64").export(tmp_path)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == old


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "kernel.c").write_text("mine")
    with pytest.raises(NotADirectoryError, match=r"kernel\.c' is a file"):
        MATRIX.export(tmp_path / "kernel.c")
    assert (tmp_path / "kernel.c").read_text() == "mine"


def built_for(builder):
    _, source, _, options = builder._assigned_source
    return re.search(r"for (\w+)\.", source)[1], options["extra_compile_args"]


def test_a_builder_assumes_nothing_of_the_cpu_unless_told(monkeypatch):
    monkeypatch.setenv("CODEGEN_TARGET", "avx512")
    target, flags = built_for(cg.transpose_kernel((1, 0), "f4").ffi_builder("m"))
    assert target in ("sse2", "neon", "portable")
    assert not any("avx" in flag for flag in flags)
    target, flags = built_for(cg.transpose_kernel((1, 0), "f4", target="avx2").ffi_builder("m"))
    assert target == "avx2"
    assert {"-mavx2", "-mf16c", "-ffp-contract=off"} <= set(flags)


@pytest.mark.parametrize("module", ["", "my-package._kernel", "package/_kernel", None])
def test_a_bad_module_name_is_quoted(module):
    with pytest.raises((ValueError, TypeError), match=re.escape(repr(module))):
        MATRIX.ffi_builder(module)


BUILD = """
import codegen as cg

convert = cg.Normalize((1, 2, 3), 2, axis=1)
kernel = cg.transpose_kernel((1, 0), "u1", (None, 3), convert=convert)
planar = kernel.ffi_builder("tiny._planar", "planar")
access = cg.access_kernel(cg.Layout((2, 3), "c8", axes="HW", order="WH"))
columns = access.ffi_builder("tiny._columns")
"""
SETUP = """
from setuptools import setup

builders = ["kernels.py:planar", "kernels.py:columns"]
setup(name="tiny", version="1", packages=["tiny"], cffi_modules=builders)
"""
USE = """
import array, sys
sys.modules["codegen"] = sys.modules["numpy"] = None
from tiny._columns import lib as columns
from tiny._planar import ffi, lib

out = array.array("f", [0] * 120)
lib.planar(ffi.from_buffer(bytes(range(120))), ffi.from_buffer(out), [40, 3])
assert list(out) == [(3 * n + c - (c + 1)) / 2 for c in range(3) for n in range(40)]
item = columns.access_read(ffi.from_buffer(bytes(range(48))), 1, 2)
print(columns.access_offset(1, 2), columns.access_locate([0, 3]), item.bytes[7])
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="setuptools needs the system's compiler")
def test_a_package_compiles_kernels_into_its_wheel(tmp_path, monkeypatch):
    (tmp_path / "tiny").mkdir()
    for name, text in {"tiny/__init__.py": "", "kernels.py": BUILD, "setup.py": SETUP}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    output_of(build, PYTHONPATH=Path(cg.__file__).parents[1], CFLAGS="-Wall -Werror")
    (wheel,) = tmp_path.glob("dist/*.whl")
    shutil.unpack_archive(wheel, "installed", "zip")
    monkeypatch.chdir("installed")
    assert output_of(USE, CC="none") == "40 -1 47"


def blocks_of(scale, zero_point):
    scales = scale * np.float32([[1, 2], [3, 4], [5, 6]])
    return cg.Dequantize(scales, zero_point, axis=1, block_size=32, packed="uint4")


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize(
    ("dtype", "described", "actual"),
    [
        ("u1", blocks_of(1, 0), blocks_of(0.5, 7.5)),
        ("u1", cg.Affine(1, -128, dtype="i1"), cg.Affine(0.25, 3, dtype="i1")),
        ("f8", cg.Normalize([0] * 3, 1, axis=0), cg.Normalize([1, 2, 3], 4, axis=0)),
        ("f4", cg.Quantize(1, dtype="float8_e5m2"), cg.Quantize(1e30, dtype="float8_e5m2")),
    ],
    ids=["no zero point", "only an offset", "an axis", "signed zeros"],
)
def test_values_as_arguments_replace_those_described(dtype, described, actual, optimize, tmp_path):
    a = hard_array((3, 32), dtype)
    kernel = cg.transpose_kernel((1, 0), dtype, a.shape, convert=described, target="portable")
    source, header = kernel.export(tmp_path, optimize=optimize, values="arguments")
    cc("-O2", "-shared", "-fPIC", source, "-o", library := tmp_path / "transpose.so")
    names = list(actual._arguments())[:2]
    tables = [np.array(getattr(actual, name), "f4") for name in names]
    for name, table in zip(names, tables):
        assert f"{name} points to {table.size} float" in header.read_text()
    out = np.empty_like(wanted := transposed(a, (1, 0), actual), order="C")
    ctypes.CDLL(library).transpose(a.ctypes, out.ctypes, *(table.ctypes for table in tables))
    assert_bit_equal(out, wanted)


def test_values_follow_the_other_arrays_in_every_form():
    kernel = cg.transpose_kernel((1, 0), "f8", (None, 5), convert=cg.Quantize([1, 2], axis=0))
    parameters = "const int64_t *shape, const double *scale, const double *zero_point)"
    assert parameters in (source := kernel.emit(values="arguments"))
    assert "values='arguments'" in source
    assert "if (shape[0] != 2)" in source
    assert parameters in kernel.ffi_builder("m", values="arguments")._assigned_source[1]
    options = "--perm=1,0", "--dtype=float64", "--quantize=int8:2", "--values=arguments"
    assert parameters in succeeds(sys.executable, "-m", "codegen", "emit", "transpose", *options)
    with pytest.raises(ValueError, match="values 'runtime' is none of 'constants', 'arguments'"):
        kernel.emit(values="runtime")


def test_blocks_that_part_a_byte_cannot_be_arguments():
    convert = cg.Dequantize(np.ones(2), axis=0, block_size=3, packed="int4")
    with pytest.raises(ValueError, match="ends inside a packed byte"):
        cg.transpose_kernel((0,), "u1", (3,), convert=convert).emit(values="arguments")


@pytest.mark.parametrize(
    ("dtype", "convert", "target"),
    [
        ("u1", cg.Affine(1, -128, dtype="i1"), "avx2"),
        ("i1", cg.Affine(1, 100.0, dtype="u1"), "portable"),
        (">i2", cg.Affine(1, 40_000, dtype="u2", clip=(8000.5, 60_000.5), rounding="away"), "sse2"),
        ("u2", cg.Affine(dtype="i1"), "neon"),
    ],
)
def test_adding_a_whole_number_takes_no_floating_point(dtype, convert, target, tmp_path):
    a = hard_array((4096,), dtype)
    kernel = cg.transpose_kernel((0,), dtype, a.shape, convert=convert, target=target)
    is_generic = target == "neon" or runs(TARGETS[target])
    source, _ = kernel.export(tmp_path, optimize="speed" if is_generic else "size")
    # AVX2 joins the halves of a vector by an instruction that is named for doubles.
    assert not re.search("float|double(?! half)", source.read_text().partition("*/")[2])
    wanted = expected(convert, a)
    assert call_exported(source, a, wanted.nbytes) == wanted.tobytes()
