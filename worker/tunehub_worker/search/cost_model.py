"""Predicts a config's speed from named features, which need no lowered code and so no TVM."""

from typing import Any

import numpy as np

from tunehub_worker.search.space import Values

Features = dict[str, Values]
"""A column for each name, with a row for each config: its knobs' values, and what hints derive."""

EXPECTED_SPEED = "expected_speed"
"""The feature that has all that was known before the task's own trials."""

_TREES = 30
_PARAMETERS = {
    "objective": "reg:squarederror",
    "max_depth": 4,
    "min_child_weight": 0,
    "eta": 0.25,
    "lambda": 0.5,
    "colsample_bynode": 0.5,
    "nthread": 1,
    "verbosity": 0,
}


class CostModel:
    """XGBoost learns what was not expected of one template, most closely among the fast configs.

    A speed is a logarithm, and 0 is the best trial's.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self._trees: Any = None

    def update(self, features: Features, speeds: Values) -> None:
        import xgboost

        rows, missed = np.column_stack([*features.values()]), speeds - features[EXPECTED_SPEED]
        data = xgboost.DMatrix(rows, label=missed, weight=np.exp(speeds), nthread=1)
        seed = int(self._random.integers(2**31))
        self._trees = xgboost.train(_PARAMETERS | {"seed": seed}, data, _TREES)

    def predict(self, features: Features) -> Values:
        expected = features[EXPECTED_SPEED]
        if self._trees is None or not len(expected):
            return expected
        missed = self._trees.inplace_predict(np.column_stack([*features.values()]))
        return expected + np.asarray(missed, np.float64)
