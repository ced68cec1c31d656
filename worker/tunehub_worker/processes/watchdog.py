"""Links the worker's main thread, which runs the rounds, with its heartbeat and its signals."""

import contextlib
import math
import time
from collections.abc import Iterator

from tunehub_worker.processes.clock import Clock

_POLL_SECONDS = 0.05


class Stopped(Exception):
    """The round is no longer wanted."""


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

    def check(self) -> None:
        self.feed()
        if self.stopped:
            raise Stopped
