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
    """Compares with the higher of the first two quarters, as pools fill and may then dip."""
    edges = [len(samples) * part // 4 for part in range(5)]
    quarters = [statistics.median(samples[start:end]) for start, end in itertools.pairwise(edges)]
    return Growth(quarters, max(samples), is_level=quarters[3] - max(quarters[:2]) <= allowance)
