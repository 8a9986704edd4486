"""What the system says of this CPU's maker and caches."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from codegen.forks import no_fork
from codegen.targets import INTEL_SERVER, KIB, MIB, Machine


class Cpu(NamedTuple):
    """What is not known is empty, or 0."""

    name: str = ""
    vendor: str = ""
    family: str = ""
    model: str = ""
    second_level: int = 0
    third_level: int = 0

    @property
    def machine(self) -> Machine:
        """More cache than the default's is shared with more cores, and gains one copy nothing."""
        usual = INTEL_SERVER if self.vendor == "GenuineIntel" and "Xeon" in self.name else Machine()
        return replace(
            usual,
            private_cache=min(self.second_level, 1 * MIB) or usual.private_cache,
            shared_cache=min(self.third_level, usual.shared_cache) or usual.shared_cache,
        )


@cache
def host_cpu() -> Cpu:
    with suppress(OSError, ValueError):
        return _from_sysctl() if sys.platform == "darwin" else from_linux(Path("/"))
    return Cpu()


def from_linux(root: Path) -> Cpu:
    with open(root / "proc/cpuinfo", errors="replace") as file:  # slow to read for every core
        first = file.read(KIB).partition("\n\n")[0]
    fields = dict(re.findall(r"^(.*?)\s*: (.*)", first, re.MULTILINE))
    sizes = {}
    for index in range(2, 4):  # the first two are the first level's
        with suppress(OSError, ValueError):
            folder = root / f"sys/devices/system/cpu/cpu0/cache/index{index}"
            size = (folder / "size").read_text().strip().removesuffix("K")
            sizes[int((folder / "level").read_text())] = int(size) * KIB
    names = (fields.get(key, "") for key in ("model name", "vendor_id", "cpu family", "model"))
    return Cpu._make([*names, sizes.get(2, 0), sizes.get(3, 0)])


def _from_sysctl() -> Cpu:
    with no_fork():
        import subprocess

    keys = [f"machdep.cpu.{key}" for key in ("brand_string", "vendor", "family", "model")]
    sizes = ["hw.l2cachesize", "hw.l3cachesize"]
    said = subprocess.run(["/usr/sbin/sysctl", *keys, *sizes], capture_output=True, check=False)
    fields = dict(re.findall(r"^(.*?): (.*)", said.stdout.decode(errors="replace"), re.MULTILINE))
    return Cpu._make([*(fields.get(k, "") for k in keys), *(int(fields.get(k, 0)) for k in sizes)])
