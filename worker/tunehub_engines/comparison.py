"""Compares two builds of one model: what they compute, and how long they take."""

from __future__ import annotations

import statistics
import time
from typing import Any, Callable, Sequence

import numpy as np

from tunehub_engines.protocol import Json
from tunehub_engines.reference import Array

# The race goes on while its ratio is less sure than this, so that noise is not called a loss.
_SURE = 0.01
_FEWEST_TURNS, _MOST_TURNS, _RACE_SECONDS = 9, 60, 30
_FEWEST_LATE_TURNS = 3
# Of an output's largest value. Sums in another order differ by this much after many layers.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 5e-2


def turn_ms(kind: str) -> int:
    """A GPU's clocks rise in the first few turns, which the median then leaves out."""
    return 20 if kind == "cpu" else 100


def outputs(untuned: Sequence[Array], tuned: Sequence[Array], coarse: bool) -> Json:
    """`coarse` is for a model that rounds its tensors on the way, to 16-bit floats or to bytes."""
    tolerance = _COARSE_TOLERANCE if coarse else _TOLERANCE
    same, difference, largest = len(untuned) == len(tuned), 0.0, 0.0
    for expected, found in zip(untuned, tuned):
        rounded = expected.dtype.kind == "f" or (coarse and "int8" in expected.dtype.name)
        allowed = tolerance if rounded else 0
        expected, found = (np.ravel(array).astype("float64") for array in (expected, found))
        finite = np.isfinite(expected) & np.isfinite(found)
        gap = float(np.abs(expected[finite] - found[finite]).max(initial=0))
        size = float(np.abs(expected[finite]).max(initial=0))
        same &= gap <= allowed * size
        same &= np.array_equal(expected[~finite], found[~finite], equal_nan=True)
        difference, largest = max(difference, gap), max(largest, size)
    return {"same_output": bool(same), "max_difference": difference, "max_output": largest}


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
