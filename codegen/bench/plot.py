"""Draw a report: a row for each case, and a mark at each contender's share of the copy limit."""

from importlib import import_module
from io import BytesIO
from itertools import cycle
from statistics import geometric_mean
from typing import Any

from codegen.bench.results import COPY, LABELS, PLAIN, SPECIALISED, TUNED, Report, Table

INCHES_WIDE, INCHES_A_CASE, INCHES_A_TABLE = 9, 0.165, 1.3

OUR_MARKS = {
    PLAIN: "bo",
    SPECIALISED: "b+",
    "unaligned": "b|",
    "runtime_extents": "b1",
    "generic": "c.",
    TUNED: "k*",
    "tuned_unaligned": "k|",
}
PEER_MARKS = "C7s", "C1v", "C6^", "C8D", "kx", "C2P", "C5p"
"""matplotlib's format strings. Shapes differ as well as colours, for those who see fewer."""

STYLE = {
    "font.size": 8.5,
    "lines.markersize": 5,
    "text.parse_math": False,  # A case's name may hold a $.
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "codegen",  # The same report gives the same bytes.
}


def plot_report(report: Report, file_format: str) -> bytes:
    # The legend needs a row for each contender, however few the cases are.
    rows = (max(len(table.timings), len(table.contenders) + 2) for table in report.suites)
    heights, image = [INCHES_A_TABLE + INCHES_A_CASE * count for count in rows], BytesIO()
    with import_module("matplotlib").rc_context(STYLE):
        size = INCHES_WIDE, sum(heights)
        figure = import_module("matplotlib.figure").Figure(size, layout="constrained")
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
        for (panel,), table in zip(panels, report.suites):
            _draw(panel, table)
        figure.supxlabel(report.setting.hardware, fontsize="small")
        figure.savefig(image, format=file_format, metadata={"Date": None})
    return image.getvalue()


def _draw(panel: Any, table: Table) -> None:
    count, peer_marks = len(table.timings), cycle(PEER_MARKS)
    for name in table.contenders:
        if name != COPY and (taken := table.speeds(name)):
            label = f"{LABELS.get(name, name)}  {geometric_mean(taken):.2f}"
            label += f" ({len(taken)} of {count})" if len(taken) < count else ""
            shares = [case.speed(name) for case in table.timings]
            panel.plot(shares, range(count), OUR_MARKS.get(name) or next(peer_marks), label=label)
    bars = [case.speed(PLAIN) or 0 for case in table.timings]
    panel.barh(range(count), bars, color="#e3ecfb", zorder=0)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set_yticks(range(count), [case.name for case in table.timings])
    panel.set_ylim(count - 0.3, -0.7)
    panel.set_xlabel("share of the copy limit (1.0 is the fastest straight copy of the same bytes)")
    panel.set_title(table.title, loc="left", fontsize="medium")
    panel.legend(title="geometric mean", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
