import json
import shlex

import pytest

import codegen as cg
from codegen.cli.options import parse_integers, parse_shape
from tests.processes import run_python


def run(line, **settings):
    return run_python("-m", "codegen", *shlex.split(line), **settings)


def test_emit_prints_the_kernels_source_with_no_compiler():
    line = "emit transpose --perm 0,2,3,1 --dtype float32 --shape 1,3,n,n --target neon"
    kernel = cg.transpose_kernel((0, 2, 3, 1), "float32", (1, 3, None, None), target="neon")
    assert run(line, CC="none").stdout == kernel.source
    named = run(f"{line} --name to_nhwc").stdout
    assert "void to_nhwc(const void *src, void *dst, const int64_t *shape)" in named


def test_emit_access_and_relayout():
    filters = cg.Layout((64, 3, 7, 7), "float32", axes="OIHW", order="OHWI")
    printed = run("emit access --shape 64,3,7,7 --dtype float32 --axes OIHW --order OHWI").stdout
    assert printed == cg.access_kernel(filters).source
    assert (
        "static inline int64_t access_offset(int64_t o, int64_t i, int64_t h, int64_t w)" in printed
    )

    pair = (cg.Layout((1, 3, 8, 8), "int8", axes="NCHW", order=o) for o in ("NCHW", "NCHW16c"))
    printed = run("emit relayout --shape 1,3,8,8 --dtype int8 --from nchw --to nChw16c").stdout
    assert printed == cg.relayout_kernel(*pair).source


def test_bench_times_access():
    printed = run("bench --suite access").stdout
    for word in ("offsets", "indices", "gather", "one item", "generic", "over numpy"):
        assert word in printed


def test_explain_prints_the_plan():
    printed = run("explain --perm -1,0,1 --shape 224x224x3 --dtype uint8").stdout
    assert str(cg.transpose_kernel((2, 0, 1), "uint8", (224, 224, 3)).plan) in printed
    for heading in ("loops", "tile", "stores", "threads"):
        assert f"\n{heading} " in printed


def test_bench_shows_every_contender_for_one_case():
    printed = run("bench --perm 1,0 --shape 30,50 --dtype float32").stdout
    for word in ("specialised", "run-time", "generic", "numpy", "copy limit", "time", "GB/s"):
        assert word in printed


def test_bench_sums_up_a_file(tmp_path):
    cases = [{"name": f"[b]{n}", "shape": [n, 50], "perm": [1, 0], "dtype": "f4"} for n in (30, 40)]
    (tmp_path / "cases.json").write_text(json.dumps({"cases": cases}))
    printed = run(f"bench --cases {tmp_path / 'cases.json'}", FORCE_COLOR="1").stdout
    for word in ("[b]30", "[b]40", "geometric mean", "worst"):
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
        ("emit transpose --perm 1,0 --dtype f4 --shape 3,2.5", "'2.5'"),
        ("emit transpose --perm 1,0 --dtype f4 --shape 1,080x1,920", "mixes commas"),
        ("emit transpose --perm 1,0 --dtype f4 --target mmx", "'mmx'"),
        ("emit transpose --perm 1,0 --dtype f4 --name 'f(){} //'", "'f(){} //'"),
        ("emit transpose --perm 1,0 --dtype f4 --name int", "keyword"),
        ("emit transpose --perm 1,0 --dtype f4 --name memcpy", "reserved"),
        ("emit transpose --dtype f4", "--perm"),
        ("emit access --shape 2,2 --dtype f4 --axes HW --order HW4", "'4' at position 2"),
        ("emit access --shape 2,2 --dtype f4 --name 2d", "'2d'"),
        ("emit relayout --shape 2,n --dtype f4 --from HW --to WH", "run time"),
        ("emit relayout --shape 2,2 --dtype f4 --from HW --to WH4", "--to 'WH4'"),
        ("explain --prem 1,0", "--prem"),
        ("bench --perm 1,0", "--shape and --dtype"),
        ("bench --cases missing.json", "missing.json"),
        ("bench --cases a.json --perm 1,0", "one or the other"),
        ("bench --threads 0", "threads 0"),
        ("bench --perm 1,0 --shape 2,2 --dtype f4", "pip install ziglang"),
    ],
)
def test_a_mistake_gets_one_line(line, quoted):
    done = run(line, CC="no-such-cc")
    assert done.returncode != 0
    assert done.stdout == ""
    (message,) = done.stderr.splitlines()
    assert message.startswith("error: ")
    assert quoted in message
