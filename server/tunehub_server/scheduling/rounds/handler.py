"""What the scheduler asks of each kind of round."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from tunehub_core.rounds import BaseRound, Failure
from tunehub_server.scheduling.planner import Planner
from tunehub_server.store.database import Db
from tunehub_server.store.rounds import RoundRow

Request = TypeVar("Request", bound=BaseRound)
Result = TypeVar("Result")


class Handler(ABC, Generic[Request, Result]):
    @abstractmethod
    def begin(self, db: Db, round_: RoundRow, planner: Planner) -> Request:
        """A worker has claimed the round."""

    def encode(self, db: Db, round_: RoundRow, request: Request) -> list[bytes]:
        """The request as JSON, in pieces. It runs on a thread, so it may read much."""
        return [request.model_dump_json().encode()]

    @abstractmethod
    def finish(self, db: Db, round_: RoundRow, result: Result) -> None: ...

    @abstractmethod
    def fail(self, db: Db, round_: RoundRow, failure: Failure) -> None:
        """The round has failed, or its worker is lost."""

    @abstractmethod
    def move_on(self, db: Db, round_: RoundRow, planner: Planner) -> None:
        """The worker has ended the round, in whatever way."""
