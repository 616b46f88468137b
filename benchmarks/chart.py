"""Draws how many times as fast gridloom is as the fastest peer, a panel for each setting."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

WIN, LOSS = "#3573b9", "#c8452f"
INCHES_A_BAR = 0.17


def draw(ratios: dict[str, dict[str, float]], path: Path) -> None:
    heights = [len(cases) + 1 for cases in ratios.values()]
    inches = INCHES_A_BAR * sum(heights) + 0.35 * len(ratios) + 0.5
    figure = Figure(figsize=(7, inches), layout="constrained")
    panels = figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (title, cases) in zip(panels, ratios.items(), strict=True):
        colours = [WIN if ratio >= 1 else LOSS for ratio in cases.values()]
        bars = panel.barh(list(cases), list(cases.values()), color=colours)
        panel.bar_label(bars, fmt="%.2f×", padding=2, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(title, loc="left", fontsize=10)
        panel.set_ylim(len(cases) - 0.3, -0.7)
        panel.margins(x=0.1)
        panel.tick_params(labelsize=8)
    panels[-1].set_xlabel("times as fast as the fastest peer")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})
