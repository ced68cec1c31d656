"""Puts round ids into Redis through RQ, as JSON. Whatever Redis loses is put in again."""

import logging
from functools import cache, partial

from redis import Redis, RedisError
from rq import Queue
from rq.serializers import JSONSerializer

from tunehub_core.errors import InputError
from tunehub_core.rounds import ROUND_FUNCTION
from tunehub_server.store.rounds import RoundRow

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2


class RoundQueue:
    def __init__(self, url: str) -> None:
        try:
            self._redis = Redis.from_url(
                url, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS
            )
        except ValueError:
            # The address may hold a password, so it is not repeated.
            raise InputError(
                "The Redis address is not valid. Write it as redis://HOST:PORT/0."
            ) from None
        self._queue = cache(partial(Queue, connection=self._redis, serializer=JSONSerializer))
        self.error: str | None = None
        """Why Redis could not be used when it was last tried."""

    def ensure(self, rounds: list[RoundRow]) -> None:
        """See that each round is queued. A duplicate is harmless: one claim wins."""
        try:
            self._redis.ping()
            names = {round_.queue for round_ in rounds}
            queued = {id_ for name in names for id_ in self._queue(name).get_job_ids()}
            for round_ in rounds:
                if round_.id not in queued:
                    self._queue(round_.queue).enqueue(ROUND_FUNCTION, round_.id, job_id=round_.id)
        except RedisError as error:
            if self.error is None:
                logger.warning("Cannot use Redis: %s. Rounds wait until it is back.", error)
            self.error = str(error)
        else:
            self.error = None

    def close(self) -> None:
        self._redis.close()
