"""Reports as JSON files. Every later release must read what this one writes."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timezone
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from codegen.bench.cases import read_json
from codegen.bench.results import COPY, SPECIALISED, Report, Setting, Table, Timing
from codegen.build.cache import disk_cache
from codegen.build.cpu import host_cpu
from codegen.build.host import choose_target
from codegen.quoting import quoted
from codegen.version import __version__

FORMAT_VERSION = 1
"""Readers skip fields that they do not know. Any other change needs a new version."""


def current_setting(threads: int, peer_versions: Mapping[str, str | None]) -> Setting:
    compiler = "no compiler"
    with suppress(IndexError, OSError):
        command = [*disk_cache().compilers[0].command, "--version"]
        printed = subprocess.run(command, input="", capture_output=True, errors="replace").stdout
        # Folders are cut from any path in the first line, because they may name a user.
        compiler = re.sub(r"[^\s(]*[/\\]", "", printed.partition("\n")[0].strip())
    versions = {"python": platform.python_version(), "numpy": np.__version__}
    return Setting(
        datetime.now(timezone.utc).isoformat(timespec="seconds"),
        host_cpu().name or platform.machine(),
        os.cpu_count() or 1,
        f"{platform.system()} {platform.release()} {platform.machine()}",
        choose_target(None).name,
        compiler or "unknown compiler",
        threads,
        {**versions, "tensor-codegen": __version__, **peer_versions},
    )


def report_as_json(report: Report) -> bytes:
    document = {"format_version": FORMAT_VERSION, **asdict(report)}
    return json.dumps(document, indent=1).encode() + b"\n"


def read_report(path: Path) -> Report:
    document = read_json(path)
    try:
        if (version := _field(document, "format_version", int)) != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version}, and this release reads {FORMAT_VERSION}"
            )
        setting = _field(document, "setting", dict)
        fields = (
            _field(setting, key, getattr(kind, "__origin__", kind))
            for key, kind in Setting.__annotations__.items()
        )
        return Report(Setting(*fields), _each(document, "suites", _table))
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as a run from bench --json: {error}") from None


def _table(entry: object) -> Table:
    timings = _each(entry, "timings", _timing)
    return Table(_field(entry, "title", str), timings, _field(entry, "peers", list))


def _timing(entry: object) -> Timing:
    name, seconds = _field(entry, "name", str), _field(entry, "seconds", dict)
    # These two need a time. For any other contender, null says that it cannot take the case.
    for who in SPECIALISED, COPY, *(who for who in seconds if seconds[who] is not None):
        if not (isinstance(time := seconds.get(who), int | float) and 0 < time < inf):
            raise ValueError(
                f"case {quoted(name)} gives {quoted(time)} as the seconds of {quoted(who)}"
            )
    return Timing(name, _field(entry, "nbytes", int), seconds, _field(entry, "details", str))


def _each(entry: object, key: str, read: Any) -> list[Any]:
    if entries := _field(entry, key, list):
        return list(map(read, entries))
    raise ValueError(f"{quoted(key)} is empty")


def _field(entry: object, key: str, kind: Any) -> Any:
    if not isinstance(entry, dict) or key not in entry:
        raise ValueError(f"{quoted(key)} is missing")
    if not isinstance(entry[key], kind):
        raise ValueError(f"{quoted(key)} is {quoted(entry[key])}, which is no {kind.__name__}")
    return entry[key]
