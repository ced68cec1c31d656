"""Writes the records of TuneHub's own kernels as JSON lines. They hold in every TVM version."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from tunehub_core.targets import parse_target
from tunehub_core.trials import Candidate
from tunehub_server.exports import selection
from tunehub_server.store import devices, results, tasks, trials
from tunehub_server.store.database import Db
from tunehub_server.store.records import RecordRow


def _entry(key: list[Any] | None, candidate: Candidate) -> dict[str, Any] | None:
    """The key has the workload as builds spell it. None if the key is not one of a kernel."""
    match key:
        case [kernel, {"workload": workload, "version": version}, *_]:
            knobs = {name: value for name, _, value in candidate.config}
            return {"workload": workload, "kernel": kernel, "version": version, "knobs": knobs}
    return None


def _log(best_first: Iterable[RecordRow]) -> str:
    """Operators that differ only in their layout are one workload, and get one line."""
    lines: dict[str, str] = {}
    for record in best_first:
        candidate = Candidate.model_validate_json(record.candidate)
        if entry := _entry(json.loads(record.key or "null"), candidate):
            line = json.dumps(entry | {"seconds": record.seconds})
            lines.setdefault(json.dumps(entry["workload"], sort_keys=True), f"{line}\n")
    return "".join(lines[workload] for workload in sorted(lines))


def of_job(db: Db, placed: selection.Placed, with_withdrawn: bool = False) -> str:
    rows = (row for w, _ in placed for row in results.rows(db, w.id, with_withdrawn))
    return _log(sorted(rows, key=lambda row: row.seconds))


def trials_of_job(db: Db, placed: selection.Placed) -> Iterator[str]:
    for workload, task in {task.id: (workload, task) for workload, task in placed}.values():
        keys, figures = tasks.keys(db, task.id), results.figures(db, workload.id, task)
        for row in results.as_they_were(figures, trials.rows_since(db, task.id, 0)):
            trial = row.as_trial()
            if entry := _entry(keys.get(trial.candidate.template), trial.candidate):
                yield (
                    json.dumps(entry | {"seconds": trial.seconds, "outcome": trial.outcome}) + "\n"
                )


def of_device(db: Db, name: str, target: str | None, tvm_version: str | None) -> str:
    device, asked = devices.named(db, name), None if target is None else parse_target(target)
    found = selection.device_records(db, device, "relax", asked)
    versions = {record.tvm_version for record in found}
    selection.check_version("device", tvm_version, versions, bound=False)
    return _log(record for record in found if tvm_version in (None, record.tvm_version))
