"""Adds up how long each device's workers are busy.

It looks at the claimed rounds at intervals. So the sum grows while a round runs, and takes in
rounds that are cancelled or lost, which never report an end.
"""

import contextlib
import logging
import sqlite3
import threading
import time
from collections.abc import Iterator

from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.store.database import Database

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.5


class BusyClock:
    def __init__(self, database: Database, fleet: Fleet) -> None:
        self._database, self._fleet = database, fleet
        self.seconds: dict[str, float] = {}
        """By device, since the server started."""

    def _add(self, elapsed: float) -> None:
        with self._database.read() as db:
            busy = {row[0] for row in db.execute("SELECT worker FROM rounds")}
        for member in self._fleet.members():
            if member.hello.id in busy and self._fleet.is_live(member):
                device = member.hello.device.name
                self.seconds[device] = self.seconds.get(device, 0) + elapsed

    def _run(self, done: threading.Event) -> None:
        last = time.monotonic()
        while not done.wait(_INTERVAL_SECONDS):
            now = time.monotonic()
            try:
                self._add(now - last)
            except sqlite3.Error as error:
                logger.debug("Cannot see which workers are busy: %s", error)
            last = now

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        done = threading.Event()
        # A forced exit of uvicorn skips the application's shutdown.
        thread = threading.Thread(target=self._run, args=(done,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
