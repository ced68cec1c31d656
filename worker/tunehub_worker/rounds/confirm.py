"""A confirm round: verifies the best config of each template, and races them with the fallback.

Everything here is built as its user will build it, fused, in a process that has seen nothing else.
"""

import itertools
from collections import deque
from dataclasses import dataclass
from typing import Any

from tunehub_core.rounds import Rejection, RoundResult
from tunehub_core.trials import Candidate, Check, Record
from tunehub_worker import sanitizers
from tunehub_worker.children import Child, ChildError, Crashed, Refused, wait_for_any
from tunehub_worker.rounds.context import Context
from tunehub_worker.search import layouts
from tunehub_worker.search.space import Space
from tunehub_worker.station import PATIENT_SECONDS

# Of each template's trials, so many may fail verification before it is given up.
_MOST_FINALISTS = 4
# A smaller gain may be noise, and then TVM's own config is the safer record.
_LEAST_GAIN = 1.01
_FRONT_RUNNERS, _CLOSE = 3, 1.08
_RACE_TURNS = 7


@dataclass
class _Finalist:
    candidate: Candidate | None
    """None for the untuned build, where the fallback fails as a record."""
    program: Any = None
    checks: tuple[Check, ...] = ()
    entry: Any = None
    error: str | None = None
    seconds: float = 0
    crashes: int = 0

    def record(self, fallback: Candidate) -> Record:
        assert self.candidate is not None
        return Record(
            candidate=self.candidate,
            seconds=self.seconds,
            checks=[*self.checks, "retimed"],
            is_fallback=self.candidate == fallback,
            entry=self.entry,
        )


class _Confirmation:
    def __init__(self, context: Context) -> None:
        self._context, self._station, self._task = context, context.station, context.round.task
        self._operator = self._task.subject
        self._templates = {template.name: template for template in self._task.templates}
        self._fallback = Space(self._task.templates[0]).fallback()
        self._rejections: list[Rejection] = []

    def _burdened(self, candidate: Candidate, seconds: float) -> float:
        return seconds * layouts.handicap(self._templates[candidate.template], candidate.config)

    def _standings(self) -> list[tuple[float, Candidate]]:
        good = (t for t in self._context.round.trials if t.outcome == "ok" and t.seconds)
        scored = ((self._burdened(t.candidate, t.seconds or 0), t.candidate) for t in good)
        return sorted(scored, key=lambda pair: pair[0])

    def _contenders(self, template: str) -> list[Candidate]:
        ranked = [candidate for _, candidate in self._standings() if candidate.template == template]
        return ranked[:_MOST_FINALISTS]

    def _front_runners(self) -> list[Candidate]:
        """Trials so close to the best that noise or fusion may have decided their order."""
        in_a_hurry = not self._context.round.seconds
        standings = self._standings()[: 1 if in_a_hurry else _FRONT_RUNNERS]
        return [candidate for score, candidate in standings if score < standings[0][0] * _CLOSE]

    def _send_build(self, finalist: _Finalist) -> Child:
        candidate, child = finalist.candidate, self._context.fork()
        child.send(
            "build_and_check",
            PATIENT_SECONDS,
            operator=self._operator,
            key=candidate and self._templates[candidate.template].key,
            config=candidate and candidate.config,
            target=self._context.target,
            path=self._context.library_path(),
        )
        return child

    def _verify(self, finalists: list[_Finalist]) -> None:
        """Give each finalist its program and checks, or its error."""
        waiting, running = deque(finalists), dict[Child, _Finalist]()
        while waiting or running:
            while waiting and len(running) < self._station.builders:
                finalist = waiting.popleft()
                running[self._send_build(finalist)] = finalist
            for child in wait_for_any(list(running), self._context.pulse):
                finalist = running.pop(child)
                try:
                    answer = child.receive()
                    finalist.program, finalist.checks = answer["program"], tuple(answer["checks"])
                    finalist.entry = answer.get("entry")
                except ChildError as error:
                    finalist.crashes += 1
                    # The first death may have been someone else's doing.
                    if isinstance(error, Crashed) and finalist.crashes == 1:
                        waiting.append(finalist)
                    else:
                        finalist.error = str(error)
                child.kill()
        for finalist in finalists:
            if finalist.candidate and not finalist.error:
                self._sanitize(finalist)
            if finalist.candidate and finalist.error:
                self._rejections.append(
                    Rejection(candidate=finalist.candidate, reason=finalist.error)
                )

    def _sanitize(self, finalist: _Finalist) -> None:
        try:
            if sanitizers.passes(self._station, self._operator, finalist.program):
                finalist.checks += ("sanitizer",)
        except Refused as error:
            finalist.error = str(error)

    def _race(self, finalists: list[_Finalist]) -> None:
        programs = [finalist.program for finalist in finalists]
        times = self._station.bench.call(
            "race", PATIENT_SECONDS, programs=programs, turns=_RACE_TURNS
        )
        for finalist, seconds in zip(finalists, times, strict=True):
            finalist.seconds = seconds

    def _qualify(self) -> list[_Finalist]:
        """Verify the fallback, which comes first, and the best of each template.

        The next best of a template is tried only in place of one that fails.
        """
        contenders = {name: self._contenders(name) for name in self._templates}
        # What is published now competes too, so that more search never gives a slower record.
        published = [record.candidate for record in self._context.round.records]
        called = [self._fallback, *published, *self._front_runners()]
        finalists: dict[str, _Finalist] = {}

        def has_failed(candidate: Candidate) -> bool:
            return candidate.id in finalists and finalists[candidate.id].error is not None

        while True:
            for ranked in contenders.values():
                called += itertools.islice(itertools.filterfalse(has_failed, ranked), 1)
            entrants = {c.id: _Finalist(c) for c in called if c.id not in finalists}
            if not entrants:
                return list(finalists.values())
            self._verify(list(entrants.values()))
            finalists |= entrants

    def run(self) -> RoundResult:
        finalists = self._qualify()
        # An engine refuses the fallback as a record unless that is as fast as the untuned kernel,
        # which then needs no build of its own.
        baseline = finalists[0]
        if baseline.error:
            finalists.insert(0, baseline := _Finalist(None))
            self._verify([baseline])
        sound = [finalist for finalist in finalists if not finalist.error]
        if sound:
            self._race(sound)
        return self._result(self._winners(sound, baseline), baseline)

    def _winners(self, sound: list[_Finalist], baseline: _Finalist) -> list[_Finalist]:
        """The fastest of each template. The default template's must beat the baseline."""
        winners: dict[str, _Finalist] = {}
        entries = [(finalist, finalist.candidate) for finalist in sound if finalist.candidate]
        for finalist, candidate in sorted(
            entries, key=lambda e: self._burdened(e[1], e[0].seconds)
        ):
            seconds = self._burdened(candidate, finalist.seconds)
            gains = baseline.error or seconds * _LEAST_GAIN <= baseline.seconds
            if gains or finalist is baseline or candidate.template != self._fallback.template:
                winners.setdefault(candidate.template, finalist)
        return list(winners.values())

    def _result(self, winners: list[_Finalist], baseline: _Finalist) -> RoundResult:
        result = RoundResult(rejections=self._rejections, fallback_seconds=baseline.seconds or None)
        if baseline.error:
            result.note = (
                f"TVM's fallback fails here, so there is no speed-up to show: {baseline.error}"
            )
        # Any record beats an untuned template, so a slower sibling alone would be picked.
        fastest = min((finalist.seconds for finalist in winners), default=None)
        if fastest is not None and (baseline.error or fastest <= baseline.seconds):
            result.records = [finalist.record(self._fallback) for finalist in winners]
            return result
        of_fallback = [r.reason for r in self._rejections if r.candidate == self._fallback]
        of_others = [r.reason for r in self._rejections if r.candidate != self._fallback]
        if fastest is None:
            result.error = f"No config passed verification: {[*of_others, *of_fallback][0]}"
        else:
            cause = "No config beats TVM's fallback, and that one fails as a record"
            result.error = f"{cause}: {of_fallback[0]}"
            # Rejecting what is published withdraws it.
            rejected = [rejection.candidate for rejection in self._rejections]
            result.rejections += [
                Rejection(candidate=record.candidate, reason="it is slower than the untuned kernel")
                for record in self._context.round.records
                if record.candidate not in rejected
            ]
        result.hopeless = True
        return result


def run(context: Context) -> RoundResult:
    return _Confirmation(context).run()
