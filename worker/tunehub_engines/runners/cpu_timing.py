"""Times a CPU kernel in the RPC server, where no wait of a round trip is taken for its own."""

from __future__ import annotations

import math
import time
from typing import Any

import tvm

from tunehub_engines import contention
from tunehub_engines.contention import Timed


def one_run(module: Any, name: str, arguments: tuple[Any, ...]) -> Timed:
    function = module[name]

    def run() -> float:
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    return contention.time_of_a_run(run)


def _mean(module: Any, name: str, arguments: tuple[Any, ...], runs: int) -> Timed:
    evaluator = module.time_evaluator(name, tvm.cpu(), runs)
    return contention.time_of_a_run(lambda: evaluator(*arguments).mean, timed=runs, untimed=1)


def least(module: Any, name: str, arguments: tuple[Any, ...], repeat: int, ms: int) -> Timed:
    """The least of a time evaluator's repeats."""
    evaluator = module.time_evaluator(name, tvm.cpu(), 1, repeat, ms)
    with contention.Watch() as watch:
        best = Timed(min(evaluator(*arguments).results))
    if contention.is_harmless(watch.lost, repeat * max(best.seconds, ms / 1e3)):
        return best
    # A wait can be taken off only if the runs were counted, and TVM does not tell how many it made.
    for _ in range(repeat):
        runs = max(math.ceil(ms / 1e3 / best.seconds), 1)
        best = min(best, _mean(module, name, arguments, runs))
    return best
