"""The choices of the product's own strategy, when it may propose only what a pool has."""

import math

import numpy as np

from benchmarks.replay.folds import not_having_seen
from benchmarks.replay.pools import Pool
from tunehub_core.trials import Template, Trial
from tunehub_worker.search import prior
from tunehub_worker.search.messages import SearchState
from tunehub_worker.search.space import Points, Space
from tunehub_worker.search.strategy import propose

# As a worker with up to three builders asks.
_BATCH = 3


class _PoolSpace(Space):
    def __init__(self, template: Template, points: Points) -> None:
        super().__init__(template)
        self._points = points

    def sample(self, random: np.random.Generator, count: int) -> Points:
        return self._points

    def neighbours(self, point: Points) -> Points:
        return self._points[(self._points != point).sum(axis=1) == 1]


def orders(pool: Pool, device: str, enough: float, most: float = math.inf) -> list[list[int]]:
    """For each seed, the positions in the order of their trials, up to one that is fast `enough`.

    What the hints rule out comes last, in the log's order.
    """
    template = pool.workload.template.model_copy(update={"fallback": None})
    space, position = _PoolSpace(template, pool.points), {i: n for n, i in enumerate(pool.indices)}

    unseen = not_having_seen(prior.shipped(), template.key, device)

    def run(seed: int) -> list[int]:
        state = SearchState(
            templates=[template],
            trials=[],
            pending=[],
            seeds=[],
            hardware=pool.workload.hardware,
            count=_BATCH,
            random_seed=seed,
        )
        order: list[int] = []
        while len(order) < most and not pool.is_done(order, enough):
            if not (chosen := propose(state, prior=unseen, new_space=lambda _: space)):
                return [*dict.fromkeys([*order, *position.values()])]
            for candidate in chosen:
                order.append(position[candidate.index])
                seconds = pool.seconds[order[-1]]
                state.trials.append(Trial(candidate=candidate, outcome="ok", seconds=seconds))
        return order

    return [run(seed) for seed in range(pool.seeds)]
