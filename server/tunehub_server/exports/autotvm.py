"""Writes the store's records and trials as AutoTVM logs. No log mixes devices."""

import json
from collections.abc import Iterator
from typing import Any

from tunehub_core.logs.autotvm_log import log_line
from tunehub_core.logs.competing_keys import CompetingKeys, operator_if_any
from tunehub_core.operators.vendor_libraries import kept_by_library
from tunehub_core.targets import Target, parse_target
from tunehub_core.targets.devices import Device
from tunehub_core.trials import Candidate
from tunehub_server.exports import selection
from tunehub_server.store import devices, imports, records, results, tasks, trials
from tunehub_server.store.database import Db


def _record_line(key: list[Any], target: str, record: records.RecordRow) -> str:
    candidate = Candidate.model_validate_json(record.candidate)
    version, when = record.tvm_version, record.published_at
    return log_line(key, target, candidate, record.seconds, tvm_version=version, timestamp=when)


def of_job(db: Db, placed: selection.Placed, with_withdrawn: bool = False) -> str:
    lines = []
    for workload, task in placed:
        for record in results.rows(db, workload.id, with_withdrawn):
            if record.key:
                key, names = json.loads(record.key), json.loads(workload.names)
                # The user's own TVM looks for the record under the key that it printed.
                keys = [key, *(printed for ours, printed in names if printed and ours[0] == key[0])]
                target = workload.printed_target or task.target
                lines += [_record_line(each, target, record) for each in keys]
    return "".join(dict.fromkeys(lines))


def trials_of_job(db: Db, placed: selection.Placed) -> Iterator[str]:
    for workload, task in {task.id: (workload, task) for workload, task in placed}.values():
        keys, figures = tasks.keys(db, task.id), results.figures(db, workload.id, task)
        for row in results.as_they_were(figures, trials.rows_since(db, task.id, 0)):
            trial = row.as_trial()
            if key := keys.get(trial.candidate.template):
                yield log_line(
                    key,
                    task.target,
                    trial.candidate,
                    trial.seconds,
                    tvm_version=task.tvm_version,
                    timestamp=row.measured_at,
                    outcome=trial.outcome,
                )


def code_flags(device: Device, target: Target | None) -> Target:
    """What an imported record must share with a target. Logs often lack a GPU's architecture."""
    code = device.tuning_target(target)
    ignored = () if device.kind == "cpu" else ("arch", "mcpu", "mtriple")
    return Target(code.kind, tuple(option for option in code.options if option[0] not in ignored))


def _imported_lines(
    rows: list[imports.ImportedRow], device: Device, asked: Target | None, ours: CompetingKeys
) -> dict[str, str]:
    """By key, for the operators that we have not measured."""
    wanted = code_flags(device, asked)
    codes = {text: code_flags(device, parse_target(text)) for text in {row.target for row in rows}}
    chosen: dict[str, Target] = {}
    lines: dict[str, str] = {}
    for row in sorted(rows, key=lambda row: codes[row.target] != wanted):
        code, key = codes[row.target], json.loads(row.key)
        if (asked and code != wanted) or row.key in lines or key in ours:
            continue
        if chosen.setdefault(row.operator or row.key, code) == code:
            lines[row.key] = log_line(
                key,
                row.target,
                Candidate.model_validate_json(row.candidate),
                row.seconds,
                tvm_version=row.tvm_version,
                timestamp=row.measured_at,
                marks=["imported"] if row.built else ["imported", "unchecked"],
            )
    return lines


def _displaces_a_library(key: str, asked: Target | None) -> bool:
    operator = operator_if_any(json.loads(key)) if asked and asked.get("libs") else None
    return bool(operator and kept_by_library(operator, asked))


def of_device(
    db: Db, name: str, target: str | None, tvm_version: str | None, every_import: bool = False
) -> str:
    """By default of every TVM version. Imported ones fill in for operators with none of ours."""
    device, asked = devices.named(db, name), None if target is None else parse_target(target)
    found = selection.device_records(db, device, "autotvm", asked)
    imported = imports.best(db, device.name, tvm_version, every_import)
    if tvm_version is not None:
        versions = {record.tvm_version for record in found} | imports.versions(db, device.name)
        selection.check_version("device", tvm_version, versions, bound=False)
        found = [record for record in found if record.tvm_version == tvm_version]
    lines: dict[str, str] = {}
    printed = records.printed_keys(db, device.name) if asked else {}
    for record in selection.one_task_per_operator(found):
        if record.key:
            # An older TVM, or a direct TOPI call, looks the record up under its own spelling.
            key = json.loads(record.key)
            for each in [key, *printed.get(json.dumps(key), [])]:
                lines.setdefault(json.dumps(each), _record_line(each, record.target, record))
    lines = _imported_lines(imported, device, asked, CompetingKeys(map(json.loads, lines))) | lines
    return "".join(lines[key] for key in sorted(lines) if not _displaces_a_library(key, asked))


def with_device(log: str, name: str) -> str:
    """TVM ignores the field. An import then needs no --device, and makes no second one."""
    entries = (json.loads(line) | {"device": name} for line in log.splitlines())
    return "".join(f"{json.dumps(entry)}\n" for entry in entries)


def filled_in(log: str, other: str) -> str:
    """The log, with the other's records of the operators that it lacks."""

    def key(line: str) -> list[Any]:
        _, template, arguments, _ = json.loads(line)["input"]
        return [template, *arguments]

    own = CompetingKeys(map(key, log.splitlines()))
    return log + "".join(line for line in other.splitlines(True) if key(line) not in own)
