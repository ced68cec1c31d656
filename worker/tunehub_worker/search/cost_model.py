"""Predicts a config's speed from named features, which need no lowered code and so no TVM."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tunehub_worker.search.space import Values

Features = dict[str, Values]
"""A column for each name, with a row for each config: its knobs' values, and what hints derive."""

EXPECTED_SPEED = "expected_speed"
"""The feature that has all that was known before the task's own trials."""

_PARAMETERS = {
    "objective": "reg:squarederror",
    "eta": 0.25,
    "lambda": 0.5,
    "colsample_bynode": 0.5,
    "nthread": 1,
    "verbosity": 0,
}


def missed_by(expected: Values, seconds: Values) -> tuple[Values, Values]:
    """How far off one task's expected speeds were, and how much each trial counts.

    What all its configs share says nothing of another task, and is taken out.
    """
    speeds = np.log(seconds.min() / seconds)
    missed, weights = speeds - expected, np.exp(speeds)
    return missed - np.average(missed, weights=weights), weights


class CostModel(Protocol):
    """For one template of one task. A speed is a logarithm, and 0 is the best trial's."""

    def update(self, features: Features, speeds: Values) -> None:
        """Learn from all the trials so far."""

    def predict(self, features: Features) -> Values: ...


NewCostModel = Callable[[np.random.Generator], CostModel]


class NoLearning:
    """Learns nothing, and so still works where XGBoost does not."""

    def __init__(self, _: np.random.Generator) -> None:
        pass

    def update(self, features: Features, speeds: Values) -> None:
        pass

    def predict(self, features: Features) -> Values:
        return features[EXPECTED_SPEED]


class BoostedTrees:
    """XGBoost learns what was not expected, and most closely among the fast configs."""

    def __init__(
        self, random: np.random.Generator, trees: int = 30, depth: int = 4, caution: float = 0
    ) -> None:
        """`caution` is the least weight of trials from which it draws a conclusion."""
        self._random, self._count = random, trees
        self._parameters = _PARAMETERS | {"max_depth": depth, "min_child_weight": caution}
        self._trees: Any = None

    def fit(self, rows: Values, labels: Values, weights: Values) -> None:
        import xgboost

        data = xgboost.DMatrix(rows, label=labels, weight=weights, nthread=1)
        seed = int(self._random.integers(2**31))
        self._trees = xgboost.train(self._parameters | {"seed": seed}, data, self._count)

    def output(self, rows: Values) -> Values:
        return np.asarray(self._trees.inplace_predict(rows), np.float64)

    def update(self, features: Features, speeds: Values) -> None:
        rows = np.column_stack([*features.values()])
        self.fit(rows, speeds - features[EXPECTED_SPEED], np.exp(speeds))

    def predict(self, features: Features) -> Values:
        if self._trees is None or not len(features[EXPECTED_SPEED]):
            return features[EXPECTED_SPEED]
        return features[EXPECTED_SPEED] + self.output(np.column_stack([*features.values()]))
