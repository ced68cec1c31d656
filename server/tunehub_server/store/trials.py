"""Trials, each stored exactly once, and the reservations that keep two workers off one config."""

import logging
import time
from collections.abc import Iterator
from typing import NamedTuple

from tunehub_core.rounds import Rejection
from tunehub_core.trials import Candidate, Outcome, Trial
from tunehub_server.store import sql, tasks
from tunehub_server.store.database import Db

logger = logging.getLogger(__name__)

# A smaller gain is within the noise, and does not keep a search going.
_REAL_GAIN = 1.02
# A config is given up after so many workers were lost while they held it.
_MOST_STRIKES = 3
_TRIALS_PER_PIECE = 1000


class TrialRow(NamedTuple):
    id: int
    candidate: str
    outcome: Outcome
    seconds: float | None
    error: str | None
    measured_at: float

    def as_trial(self) -> Trial:
        candidate = Candidate.model_validate_json(self.candidate)
        return Trial(candidate=candidate, outcome=self.outcome, seconds=self.seconds)


class ReservationRow(NamedTuple):
    task_id: int
    candidate_id: str
    candidate: str
    round_id: str
    strikes: int


def rows_since(db: Db, task_id: int, cursor: int) -> Iterator[TrialRow]:
    source = "FROM trials WHERE task_id = ? AND id > ? ORDER BY id"
    return sql.stream(db, TrialRow, source, task_id, cursor)


def fastest(db: Db, task_id: int, limit: int) -> list[Trial]:
    source = "FROM trials WHERE task_id = ? ORDER BY seconds NULLS LAST LIMIT ?"
    return [row.as_trial() for row in sql.stream(db, TrialRow, source, task_id, limit)]


def counted_since(db: Db, task_id: int | None, cursor: int, limit: int) -> list[TrialRow]:
    """Those that count against the budget, so not the configs that were dropped."""
    source = "FROM trials WHERE task_id = ? AND id > ? AND outcome IS NOT 'invalid'"
    return sql.select(db, TrialRow, f"{source} ORDER BY id LIMIT ?", task_id, cursor, limit)


def since(db: Db, task_id: int, cursor: int) -> tuple[list[Trial], int]:
    """The trials after the cursor, without their error texts, and the new cursor."""
    rows = list(rows_since(db, task_id, cursor))
    return [row.as_trial() for row in rows], rows[-1].id if rows else cursor


def last_id(db: Db, task_id: int) -> int:
    return sql.value(db, "SELECT MAX(id) FROM trials WHERE task_id = ?", task_id) or 0


def as_json(db: Db, task_id: int, last: int) -> Iterator[bytes]:
    """The trials up to `last` as a JSON array, in pieces. There can be too many to parse."""
    rows = db.execute(
        "SELECT json(candidate), outcome, seconds FROM trials WHERE task_id = ? AND id <= ? "
        "ORDER BY id",
        (task_id, last),
    )
    yield b"["
    separator = b""
    while page := rows.fetchmany(_TRIALS_PER_PIECE):
        yield (
            separator
            + ",".join(
                f'{{"candidate":{candidate},"outcome":"{outcome}","seconds":{seconds or "null"}}}'
                for candidate, outcome, seconds in page
            ).encode()
        )
        separator = b","
    yield b"]"


def add(db: Db, task_id: int, trial: Trial, worker: str | None) -> bool:
    """False if this config has a trial already."""
    task, candidate = tasks.get(db, task_id), trial.candidate
    identity = (task_id, candidate.id)
    db.execute("DELETE FROM reservations WHERE (task_id, candidate_id) = (?, ?)", identity)
    outcome = (trial.outcome, trial.seconds, trial.error)
    inserted = db.execute(
        "INSERT OR IGNORE INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*identity, candidate.model_dump_json(), *outcome, worker, time.time()),
    )
    if not inserted.rowcount:
        logger.info("A trial from %s was already stored", worker, extra={"task": task_id})
        return False
    counter = "dropped" if trial.outcome == "invalid" else "trials"
    db.execute(f"UPDATE tasks SET {counter} = {counter} + 1 WHERE id = ?", (task_id,))
    if trial.outcome != "ok" or trial.seconds is None:
        return True
    tasks.set_failures(db, task_id, 0)
    if task.best_seconds is None or trial.seconds < task.best_seconds:
        sql.update(db, "tasks", task_id, best_seconds=trial.seconds, best_trial=inserted.lastrowid)
    if task.gained_seconds is None or trial.seconds * _REAL_GAIN < task.gained_seconds:
        sql.update(db, "tasks", task_id, gained_seconds=trial.seconds, gained_at=task.trials + 1)
    return True


def reject(db: Db, task_id: int, rejection: Rejection) -> None:
    """Set a trial aside for good, with the reason. One that had failed keeps its outcome."""
    db.execute(
        "UPDATE trials SET outcome = 'rejected', error = ? "
        "WHERE (task_id, candidate_id) = (?, ?) AND outcome = 'ok'",
        (rejection.reason, task_id, rejection.candidate.id),
    )
    query = "SELECT MIN(seconds), COALESCE(id, 0) FROM trials WHERE task_id = ? AND outcome = 'ok'"
    best, trial_id = db.execute(query, (task_id,)).fetchone()
    sql.update(db, "tasks", task_id, best_seconds=best, gained_seconds=best, best_trial=trial_id)


def error_of(db: Db, task_id: int, candidate: Candidate) -> str | None:
    """Why the config was set aside for good, if it was."""
    query = "SELECT COALESCE(error, outcome) FROM trials WHERE (task_id, candidate_id) = (?, ?)"
    aside = "outcome IN ('rejected', 'invalid')"
    error: str | None = sql.value(db, f"{query} AND {aside}", task_id, candidate.id)
    return error


def failures(db: Db, task_id: int) -> dict[str, int]:
    query = "SELECT outcome, COUNT(*) FROM trials WHERE task_id = ? AND outcome != 'ok'"
    return dict(db.execute(f"{query} GROUP BY outcome", (task_id,)))


def reserved(db: Db, task_id: int) -> list[ReservationRow]:
    source = "FROM reservations WHERE task_id = ? AND round_id IS NOT NULL"
    return sql.select(db, ReservationRow, source, task_id)


def reserve(db: Db, task_id: int, round_id: str, candidate: Candidate) -> bool:
    """False if the config is measured already, is another round's, or must wait its turn."""
    identity = (task_id, candidate.id)
    if sql.value(db, "SELECT 1 FROM trials WHERE (task_id, candidate_id) = (?, ?)", *identity):
        return False
    # Retry a lost worker's configs one at a time, to learn which of them killed it.
    query = "SELECT candidate_id, round_id FROM reservations WHERE task_id = ? AND strikes > 0"
    holders = dict(db.execute(query, (task_id,)))
    if candidate.id in holders and round_id in holders.values():
        return False
    changed = db.execute(
        "INSERT INTO reservations VALUES (?, ?, ?, ?, 0) ON CONFLICT (task_id, candidate_id) "
        "DO UPDATE SET round_id = excluded.round_id WHERE round_id IS NULL",
        (*identity, candidate.model_dump_json(), round_id),
    )
    return changed.rowcount > 0


def release_lost(db: Db, round_id: str) -> None:
    """Free the configs of a round whose worker was lost, and count that against each."""
    held = sql.select(db, ReservationRow, "FROM reservations WHERE round_id = ?", round_id)
    release = "UPDATE reservations SET round_id = NULL, strikes = strikes + 1 WHERE round_id = ?"
    db.execute(release, (round_id,))
    for row in held:
        if row.strikes + 1 >= _MOST_STRIKES:
            trial = Trial(
                candidate=Candidate.model_validate_json(row.candidate),
                outcome="killed_worker",
                error=f"{_MOST_STRIKES} workers were lost while they had this config",
            )
            add(db, row.task_id, trial, None)
            tasks.set_failures(db, row.task_id, 0)
