"""What users see of jobs, devices and workers."""

import json
import time
from datetime import UTC, datetime

from tunehub_core.messages import (
    RESOLVED,
    DeviceStatus,
    Job,
    JobSummary,
    Model,
    Page,
    WorkerStatus,
    Workload,
)
from tunehub_server.scheduling import placement
from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.scheduling.planner import queue_of
from tunehub_server.store import devices, jobs, models, tasks, trials
from tunehub_server.store.database import Db, Row


def _summary(job: Row, statuses: list[str]) -> JobSummary:
    resolved = sum(status in RESOLVED for status in statuses)
    return JobSummary.model_validate({**dict(job), "total": len(statuses), "resolved": resolved})


def _workload(db: Db, row: Row) -> Workload:
    view = Workload(
        label=row["label"],
        operator=row["operator"] and tasks.OPERATOR.validate_json(row["operator"]),
        keys=[key for key, _ in json.loads(row["names"])],
        line=row["line"],
        target=row["target"],
        device=None,
        status=row["status"],
        reason=row["reason"],
        share=row["share"],
    )
    if row["task_id"] is None:
        return view
    task = tasks.get(db, row["task_id"])
    view.target, view.device, view.trials = task["target"], task["device"], task["trials"]
    view.tvm_version = task["tvm_version"]
    view.new_trials = task["trials"] - row["trials_before"] if row["open"] else row["new_trials"]
    view.failures = trials.failures(db, task["id"])
    seconds = task["best_seconds"]
    records = tasks.records(db, task["id"]) if row["status"] in RESOLVED else []
    if row["status"] in RESOLVED and not records:
        view.reason = "Its record failed a later verification, and was withdrawn."
    for record in records[:1]:
        seconds, view.template, view.checks = (
            record.seconds,
            record.candidate.template,
            [*record.checks],
        )
        if fallback := task["fallback_seconds"]:
            view.fallback_ms, view.speedup = fallback * 1e3, fallback / seconds
    if seconds:
        # The default template's count, because winograd's own would flatter it.
        flop = db.execute(
            "SELECT flop FROM templates WHERE task_id = ? AND position = 0", (task["id"],)
        ).fetchone()
        view.best_ms, view.gflops = seconds * 1e3, (flop and flop[0] / seconds / 1e9) or None
    return view


def _model(row: Row) -> Model:
    check = row["checked"] and json.loads(row["checked"])
    return Model.model_validate({**dict(row), "inputs": json.loads(row["inputs"]), "check": check})


def _waiting_for(
    db: Db, job: Row, rows: list[Row], fleet: Fleet, queue_error: str | None
) -> str | None:
    waiting = [row for row in rows if row["open"]]
    live = fleet.live_by_queue()
    model = models.due(db, job["id"])
    if model and not live[model["queue"]]:
        target = model["target"] or model["asked_target"]
        return placement.waiting_reason(job, target, devices.places(db))
    for row in waiting:
        if row["task_id"] is None:
            return placement.waiting_reason(job, row["target"], devices.places(db))
        task = tasks.get(db, row["task_id"])
        if not live[queue_of(task)]:
            return f"a worker for device {task['device']}, which has none now."
    if (waiting or model) and queue_error:
        return "Redis, which the server cannot reach. Its log says why."
    return "its turn on a worker." if job["state"] == "queued" else None


def job(db: Db, job_id: str, fleet: Fleet, queue_error: str | None) -> Job:
    row, rows = jobs.get(db, job_id), jobs.workloads(db, job_id)
    model = models.find(db, job_id)
    return Job(
        **dict(_summary(row, [workload["status"] for workload in rows])),
        waiting_for=_waiting_for(db, row, rows, fleet, queue_error),
        workloads=[_workload(db, workload) for workload in rows],
        remarks=json.loads(row["remarks"]),
        model=_model(model) if model else None,
    )


def job_page(db: Db, before: str | None, limit: int) -> Page[JobSummary]:
    """The newest first."""
    number = jobs.get(db, before)["number"] if before else 2**62
    rows = db.execute(
        "SELECT * FROM jobs WHERE number < ? ORDER BY number DESC LIMIT ?", (number, limit + 1)
    ).fetchall()
    statuses = "SELECT status FROM workloads WHERE job_id = ?"
    items = [
        _summary(row, [w[0] for w in db.execute(statuses, (row["id"],))]) for row in rows[:limit]
    ]
    return Page(items=items, next=items[-1].id if len(rows) > limit else None)


def device_list(db: Db, fleet: Fleet) -> list[DeviceStatus]:
    live = [member.hello.device.name for member in fleet.members() if fleet.is_live(member)]
    counts = db.execute(
        "SELECT device, COUNT(*) FROM records JOIN tasks ON id = task_id GROUP BY device"
    )
    records = dict(map(tuple, counts))
    return [
        DeviceStatus(**dict(device), workers=live.count(name), records=records.get(name, 0))
        for name, device in devices.known(db).items()
    ]


def worker_list(db: Db, fleet: Fleet) -> list[WorkerStatus]:
    rows = db.execute(
        "SELECT worker, job_id, operator FROM rounds LEFT JOIN tasks ON tasks.id = task_id"
    )
    busy = {row["worker"]: row for row in rows}
    workers = []
    for member in fleet.members():
        round_ = busy.get(member.hello.id)
        seen = time.time() - (time.monotonic() - member.seen)
        workers.append(
            WorkerStatus(
                id=member.hello.id,
                device=member.hello.device.name,
                engines={str(engine): version for engine, version in member.hello.engines.items()},
                state="lost" if not fleet.is_live(member) else "busy" if round_ else "idle",
                job=round_ and round_["job_id"],
                operator=round_
                and round_["operator"]
                and tasks.OPERATOR.validate_json(round_["operator"]).label,
                trials_per_minute=member.trials_per_minute,
                last_seen=datetime.fromtimestamp(seen, UTC),
                last_error=member.error,
            )
        )
    return workers
