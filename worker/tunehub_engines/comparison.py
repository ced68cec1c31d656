"""Compares what two builds of one model compute."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from tunehub_engines.protocol import Json
from tunehub_engines.reference import Array

# Of an output's largest value. Sums in another order differ by this much after many layers.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 1e-3, 5e-2
# A value that is rounded to its neighbouring byte moves all that follows. On a quantized MiniLM,
# ONNX Runtime differs by 3% from itself with other optimisations. That much can hide an error, so
# `onnx_runtime` also compares such a model from each rounding to the next.
_QUANTIZED_TOLERANCE = 0.1
_QUANTIZED_TYPES = ("int8", "uint8", "int32")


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
