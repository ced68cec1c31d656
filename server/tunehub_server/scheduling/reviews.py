"""Goes through the open jobs a few at a time, as all of them can hold a million workloads."""

import time
from collections import Counter

from tunehub_server.scheduling.planner import Planner
from tunehub_server.store import jobs
from tunehub_server.store.database import Db

MOST_LAG_SECONDS = 5
"""From here on, users are told that scheduling is behind."""

# How long one step may keep the store. It reviews one job at least.
_IDLE_SECONDS, _HURRIED_SECONDS = 0.004, 0.25


class Reviews:
    """Use it only in a write transaction, which keeps threads apart."""

    def __init__(self) -> None:
        self._due: list[str] = []
        self._live: set[str] = set()
        self.hurried_since: float | None = None
        """When a worker came, if some job has not been reviewed since."""

    def hurry(self) -> None:
        """Any waiting job may now have a worker."""
        self._due, self.hurried_since = [], self.hurried_since or time.monotonic()

    def note(self, live: Counter[str]) -> None:
        if set(live) - self._live:
            self.hurry()
        self._live = set(live)

    def step(self, db: Db, planner: Planner) -> None:
        deadline = time.monotonic() + (_HURRIED_SECONDS if self.hurried_since else _IDLE_SECONDS)
        if not self._due:
            # Taken from the end, so that a new job is not held up by a long backlog.
            in_order = sorted(jobs.open_jobs(db), key=lambda job: (job.priority, job.number))
            self._due = [job.id for job in in_order]
        while self._due:
            if job := jobs.find(db, self._due.pop()):
                planner.review(job)
            if time.monotonic() > deadline:
                break
        if not self._due:
            self.hurried_since = None

    def check_time_limits(self, db: Db, planner: Planner) -> None:
        """A job that is being served cannot wait for its turn in a step."""
        deadline = time.monotonic() + _HURRIED_SECONDS
        for queue in self._live:
            for job in jobs.with_work_on(db, queue):
                if job.time_limit and job.started_at and time.monotonic() < deadline:
                    planner.review(job)
