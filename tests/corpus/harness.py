"""Build cases into one driver, make their calls through it, and say what went wrong."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from codegen.system.cpus import usable_cpus
from tests.support.conversions import assert_bit_equal

DRIVER = Path(__file__).with_name("driver.c")
TIMEOUT_SECONDS = 300


class Placement(NamedTuple):
    """Every buffer lies `gap` bytes from an unreadable page. The copy is cut into `parts`."""

    is_at_end: bool
    gap: int
    parts: int = 1


PLACEMENTS = (
    Placement(is_at_end=False, gap=0),
    Placement(is_at_end=True, gap=0),
    Placement(is_at_end=False, gap=1),
    Placement(is_at_end=False, gap=16),
    Placement(is_at_end=False, gap=0, parts=2),
    Placement(is_at_end=True, gap=13, parts=3),
)


def faults_of(cases, toolchain, target, folder):
    """A paragraph for each case that does not compile, or else for each call that goes wrong."""
    compiler = [*toolchain.command, *toolchain.flags_for(target)]

    def compile_case(case):
        (folder / f"{case.name}.c").write_text(case.source(target))
        _run([*compiler, "-c", f"{case.name}.c", "-o", f"{case.name}.o"], folder)

    faults = _faults_in_each(compile_case, {case.name: case for case in cases})
    if faults or toolchain.only_compiles:
        return faults
    calls = [call for case in cases for call in case.calls]
    (folder / "calls.c").write_text(_dispatcher(cases, target, calls))
    objects = [f"{case.name}.o" for case in cases]
    _run([*compiler, DRIVER, "calls.c", *objects, "-lm", "-o", "driver"], folder)

    def check_call(number):
        request = _request(number, calls[number])
        _check(calls[number], _run([*toolchain.emulator, folder / "driver"], folder, request))

    return _faults_in_each(check_call, {call.label: number for number, call in enumerate(calls)})


def _faults_in_each(check, labelled):
    def fault_in(label):
        try:
            check(labelled[label])
        except AssertionError as error:
            return f"{label}: {error}"

    with ThreadPoolExecutor(usable_cpus()) as pool:
        return list(filter(None, pool.map(fault_in, labelled)))


def _run(command, folder, stdin=b""):
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"ZIG_LOCAL_CACHE_DIR": str(folder)},  # or zig keeps every object for good
        input=stdin,
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    status = done.returncode
    ending = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    assert status == 0, f"{ending}\n{done.stderr.decode(errors='replace')[:2000]}"
    return done.stdout


def _declarations(case, target):
    if case.declarations:
        return case.declarations(target)
    exported = re.findall(r"^(?:void|int64_t) \w+\([^)]*\)$", case.source(target), re.MULTILINE)
    return "\n".join(f"{signature};" for signature in exported)


def _dispatcher(cases, target, calls):
    """The C of `make_call`."""
    lines = [
        "#include <stdint.h>",
        "#include <stdlib.h>",
        *(_declarations(case, target) for case in cases),
        "void make_call(int64_t call, void **buffers, int64_t part, int64_t parts) {",
        "(void)parts;",
        "switch (call) {",
        *(f"case {number}:\n{call.statement}\nbreak;" for number, call in enumerate(calls)),
        "}}\n",
    ]
    return "\n".join(lines)


def _request(number, call):
    """What driver.c reads."""
    pieces = [np.int64([number, len(call.buffers)])]
    for buffer in call.buffers:
        header = np.int64([buffer.contents.nbytes, buffer.origin, buffer.alignment])
        pieces += [header, buffer.contents]
    for is_at_end, gap, parts in PLACEMENTS:
        pieces += [np.int64([is_at_end, gap, part, parts]) for part in range(parts)]
    return b"".join(piece.tobytes() for piece in pieces)


def _check(call, reply):
    before = np.frombuffer(call.buffers[0].contents.tobytes(), "u1")
    runs = sum(placement.parts for placement in PLACEMENTS)
    outputs = iter(np.frombuffer(reply, "u1").reshape(runs, before.size))
    for placement in PLACEMENTS:
        try:
            _compare(_merged(before, [next(outputs) for _ in range(placement.parts)]), call)
        except AssertionError as error:
            raise AssertionError(f"{error}, with {placement}") from None


def _merged(before, shares):
    """Each share ran alone, so the bytes that it changed are its own."""
    result = before.copy()
    for share in shares:
        is_changed = share != before
        assert not (is_changed & (result != before)).any(), "two shares write the same byte"
        np.copyto(result, share, where=is_changed)
    return result


def _compare(result, call):
    if call.is_converted:
        assert_bit_equal(np.ndarray(call.wanted.shape, call.wanted.dtype, result), call.wanted)
    else:
        assert_bit_equal(result, np.frombuffer(call.wanted.tobytes(), "u1"))
