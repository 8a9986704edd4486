"""Draw a report: a row for each case, and a mark at each contender's share of the copy limit."""

from __future__ import annotations

from importlib import import_module
from io import BytesIO
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from codegen.bench.outputs import check_writable, write_whole
from codegen.bench.results import COPY, NAMES, OURS, PLAIN, TUNED, Report, Results

INCHES_WIDE, INCHES_A_CASE, INCHES_A_SUITE = 9, 0.165, 1.3
LABELS = NAMES | {"unaligned": "specialised, on np.empty", "tuned_unaligned": "tuned, on np.empty"}
BLUE, NAVY = "#0b57d0", "#041e49"
OUR_MARKS: dict[str, dict[str, object]] = {
    PLAIN: {"marker": "o", "color": BLUE, "markersize": 6.5, "zorder": 4},
    TUNED: {"marker": "*", "color": NAVY, "markersize": 7.5, "zorder": 5},
    "tuned_unaligned": {"marker": "|", "color": NAVY, "markersize": 8},
    OURS: {"marker": "+", "color": BLUE, "markersize": 6},
    "unaligned": {"marker": "|", "color": BLUE, "markersize": 8},
    "runtime_extents": {"marker": "o", "color": BLUE, "markerfacecolor": "none"},
    "generic": {"marker": ".", "color": "#7fa8e8"},
}
OTHER_MARKS = [
    {"marker": marker, "color": color}  # shapes too, for those who see fewer colours
    for marker, color in zip(
        "sv^DxPp", ["#777777", "#d55e00", "#cc79a7", "#e69f00", "#000000", "#009e73", "#8c510a"]
    )
]
STYLE = {
    "font.size": 8.5,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # a case's name may hold a $
    "svg.fonttype": "none",  # text stays text, which keeps the file small
    "svg.hashsalt": "codegen",  # the same report gives the same bytes
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def check_plottable(path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".png"):
        raise ValueError(f"the plot {str(path)!r} must end in .svg or .png")
    check_writable(path)
    try:
        import_module("matplotlib.figure")
    except ImportError as error:
        raise ValueError(f"a plot needs matplotlib ({error}); pip install matplotlib") from None


def plot_report(report: Report, path: Path) -> None:
    # The legend needs a row for each contender, however few the cases.
    rows = (max(len(suite.timings), len(suite.contenders) + 2) for suite in report.suites)
    heights = [INCHES_A_SUITE + INCHES_A_CASE * count for count in rows]
    image, kind = BytesIO(), path.suffix[1:].lower()
    with import_module("matplotlib").rc_context(STYLE):
        size = (INCHES_WIDE, sum(heights))
        figure = import_module("matplotlib.figure").Figure(size, layout="constrained")
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
        for (panel,), suite in zip(panels, report.suites):
            _draw(panel, suite)
        figure.supxlabel(report.setting.hardware, fontsize="small", color="#555555")
        figure.savefig(image, format=kind, dpi=110, metadata={"Date": None})
    write_whole(path, _with_a_palette(image) if kind == "png" else image.getvalue())


def _with_a_palette(png: BytesIO) -> bytes:
    """A third of the size. Pillow comes with matplotlib."""
    pillow, smaller = import_module("PIL.Image"), BytesIO()
    image = pillow.open(png).convert("RGB").quantize(method=pillow.Quantize.MAXCOVERAGE)
    image.save(smaller, "png", optimize=True)
    return smaller.getvalue()


def _draw(panel: Any, suite: Results) -> None:
    rows, other_marks = range(len(suite.timings)), cycle(OTHER_MARKS)
    for contender in suite.contenders:
        shares = [case.speed(contender, [COPY]) for case in suite.timings]
        marks = OUR_MARKS.get(contender) or next(other_marks)
        if contender == COPY or not (taken := [share for share in shares if share]):
            continue
        label = f"{LABELS.get(contender, contender)}  {geometric_mean(taken):.2f}"
        label += f" ({len(taken)} of {len(rows)})" if len(taken) < len(rows) else ""
        panel.plot(shares, rows, linestyle="none", label=label, **marks)
        if contender == PLAIN and taken == shares:
            panel.barh(rows, shares, height=0.7, color="#e3ecfb", zorder=0)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set_yticks(rows, [case.name for case in suite.timings])
    panel.set(xlim=(0, max(panel.get_xlim()[1], 1.05)), ylim=(len(rows) - 0.3, -0.7))
    panel.set_xlabel("share of the copy limit (1.0 is the fastest straight copy of the same bytes)")
    panel.set_title(suite.title, loc="left", fontsize="medium")
    panel.grid(axis="x", color="#dddddd", linewidth=0.5)
    panel.tick_params(axis="y", length=0)
    panel.legend(title="geometric mean", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
