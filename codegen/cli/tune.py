"""`tune`: measure the plans of some transposes, or fit the default plans to this machine."""

import sys
from functools import partial
from typing import Annotated

import numpy as np
import typer

from codegen.bench.cases import Case
from codegen.bench.fitting import fit_machine
from codegen.bench.harness import MALLOC_OFFSET
from codegen.build.host import target_setting
from codegen.call.kernel import transpose_kernel
from codegen.call.memory import on_a_page, require_memory
from codegen.call.threads import checked_threads
from codegen.call.tuning import SECONDS, checked_seconds
from codegen.cli.cases import CasesOption, ShapeOption, chosen_cases, given
from codegen.cli.conversions import with_conversion
from codegen.cli.options import DTYPE, PERM
from codegen.describe.conversion import Conversion
from codegen.quoting import quoted
from codegen.targets import KIB, MIB, Machine

FITTING_SECONDS = 60


@with_conversion
def tune(
    perm: Annotated[str | None, PERM] = None,
    shape: ShapeOption = None,
    dtype: Annotated[str | None, DTYPE] = None,
    cases: CasesOption = None,
    seconds: Annotated[
        float | None, typer.Option(help="The time to take: 10 for each case, or 60 with none.")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(help="The most threads. By default, as for a call.")
    ] = None,
    unaligned: Annotated[
        bool, typer.Option("--unaligned", help="For an `out` from np.empty, and not a new result.")
    ] = False,
    convert: Conversion | None = None,
) -> None:
    """Find and remember the fastest plan of some transposes. With none, fit the default plans."""
    if seconds is not None:
        checked_seconds(seconds, "--seconds")
    if threads is not None:
        checked_threads(threads)
    if chosen := chosen_cases(perm, shape, dtype, cases, convert):
        for case in chosen:
            _tune(case, seconds or SECONDS, threads, MALLOC_OFFSET * unaligned)
        return
    if idle := given({"--threads": threads, "--unaligned": unaligned}):
        raise ValueError(f"{idle[0]} needs --cases, or --perm, --shape and --dtype")
    if setting := target_setting():
        raise ValueError(
            f"CODEGEN_TARGET {quoted(setting)} has the same plans on every machine; "
            "unset it to fit the default plans"
        )
    print("Fitting the default plans to this machine. Let nothing else run meanwhile.", flush=True)
    _print_machine(fit_machine(seconds or FITTING_SECONDS, partial(_show, "sets of parameters")))


def _tune(case: Case, seconds: float, threads: int | None, past_line: int) -> None:
    kernel = transpose_kernel(case.perm, case.dtype, case.shape, convert=case.convert)
    nbytes = kernel._request.dst.nbytes
    require_memory(case.nbytes + 2 * nbytes, f"tuning on shape {case.shape} of {case.dtype}")
    memory = on_a_page(nbytes, past_line)
    shape = [case.shape[axis] for axis in case.perm]
    out = np.ndarray(shape, kernel._converter.result, memory)
    print(f"{case.name}: {case.dtype} {case.shape}, perm {case.perm}", flush=True)
    a = np.empty(case.shape, case.dtype)
    print(kernel._tune(a, out, seconds, threads, partial(_show, "plans")).plan, end="\n\n")


def _show(what: str, tried: int, gain: float | None) -> None:
    """On a terminal, each line of progress takes the place of the one before."""
    if gain is None:
        end = "\r" if sys.stderr.isatty() else "\n"
        print(f"{tried} {what} tried", end=end, file=sys.stderr, flush=True)
    elif gain > 1:
        print(f"Of {tried} {what}, the best runs at {gain:.2f}x the default's speed.", flush=True)
    else:
        print(f"Of {tried} {what}, none is clearly faster than the default.", flush=True)


def _print_machine(machine: Machine) -> None:
    distance = "far" if machine.has_far_cache else "near"
    stores = "from registers" if machine.streams_from_registers else "through a stage"
    print(f"private cache   {machine.private_cache / KIB:g} KiB")
    print(f"shared cache    {machine.shared_cache / MIB:g} MiB, {distance}")
    unlisted = ", but rows a page apart by the hardware" * machine.follows_pages
    print(f"prefetch        into level {machine.prefetch_level}{unlisted}")
    print(f"past the cache  {stores}, {machine.followed_rows} source rows at a time")
    if machine.banked_row:
        print(f"round strides   through a stage, up to {machine.banked_row} bytes a row")
