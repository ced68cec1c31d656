"""Times programs on this machine's cores or GPU, which other programs may be using too."""

from __future__ import annotations

from typing import Sequence

from tunehub_engines import busy_gpu
from tunehub_engines.protocol import Program
from tunehub_engines.runners.rpc import RpcRunner
from tunehub_engines.runners.timing import Calls, Timer


class CpuTimer(Timer):
    def __init__(self, runner: RpcRunner) -> None:
        super().__init__(runner, "cpu", on_host=True)
        self._time_on_cpu = runner.time_on_cpu

    def _time(self, calls: Calls, repeat: int, ms: int) -> float:
        steps = [
            self._time_on_cpu(module, step["function"], arguments, repeat, ms)
            for module, step, arguments in calls
        ]
        self.has_estimated |= any(step.is_estimate for step in steps)
        return sum(step.seconds for step in steps)

    def _run_once(self, calls: Calls) -> float:
        return self._time(calls, repeat=0, ms=0)

    def time_one_run(self, program: Program) -> float:
        return self._run_once(self._load(program))


class GpuTimer(Timer):
    def __init__(self, runner: RpcRunner, kind: str, on_host: bool) -> None:
        super().__init__(runner, kind, on_host)
        self._is_in_use = runner.others_use_the_gpu

    def measure(
        self, program: Program, best: float | None, upcoming: Sequence[Program] = ()
    ) -> float:
        measure = super().measure
        return busy_gpu.when_free(self._is_in_use, lambda: measure(program, best))

    def race(self, programs: list[Program], rough: list[float]) -> list[float]:
        race = super().race
        return busy_gpu.when_free(self._is_in_use, lambda: race(programs, rough))
