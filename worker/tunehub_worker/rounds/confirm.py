"""A confirm round: verifies the best config of each template, and races them with the fallback.

Everything here is built as its user will build it, in a process that has seen nothing else.
"""

import itertools
from collections import deque

from tunehub_core.rounds import RoundResult
from tunehub_core.trials import Candidate
from tunehub_engines.protocol import EngineCalls
from tunehub_worker import sanitizers
from tunehub_worker.processes.children import (
    Child,
    ChildError,
    Crashed,
    DiedInSilence,
    TimedOut,
    wait_for_any,
)
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.rounds.context import Context
from tunehub_worker.rounds.verdict import Finalist, Verdict

# Of each template's trials, so many may fail verification before it is given up.
_MOST_FINALISTS = 4
_FRONT_RUNNERS, _CLOSE = 3, 1.08
_RACE_TURNS = 7


class _Confirmation:
    def __init__(self, context: Context) -> None:
        self._context, self._runner, self._task = context, context.runner, context.round.task
        self._verdict = Verdict(context.round)
        self._templates = self._verdict.templates
        good = (t for t in context.round.trials if t.outcome == "ok" and t.seconds)
        scored = ((self._verdict.cost(t.candidate, t.seconds or 0), t.candidate) for t in good)
        self._standings = sorted(scored, key=lambda pair: pair[0])

    def _front_runners(self) -> list[Candidate]:
        """Trials so close to the best that noise or fusion may have decided their order."""
        standings = self._standings[: _FRONT_RUNNERS if self._context.round.seconds else 1]
        return [candidate for score, candidate in standings if score < standings[0][0] * _CLOSE]

    def _send_build(self, finalist: Finalist, fused: bool) -> Child:
        candidate, child = finalist.candidate, self._context.fork()
        child.send(
            PATIENT_SECONDS,
            EngineCalls.build_record,
            operator=self._task.subject,
            key=candidate and self._templates[candidate.template].key,
            config=candidate and candidate.config,
            target=self._context.target,
            fused=fused,
            path=self._context.library_path(),
        )
        return child

    def _check(self, finalist: Finalist) -> None:
        assert finalist.built
        program = finalist.built["program"]
        try:
            if finalist.candidate is None:
                # Right or wrong, it is the time to beat if it runs.
                self._runner.measure(program, None, PATIENT_SECONDS)
                return
            finalist.checks = ["picked", *self._runner.check(program)]
            if sanitizers.passes(self._runner, program):
                finalist.checks.append("sanitizer")
        except ChildError as error:
            finalist.failure = error

    def _verify(self, finalists: list[Finalist], fused: bool) -> None:
        """Give each its program and checks, or its error. Only one is on the device at a time."""
        waiting, building = deque(finalists), dict[Child, Finalist]()
        built: deque[Finalist] = deque()
        crashed: set[Finalist] = set()
        while waiting or building or built:
            while waiting and len(building) < self._context.builders:
                finalist = waiting.popleft()
                building[self._send_build(finalist, fused)] = finalist
            if built:
                self._check(built.popleft())
            for child in wait_for_any(
                list(building), self._context.watchdog, block=bool(building) and not built
            ):
                finalist = building.pop(child)
                try:
                    finalist.built = child.receive()
                    built.append(finalist)
                except ChildError as error:
                    # The first death may have been someone else's doing.
                    if isinstance(error, Crashed) and finalist not in crashed:
                        crashed.add(finalist)
                        waiting.append(finalist)
                    else:
                        finalist.failure = error
                child.kill()

    def _qualify(self, fused: bool) -> list[Finalist]:
        """Verify the fallback, which comes first, and the best of each template.

        The next best of a template is tried only in place of one that fails.
        """
        contenders = [
            [candidate for _, candidate in self._standings if candidate.template == name]
            for name in self._templates
        ]
        # What is published now competes too, so that more search never gives a slower record.
        published = [record.candidate for record in self._context.round.records]
        called = [self._verdict.fallback, *published, *self._front_runners()]
        finalists: dict[str, Finalist] = {}

        def has_failed(candidate: Candidate) -> bool:
            return candidate.id in finalists and finalists[candidate.id].error is not None

        while True:
            for ranked in contenders:
                untested = itertools.filterfalse(has_failed, ranked[:_MOST_FINALISTS])
                called += itertools.islice(untested, 1)
            entrants = {c.id: Finalist(c) for c in called if c.id not in finalists}
            if not entrants:
                return list(finalists.values())
            self._verify(list(entrants.values()), fused)
            finalists |= entrants

    def _untuned(self, fused: bool) -> Finalist:
        self._verify([untuned := Finalist(None)], fused)
        if isinstance(untuned.failure, TimedOut) or (
            not untuned.built and isinstance(untuned.failure, DiedInSilence)
        ):
            # It may well work, another time, and then a record would have to beat it.
            raise ChildError(f"The untuned build could not be timed: {untuned.error}.")
        return untuned

    def run(self) -> RoundResult:
        finalists, fused = self._qualify(fused=True), True
        # An engine refuses the fallback as a record unless that is as fast as the untuned kernel,
        # which then needs no build of its own.
        baseline = self._untuned(fused=True) if finalists[0].error else finalists[0]
        # batch_matmul_tensorcore cannot be fused with a bias, but a model can have it without one.
        if not baseline.built and not (bare := self._untuned(fused=False)).error:
            finalists, fused = self._qualify(fused=False), False
            baseline = bare if finalists[0].error else finalists[0]
        racing = [f for f in dict.fromkeys([baseline, *finalists]) if f.built and not f.error]
        programs = [finalist.built["program"] for finalist in racing if finalist.built]
        times = self._runner.race(programs, _RACE_TURNS) if programs else []
        for finalist, seconds in zip(racing, times, strict=True):
            finalist.seconds = seconds
        return self._verdict.result(finalists, baseline, fused)


def run(context: Context) -> RoundResult:
    return _Confirmation(context).run()
