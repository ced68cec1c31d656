"""Times two builds of one model in turns."""

from __future__ import annotations

import statistics
import time
from typing import Any, Callable

from tunehub_engines.protocol import Json

# The race goes on while its ratio is less sure than this, so that noise is not called a loss.
_SURE = 0.01
_FEWEST_TURNS, _MOST_TURNS, _RACE_SECONDS = 9, 60, 30
_FEWEST_LATE_TURNS = 3


def turn_ms(kind: str) -> int:
    """A GPU's clocks rise in the first few turns, which the median then leaves out."""
    return 20 if kind == "cpu" else 100


def race(untuned: Callable[[], Any], tuned: Callable[[], Any]) -> Json:
    """Run two time evaluators in turns. The median ratio within a turn is hardly hit by noise."""
    times: list[float] = []
    ratios: list[float] = []
    deadline = time.monotonic() + _RACE_SECONDS
    for turn in range(1, _MOST_TURNS + 1):
        before, after = untuned().mean * 1e3, tuned().mean * 1e3
        times.append(before)
        ratios.append(after / before)
        if turn >= _FEWEST_LATE_TURNS and time.monotonic() > deadline:
            break
        if turn >= _FEWEST_TURNS:
            low, _, high = statistics.quantiles(ratios)
            if (high - low) / turn**0.5 < _SURE:
                break
    first = statistics.median(times)
    return {"untuned_ms": first, "tuned_ms": first * statistics.median(ratios)}
