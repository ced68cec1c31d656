"""A search round: proposes, builds and measures as a pipeline, and posts each trial as it comes."""

import contextlib
import time
from collections import deque
from pathlib import Path

from tunehub_core.rounds import Reservation, SearchResult, SearchRound
from tunehub_core.trials import Candidate, Outcome, Trial
from tunehub_engines.protocol import EngineCalls, Program, bytes_of
from tunehub_worker.processes.children import (
    Child,
    ChildError,
    Refused,
    TimedOut,
    paused,
    wait_for_any,
)
from tunehub_worker.processes.watchdog import Stopped
from tunehub_worker.rounds.context import Context, OnATask
from tunehub_worker.search.messages import SearchState
from tunehub_worker.search.space import Space

# A kernel that needs this many times the best one's time is cut off.
_CUT_OFF_FACTOR = 60
# On a CPU a long kernel is run only once, so it is cut off after this factor and these seconds.
_LONG_FACTOR, _LONG_EXTRA_SECONDS = 3, 10
_UPLOADED_BYTES_A_SECOND = 3e7
_SLOW_FLOPS = 1e9  # stands in for the best until there is one
# Beside that: loading the library and, on a GPU, making a context and compiling in the driver.
_RUN_SECONDS = {"cpu": 3.0, "cuda": 15.0, "rocm": 15.0, "opencl": 30.0}
# x86's templates compile several times as fast as those for GPUs, or as Arm's winograd.
_QUICK_BUILD_SECONDS, _BUILD_SECONDS = 10.0, 40.0
_SMALLEST_BATCH = 3
# However short the time, so many configs other than the fallback are tried.
_FEWEST_CHALLENGERS = 2
_SHORT_ROUND_SECONDS = 5


class _Search(OnATask):
    def __init__(self, spec: SearchRound, context: Context) -> None:
        super().__init__(spec.task, context)
        self._round = spec
        self._trials = {trial.candidate.id: trial for trial in spec.trials}
        self._fallback = Space(self._task.templates[0]).fallback()
        self._cursor = spec.cursor
        self._in_a_hurry = spec.seconds < _SHORT_ROUND_SECONDS
        self._deadline = time.monotonic() + spec.seconds
        self._elsewhere: list[Candidate] = []
        self._waiting: deque[Candidate] = deque()
        self._building: dict[Child, Candidate] = {}
        self._built: deque[tuple[Candidate, Program]] = deque()
        self._idle: list[Child] = []
        self._retried: set[str] = set()
        self._proposing: Child | None = None
        self._wants_more = True
        self._exhausted = False

    def run(self) -> SearchResult:
        self._context.searcher.begin_round()
        try:
            while self._feed():
                for child in wait_for_any(
                    self._busy(), self._context.watchdog, block=not self._can_measure()
                ):
                    if child is self._proposing:
                        self._take_proposal(child)
                    else:
                        self._take_build(child)
                if self._can_measure():
                    self._feed()
                    self._measure(*self._built.popleft())
        finally:
            if self._proposing:
                self._context.searcher.close()  # or its answer would reach the next round
        return SearchResult(exhausted=self._exhausted, note=self._context.searcher.note)

    def _can_measure(self) -> bool:
        """A fallback that is being built goes first: its time sets the limit for the others."""
        return bool(self._built) and self._fallback not in self._building.values()

    def _busy(self) -> list[Child]:
        return [*self._building, *([self._proposing] if self._proposing else [])]

    def _is_late(self) -> bool:
        if time.monotonic() <= self._deadline:
            return False
        begun = {*self._trials, *(c.id for c in self._building.values())}
        begun.update(candidate.id for candidate, _ in self._built)
        return len(begun - {self._fallback.id}) >= _FEWEST_CHALLENGERS

    def _feed(self) -> bool:
        """Keep the builders and the search at work. False once nothing is left to wait for."""
        if self._context.watchdog.draining or self._is_late():
            self._wants_more = False
            self._waiting.clear()
        # Many builders outrun one GPU, and all that they have built is measured, however late.
        room = min(self._context.builders, 2 * self._context.builders - len(self._built))
        while self._waiting and len(self._building) < room:
            self._start_build(self._waiting.popleft())
        if self._wants_more and not self._proposing and len(self._waiting) < self._context.builders:
            self._proposing = self._context.searcher.ask(self._state())
        return bool(self._busy() or self._built)

    def _state(self) -> SearchState:
        pending = [
            *self._elsewhere,
            *self._waiting,
            *self._building.values(),
            *(c for c, _ in self._built),
        ]
        return SearchState(
            templates=self._task.templates,
            trials=list(self._trials.values()),
            pending=[candidate for candidate in pending if candidate.id not in self._trials],
            seeds=self._round.seeds,
            hardware=self._hardware,
            count=max(self._context.builders, _SMALLEST_BATCH),
            random_seed=self._context.searcher.seed,
            neighbours=self._neighbours,
            in_a_hurry=self._in_a_hurry,
        )

    def _take_proposal(self, child: Child) -> None:
        candidates = self._context.searcher.answer(child)
        self._proposing = None
        if candidates is None or not self._wants_more:
            return
        if not candidates:
            self._wants_more, self._exhausted = False, not self._elsewhere
            return
        reservation = Reservation(candidates=candidates, cursor=self._cursor)
        grant = self._context.link.reserve(self._round.id, reservation)
        if grant is None:
            raise Stopped
        self._waiting.extend(c for c in candidates if c.id in grant.granted)
        self._trials.update((trial.candidate.id, trial) for trial in grant.trials)
        self._cursor, self._elsewhere, self._wants_more = grant.cursor, grant.taken, grant.more

    def _best(self) -> float | None:
        times = (t.seconds for t in self._trials.values() if t.outcome == "ok" and t.seconds)
        return min(times, default=None)

    def _start_build(self, candidate: Candidate) -> None:
        builder = self._idle.pop() if self._idle else self._context.fork()
        is_quick = self._runner.device.kind == "cpu" and not self._runner.board
        limit = self._context.settings.build_timeout or (
            _QUICK_BUILD_SECONDS if is_quick else _BUILD_SECONDS
        )
        # TVM would build the fallback however long it took.
        builder.send(
            self._patience if candidate == self._fallback else limit,
            EngineCalls.build,
            operator=self._task.subject,
            key=self._templates[candidate.template].key,
            config=candidate.config,
            target=self._target,
            limits=self._hardware.limits,
            path=self._context.library_path(),
        )
        self._building[builder] = candidate

    def _take_build(self, builder: Child) -> None:
        candidate = self._building.pop(builder)
        try:
            enqueue = self._built.appendleft if candidate == self._fallback else self._built.append
            enqueue((candidate, builder.receive()))
        except Refused as error:
            self._post(candidate, "invalid", error=error)
        except ChildError as error:
            self._runner.prove_after(error)
            # The first failure may have been someone else's doing.
            if not isinstance(error, TimedOut) and candidate.id not in self._retried:
                self._retried.add(candidate.id)
                for suspect in [builder, *self._idle]:
                    suspect.kill()
                self._idle.clear()
                self._start_build(candidate)
                return
            outcome: Outcome = "build_timeout" if isinstance(error, TimedOut) else "build_failed"
            self._post(candidate, outcome, error=error)
        if builder.alive:
            self._idle.append(builder)

    def _run_limit(self, candidate: Candidate, program: Program) -> float:
        if candidate == self._fallback:
            return self._patience
        kind, flop = self._runner.device.kind, self._templates[candidate.template].flop
        best = self._best() or flop / _SLOW_FLOPS
        running = _CUT_OFF_FACTOR * best
        if kind == "cpu":
            running = min(running, _LONG_FACTOR * best + _LONG_EXTRA_SECONDS)
        uploading = sum(map(bytes_of, program["tensors"])) / _UPLOADED_BYTES_A_SECOND
        return _RUN_SECONDS[kind] + uploading + running

    def _measure(self, candidate: Candidate, program: Program) -> None:
        best, limit = self._best(), self._run_limit(candidate, program)
        flop = self._templates[candidate.template].flop
        upcoming = [built for _, built in self._built] if self._runner.board else []
        try:
            # Nothing may compile on the cores that are being timed.
            with paused(self._busy() if self._runner.description["on_host"] else []):
                seconds = self._runner.measure(program, best, limit, upcoming)
        except Refused as error:
            self._post(candidate, "too_fast", error=error)
            return
        except ChildError as error:
            outcome: Outcome = "run_timeout" if isinstance(error, TimedOut) else "run_failed"
            self._post(candidate, outcome, error=error)
            return
        finally:
            with contextlib.suppress(OSError):
                Path(program["library"]).unlink()
        if seconds <= flop / self._runner.description["peak_flops"]:
            reason = f"{seconds:.3g} s is faster than the device can be, so the kernel did not run"
            self._post(candidate, "too_fast", error=reason)
        else:
            self._post(candidate, "ok", seconds)

    def _post(
        self,
        candidate: Candidate,
        outcome: Outcome,
        seconds: float | None = None,
        error: object = None,
    ) -> None:
        message = None if error is None else str(error)
        trial = Trial(candidate=candidate, outcome=outcome, seconds=seconds, error=message)
        self._trials[candidate.id] = trial
        self._context.link.deliver(self._task.id, [trial])


def run(spec: SearchRound, context: Context) -> SearchResult:
    return _Search(spec, context).run()
