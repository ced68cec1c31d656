"""Links the worker's main thread, which runs the rounds, with its heartbeat and its signals."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator

from tunehub_core.errors import TuneHubError
from tunehub_engines import busy_gpu
from tunehub_worker.processes.clock import Clock

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
# A shorter wait for a busy GPU is not worth a word. A longer one gives up the round.
_SHOWN_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 3, 120


class Stopped(Exception):
    """The round is no longer wanted."""


class GpuBusy(TuneHubError):
    """Other programs have kept the GPU for so long that another worker should have the round."""


class Watchdog:
    """The main thread feeds it in every wait, so a long silence is a hang.

    Its flags are no `threading.Event`s, whose lock a signal handler could find taken.
    """

    def __init__(self) -> None:
        self.round_is_unwanted = False
        self.draining = False
        """Whether the worker is to finish what it has begun, and start nothing."""
        self.interrupted = False
        """Whether it is to drop even that. No later round resets this."""
        self.last_fed = time.monotonic()
        self.clock = Clock()
        self.waiting_for: str | None = None
        """Why a timing has been waiting for some seconds, if one has."""
        self._waiting_since = math.inf

    @property
    def stopped(self) -> bool:
        return self.round_is_unwanted or self.interrupted

    def feed(self) -> None:
        self.last_fed = time.monotonic()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """For a long wait that cannot feed it, and is no hang."""
        self.last_fed = math.inf
        try:
            yield
        finally:
            self.feed()

    def sleep(self, seconds: float) -> None:
        """Ends early once the worker is draining."""
        end = time.monotonic() + seconds
        while not self.draining and time.monotonic() < end:
            self.feed()
            time.sleep(_POLL_SECONDS)

    def end_wait(self) -> None:
        self.clock.is_stopped, self.waiting_for, self._waiting_since = False, None, math.inf

    def _follow_wait(self) -> None:
        """No time limit runs while a child waits for other programs to leave the device."""
        if not busy_gpu.waiting_file().exists():
            self.end_wait()
            return
        self.clock.is_stopped = True
        self._waiting_since = min(self._waiting_since, time.monotonic())
        waited = time.monotonic() - self._waiting_since
        if waited < _SHOWN_WAIT_SECONDS:
            return
        if not self.waiting_for:
            logger.warning("The worker waits. %s", busy_gpu.CAUSE)
        self.waiting_for = busy_gpu.CAUSE
        if self.draining:
            raise Stopped
        if waited > _LONGEST_WAIT_SECONDS:
            raise GpuBusy(busy_gpu.CAUSE)

    def check(self) -> None:
        self.feed()
        if self.stopped:
            raise Stopped
        self._follow_wait()
