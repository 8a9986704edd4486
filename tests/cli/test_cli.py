import json
import re
import shlex
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import codegen as cg
from codegen import cli
from codegen.cli import app
from codegen.cli.options import parse_integers, parse_shape
from tests.support.c_programs import call_exported
from tests.support.processes import run_python


@pytest.fixture
def error_from(monkeypatch, capsys):
    """Run a mistaken command through `main`, with no compiler, and return its one line."""
    monkeypatch.setattr(cli, "_unwind_on_signals", lambda: None)
    monkeypatch.setenv("CC", "no-such-cc")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["codegen", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        (message,) = printed.err.splitlines()
        assert stop.value.code
        assert printed.out == ""
        assert message.startswith("error: ")
        return message

    return run


def printed_by(line):
    """In this process, which is quicker. A mistake raises."""
    done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_emit_prints_the_kernels_source_with_no_compiler():
    line = "emit transpose --perm 0,2,3,1 --dtype float32 --shape 1,3,n,n --target neon"
    kernel = cg.transpose_kernel((0, 2, 3, 1), "float32", (1, 3, None, None), target="neon")
    assert run_python("-m", "codegen", *line.split(), CC="none").stdout == kernel.source
    named = printed_by(f"{line} --name to_nhwc")
    assert "void to_nhwc(const void *src, void *dst, const int64_t *shape)" in named


def test_emit_access_and_relayout():
    filters = cg.Layout((64, 3, 7, 7), "float32", axes="OIHW", order="OHWI")
    printed = printed_by("emit access --shape 64,3,7,7 --dtype float32 --axes OIHW --order OHWI")
    assert printed == cg.access_kernel(filters).source
    assert (
        "static inline int64_t access_offset(int64_t o, int64_t i, int64_t h, int64_t w)" in printed
    )

    pair = (cg.Layout((1, 3, 8, 8), "int8", axes="NCHW", order=o) for o in ("NCHW", "NCHW16c"))
    printed = printed_by("emit relayout --shape 1,3,8,8 --dtype int8 --from nchw --to nChw16c")
    assert printed == cg.relayout_kernel(*pair).source


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("transpose", "--perm 1,0"),
        ("access", "--shape 2,n"),
        ("relayout", "--shape 2,3 --from HW --to WH"),
    ],
)
def test_emit_writes_a_file_and_its_header(kind, options, tmp_path):
    folder = tmp_path / "new" / "folder"
    listed = printed_by(f"emit {kind} {options} --dtype f4 -o {folder}").splitlines()
    assert listed == [f"{folder}/{kind}.c", f"{folder}/{kind}.h"]
    assert sorted(map(str, folder.iterdir())) == listed


@pytest.mark.parametrize("mistake", ["--name ../up", "--target mmx", "--cast text"])
def test_a_mistake_writes_nothing(mistake, tmp_path):
    with pytest.raises((ValueError, TypeError), match=mistake.split()[1]):
        printed_by(f"emit transpose --perm 1,0 --dtype f4 {mistake} -o {tmp_path / 'new'}")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("dtype", "options", "convert"),
    [
        ("float32", "--cast float16", cg.Cast("float16")),
        ("uint8", "--normalize 127.5:127.5", cg.Normalize(127.5, 127.5)),
        (
            "uint8",
            "--normalize '(123.675, 116.28, 103.53) : [58.4 57.1 57.4] : float16' --axis -1",
            cg.Normalize((123.675, 116.28, 103.53), (58.4, 57.1, 57.4), axis=2, dtype="float16"),
        ),
        ("float32", "--quantize int8:2:-3", cg.Quantize(2, -3)),
        (
            "float32",
            "--quantize uint8:2,1/3,4e0:1,2,3 --axis 2 --rounding away",
            cg.Quantize((2, 1 / 3, 4), (1, 2, 3), dtype="uint8", axis=2, rounding="away"),
        ),
        ("uint8", "--dequantize 1/255", cg.Dequantize(1 / 255)),
        ("float32", "--affine 1.5:127.5:uint8", cg.Affine(1.5, 127.5, dtype="uint8")),
        ("uint8", "--affine 1/255,2,3:-1 --axis 2", cg.Affine((1 / 255, 2, 3), -1, axis=2)),
        ("int8", "--dequantize .5,1e-5,3:-3 --axis 2", cg.Dequantize((0.5, 1e-5, 3), -3, axis=2)),
    ],
)
def test_emitted_conversions_equal_pythons(dtype, options, convert, tmp_path):
    a = np.arange(-100, 110).reshape(7, 10, 3).astype(dtype)
    request = f"--perm 2,0,1 --shape 7,10,3 --dtype {dtype} {options}"
    printed_by(f"emit transpose {request} -o {tmp_path}")
    expected = cg.transpose(a, (2, 0, 1), convert=convert)
    assert call_exported(tmp_path / "transpose.c", a, expected.nbytes) == expected.tobytes()
    kernel = cg.transpose_kernel((2, 0, 1), dtype, a.shape, convert=convert)
    heading, _, plan = printed_by(f"explain {request}").partition("\n")
    assert re.search(rf"{type(convert).__name__.lower()}.* {dtype} to {expected.dtype}", heading)
    assert plan == f"{kernel.plan}\n"


def test_an_emitted_relayout_quantizes_along_a_letter_in_either_case(tmp_path):
    a = np.arange(-30, 30, dtype="float32").reshape(1, 3, 4, 5)
    request = "--shape 1x3x4x5 --dtype f4 --from nchw --to NCHW8C --quantize int8:1,2,3:5 --axis c"
    printed_by(f"emit relayout {request} -o {tmp_path}")
    expected = cg.relayout(a, "NCHW", "NCHW8c", convert=cg.Quantize((1, 2, 3), 5, axis="C"))
    assert call_exported(tmp_path / "relayout.c", a, expected.nbytes) == expected.tobytes()


@pytest.mark.parametrize(
    ("options", "quoted"),
    [
        ("--cast floatt", "'floatt'"),
        ("--cast f2 --normalize 0:1", "--cast and --normalize"),
        ("--cast f2 --axis 0", "--axis '0'"),
        ("--axis 0", "--axis '0'"),
        ("--normalize 127.5", "'127.5' is not of the form MEANS:STDS"),
        ("--normalize 1,,2:1", "'1,,2'"),
        ("--normalize 0:1/0", "'1/0'"),
        ("--normalize nan:1", "nan"),
        ("--normalize 0:1e60", "1e+60"),
        ("--normalize 1,2,3:1", "axis"),
        ("--normalize 1,2:1 --axis 1", "2 values"),
        ("--normalize 1,2,3:1 --axis 2", "axis 2"),
        ("--normalize 1,2,3:1 --axis C", "'C'"),
        ("--normalize 0:1 --rounding away", "--rounding 'away'"),
        ("--quantize 0.02:-3", "'0.02'"),
        ("--quantize int8:1:300", "300"),
        ("--quantize int8:1:0.5", "0.5"),
        ("--quantize int8:1 --rounding up", "'up'"),
        ("--dequantize 1:0:f4:9", "'1:0:f4:9'"),
        ("--dequantize 1", "float32"),
    ],
)
def test_a_bad_conversion_is_quoted(options, quoted):
    with pytest.raises((ValueError, TypeError)) as caught:  # which `main` prints as one line
        printed_by(f"emit transpose --perm 1,0 --shape 2,3 --dtype float32 {options}")
    assert quoted in str(caught.value)


def test_commands_take_lists_as_people_type_them():
    kernel = cg.transpose_kernel((0, 2, 3, 1), "float32", (1, 3, 224, 224))
    line = "emit transpose --perm '0 -2 -1 1' --shape 1x3x224x224 --dtype f4"
    assert printed_by(line) == kernel.source


def test_access_takes_letters_in_either_case():
    line = "emit access --shape 8,3 --dtype f4 --axes {} --order {}"
    assert printed_by(line.format("oi", "io4O")) == printed_by(line.format("OI", "IO4o"))


def test_explain_prints_the_plan():
    printed = printed_by("explain --perm -1,0,1 --shape 224x224x3 --dtype uint8")
    assert str(cg.transpose_kernel((2, 0, 1), "uint8", (224, 224, 3)).plan) in printed
    for heading in ("loops", "tile", "stores", "threads"):
        assert f"\n{heading} " in printed


def test_explain_prints_the_stock_plan():
    printed = printed_by("explain --stock --perm 1,0 --shape 300,500 --dtype float32")
    assert ["row", "300", "2000", "4"] in map(str.split, printed.splitlines())
    for heading in ("loops", "mover", "window", "panel", "stores"):
        assert f"\n{heading} " in printed


def test_bench_sums_up_a_file(tmp_path):
    cases = [{"name": f"[b]{n}", "shape": [n, 50], "perm": [1, 0], "dtype": "f4"} for n in (30, 40)]
    (tmp_path / "cases.json").write_text(json.dumps({"cases": cases}))
    printed = printed_by(f"bench --cases {tmp_path / 'cases.json'}")
    for word in ("[b]30", "[b]40", "plain call", "copy limit", "GB/s", "geometric mean", "worst"):
        assert word in printed


@pytest.mark.parametrize(
    "text",
    ["1,3,224", "1x3x224", "(1, 3, 224)", "[1 3 224]", " 1 \u00d7 3 \u00d7 224 ", "1,3,224,"],
)
def test_lists_as_people_type_them(text):
    assert parse_shape(text) == parse_integers(text, "perm") == [1, 3, 224]


def test_open_extents_and_rank_zero():
    assert parse_shape("NxnX3") == parse_shape("(None, None, 3)") == [None, None, 3]
    assert parse_shape("()") == parse_integers("", "perm") == []


@pytest.mark.parametrize(
    ("line", "quoted"),
    [
        ("emit transpose --perm 0,0 --dtype float32", "(0, 0)"),
        ("emit transpose --perm 1,,0 --dtype float32", "'1,,0'"),
        ("emit transpose --perm 1,0 --dtype floatt", "'floatt'"),
        ("emit transpose --perm 1,0 --dtype object", "object"),
        ("emit access --shape 2,2 --dtype float", "float32 or float64"),
        ("emit transpose --perm 1,0 --dtype f4 --shape 3,2.5", "'2.5'"),
        ("emit transpose --perm 1,0 --dtype f4 --shape 1,080x1,920", "mixes commas"),
        ("emit transpose --perm 1,0 --dtype f4 --target mmx", "'mmx'"),
        ("emit transpose --perm 1,0 --dtype f4 --name 'f(){} //'", "'f(){} //'"),
        ("emit transpose --perm 1,0 --dtype f4 --name int", "keyword"),
        ("emit transpose --perm 1,0 --dtype f4 --name memcpy", "reserved"),
        ("emit transpose --dtype f4", "--perm"),
        ("emit access --shape 2,2 --dtype f4 --axes HW --order HW4", "'4' at position 2"),
        ("emit access --shape 2,2 --dtype f4 --name 2d", "'2d'"),
        ("emit relayout --shape 2,n --dtype f4 --from HW", "--to or --to-strides"),
        ("emit relayout --shape 2,n --dtype f4 --from-strides n,m --to-strides n,4", "'m'"),
        ("emit relayout --shape 2,2 --dtype f4 --from HW --to WH4", "--to 'WH4'"),
        ("emit transpose --perm 1,0 --dtype f4 --quantize int8:0", "scale"),
        ("explain --perm 1,0 --dtype u1 --normalize 1,a:2", "'a'"),
        ("explain --prem 1,0", "--prem"),
        ("bench --perm 1,0", "--shape and --dtype"),
        ("bench --cases missing.json", "missing.json"),
        ("bench --cases a.json --perm 1,0", "one or the other"),
        ("bench --threads 0", "threads 0"),
        ("bench --perm 1,0 --shape 2,1021 --dtype f4", "pip install ziglang"),
    ],
)
def test_a_mistake_gets_one_line(line, quoted, error_from):
    assert quoted in error_from(line)


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("emit transpose --perm 0 --dtype u1 -o {file}/x", "/x': Not a directory"),
        ("bench --cases .", "'.': Is a directory"),
        ("bench --load {file}.json", ".json': No such file or directory"),
        ("explain --perm 0 --dtype u1 --normalize 1,2:3", "say with --axis which"),
        ("emit access --shape 2 --dtype u1 --order H", "--axes HW --order WH"),
        ("explain --perm 0 --dtype {long}", "xxx...xxx"),
        ("bench --{long}", "xxx...xxx"),
        ("bench --cases {long}", "xxx...xxx"),
    ],
)
def test_errors_are_in_the_command_lines_own_words(line, wanted, error_from):
    message = error_from(line.format(file=shlex.quote(__file__), long="x" * 10_000))
    assert wanted in message
    assert "Errno" not in message
    assert len(message) < 800


def test_the_version_is_printed():
    assert printed_by("--version") == f"tensor-codegen {cg.__version__}\n"


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        *((f"{u}int{bits}_t", f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)),
        (" UINT8_T ", "uint8"),
        ("Float32", "float32"),
        ("float32_t", "float32"),
        ("_Float16", "float16"),
        ("bfloat16_t", "bfloat16"),
        ("double", "float64"),
        ("short", "int16"),
        (" U4", "V16"),
        ("u1,f4", "V5"),
        ("datetime64[D]", "M8[D]"),
    ],
)
def test_a_dtype_of_one_size_is_taken_in_cs_spelling_or_numpys(typed, name):
    expected = cg.access_kernel(cg.Layout((2, 3), name)).source
    assert printed_by(f"emit access --shape 2,3 --dtype '{typed}'") == expected


@pytest.mark.parametrize(
    ("typed", "choices"),
    [
        *((name, "float32 or float64") for name in ("float", " FLOAT ", "u1, float")),
        *((name, " int32 or int64") for name in ("int", "Long", "long  int", "intp", "int_", ">l")),
        *((name, "uint32 or uint64") for name in ("uint", "ulong", "unsigned", "size_t", "L")),
        *((name, "float64, or float128") for name in ("long double", "longdouble")),
        ("unsigned long", "uint32 or uint64"),
        ("complex", "complex64 or complex128"),
    ],
)
def test_a_dtype_of_several_sizes_is_refused_with_the_choices(typed, choices):
    with pytest.raises(ValueError, match=f"dtype '{typed}' differs in size.*{choices}"):
        printed_by(f"emit access --shape 2,3 --dtype '{typed}'")


@pytest.mark.parametrize(
    "command",
    [
        "emit transpose --perm 1,0",
        "emit relayout --from HW --to WH",
        "explain --perm 1,0",
        "bench --perm 1,0",
        "tune --perm 1,0",
    ],
)
def test_every_command_refuses_a_dtype_of_several_sizes(command):
    with pytest.raises(ValueError, match="float32 or float64"):
        printed_by(f"{command} --shape 2,3 --dtype float")


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--dtype f4 --cast {}", "int16"),
        ("--dtype u1 --normalize 0:2:{}", "float16"),
        ("--dtype f4 --affine 2:1:{}", "uint8"),
        ("--dtype f4 --quantize {}:2", "int8"),
        ("--dtype i1 --dequantize 2:0:{}", "float16"),
    ],
)
def test_every_conversion_reads_its_dtype_likewise(options, name):
    line = f"emit transpose --perm 1,0 --shape 2,3 {options}"
    assert printed_by(line.format(f"{name}_t")) == printed_by(line.format(name))
    with pytest.raises(ValueError, match="float32 or float64"):
        printed_by(line.format("float"))
