"""What a round on one task is given when it begins, and what its result does to the store."""

import time

from tunehub_core.rounds import Round, RoundResult
from tunehub_server.scheduling.planner import Planner
from tunehub_server.store import (
    jobs,
    lessons,
    records,
    rounds,
    seeds,
    tasks,
    trials,
    withdrawals,
    workloads,
)
from tunehub_server.store.database import Db
from tunehub_server.store.rounds import RoundRow

# Rounds of one task that may fail or be lost in a row, with no trial measured between them.
_MOST_FAILURES = 8
_SEEDED_TRIALS = 16


def begin(db: Db, round_: RoundRow, task_id: int, planner: Planner) -> Round:
    """The round without its trials, seeds and lessons, which `with_history` adds."""
    jobs.start(db, task_id)
    job, task = jobs.get(db, round_.job_id), tasks.get(db, task_id)
    cursor = trials.last_id(db, task.id)
    rounds.set_cursor(db, round_.id, cursor)
    return Round(
        id=round_.id,
        kind=round_.kind,
        job=job.id,
        task=tasks.describe(db, task),
        seconds=planner.search_seconds(job, task),
        cursor=cursor,
        records=records.of_task(db, task.id),
    )


def with_history(db: Db, spec: Round) -> list[bytes]:
    """The whole round as JSON, in pieces. It reads much, so keep it off the event loop."""
    task = tasks.get(db, spec.task.id)
    if spec.kind == "search" and task.trials < _SEEDED_TRIALS:
        spec.seeds = seeds.for_task(db, task)
    if spec.kind == "search":
        spec.lessons = lessons.for_task(db, task)
    rest = spec.model_dump_json(exclude={"trials"}).encode().removeprefix(b"{")
    return [b'{"trials":', *trials.as_json(db, task.id, spec.cursor), b"," + rest]


def fail(db: Db, task_id: int, error: str, permanent: bool) -> None:
    failures = tasks.get(db, task_id).failures + 1
    tasks.set_failures(db, task_id, failures)
    if permanent or failures >= _MOST_FAILURES:
        # Only the jobs that wait now fail. A later one tries the task afresh.
        tasks.set_failures(db, task_id, 0)
        for workload in workloads.waiting_for(db, task_id):
            jobs.end_workload(db, workload, "failed", error)


def apply(db: Db, round_: RoundRow, task_id: int, result: RoundResult) -> None:
    withdrawn = {rejection.candidate.id for rejection in withdrawals.by_users(db, task_id)}
    if any(record.candidate.id in withdrawn for record in result.records):
        # That came during the round, and the next one leaves it out.
        fail(db, task_id, "Its best config has been withdrawn.", permanent=False)
        return
    for rejection in result.rejections:
        withdrawals.withdraw(db, task_id, rejection)
    if result.templates:
        tasks.store_plan(db, task_id, result.templates, result.plan_seconds)
    if result.records:
        records.publish(db, task_id, result.records, result.fallback_seconds, round_.cursor)
        records.keep_fallback(db, task_id, result.fallback)
    tasks.note_round(db, task_id, result)
    if round_.kind == "search" and round_.claimed_at:
        workloads.add_search_time(db, task_id, time.time() - round_.claimed_at)
    if result.error:
        fail(db, task_id, result.error, result.permanent)
