"""What conversions take on the device. Only those that a decision rests on are measured."""

import math
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from tunehub_core.layouts.blocks import Conversion
from tunehub_core.rounds import ConversionTime
from tunehub_engines.protocol import EngineCalls
from tunehub_worker.processes.children import ChildError
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.runner import Runner

# Stands for a conversion that TVM cannot build, and that no gain could make up for.
_IMPOSSIBLE_SECONDS = 1000.0
_FIRST_GUESS_SECONDS_A_BYTE = 1e-10
# Each turn measures at least one more. After these, what is left is taken as estimated.
_MOST_TURNS = 10


def _bytes(conversion: Conversion) -> int:
    dtype = conversion.dtype.replace("bfloat", "float")
    return math.prod(conversion.shape) * np.dtype(dtype).itemsize


class Conversions:
    def __init__(
        self, known: list[ConversionTime], runner: Runner, target: str, folder: Path
    ) -> None:
        self._known, self._runner, self._target, self._folder = dict(known), runner, target, folder
        self._typical = self._typical_rate()
        self.measured: list[ConversionTime] = []
        """What this round has added."""

    def _typical_rate(self) -> float:
        rates = [t / _bytes(c) for c, t in self._known.items() if t < _IMPOSSIBLE_SECONDS]
        return statistics.median_low(rates) if rates else _FIRST_GUESS_SECONDS_A_BYTE

    def seconds(self, conversion: Conversion) -> float:
        """As measured, or else at the speed of those that were."""
        if conversion.source == conversion.result:
            return 0
        return self._known.get(conversion) or self._typical * _bytes(conversion)

    def _time(self, conversion: Conversion) -> float:
        path = str(self._folder / f"conversion-{len(self.measured)}.so")
        try:
            program = self._runner.engine.call(
                PATIENT_SECONDS, EngineCalls.build_conversion, conversion, self._target, path
            )
            return self._runner.measure(program, None, PATIENT_SECONDS)
        except ChildError as error:
            self._runner.prove_after(error)
            if type(error) is not ChildError:  # a crash or a timeout, which may not recur
                raise
            return _IMPOSSIBLE_SECONDS

    def measure(self, conversions: Iterable[Conversion]) -> bool:
        """False if all were known."""
        new = [
            c for c in dict.fromkeys(conversions) if c.source != c.result and c not in self._known
        ]
        for conversion in new:
            self._known[conversion] = self._time(conversion)
            self.measured.append((conversion, self._known[conversion]))
        self._typical = self._typical_rate()
        return bool(new)

    def settle(self, decide: Callable[[], Iterable[Conversion]]) -> None:
        """Repeat a decision, which gives the conversions that it needs, until those are known."""
        for _ in range(_MOST_TURNS):
            if not self.measure(decide()):
                return
