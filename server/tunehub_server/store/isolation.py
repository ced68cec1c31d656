"""Keeps a fault in one job from undoing a transaction that serves many."""

import contextlib
import logging
import sqlite3
from collections.abc import Iterator

from tunehub_server.store.database import Db

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def isolated(db: Db, job_id: str) -> Iterator[None]:
    """If the block raises, undo only its own writes, log the error and go on."""
    db.execute("SAVEPOINT isolated")
    try:
        yield
    except sqlite3.OperationalError:
        # The store itself has failed, as on a full disk, and may have rolled everything back.
        raise
    except Exception:
        db.execute("ROLLBACK TO isolated")
        logger.exception("Scheduling failed for this job. Others go on.", extra={"job": job_id})
    db.execute("RELEASE isolated")
