"""Records from users' logs. They are kept apart, as nothing is known of them but their claim."""

import json
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from tunehub_core.competing_keys import operator_if_any
from tunehub_core.devices import Device
from tunehub_core.identity import digest
from tunehub_core.log_reading import ImportReport, LoggedRecord, Unusable, device_named_by
from tunehub_core.log_reading.report import skip
from tunehub_core.targets import Target, parse_target
from tunehub_core.trials import Candidate
from tunehub_server.store import devices, sql, unbuilt, withdrawals
from tunehub_server.store.database import Db
from tunehub_server.store.record_ids import record_id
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


class RefusedRow(NamedTuple):
    template: str
    key: str
    operator: str | None
    refused: str


def _check_fit(device: Device, target: Target, has_worker: bool) -> None:
    kind = parse_target(device.target).kind
    reason = f"{device.name} runs {kind}, not {target.kind}" if kind != target.kind else None
    # A GPU's -arch is often TVM's default, not the device's, so only a CPU's flags are checked.
    if has_worker and device.kind == "cpu":
        reason = device.why_not(target)
    if reason:
        raise Unusable("device", f"{reason}. Import these lines with another --device.")


def _device_for(db: Db, target: Target, given: str | None, own: str | None) -> str:
    named = device_named_by(target)
    by_model = named if target.get("model") and not own else None
    name = by_model or given or own or named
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


class _Import:
    """Stores records under one device."""

    def __init__(self, db: Db, device: str, hold: bool) -> None:
        self._db, self.device, self.hold = db, device, hold
        self._withdrawn = withdrawals.reasons(db, device)

    def store(self, record: LoggedRecord, key: list[Any], operator: str | None) -> bool:
        """Of equal configs the fastest stays, so the order of imports does not matter."""
        entry = unbuilt.Entry(self.device, key[0], json.dumps(key), str(record.target))
        candidate = Candidate(template=key[0], config=record.config, index=record.index)
        identity = (*entry[:3], digest([entry.target, record.config]))
        query = "SELECT refused FROM imported WHERE (device, template, key, digest) = (?, ?, ?, ?)"
        refused = sql.value(self._db, query, *identity)
        if self._withdrawn and not refused:
            id_ = record_id(self.device, "autotvm", operator or entry.key, candidate)
            refused = self._withdrawn.get(id_)
        if refused:
            raise Unusable("refused", f"This record was refused before: {refused}")
        changed = self._db.execute(
            "INSERT INTO imported VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, 0) "
            "ON CONFLICT (device, template, key, digest) DO UPDATE SET seconds = excluded.seconds, "
            "tvm_version = excluded.tvm_version, measured_at = excluded.measured_at "
            "WHERE excluded.seconds < seconds",
            (
                *identity,
                entry.target,
                operator,
                candidate.model_dump_json(),
                record.seconds,
                record.tvm_version,
                record.measured_at,
            ),
        )
        if changed.rowcount and operator:
            unbuilt.add(self._db, entry, self.hold)
        return changed.rowcount > 0


def add(
    db: Db,
    records: Iterable[LoggedRecord],
    device: str | None,
    report: ImportReport,
    building: Collection[str],
) -> None:
    """`device` is for the records whose target names no model.

    Those for the devices in `building` are held until a worker has built them.
    """
    imports: dict[tuple[Target, str | None], _Import] = {}
    operators: dict[str, str | None] = {}
    for record in records:
        if (text := json.dumps(record.keys[0])) not in operators:
            operator = operator_if_any(record.keys[0])
            operators[text] = operator_json(operator) if operator else None
        try:
            if not (into := imports.get(origin := (record.target, record.device))):
                name = _device_for(db, record.target, device, record.device)
                into = imports[origin] = _Import(db, name, name in building)
            stored = [into.store(record, key, operators[text]) for key in record.keys]
        except Unusable as error:
            skip(report, record.line, error)
            continue
        report.records += 1
        report.new += any(stored)
        report.held += any(stored) and into.hold and operators[text] is not None
        report.pulled += record.device is not None
        report.mended += record.mended
        report.devices[into.device] = report.devices.get(into.device, 0) + 1


def versions(db: Db, device: str) -> set[str]:
    rows = db.execute("SELECT DISTINCT tvm_version FROM imported WHERE device = ?", (device,))
    return {version for (version,) in rows}


def best(db: Db, device: str, tvm_version: str | None) -> list[ImportedRow]:
    """The fastest record of each key and target that may be served, the fastest first."""
    source = """FROM (
        SELECT key, target, operator, candidate, MIN(seconds) AS seconds, tvm_version, measured_at
        FROM imported i WHERE device = ?1 AND tvm_version = COALESCE(?2, tvm_version)
        AND refused IS NULL AND (built OR NOT ?3 OR NOT EXISTS (
            SELECT 1 FROM unbuilt u WHERE +held
            AND (u.device, u.template, u.key, u.target) = (?1, i.template, i.key, i.target)
        ))
        GROUP BY template, key, target
    ) ORDER BY seconds, key, target"""
    return sql.select(db, ImportedRow, source, device, tvm_version, unbuilt.count_held(db, device))


def refused(db: Db, device: str, limit: int) -> list[RefusedRow]:
    """The one that was imported last comes first."""
    source = "FROM imported WHERE device = ? AND refused NOTNULL ORDER BY rowid DESC LIMIT ?"
    return sql.select(db, RefusedRow, source, device, limit)


def withdraw(db: Db, device: str, row: ImportedRow, reason: str, hold: bool) -> None:
    """The row stays, so that importing its log again does not bring it back."""
    entry = unbuilt.Entry(device, json.loads(row.key)[0], row.key, row.target)
    db.execute(
        "UPDATE imported SET refused = ? "
        "WHERE (device, template, key, target, candidate) = (?, ?, ?, ?, ?)",
        (reason, *entry, row.candidate),
    )
    if row.operator:
        unbuilt.add(db, entry, hold)
