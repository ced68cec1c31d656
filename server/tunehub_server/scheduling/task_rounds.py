"""What a round on one task is given when it begins, and what its result does to the store."""

import time

from tunehub_core import rounds
from tunehub_server.scheduling.planner import Planner
from tunehub_server.store import jobs, tasks, trials
from tunehub_server.store.database import Db, Row

# Rounds of one task that may fail or be lost in a row, with no trial measured between them.
_MOST_FAILURES = 8
_SEEDED_TRIALS = 16


def begin(db: Db, round_: Row, planner: Planner) -> rounds.Round:
    jobs.start(db, round_["task_id"])
    job, task = jobs.get(db, round_["job_id"]), tasks.get(db, round_["task_id"])
    stored, cursor = trials.since(db, task["id"], 0)
    db.execute("UPDATE rounds SET cursor = ? WHERE id = ?", (cursor, round_["id"]))
    seeded = round_["kind"] == "search" and task["trials"] < _SEEDED_TRIALS
    return rounds.Round(
        id=round_["id"],
        kind=round_["kind"],
        job=job["id"],
        task=tasks.describe(db, task),
        seconds=planner.search_seconds(job, task),
        trials=stored,
        cursor=cursor,
        seeds=tasks.seeds(db, task) if seeded else [],
        records=tasks.records(db, task["id"]),
    )


def fail(db: Db, task_id: int, error: str, hopeless: bool) -> None:
    db.execute("UPDATE tasks SET failures = failures + 1 WHERE id = ?", (task_id,))
    if hopeless or tasks.get(db, task_id)["failures"] >= _MOST_FAILURES:
        # The failure belongs to the jobs. A later one tries the task afresh.
        db.execute("UPDATE tasks SET failures = 0 WHERE id = ?", (task_id,))
        for workload in jobs.waiting_for_task(db, task_id):
            jobs.end_workload(db, workload, "failed", error)


def apply(db: Db, round_: Row, result: rounds.RoundResult) -> None:
    task_id = round_["task_id"]
    for rejection in result.rejections:
        trials.reject(db, task_id, rejection)
        tasks.withdraw(db, task_id, rejection.candidate)
    if result.templates:
        tasks.store_plan(db, task_id, result.templates, result.plan_seconds)
    if result.records:
        tasks.publish(db, task_id, result.records, result.fallback_seconds, round_["cursor"])
    db.execute(
        "UPDATE tasks SET exhausted = exhausted OR ?, note = COALESCE(?, note), "
        "failures = failures * ? WHERE id = ?",
        (result.exhausted, result.note, not (result.templates or result.records), task_id),
    )
    if round_["kind"] == "search" and round_["claimed_at"]:
        db.execute(
            "UPDATE workloads SET spent_seconds = spent_seconds + ? WHERE task_id = ? AND open",
            (time.time() - round_["claimed_at"], task_id),
        )
    if result.error:
        fail(db, task_id, result.error, result.hopeless)
