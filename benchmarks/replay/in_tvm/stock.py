"""Runs TVM's own XGBTuner, with its defaults, on pools of configs whose times are known.

Reads pools as JSON, and prints for each pool and seed the positions that the tuner chose, in order.
"""

import functools
import json
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import autotvm
from tvm.autotvm.tuner import model_based_tuner, xgboost_cost_model

from tunehub_engines.autotvm import templates


class _Pool(model_based_tuner.ModelOptimizer):
    """Stands in for the space, and for the annealing: it finds the model's true maxima."""

    def __init__(self, space: Any, indices: list[int]) -> None:
        self._indices, self.get = indices, space.get

    def __len__(self) -> int:
        return len(self._indices)

    def is_index_valid(self, index: int) -> bool:
        return True

    def get_rand_index(self, to_exclude: set[int]) -> int:
        return random.choice([index for index in self._indices if index not in to_exclude])

    def find_maximums(self, model: Any, num: int, exclude: set[int]) -> list[int]:
        left = [index for index in self._indices if index not in exclude]
        random.shuffle(left)
        return [left[n] for n in np.argsort(-model.predict(left))[:num]] if left else []


def _features(task: Any, indices: list[int]) -> dict[int, Any]:
    """As the cost model extracts them, but in this process."""
    xgboost_cost_model._extract_popen_initializer(task.config_space, task.target, task)
    found = dict.fromkeys(indices)
    for index in indices:
        try:
            found[index] = xgboost_cost_model._extract_itervar_feature_index(index)
        except Exception:  # The cost model gives such a config zeros.
            continue
    return found


def _tune(
    task: Any, seconds: dict[int, float], enough: float, features: Callable[[], Any], seed: int
) -> list[int]:
    random.seed(seed)
    np.random.seed(seed)
    pool, best = _Pool(task.config_space, list(seconds)), min(seconds.values())
    tuner = autotvm.tuner.XGBTuner(task, num_threads=1, optimizer=pool, log_interval=0)
    tuner.space = pool
    order: list[int] = []
    while True:
        configs = tuner.next_batch(tuner.plan_size)
        times = [seconds[config.index] for config in configs]
        order += [config.index for config in configs]
        if best / min(times) >= enough:
            return order
        tuner.cost_model.feature_cache.get(tuner.cost_model.fea_type).update(features())
        tuner.update(
            [autotvm.MeasureInput(task.target, task, config) for config in configs],
            [autotvm.MeasureResult((time,), 0, 0, 0) for time in times],
        )


def _orders(pool: dict[str, Any]) -> list[list[int]]:
    name, *arguments = templates.as_workload(pool["key"])
    task = autotvm.task.create(name, arguments, tvm.target.Target(pool["target"]))
    seconds = dict(zip(pool["indices"], pool["seconds"], strict=True))
    # They take most of the time, and the first batch, which is drawn at random, needs none.
    features = functools.cache(lambda: _features(task, pool["indices"]))
    position = {index: n for n, index in enumerate(pool["indices"])}
    runs = (_tune(task, seconds, pool["enough"], features, seed) for seed in range(pool["seeds"]))
    return [[position[index] for index in order] for order in runs]


if __name__ == "__main__":
    autotvm.GLOBAL_SCOPE.in_tuning = True
    print(json.dumps([_orders(pool) for pool in json.load(sys.stdin)]))
