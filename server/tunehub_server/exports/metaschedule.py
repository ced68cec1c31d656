"""Writes the store's records as MetaSchedule databases. None mixes devices or TVM versions."""

import json
from collections.abc import Iterable

from tunehub_core.messages import RESOLVED
from tunehub_core.targets import parse_target
from tunehub_core.trials import DATABASE_FILES, DatabaseEntry
from tunehub_server.errors import Conflict, NotFound
from tunehub_server.exports import selection
from tunehub_server.store import devices, records
from tunehub_server.store.database import Db


def _files(db: Db, task_ids: Iterable[int]) -> dict[str, str]:
    """The fastest record of each task. A record names its workload by the number of its line."""
    workloads: dict[str, int] = {}
    lines = []
    for task_id in dict.fromkeys(task_ids):
        entries = [(r.entry, r.seconds) for r in records.rows_of_task(db, task_id) if r.entry]
        for text, seconds in entries[:1]:
            entry = DatabaseEntry.model_validate_json(text)
            number = workloads.setdefault(json.dumps(entry.workload), len(workloads))
            trace, _, target, arguments = entry.record
            lines.append(json.dumps([number, [trace, [seconds], target, arguments]]))
    texts = ("".join(f"{line}\n" for line in file) for file in (workloads, lines))
    return dict(zip(DATABASE_FILES, texts, strict=True))


def of_job(db: Db, placed: selection.Placed) -> dict[str, str]:
    return _files(db, (task.id for workload, task in placed if workload.status in RESOLVED))


def of_device(db: Db, name: str, target: str | None, tvm_version: str | None) -> dict[str, str]:
    device, asked = devices.named(db, name), None if target is None else parse_target(target)
    found = selection.device_records(db, device, "metaschedule", asked)
    versions = sorted({record.tvm_version for record in found})
    if tvm_version is None and len(versions) > 1:
        raise Conflict(
            "The device has records of several TVM versions, which cannot read one another's. "
            f"Name your TVM version: {', '.join(versions)}."
        )
    if tvm_version is not None and tvm_version not in versions:
        raise NotFound(
            f"The device has no such records of TVM {tvm_version[:100]!r}. "
            f"It has those of: {', '.join(versions) or 'none yet'}."
        )
    found = [record for record in found if tvm_version in (None, record.tvm_version)]
    return _files(db, sorted(record.task_id for record in selection.one_task_per_operator(found)))
