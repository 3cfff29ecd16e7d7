"""Draws CPU per job as bars, with a panel for each workload.

python -m benchmarks.peers.programs.chart FILE reads {workload: {system: [ms, ...]}} as JSON.
"""

import json
import statistics
import sys
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The text's grey can be read on white and on black.
_TEXT, _OURS, _THEIRS = "#767c85", "#2f81f7", "#9aa1aa"
_STYLE = {
    "font.size": 10,
    "svg.hashsalt": "holdover",  # The same figures then give the same file.
    "text.color": _TEXT,
    "ytick.labelcolor": _TEXT,
}


def _panel(axes: Axes, title: str, samples: dict[str, list[float]]) -> None:
    medians = [statistics.median(each) for each in samples.values()]
    colours = [_OURS if name.startswith("Holdover") else _THEIRS for name in samples]
    names = ["The baseline: nothing stored" if name == "baseline" else name for name in samples]
    axes.bar_label(axes.barh(names, medians, height=0.66, color=colours), fmt="%.0f", padding=4)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set(xticks=[], xlim=(0, 1.15 * max(medians)), ylim=(len(names) - 0.5, -0.5))
    axes.tick_params(length=0, pad=6)
    axes.set_frame_on(False)


def draw(panels: dict[str, dict[str, list[float]]], path: Path) -> None:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8, 2.5), layout="constrained")
        (row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
        for axes, (title, samples) in zip(row, panels.items(), strict=True):
            _panel(axes, title, samples)
        figure.supxlabel("Milliseconds of CPU per job. Less is better.", fontsize=10)
        figure.savefig(path, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    draw(json.load(sys.stdin), Path(sys.argv[1]))
