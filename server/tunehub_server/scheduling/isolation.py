"""Keeps a fault in one job from undoing a transaction that serves many."""

import contextlib
import logging
import sqlite3
from collections.abc import Iterator

from tunehub_server.store import jobs
from tunehub_server.store.database import Db

logger = logging.getLogger(__name__)

_REASON = (
    "The server has a bug, and failed to schedule this job. What was measured is kept. "
    "The server's log has the details; please report them."
)


@contextlib.contextmanager
def isolated(db: Db, job_id: str) -> Iterator[None]:
    """An exception fails the job, which would otherwise meet it again at every tick."""
    db.execute("SAVEPOINT isolated")
    try:
        yield
    except Exception as error:
        # On a full disk or a damaged page, SQLite may have rolled everything back.
        if type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
            raise
        db.execute("ROLLBACK TO isolated")
        logger.exception("Scheduling failed, so the job fails.", extra={"job": job_id})
        jobs.fail(db, job_id, _REASON)
    db.execute("RELEASE isolated")
