"""Which targets this machine runs."""

import platform
from functools import cache, partial
from importlib import import_module

from codegen.build.cpu import host_cpu
from codegen.build.records import read_record, write_record
from codegen.system.settings import setting
from codegen.targets import TARGETS, Machine, Target, target_named
from codegen.version import __version__

_FITTED = __version__, *vars(Machine())
"""The key of the record in which `tune` keeps the parameters that it fitted to this machine."""

target_setting = partial(setting, "CODEGEN_TARGET")


@cache
def cpu_features() -> frozenset[str]:
    """Return the features that numpy found both the CPU and the operating system to support."""
    report = import_module("numpy._core._multiarray_umath").__cpu_features__
    return frozenset(name for name, present in report.items() if present)


def runs(target: Target) -> bool:
    return cpu_features().issuperset(target.instructions.features)


def choose_target(name: str | None) -> Target:
    """Return the named target, else that of `CODEGEN_TARGET`, else the best that runs here.

    Only the last has this machine's parameters, so a named target gives the same C everywhere.
    """
    if name is not None:
        return target_named(name)
    if name := target_setting():
        return target_named(name, given_as="CODEGEN_TARGET")
    return host_target()


@cache
def host_target() -> Target:
    fitted = read_record(_FITTED)
    machine = Machine(**fitted) if fitted else host_cpu().machine
    return next(filter(runs, TARGETS.values()))._replace(machine=machine)


def remember_machine(machine: Machine) -> None:
    write_record(_FITTED, vars(machine))


def require_runnable(target: Target) -> None:
    if not runs(target):
        usable = ", ".join(name for name, other in TARGETS.items() if runs(other))
        raise ValueError(
            f"target {target.name!r} does not run on this {platform.machine()} CPU, "
            f"which runs {usable}; its source can still be read and exported"
        )
