"""Small writes that arrive together share one transaction, and so one wait for the disk."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from tunehub_server.store.database import Database, Db

T = TypeVar("T")
_Write = Callable[[Db], Any]


class Batches:
    """A batch is whatever came while the last was being written, so a lone write never waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[tuple[_Write, asyncio.Future[Any]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def write(self, change: Callable[[Db], T]) -> T:
        """Answers once it is on disk. `change` may run twice, so it must touch only the store."""
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((change, answer))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            outcomes = await self._commit([change for change, _ in batch])
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
            await asyncio.sleep(0)  # so that answers go out, and other writers get their turn

    async def _commit(self, changes: list[_Write]) -> list[Any]:
        """Each one's result or error. If one fails, all are written alone, so that only it does."""
        try:
            async with self._database.write_from_loop() as db:
                return [change(db) for change in changes]
        except Exception as error:
            if len(changes) == 1:
                return [error]
        return [(await self._commit([change]))[0] for change in changes]
