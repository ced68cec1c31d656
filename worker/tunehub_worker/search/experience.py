"""What is known of a template's configs before any of them is measured for this task."""

from collections.abc import Callable, Iterator

import numpy as np

from tunehub_core.messages.lessons import Lesson
from tunehub_worker.search.cost_model import EXPECTED_SPEED, BoostedTrees, Features, missed_by
from tunehub_worker.search.hints import hints_for
from tunehub_worker.search.messages import Hardware, Question
from tunehub_worker.search.prior import Prior, shipped
from tunehub_worker.search.space import Points, Space, Values

# What a trial on another device counts for.
_TRUST_IN_OTHER_DEVICES = 0.3
_TREES, _DEPTH = 60, 5

Priors = Callable[[str], Prior | None]
"""Gives a prior by its name."""


class Experience:
    """The hints, corrected by the prior and then by the lessons of other tasks."""

    def __init__(self, hardware: Hardware, priors: Priors, lessons: list[Lesson]) -> None:
        self._hardware, self._priors = hardware, priors
        self._names: list[str] = []
        self._trees = BoostedTrees(np.random.default_rng(0), _TREES, _DEPTH, caution=5)
        self._trust = 0.0
        if lessons:
            self._learn(lessons)

    def _examples(self, lessons: list[Lesson]) -> Iterator[tuple[Features, Values, Values]]:
        for lesson in lessons:
            space, (indices, seconds) = Space(lesson.template), zip(*lesson.times, strict=True)
            features = self.features(space, space.points_at(indices))
            missed, weights = missed_by(features[EXPECTED_SPEED], np.array(seconds))
            yield features, missed, weights * (1 if lesson.same_device else _TRUST_IN_OTHER_DEVICES)

    def _learn(self, lessons: list[Lesson]) -> None:
        features, missed, weights = zip(*self._examples(lessons), strict=True)
        self._names = sorted({name for own in features for name in own})
        rows = np.concatenate([self._rows(own) for own in features])
        self._trees.fit(rows, np.concatenate(missed), np.concatenate(weights))
        self._trust = 1 if any(each.same_device for each in lessons) else _TRUST_IN_OTHER_DEVICES

    def _rows(self, features: Features) -> Values:
        absent = np.full(len(features[EXPECTED_SPEED]), np.nan)
        return np.column_stack([features.get(name, absent) for name in self._names])

    def features(self, space: Space, points: Points) -> Features:
        """None holds a tensor's size: in place of a split's count of tiles stands the tile."""
        sizes = space.sizes(points)
        features: Features = {}
        hints = hints_for(space.template.key, sizes, len(points), self._hardware)
        for knob in space.template.knobs:
            parts = list(sizes[knob.name].T)
            if knob.kind == "sp":
                parts[0] = sizes[knob.name][:, 1:].prod(axis=1)
            features |= {f"{knob.name}.{n}": part for n, part in enumerate(parts)}
        prior = self._priors(hints.prior) if hints.prior else None
        features |= hints.derived
        features[EXPECTED_SPEED] = hints.speed + (prior.missed(hints) if prior else 0)
        if self._trust and len(points):
            features[EXPECTED_SPEED] += self._trust * self._trees.output(self._rows(features))
        return features


class Memory:
    """Keeps each template's experience while its lessons stay the same, as they do in a round."""

    def __init__(self, priors: Priors = shipped) -> None:
        self._priors = priors
        self._kept: dict[str, tuple[Hardware, list[Lesson], Experience]] = {}

    def recall(self, question: Question, name: str) -> Experience:
        lessons = [e for e in question.lessons if e.template.name == name and question.use_model]
        if self._kept.get(name, ())[:2] != (question.hardware, lessons):
            learnt = Experience(question.hardware, self._priors, lessons)
            self._kept[name] = question.hardware, lessons, learnt
        return self._kept[name][2]
