"""Takes a config out of use: in its task, in the shared log, and in every job that holds it."""

from tunehub_core.rounds import Rejection
from tunehub_core.trials import Candidate, Trial
from tunehub_server.store import records, tasks, trials
from tunehub_server.store.database import Db
from tunehub_server.store.tasks import IDENTITY, TaskRow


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


def by_users(db: Db, task_id: int) -> list[Rejection]:
    query = f"SELECT candidate, reason FROM tasks JOIN withdrawn USING ({IDENTITY}) WHERE id = ?"
    return [
        Rejection(candidate=Candidate.model_validate_json(candidate), reason=reason)
        for candidate, reason in db.execute(query, (task_id,))
    ]


def keep_out(db: Db, task_id: int) -> None:
    """No config is tried twice, so each withdrawn one gets a trial, which costs no budget."""
    for withdrawn in by_users(db, task_id):
        trial = Trial(candidate=withdrawn.candidate, outcome="invalid", error=withdrawn.reason)
        trials.add(db, task_id, trial, None)


def for_good(db: Db, task: TaskRow, rejection: Rejection) -> None:
    """A user may know of a fault that verification would miss again."""
    db.execute(
        f"INSERT OR IGNORE INTO withdrawn SELECT {IDENTITY}, ?, ? FROM tasks WHERE id = ?",
        (rejection.candidate.model_dump_json(), rejection.reason, task.id),
    )
    withdraw(db, task.id, rejection)
    for generation in tasks.generations(db, task.id):
        keep_out(db, generation)
