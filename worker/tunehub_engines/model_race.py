"""Times two builds of one model in turns."""

from __future__ import annotations

import statistics
import time
from typing import Any, Callable

from tunehub_engines import busy_gpu, contention, drivers, turns
from tunehub_engines.contention import Timed
from tunehub_engines.protocol import Json, Setup

# The race goes on while its ratio is less sure than this, unless the winner is beyond doubt.
_SURE, _BEYOND_DOUBT = 0.01, 10
_FEWEST_TURNS, _MOST_TURNS, _RACE_SECONDS = 9, 60, 30
_FEWEST_LATE_TURNS = 5
_CPU_TURN_MS, _GPU_TURN_MS = 20, 100


def turn_ms(setup: Setup) -> int:
    """How long one call of a time evaluator is to last.

    On this machine's cores it times a single run, as a short span is the least often disturbed.
    A GPU's clocks rise in the first few turns, which the median then leaves out.
    """
    if setup.kind != "cpu":
        return _GPU_TURN_MS
    return 0 if setup.linker is None else _CPU_TURN_MS


def _turn(setup: Setup, evaluator: Callable[[], Any]) -> Timed:
    """The time of one undisturbed run."""

    def mean() -> float:
        return float(evaluator().mean)

    if setup.linker is not None:  # a board
        return Timed(mean())
    if setup.kind != "cpu":
        return Timed(busy_gpu.when_free(lambda: drivers.others_use(setup.kind, setup.index), mean))
    runs: list[Timed] = []
    end = time.monotonic() + _CPU_TURN_MS / 1e3
    while not runs or time.monotonic() < end:
        runs.append(contention.time_of_a_run(mean, untimed=1))
    return sorted(runs)[len(runs) // 2]


def race(setup: Setup, untuned: Callable[[], Any], tuned: Callable[[], Any]) -> Json:
    """Run two time evaluators in turns. The median ratio within a turn is hardly hit by noise."""
    times: list[float] = []
    ratios: list[float] = []
    deadline, estimated = time.monotonic() + _RACE_SECONDS, False
    for turn in range(1, _MOST_TURNS + 1):
        # Each goes first in every other turn, so that a drift favours neither.
        if turn % 2:
            before, after = _turn(setup, untuned), _turn(setup, tuned)
        else:
            after, before = _turn(setup, tuned), _turn(setup, untuned)
        times.append(before.seconds)
        ratios.append(after.seconds / before.seconds)
        estimated |= before.is_estimate or after.is_estimate
        ratio, spread = statistics.median(ratios), turns.spread(ratios)
        if turn >= _FEWEST_LATE_TURNS and time.monotonic() > deadline:
            break
        if turn >= _FEWEST_TURNS and spread < max(_SURE, abs(1 / ratio - 1) / _BEYOND_DOUBT):
            break
    untuned_ms = statistics.median(times) * 1e3
    return {
        "untuned_ms": untuned_ms,
        "tuned_ms": untuned_ms * ratio,
        "spread": spread,
        "estimated": estimated,
    }
