"""Each system's samples of each measure, and the Markdown table of them."""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from benchmarks.load.systems import BASELINE


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def median_and_range(samples: Sequence[float]) -> str:
    middle, low, high = (_rounded(pick(samples)) for pick in (statistics.median, min, max))
    return middle if len(samples) == 1 else f"{middle} ({low} to {high})"


class Figures:
    def __init__(self) -> None:
        self._samples = defaultdict[str, dict[str, list[float]]](dict)

    def add(self, system: str, measures: Mapping[str, float]) -> None:
        for measure, value in measures.items():
            self._samples[system].setdefault(measure, []).append(value)

    def of(self, system: str, measure: str) -> list[float]:
        return self._samples[system][measure]

    def compare_with_baseline(self, measure: str) -> None:
        self.compare(measure, BASELINE, "ratio")

    def compare(self, measure: str, base: str, name: str) -> None:
        """Adds the measure `name`: the ratio of each round to that of `base` in the same round."""
        for system in self._samples.keys() - {base}:
            for ours, theirs in zip(self.of(system, measure), self.of(base, measure), strict=True):
                self.add(system, {name: ours / theirs})

    def table(
        self,
        titles: Mapping[str, str],
        cell: Callable[[Sequence[float]], str] = median_and_range,
        *,
        row_per_system: bool = False,
    ) -> str:
        rows = [["", *self._samples]]
        for measure, title in titles.items():
            found = (each.get(measure) for each in self._samples.values())
            rows.append([title, *(cell(samples) if samples else "" for samples in found)])
        if row_per_system:
            rows = [list(column) for column in zip(*rows, strict=True)]
        rows.insert(1, ["---"] * len(rows[0]))
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
