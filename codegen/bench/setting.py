"""Describe this machine and its software, for a report."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from codegen.bench.results import Setting
from codegen.build.cache import disk_cache
from codegen.build.host import choose_target
from codegen.version import __version__


def current_setting(threads: int, peer_versions: Mapping[str, str | None]) -> Setting:
    versions = {"python": platform.python_version(), "numpy": np.__version__}
    versions["tensor-codegen"] = __version__
    compilers = disk_cache().compilers
    compiler = _first_line(*compilers[0].command, "--version") if compilers else "no compiler"
    return Setting(
        date=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        cpu=_cpu_model() or platform.machine(),
        cores=os.cpu_count() or 1,
        os=f"{platform.system()} {platform.release()} {platform.machine()}",
        target=choose_target(None).name,
        compiler=re.sub(r"[^\s(]*/", "", compiler) or "unknown compiler",  # a path may name a user
        threads=threads,
        versions={**versions, **peer_versions},
    )


def _cpu_model() -> str:
    try:
        model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    except OSError:
        return _first_line("sysctl", "-n", "machdep.cpu.brand_string")
    return model[1] if model else ""


def _first_line(*command: str) -> str:
    try:
        printed = subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, errors="replace"
        )
    except (OSError, subprocess.CalledProcessError):
        return ""
    return printed.partition("\n")[0].strip()
