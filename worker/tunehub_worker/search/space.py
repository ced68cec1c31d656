"""A template's configs as points: one row of knob choices each."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunehub_core.identity import canonical_json
from tunehub_core.trials import Candidate, Config, Knob, Template

Points = NDArray[np.int64]
Values = NDArray[np.float64]

ANNOTATIONS = {"unroll": 1, "vec": 2}
"""The number that stands for an axis's annotation. Any other is 0."""


def _numbers(knob: Knob, value: Any) -> list[float]:
    """A knob's value as numbers: a split's sizes, each axis's annotation, an order, the option."""
    if knob.kind == "sp":
        inner = [max(float(size), 1) for size in value[1:]]
        return [math.ceil((knob.extent or 1) / math.prod(inner)), *inner]
    if knob.kind == "an":
        return [ANNOTATIONS.get(annotation, 0) for annotation in value]
    if knob.kind == "re":
        return [float(axis) for axis in value]
    if all(isinstance(option, int | float) for option in knob.values):
        return [float(value)]
    return [float(knob.values.index(value))]


class Space:
    def __init__(self, template: Template) -> None:
        self.template = template
        self._knobs = template.knobs
        self._tables = [np.array([_numbers(k, v) for v in k.values]) for k in self._knobs]
        self._lengths = [len(knob.values) for knob in self._knobs]
        self.size = math.prod(self._lengths)

    @cached_property
    def _choices(self) -> list[dict[str, int]]:
        return [{canonical_json(v): n for n, v in enumerate(k.values)} for k in self._knobs]

    def candidate(self, point: Points) -> Candidate:
        index, stride, config = 0, 1, []
        for knob, choice in zip(self._knobs, point.tolist(), strict=True):
            config.append([knob.name, knob.kind, knob.values[choice]])
            index += choice * stride
            stride *= len(knob.values)
        index = index if self.size < 2**63 else -1
        return Candidate(template=self.template.name, config=config, index=index)

    def _given(self, config: Config) -> list[Any]:
        values = {name: value for name, _, value in config}
        return [values.get(knob.name) for knob in self._knobs]

    def exact(self, config: Config) -> Points | None:
        """The point of a config, unless it lies outside the space, as a fallback may."""
        choices = []
        for knob, known, value in zip(self._knobs, self._choices, self._given(config), strict=True):
            choice = known.get(canonical_json(value))
            if choice is None and knob.kind == "sp" and isinstance(value, list):
                choice = known.get(canonical_json([-1, *value[1:]]))
            if choice is None:
                return None
            choices.append(choice)
        return np.array(choices, np.int64) if len(config) == len(choices) else None

    def nearest(self, config: Config) -> Points:
        """The point most like a config, which may come from another shape or an imported log."""
        choices = []
        for knob, table, value in zip(self._knobs, self._tables, self._given(config), strict=True):
            if knob.kind == "sp" and isinstance(value, list) and len(value) == table.shape[1]:
                gaps = np.log(table[:, 1:] / _numbers(knob, value)[1:])
                choices.append(int(np.abs(gaps).sum(axis=1).argmin()))
            else:
                choices.append(knob.values.index(value) if value in knob.values else 0)
        return np.array(choices, np.int64)

    def fallback(self) -> Candidate:
        config = self.template.fallback or []
        point = self.exact(config)
        if point is None:
            return Candidate(template=self.template.name, config=config)
        return self.candidate(point)

    def sample(self, random: np.random.Generator, count: int) -> Points:
        """Random points, or every point if there are no more than `count`."""
        if self.size <= count:
            return np.indices(self._lengths).reshape(len(self._lengths), self.size).T
        return random.integers(self._lengths, size=(count, len(self._lengths)))

    def neighbours(self, point: Points) -> Points:
        """Every point that differs in one knob."""
        rows = np.tile(point, (sum(self._lengths), 1))
        for axis, start in enumerate(np.cumsum([0, *self._lengths])[:-1]):
            rows[start : start + self._lengths[axis], axis] = np.arange(self._lengths[axis])
        return rows

    def sizes(self, points: Points) -> dict[str, Values]:
        """For each knob, a row of numbers for each point."""
        return {knob.name: self._tables[n][points[:, n]] for n, knob in enumerate(self._knobs)}
