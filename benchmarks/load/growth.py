"""Whether a series of samples levels off."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Growth:
    quarters: list[float]
    peak: float
    is_level: bool


def growth(samples: Sequence[float], allowance: float) -> Growth:
    """The first quarter does not count: pools and caches fill in it."""
    edges = [len(samples) * part // 4 for part in range(5)]
    quarters = [statistics.median(samples[start:end]) for start, end in itertools.pairwise(edges)]
    return Growth(quarters, max(samples), is_level=quarters[3] - quarters[1] <= allowance)
