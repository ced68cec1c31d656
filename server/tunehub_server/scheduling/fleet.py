"""Which workers are alive. It is kept in memory: after a restart, workers register again."""

import functools
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field, replace

from tunehub_core.rounds import Heartbeat, Hello, queue_name
from tunehub_server.errors import NotFound

_FORGET_SECONDS = 3600
_MINUTE = 60


@dataclass
class Member:
    hello: Hello
    seen: float = field(default_factory=time.monotonic)
    error: str | None = None
    trial_times: deque[float] = field(default_factory=lambda: deque(maxlen=10_000))

    @functools.cached_property
    def queues(self) -> list[str]:
        engines = self.hello.engines.items()
        return [queue_name(engine, version, self.hello.device.name) for engine, version in engines]

    @property
    def trials_per_minute(self) -> int:
        since = time.monotonic() - _MINUTE
        return sum(moment > since for moment in list(self.trial_times))


class Fleet:
    def __init__(self, lease_seconds: float) -> None:
        self._lease = lease_seconds
        self._lock = threading.Lock()
        self._members: dict[str, Member] = {}
        self._rounds_seen: dict[str, float] = {}

    def join(self, hello: Hello) -> None:
        with self._lock:
            horizon = time.monotonic() - _FORGET_SECONDS
            self._members = {id_: m for id_, m in self._members.items() if m.seen > horizon}
            known = self._members.get(hello.id, Member(hello))
            self._members[hello.id] = replace(known, hello=hello, seen=time.monotonic())

    def leave(self, worker: str) -> None:
        with self._lock:
            self._members.pop(worker, None)

    def beat(self, worker: str, beat: Heartbeat) -> None:
        with self._lock:
            if worker not in self._members:
                raise NotFound(f"Worker {worker} is not registered. Register it first.")
            member = self._members[worker]
            member.seen, member.error = time.monotonic(), beat.error
            if beat.round:
                self._rounds_seen[beat.round] = member.seen

    def count_trials(self, worker: str, count: int) -> None:
        if member := self._members.get(worker):
            member.trial_times.extend([time.monotonic()] * count)

    def members(self) -> list[Member]:
        with self._lock:
            return list(self._members.values())

    def is_live(self, member: Member) -> bool:
        return time.monotonic() - member.seen < self._lease

    def live_by_queue(self) -> Counter[str]:
        return Counter(queue for m in self.members() if self.is_live(m) for queue in m.queues)

    def lost_rounds(self, claimed: list[str]) -> list[str]:
        """Those that no heartbeat has named for a whole lease since we first looked."""
        now = time.monotonic()
        with self._lock:
            self._rounds_seen = {id_: self._rounds_seen.get(id_, now) for id_ in claimed}
            return [id_ for id_, seen in self._rounds_seen.items() if now - seen > self._lease]
