"""Records from users' logs. They are kept apart, as nothing is known of them but their claim."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from tunehub_core.competing_keys import operator_if_any
from tunehub_core.devices import Device
from tunehub_core.identity import digest
from tunehub_core.log_reading import ImportReport, LoggedRecord, Unusable, device_named_by
from tunehub_core.log_reading.report import skip
from tunehub_core.targets import Target, parse_target
from tunehub_core.trials import Candidate
from tunehub_server.store import devices, sql
from tunehub_server.store.database import Db
from tunehub_server.store.tasks import operator_json

_KIND_IN_NAME = {"llvm", "cuda", "rocm", "opencl"}


class ImportedRow(NamedTuple):
    key: str
    target: str
    operator: str | None
    candidate: str
    seconds: float
    tvm_version: str
    measured_at: float


def _check_fit(device: Device, target: Target, has_worker: bool) -> None:
    kind = parse_target(device.target).kind
    reason = f"{device.name} runs {kind}, not {target.kind}" if kind != target.kind else None
    # A GPU's -arch is often TVM's default, not the device's, so only a CPU's flags are checked.
    if has_worker and device.kind == "cpu":
        reason = device.why_not(target)
    if reason:
        raise Unusable("device", f"{reason}. Import these lines with another --device.")


def _device_for(db: Db, target: Target, given: str | None) -> str:
    named = device_named_by(target)
    name = named if named and target.get("model") else given or named
    if name is None:
        raise Unusable(
            "device",
            f"The target '{target}' does not say which device measured this. "
            "Name it with --device, or ?device= over HTTP.",
        )
    if device := devices.get(db, name):
        _check_fit(device, target, devices.has_had_worker(db, name))
    elif (kind := name.partition("-")[0]) in _KIND_IN_NAME - {target.kind}:
        raise Unusable(
            "device",
            f"{name} is a name for {kind}, not {target.kind}. "
            "Import these lines with another --device.",
        )
    else:
        devices.add_from_log(db, name, target)
    return name


def _store(db: Db, device: str, record: LoggedRecord, key: list[Any], operator: str | None) -> bool:
    """Of equal configs the fastest stays, so the order of imports does not matter."""
    target = str(record.target)
    candidate = Candidate(template=key[0], config=record.config, index=record.index)
    changed = db.execute(
        "INSERT INTO imported VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL) "
        "ON CONFLICT (device, template, key, digest) DO UPDATE SET seconds = excluded.seconds, "
        "tvm_version = excluded.tvm_version, measured_at = excluded.measured_at "
        "WHERE excluded.seconds < seconds",
        (
            device,
            key[0],
            json.dumps(key),
            digest([target, record.config]),
            target,
            operator,
            candidate.model_dump_json(),
            record.seconds,
            record.tvm_version,
            record.measured_at,
        ),
    )
    return changed.rowcount > 0


def add(db: Db, records: Iterable[LoggedRecord], device: str | None, report: ImportReport) -> None:
    """`device` is for the records whose target names no model."""
    names: dict[Target, str] = {}
    operators: dict[str, str | None] = {}
    for record in records:
        try:
            name = names.get(record.target) or _device_for(db, record.target, device)
        except Unusable as error:
            skip(report, record.line, error)
            continue
        names[record.target] = name
        if (text := json.dumps(record.keys[0])) not in operators:
            operator = operator_if_any(record.keys[0])
            operators[text] = operator_json(operator) if operator else None
        stored = [_store(db, name, record, key, operators[text]) for key in record.keys]
        report.records += 1
        report.new += any(stored)
        report.mended += record.mended
        report.devices[name] = report.devices.get(name, 0) + 1


def versions(db: Db, device: str) -> set[str]:
    rows = db.execute("SELECT DISTINCT tvm_version FROM imported WHERE device = ?", (device,))
    return {version for (version,) in rows}


def best(db: Db, device: str, tvm_version: str | None) -> list[ImportedRow]:
    """The fastest record of each key and target, the fastest first."""
    source = """FROM (
        SELECT key, target, operator, candidate, MIN(seconds) AS seconds, tvm_version, measured_at
        FROM imported WHERE device = ? AND tvm_version = COALESCE(?, tvm_version)
        AND refused IS NULL GROUP BY template, key, target
    ) ORDER BY seconds, key, target"""
    return sql.select(db, ImportedRow, source, device, tvm_version)


def withdraw(db: Db, device: str, row: ImportedRow, reason: str) -> None:
    """The row stays, so that importing its log again does not bring it back."""
    db.execute(
        "UPDATE imported SET refused = ? "
        "WHERE (device, template, key, target, candidate) = (?, ?, ?, ?, ?)",
        (reason, device, json.loads(row.key)[0], row.key, row.target, row.candidate),
    )
