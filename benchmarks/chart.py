"""Draws how many times as fast gridloom is as the fastest peer, a panel for each setting."""

from collections import defaultdict
from pathlib import Path
from textwrap import fill
from typing import Any

from fft_settings import SETTINGS
from matplotlib import rc_context
from matplotlib.figure import Figure
from references import Case

# The ratios of each comparison of a setting.
Panel = dict[str, dict[Case, float]]
INCHES_A_ROW, ROWS_OF_A_SWEEP, ROWS_OF_A_TITLE = 0.14, 14, 4
MARKERS = "os^"


def draw_cases(axes: Any, panel: Panel) -> None:
    for (name, ratios), marker in zip(panel.items(), MARKERS, strict=False):
        labels = [str(case).replace(":", " ") for case in ratios]
        axes.plot(list(ratios.values()), labels, marker, markersize=4, label=name)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlim=(0, None), ylim=(len(labels) - 0.3, -0.7))


def draw_sweep(axes: Any, panel: Panel) -> None:
    curves: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for ratios in panel.values():
        for case, ratio in ratios.items():
            curves[f"{case.kind} {case.precision}"][case.shape[0]] = ratio
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), ".-", linewidth=0.8, label=name)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(ylim=(0, None), xlabel="edge")


def draw(panels: dict[str, Panel], path: Path) -> None:
    heights = [
        ROWS_OF_A_SWEEP if SETTINGS[name].is_sweep else 1 + max(map(len, panel.values()))
        for name, panel in panels.items()
    ]
    inches = INCHES_A_ROW * (sum(heights) + ROWS_OF_A_TITLE * (len(panels) + 1))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 8}):
        figure = Figure(figsize=(8, inches), layout="constrained")
        figure.suptitle("Times as fast as the fastest peer")
        column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (name, panel) in zip(column, panels.items(), strict=True):
            setting = SETTINGS[name]
            (draw_sweep if setting.is_sweep else draw_cases)(axes, panel)
            axes.set_title(fill(setting.comparisons[0].title, 90), loc="left", fontsize=8)
            axes.grid(linewidth=0.3)
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        figure.savefig(path, metadata={"Date": None})
