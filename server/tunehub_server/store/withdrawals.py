"""Takes a config out of use: in its task, in the shared log, and in every job that holds it."""

from tunehub_core.rounds import Rejection
from tunehub_core.trials import Candidate
from tunehub_server.store import records, tasks, trials
from tunehub_server.store.database import Db


def _mark_in_jobs(db: Db, task_id: int, candidate: Candidate, reason: str) -> None:
    held = "SELECT DISTINCT candidate FROM workload_records WHERE task_id = ?"
    for (text,) in db.execute(held, (task_id,)).fetchall():
        if Candidate.model_validate_json(text).id == candidate.id:
            db.execute(
                "UPDATE workload_records SET withdrawn = ? "
                "WHERE task_id = ? AND candidate = ? AND withdrawn IS NULL",
                (reason, task_id, text),
            )


def withdraw(db: Db, task_id: int, rejection: Rejection) -> None:
    """The generations of a task time a config apart, but it is the same code in all of them."""
    for generation in tasks.generations(db, task_id):
        trials.reject(db, generation, rejection)
        records.withdraw(db, generation, rejection.candidate)
        _mark_in_jobs(db, generation, rejection.candidate, rejection.reason)
