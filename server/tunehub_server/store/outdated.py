"""Sets aside the tasks of templates that have changed since they were tuned."""

import json

from tunehub_server.store import tasks
from tunehub_server.store.database import Db

_LISTED = "SELECT value FROM json_each(?)"
# Those that have ended count too, or their job's log would mix two versions.
_IN_OPEN_JOBS = f"""FROM workloads WHERE task_id IN ({_LISTED})
    AND job_id IN (SELECT id FROM jobs WHERE finished_at IS NULL)"""


def set_aside(db: Db) -> None:
    """Their records leave the shared logs. Finished jobs keep theirs, and open ones start anew."""
    rows = db.execute("SELECT id, engine, operator, template_version FROM tasks")
    outdated = [
        task_id
        for task_id, engine, operator, version in rows
        if version != tasks.template_version(engine, operator)
    ]
    their_jobs, their_workloads = f"SELECT job_id {_IN_OPEN_JOBS}", f"SELECT id {_IN_OPEN_JOBS}"
    for statement in (
        f"UPDATE tasks SET superseded = 1 WHERE id IN ({_LISTED})",
        f"DELETE FROM rounds WHERE task_id IN ({_LISTED})",
        f"DELETE FROM rounds WHERE task_id IS NULL AND job_id IN ({their_jobs})",
        "UPDATE models SET stage = 'tuning', failures = 0, fallback_steps = '{}' "
        f"WHERE job_id IN ({their_jobs})",
        f"DELETE FROM results WHERE workload_id IN ({their_workloads})",
        f"DELETE FROM workload_records WHERE workload_id IN ({their_workloads})",
        "UPDATE workloads SET task_id = NULL, queue = NULL, status = 'queued', reason = NULL, "
        f"new_trials = NULL, spent_seconds = 0 WHERE id IN ({their_workloads})",
    ):
        db.execute(statement, (json.dumps(outdated),))
