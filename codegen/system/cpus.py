"""How many CPUs this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from codegen.system.undisturbed import after_fork


def usable_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, cgroup_quota() or count or 1)


@cache
def cgroup_quota(process: str = "/proc/self") -> int | None:
    """Return the tightest quota of the process's group and its parents, in whole CPUs."""
    quotas = []
    with suppress(OSError, ValueError):  # This is not Linux, or it has no /proc.
        for group in _groups(Path(process)):
            with suppress(OSError, ValueError):  # The group has no limit on CPU time.
                quota, period = map(int, _quota_and_period(group))
                if quota > 0 and period > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _groups(process: Path) -> Iterator[Path]:
    """Yield the folders of the groups that can limit CPU time, in both versions of cgroups."""
    membership = {}
    for line in _lines(process / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            membership["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _lines(process / "mountinfo"):
        mount, _, system = line.partition(" - ")
        kind = system.partition(" ")[0]
        if kind in membership:
            # A container sees only its own part of the tree, from `root` down.
            root, mount_point = mount.split()[3:5]
            for level in (membership[kind], *membership[kind].parents):
                if level.is_relative_to(root):
                    yield mount_point / level.relative_to(root)


def _quota_and_period(group: Path) -> list[str]:
    if (group / "cpu.max").exists():
        return (group / "cpu.max").read_text().split()
    return [(group / f"cpu.cfs_{name}_us").read_text() for name in ("quota", "period")]


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).splitlines()


after_fork(cgroup_quota.cache_clear)  # A worker may join another group.
