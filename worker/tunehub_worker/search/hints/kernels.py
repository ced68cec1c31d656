"""Hints for TuneHub's own kernels, whose rule has done the arithmetic already."""

from typing import Any

import numpy as np

from tunehub_worker.search.hints.base import Hints, Sizes

# What a config is expected to lose for each knob that leaves the rule, and for each doubling of it.
_A_KNOB, _A_DOUBLING = 0.12, 0.03


def is_kernel(key: list[Any]) -> bool:
    return len(key) > 1 and isinstance(key[1], dict) and "rule" in key[1]


def near_the_rule(sizes: Sizes, key: list[Any], count: int) -> Hints:
    """The derived features are relative to the rule, so they mean the same for every shape."""
    steps = {
        f"{name}.doublings": np.log2(np.maximum(sizes[name][:, 0], 0.5) / max(value, 0.5))
        for name, value in key[1]["rule"].items()
    }
    losses = [_A_KNOB * (step != 0) + _A_DOUBLING * np.abs(step) for step in steps.values()]
    return Hints(-sum(losses, np.zeros(count)), np.ones(count, bool), steps)
