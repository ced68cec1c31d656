"""Writes the store's records as MetaSchedule databases. None mixes devices or TVM versions."""

import json
from collections.abc import Iterable

from tunehub_core.targets import parse_target
from tunehub_core.trials import DATABASE_FILES, DatabaseEntry
from tunehub_server.exports import selection
from tunehub_server.store import devices, results
from tunehub_server.store.database import Db
from tunehub_server.store.records import RecordRow


def _files(fastest_first: Iterable[RecordRow]) -> dict[str, str]:
    """The fastest record of each task. A record names its workload by the number of its line."""
    workloads: dict[str, int] = {}
    lines: dict[int, str] = {}
    for record in fastest_first:
        if record.entry and record.task_id not in lines:
            entry = DatabaseEntry.model_validate_json(record.entry)
            number = workloads.setdefault(json.dumps(entry.workload), len(workloads))
            trace, _, target, arguments = entry.record
            lines[record.task_id] = json.dumps(
                [number, [trace, [record.seconds], target, arguments]]
            )
    texts = ("".join(f"{line}\n" for line in file) for file in (workloads, lines.values()))
    return dict(zip(DATABASE_FILES, texts, strict=True))


def of_job(db: Db, placed: selection.Placed, with_withdrawn: bool = False) -> dict[str, str]:
    return _files(row for w, _ in placed for row in results.rows(db, w.id, with_withdrawn))


def of_device(db: Db, name: str, target: str | None, tvm_version: str | None) -> dict[str, str]:
    device, asked = devices.named(db, name), None if target is None else parse_target(target)
    found = selection.device_records(db, device, "metaschedule", asked)
    versions = {record.tvm_version for record in found}
    selection.check_version("device", tvm_version, versions, bound=True)
    found = [record for record in found if tvm_version in (None, record.tvm_version)]
    return _files(sorted(selection.one_task_per_operator(found), key=lambda r: r.task_id))
