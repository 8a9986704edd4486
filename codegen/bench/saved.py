"""Reports as JSON files. Every later release must read what this one writes."""

from __future__ import annotations

import json
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Any

from codegen.bench.cases import read_json
from codegen.bench.outputs import write_whole
from codegen.bench.results import COPY, OURS, Report, Results, Setting, Timing
from codegen.quoting import quoted

FORMAT_VERSION = 1
"""Readers skip fields that they do not know. Any other change needs a new version."""


def save_report(report: Report, path: Path) -> None:
    document = {"format_version": FORMAT_VERSION, **asdict(report)}
    write_whole(path, json.dumps(document, indent=1).encode() + b"\n")


def read_report(path: Path) -> Report:
    document = read_json(path)
    try:
        version = _field(document, "format_version", int)
        if version != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version}, and this release reads {FORMAT_VERSION}"
            )
        setting = _setting(_field(document, "setting", dict))
        return Report(setting, [_results(suite) for suite in _entries(document, "suites")])
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as a run from bench --json: {error}") from None


def _setting(entry: object) -> Setting:
    texts = {key: _field(entry, key, str) for key in ("date", "cpu", "os", "target", "compiler")}
    counts = {key: _field(entry, key, int) for key in ("cores", "threads")}
    return Setting(**texts, **counts, versions=_field(entry, "versions", dict))


def _results(entry: object) -> Results:
    timings = [_timing(case) for case in _entries(entry, "timings")]
    return Results(_field(entry, "title", str), timings, [*map(str, _field(entry, "peers", list))])


def _timing(entry: object) -> Timing:
    name, seconds = _field(entry, "name", str), _field(entry, "seconds", dict)
    for contender in (OURS, COPY, *seconds):
        time = seconds.get(contender)
        excused = time is None and contender not in (OURS, COPY)
        if not excused and not (isinstance(time, int | float) and 0 < time < inf):
            raise ValueError(
                f"case {quoted(name)} gives {quoted(time)} as the seconds of {quoted(contender)}"
            )
    return Timing(name, _field(entry, "nbytes", int), seconds, _field(entry, "details", str))


def _entries(entry: object, key: str) -> Any:
    if entries := _field(entry, key, list):
        return entries
    raise ValueError(f"{quoted(key)} is empty")


def _field(entry: object, key: str, kind: type) -> Any:
    if not isinstance(entry, dict) or key not in entry:
        raise ValueError(f"{quoted(key)} is missing")
    if not isinstance(entry[key], kind):
        raise ValueError(f"{quoted(key)} is {quoted(entry[key])}, which is no {kind.__name__}")
    return entry[key]
