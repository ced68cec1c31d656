"""Gives a model's job safer records when its check finds the log slower than none."""

from collections import Counter

from tunehub_core.messages import RESOLVED, ModelCheck
from tunehub_server.store import jobs, models, records, results, tasks, workloads
from tunehub_server.store.database import Db

# The check measures its ratio about this closely.
_SLOWER = 1.01
_SHARED = "The model was slower with its first record, so it has the shared log's."
_FALLBACK = "The model was slower with its first record, so it has TVM's fallback config."


def _retreat(db: Db, job_id: str, losses: Counter[str] | None) -> bool:
    """To the shared records, but for operators with a loss. With None, to the fallbacks."""
    changed = False
    for workload in workloads.of_job(db, job_id):
        if workload.status not in RESOLVED or not workload.task_id:
            continue
        new, reason = records.of_task(db, workload.task_id), _SHARED
        fallback = records.fallback(db, workload.task_id)
        if fallback and (losses is None or losses[workload.label] > 0):
            new, reason = [fallback], _FALLBACK
        if new and new[0].candidate != results.records_of(db, workload.id)[0].candidate:
            seconds = tasks.get(db, workload.task_id).fallback_seconds
            jobs.replace_records(db, workload.id, new, seconds)
            workloads.set_reason(db, workload.id, reason)
            changed = True
    return changed


def choose_again(db: Db, job_id: str, checks: list[ModelCheck]) -> bool:
    """True if the job has another log now, which needs its own check."""
    slower = [check for check in checks if check.tuned_ms > _SLOWER * check.untuned_ms]
    losses: Counter[str] = Counter()
    for kernel in (kernel for check in slower for kernel in check.kernels):
        losses[kernel.label] += kernel.tuned_ms > kernel.untuned_ms
    steps = [losses, None] if slower else []
    for step in range(models.get(db, job_id).retreats, len(steps)):
        if _retreat(db, job_id, steps[step]):
            models.update(db, job_id, retreats=step + 1, failures=0)
            return True
    return False
