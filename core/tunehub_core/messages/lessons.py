"""What a search is told of other tasks with its template, and how those are chosen."""

import math
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from tunehub_core.trials import Seconds, Template

T = TypeVar("T")

# Every search round carries them, and a worker fits a model to them.
TASKS_A_TEMPLATE, TRIALS_A_TASK = 24, 128
FEWEST_TRIALS = 4


class Lesson(BaseModel):
    """The first trials that ran for one template of another task."""

    template: Template
    times: list[tuple[int, Seconds]] = Field(description="By the index in the template's space.")
    same_device: bool


def _sizes(value: Any) -> list[float]:
    if isinstance(value, list):
        return [size for item in value for size in _sizes(item)]
    return [math.log1p(abs(value))] if isinstance(value, int) else []


def distance(key: list[Any], other: list[Any]) -> float:
    """How unlike the shapes and attributes of two workloads are."""
    ours, theirs = _sizes(key), _sizes(other)
    return math.dist(ours, theirs) if len(ours) == len(theirs) else math.inf


def most_telling(key: list[Any], tasks: Iterable[tuple[T, list[Any], bool]]) -> list[T]:
    """Each task comes with its key, and whether it is on the same device. Those go first."""
    ranked = sorted(tasks, key=lambda task: (not task[2], distance(key, task[1])))
    return [task for task, _, _ in ranked[:TASKS_A_TEMPLATE]]
