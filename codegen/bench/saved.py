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
from typing import Any, get_args, get_origin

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
        report: Report = _record(Report, document)
        for table in report.suites:
            for case in table.timings:
                _check_seconds(case)
        return report
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as a run from bench --json: {error}") from None


def _check_seconds(case: Timing) -> None:
    seconds = case.seconds
    # These two need a time. For any other contender, null says that it cannot take the case.
    for who in SPECIALISED, COPY, *(who for who in seconds if seconds[who] is not None):
        if not (isinstance(time := seconds.get(who), int | float) and 0 < time < inf):
            raise ValueError(
                f"case {quoted(case.name)} gives {quoted(time)} as the seconds of {quoted(who)}"
            )


def _record(kind: Any, entry: object) -> Any:
    """Read one of the records of `results.py`, whose annotations say what the JSON must hold."""
    return kind(*(_field(entry, *field) for field in kind.__annotations__.items()))


def _field(entry: object, key: str, kind: Any) -> Any:
    if not isinstance(entry, dict) or key not in entry:
        raise ValueError(f"{quoted(key)} is missing")
    value, stored_as = entry[key], dict if kind is Setting else get_origin(kind) or kind
    if not isinstance(value, stored_as):
        raise ValueError(f"{quoted(key)} is {quoted(value)}, which is no {stored_as.__name__}")
    if kind in (list[Table], list[Timing]):
        if not value:
            raise ValueError(f"{quoted(key)} is empty")
        return [_record(get_args(kind)[0], item) for item in value]
    return _record(kind, value) if kind is Setting else value
