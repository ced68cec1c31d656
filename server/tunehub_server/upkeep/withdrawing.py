"""Finds the records that a user names, and takes them out of use."""

import contextlib
import json
from typing import NamedTuple

from tunehub_core.errors import InputError
from tunehub_core.layers import parse_layer
from tunehub_core.rounds import Rejection
from tunehub_core.targets import parse_target
from tunehub_core.trials import Candidate
from tunehub_core.upkeep import Removal, Withdrawal
from tunehub_server.errors import Conflict, NotFound
from tunehub_server.reports.library_search import describe
from tunehub_server.scheduling.scheduler import Scheduler
from tunehub_server.store import (
    devices,
    imports,
    jobs,
    records,
    results,
    tasks,
    withdrawals,
    workloads,
)
from tunehub_server.store.database import Db
from tunehub_server.store.imports import ImportedRow
from tunehub_server.store.tasks import TaskRow

_NO_REASON = "a user withdrew it"


class _Verified(NamedTuple):
    task: TaskRow
    candidate: Candidate
    is_fallback: bool


def _label(text: str) -> str:
    """A layer can be typed in many ways. A template or a kernel has only its label."""
    with contextlib.suppress(InputError):
        return parse_layer(text).label
    return text.strip()


def _matches(asked: Withdrawal, engine: str, tvm_version: str, target: str) -> bool:
    if asked.target and parse_target(asked.target).for_code() != parse_target(target).for_code():
        return False
    return asked.engine in (None, engine) and asked.tvm_version in (None, tvm_version)


def _verified(db: Db, asked: Withdrawal, label: str) -> list[_Verified]:
    """Of each task, the record that TVM picks."""
    if asked.job is not None:
        own = workloads.of_job(db, jobs.get(db, asked.job).id)
        held = [
            (tasks.get(db, w.task_id), results.records_of(db, w.id))
            for w in own
            if w.task_id and w.label == label and results.rows(db, w.id, with_withdrawn=False)
        ]
    else:
        current = tasks.of_device(db, devices.named(db, asked.device or "").name)
        held = [
            (t, records.of_task(db, t.id)) for t in current if describe(t.operator).label == label
        ]
    return [
        _Verified(task, found[0].candidate, found[0].is_fallback)
        for task, found in held
        if found and not asked.imported
        if _matches(asked, task.engine, task.tvm_version, task.target)
    ]


def _imported(db: Db, asked: Withdrawal, label: str) -> list[ImportedRow]:
    if asked.device is None or asked.imported is False:
        return []
    return [
        row
        for row in imports.best(db, asked.device, asked.tvm_version)
        if describe(row.operator, row.key).label == label
        if _matches(asked, "autotvm", row.tvm_version, row.target)
    ]


def withdraw(scheduler: Scheduler, asked: Withdrawal, really: bool) -> Removal:
    label, reason = _label(asked.operator), asked.reason or _NO_REASON
    with scheduler.database.read() as db:
        found, imported = _verified(db, asked, label), _imported(db, asked, label)
    verified = [record for record in found if not record.is_fallback]
    if not (found or imported):
        raise NotFound(
            f"{asked.device or f'Job {asked.job}'} has no such record of {label[:200]!r}. "
            "Name the operator as a job or the dashboard's library shows it."
        )
    if not (verified or imported):
        raise Conflict(
            f"The record of {label} is TVM's own fallback, which a build uses with no record too. "
            "To replace it, tune the operator with more --trials, or with --again."
        )
    if really:
        building = scheduler.fleet.import_builders().values()
        with scheduler.database.write() as db:
            for task, candidate, _ in verified:
                withdrawals.for_good(db, task, Rejection(candidate=candidate, reason=reason))
                for row in imports.copies_of(db, task.device, task.operator, candidate):
                    imports.withdraw(db, task.device, row, reason, task.device in building)
            for row in imported:
                imports.withdraw(db, asked.device or "", row, reason, asked.device in building)
    named = [
        *(f"{r.candidate.template} for '{r.task.target}' on {r.task.device}" for r in verified),
        *(f"the imported {json.loads(row.key)[0]} for '{row.target}'" for row in imported),
    ]
    summary = (
        f"The record of {label}: {'; '.join(named)}. "
        "It leaves the shared log and every job's, and is not used again."
    )
    return Removal(summary=summary, records=len(verified), imported=len(imported))
