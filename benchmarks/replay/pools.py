"""The configs among which every tuner chooses."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.replay.logs import Workload
from tunehub_worker.search.space import Points, Values

FEWEST_CONFIGS = 100
FIRST = 10
_FEWEST_SEEDS = 2


@dataclass
class Pool:
    workload: Workload
    points: Points
    seconds: Values
    seeds: int
    """How often each tuner runs on it."""

    @property
    def speeds(self) -> Values:
        """Over the best in the whole log, which need not be in the pool."""
        return self.workload.seconds.min() / self.seconds

    @cached_property
    def indices(self) -> list[int]:
        """In the template's space."""
        return [self.workload.space.candidate(point).index for point in self.points]

    def is_done(self, order: list[int], enough: float) -> bool:
        """Whether the first trials are over, and one has reached that share of the pool's best."""
        return len(order) >= FIRST and self.seconds.min() / self.seconds[order].min() >= enough


def pools_of(workloads: list[Workload], runs: int, only_drawn: bool = True) -> list[Pool]:
    """The configs that ran, with about so many `runs` for each template.

    Where a template has some that were drawn at random, only those: a tuner's own picks crowd
    around the best, which flatters every method.
    """
    has_drawn = {workload.name for workload in workloads if only_drawn and workload.drawn.any()}
    chosen = [
        (w, np.isfinite(w.seconds) & (w.drawn | (w.name not in has_drawn))) for w in workloads
    ]
    chosen = [(w, rows) for w, rows in chosen if rows.sum() >= FEWEST_CONFIGS]
    counts = Counter(workload.name for workload, _ in chosen)
    seeds = {name: max(math.ceil(runs / count), _FEWEST_SEEDS) for name, count in counts.items()}
    return [Pool(w, w.points[rows], w.seconds[rows], seeds[w.name]) for w, rows in chosen]
