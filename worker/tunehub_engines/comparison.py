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
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 1e-3, 5e-2
# A value that is rounded to its neighbouring byte moves all that follows. On a quantized MiniLM,
# ONNX Runtime differs by 3% from itself with other optimisations.
_QUANTIZED_TOLERANCE = 0.1
_QUANTIZED_TYPES = ("int8", "uint8", "int32")


def turn_ms(kind: str) -> int:
    """A GPU's clocks rise in the first few turns, which the median then leaves out."""
    return 20 if kind == "cpu" else 100


def tolerance_for(quantized: bool, half_precision: bool) -> float:
    if quantized:
        return _QUANTIZED_TOLERANCE
    return _HALF_PRECISION_TOLERANCE if half_precision else _TOLERANCE


def outputs(untuned: Sequence[Array], tuned: Sequence[Array], tolerance: float) -> Json:
    quantized = tolerance == _QUANTIZED_TOLERANCE
    same, difference, largest = len(untuned) == len(tuned), 0.0, 0.0
    for expected, found in zip(untuned, tuned):
        rounded = expected.dtype.kind == "f" or (quantized and expected.dtype in _QUANTIZED_TYPES)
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
