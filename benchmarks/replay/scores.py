"""What the replay reports, from the order in which a tuner tried each pool's configs."""

import statistics
from dataclasses import dataclass

import numpy as np

from benchmarks.replay.logs import Workload
from benchmarks.replay.pools import FEWEST_CONFIGS, FIRST, Pool
from tunehub_worker.search.space import Values

ENOUGH = 0.95
_RANDOM_ORDERS = 200

Orders = list[list[int]]
"""For each seed, positions in a pool."""


def random_orders(pool: Pool) -> Orders:
    random = np.random.default_rng(0)
    return [random.permutation(len(pool.seconds)).tolist() for _ in range(_RANDOM_ORDERS)]


@dataclass
class Runs:
    """One tuner on the pools of one template. In every mean, each pool counts the same."""

    pools: list[Pool]
    orders: list[Orders]

    def _so_far(self) -> list[list[Values]]:
        """The share of the pool's best speed, after each trial."""
        return [
            [pool.seconds.min() / np.minimum.accumulate(pool.seconds[order]) for order in own]
            for pool, own in zip(self.pools, self.orders, strict=True)
        ]

    def top10(self) -> float:
        return statistics.fmean(
            statistics.fmean(pool.speeds[order[:FIRST]].max() for order in own)
            for pool, own in zip(self.pools, self.orders, strict=True)
        )

    def trials(self) -> float:
        return statistics.fmean(
            statistics.fmean(np.argmax(run >= ENOUGH) + 1 for run in runs)
            for runs in self._so_far()
        )

    def curve(self, trials: int) -> Values:
        """A run may end once it is fast enough, so nothing beyond that is counted."""
        counts = np.arange(trials)
        means = [
            np.mean([np.minimum(run.take(counts, mode="clip"), ENOUGH) for run in runs], axis=0)
            for runs in self._so_far()
        ]
        return np.asarray(np.mean(means, axis=0))


@dataclass
class Limits:
    """How well the hints know beforehand what is not worth building."""

    winners: int = 0
    winners_ruled_out: int = 0
    passed: int = 0
    passed_and_refused: int = 0

    def count(self, workload: Workload) -> None:
        viable = workload.hints().viable
        if np.isfinite(workload.seconds).any() and len(viable) >= FEWEST_CONFIGS:
            self.winners += 1
            self.winners_ruled_out += int(not viable[workload.seconds.argmin()])
        self.passed += int(viable.sum())
        self.passed_and_refused += int((viable & workload.refused).sum())
