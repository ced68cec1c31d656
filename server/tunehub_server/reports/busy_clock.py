"""Adds up how long each device's workers are busy.

It looks at the claimed rounds at intervals. So the sum grows while a round runs, and takes in
rounds that are cancelled or lost, which never report an end.
"""

import time

from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.store import rounds
from tunehub_server.store.database import Database


class BusyClock:
    def __init__(self, database: Database, fleet: Fleet) -> None:
        self._database, self._fleet, self._sampled = database, fleet, time.monotonic()
        self.seconds: dict[str, float] = {}
        """By device, since the server started."""

    def sample(self) -> None:
        now = time.monotonic()
        elapsed, self._sampled = now - self._sampled, now
        with self._database.read() as db:
            busy = {round_.worker for round_ in rounds.open_rounds(db)}
        for worker in self._fleet.workers():
            if worker.hello.id in busy and self._fleet.is_live(worker):
                device = worker.hello.device.name
                self.seconds[device] = self.seconds.get(device, 0) + elapsed
