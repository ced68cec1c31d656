"""The clock of time limits. It stands still while the worker is suspended, or is told to."""

import time

# Every wait for a child reads the clock several times in this span.
_LONGEST_STEP_SECONDS = 0.5


class Clock:
    """It follows the wall clock, which jumps in every kind of suspend, and by which TVM times."""

    def __init__(self) -> None:
        self._read_at, self._seconds, self._jumps = time.time(), 0.0, 0
        self.is_stopped = False

    def now(self) -> float:
        previous, self._read_at = self._read_at, time.time()
        step = self._read_at - previous
        counted = min(max(step, 0), _LONGEST_STEP_SECONDS)
        self._jumps += counted != step
        self._seconds += 0 if self.is_stopped else counted
        return self._seconds

    def jumps(self) -> int:
        """How often it has skipped time. A timing during which this grew is worthless."""
        self.now()
        return self._jumps
