"""The harness catches kernels that are spoiled on purpose."""

from dataclasses import replace

import pytest

import codegen as cg
from codegen.targets import TARGETS
from tests.corpus.copies import transpose
from tests.corpus.harness import faults_of
from tests.corpus.toolchains import (
    CLANG_SANITIZED,
    GCC,
    GCC_SANITIZED,
    ZIG,
    ZIG_FOR_ARM,
    Toolchain,
)

PORTABLE = TARGETS["portable"]

SPOILED = """
#include <stdint.h>

void spoiled_part(const void *src, void *dst, const float *alpha, int64_t part, int64_t parts)
{{
    const volatile unsigned char *from = src;
    volatile unsigned char *to = dst;
    {mistake};
    for (int64_t at = 4 * (25 * part / parts); at < 4 * (25 * (part + 1) / parts); at++)
        to[at] = from[at];
    (void)alpha;
}}

void spoiled(const void *src, void *dst, const float *alpha)
{{
    spoiled_part(src, dst, alpha, 0, 1);
}}
"""


def faults_with(mistake, toolchain, folder):
    """Of a copy of 100 bytes, which are multiplied by 1 so that there is a table of values."""
    toolchain.require()
    case = transpose("spoiled", (0,), "f4", (25,), convert=cg.Accumulate(1))
    case = replace(case, source=lambda target: SPOILED.format(mistake=mistake))
    return faults_of([case], toolchain, PORTABLE, folder)


def test_with_no_mistake_there_is_no_fault(tmp_path):
    assert faults_with("", GCC, tmp_path) == []


@pytest.mark.parametrize(
    ("toolchain", "mistake", "symptom"),
    [
        (GCC, "if (parts == 1) return", "at [0 1 2 3]"),
        (GCC, "if (part == 2) return", "parts=3"),
        (GCC, "if ((uintptr_t)dst % 4) return", "gap=1"),
        (GCC, "to[0] = from[0]", "two shares write the same byte"),
        (GCC, "if ((uintptr_t)dst % 64 == 16) to[100] = 0", "a byte beside the output"),
        (GCC, "(void)from[-1]", "SIGSEGV"),
        (GCC, "(void)from[100]", "SIGSEGV"),
        (GCC, "to[100] = to[100]", "SIGSEGV"),
        (GCC, "(void)((const volatile float *)alpha)[1]", "SIGSEGV"),
        (GCC, "*(volatile char *)src = from[0]", "SIGSEGV"),
        (GCC, "(void)0b1", "binary constants"),
        (ZIG, "int unused", "unused variable"),
        (ZIG_FOR_ARM, "(void)from[100]", "SIGSEGV"),
        *(
            (toolchain, mistake, symptom)
            for toolchain in (GCC_SANITIZED, CLANG_SANITIZED)
            for mistake, symptom in [
                ("if (parts == 2) to[100] = to[100]", "AddressSanitizer"),
                ("if (parts == 1) to[0] = *(const int32_t *)src", "misaligned address"),
                ("if (parts == 1) to[0] = (int)(*alpha * 1e10f)", "outside the range"),
            ]
        ),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_mistake_is_caught(toolchain, mistake, symptom, tmp_path):
    (fault,) = faults_with(mistake, toolchain, tmp_path)
    assert symptom in fault


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_tool_is_named_and_fails_ci(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="get it") as stopped:
        Toolchain("absent", ("no-such-compiler",), "get it").require()
    assert stopped.type is outcome.Exception
