"""How sure a comparison is, when two things were timed in turns."""

from __future__ import annotations

import math
import statistics
from typing import Sequence

# The true median lies outside the spread on one given side no more often than this.
_CHANCE = 0.01


def spread(ratios: Sequence[float]) -> float:
    """How far their median may be off, as a share of it.

    This is the sign test's interval, which assumes nothing about the noise. Below seven turns it
    spans all the ratios, and is less sure.
    """
    ordered, count, left_out = sorted(ratios), len(ratios), 0
    while sum(math.comb(count, n) for n in range(left_out + 2)) <= _CHANCE * 2**count:
        left_out += 1
    median = statistics.median(ordered)
    return max(median - ordered[left_out], ordered[-1 - left_out] - median) / median
