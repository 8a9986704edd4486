"""Emitted C is short enough to review, and says what it does in the request's own terms."""

import re
from itertools import pairwise, permutations

import pytest

import codegen as cg
from codegen.describe.requests import describe_relayout
from codegen.emit.lines import fitted
from codegen.targets import TARGETS
from tests.support.effort import slow_but
from tests.support.plans import source_of

COLUMNS = 120
LINES = 500

UNMERGED = [
    perm
    for rank in (2, 3, 4)
    for perm in permutations(range(rank))
    if not any(after == before + 1 for before, after in pairwise(perm))
]
"""Any other is one of these with two axes taken as one."""


@pytest.mark.parametrize("target", slow_but(["avx512vbmi"], TARGETS))
def test_run_time_transposes_to_rank_4_are_short(target):
    """Bytes have the largest tiles, and a reversal has the most loops."""
    wider = (((3, 2, 1, 0), dtype) for dtype in ("u2", "f4", "f8", "c16"))
    for perm, dtype in *((perm, "u1") for perm in UNMERGED), *wider:
        lines = cg.transpose_kernel(perm, dtype, target=target).source.splitlines()
        assert len(lines) <= LINES, perm
        assert max(map(len, lines)) <= COLUMNS, perm


def test_each_tile_is_printed_once():
    source = cg.transpose_kernel((1, 0), "u1", target="avx2").source
    tiles = re.findall(r"^\w+ void \w*tile\w*(\(.*?^})", source, re.MULTILINE | re.DOTALL)
    schedules = re.findall(r"^ \* \d\. ", source, re.MULTILINE)
    assert 0 < len(set(tiles)) == len(tiles) < len(schedules)


def test_the_opening_comment_says_when_each_schedule_applies():
    comment = cg.transpose_kernel((1, 0), "f4", target="avx2").source.partition("*/")[0]
    *tested, last = re.findall(r"^ \* \d\. ([^:]*):", comment.replace("\n *    ", ""), re.MULTILINE)
    assert tested[0].startswith("If the array has at least 8 MiB and dst has runs of at least")
    assert all(when.startswith("If ") and "a tile fits" in when for when in tested)
    assert last == "Otherwise"


@pytest.mark.parametrize(
    ("shape", "order", "loops"),
    [
        ((2, 19, 5, 7), "NCHW8c", {"n_strip", "c_by8", "h_w"}),
        ((2, 64, 50, 70), "NHWC", {"h_w_strip", "h_w", "c"}),
    ],
)
def test_loops_go_by_their_axes(shape, order, loops):
    layouts = (cg.Layout(shape, "f4", axes="NCHW", order=o) for o in ("NCHW", order))
    request, _ = describe_relayout(*layouts)
    code = source_of(request, TARGETS["neon"]).partition("kernel_for_each_panel")[2]
    assert (
        set(re.findall(r"(?:for \(int64_t |FOR_\w+\()(\w+)", code)) - {"panel", "repeat"} == loops
    )


def test_one_panel_needs_no_loop():
    source = cg.transpose_kernel((1, 0), "f4", (8, 8), target="sse2").source
    assert "int64_t panel" not in source


@pytest.mark.parametrize(
    "start", ["    call(", "#define LONG(x) call(", "#define LONG(x) \\\n    call("]
)
def test_a_long_line_keeps_its_meaning(start):
    arguments = [*(f"src + ({n} * stride - 1)" for n in range(20)), '"a, b + (c"']
    source = f"/* */\n{start}{', '.join(arguments)})\n"
    wrapped = fitted(source)
    assert max(map(len, wrapped.splitlines())) <= COLUMNS
    assert wrapped.replace("\\\n", "").split() == source.replace("\\\n", "").split()
    assert '"a, b + (c"' in wrapped
    assert (wrapped.replace("\\\n", "").count("\n") == 2) == start.startswith("#")
