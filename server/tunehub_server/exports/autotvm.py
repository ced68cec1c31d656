"""Writes the store's records and trials as AutoTVM logs. No log mixes devices."""

import json
from collections.abc import Iterator
from typing import Any

from tunehub_core.autotvm_log import log_line
from tunehub_core.devices import Device
from tunehub_core.messages import RESOLVED
from tunehub_core.rivals import Rivals
from tunehub_core.targets import Target, parse_target
from tunehub_core.trials import Candidate
from tunehub_server.errors import Conflict, NotFound
from tunehub_server.store import devices, imports, jobs, tasks, trials
from tunehub_server.store.database import Db, Row


def job_workloads(db: Db, job_id: str, target: str | None) -> list[tuple[Row, Row]]:
    """The (workload, task) pairs that make up a job's log."""
    rows = jobs.workloads(db, jobs.get(db, job_id)["id"])
    pairs = [(row, tasks.get(db, row["task_id"])) for row in rows if row["task_id"]]
    if target is not None:
        wanted = parse_target(target)
        known = devices.known(db)
        offered = sorted({task["target"] for _, task in pairs})
        pairs = [
            p for p in pairs if p[1]["target"] == str(known[p[1]["device"]].tuning_target(wanted))
        ]
        if not pairs:
            raise NotFound(
                f"The job has nothing for that target. It has: {', '.join(offered) or 'none'}."
            )
    if len(targets := sorted({task["target"] for _, task in pairs})) > 1:
        raise Conflict(
            "The job has several targets, and TVM would mix up their records. "
            f"Ask for one with ?target=: {'; '.join(targets)}."
        )
    # Workloads that were placed at different times can be on different devices or TVM versions.
    places = [(task["device"], task["tvm_version"]) for _, task in pairs]
    return [pair for pair, place in zip(pairs, places, strict=True) if place == places[0]]


def _user_keys(db: Db, workload: Row) -> dict[str, list[list[Any]]]:
    """For each template, the keys under which the user's own TVM will look for its record."""
    keys = {name: [key] for name, key in tasks.keys(db, workload["task_id"]).items()}
    for key, printed in json.loads(workload["names"]):
        if printed and key[0] in keys:
            keys[key[0]].append(printed)
    return keys


def _job_records(db: Db, pairs: list[tuple[Row, Row]]) -> Iterator[str]:
    for workload, task in pairs:
        if workload["status"] not in RESOLVED:
            continue
        keys, target = _user_keys(db, workload), workload["printed_target"] or task["target"]
        for row in db.execute(
            "SELECT * FROM records WHERE task_id = ? ORDER BY seconds", (task["id"],)
        ):
            for key in keys.get(row["template"], []):
                yield _record_line(key, target, row, task["tvm_version"])


def job_log(db: Db, pairs: list[tuple[Row, Row]]) -> str:
    return "".join(dict.fromkeys(_job_records(db, pairs)))


def _record_line(key: list[Any], target: str, record: Row, tvm_version: str) -> str:
    candidate = Candidate.model_validate_json(record["candidate"])
    return log_line(
        key,
        target,
        candidate,
        record["seconds"],
        tvm_version=tvm_version,
        timestamp=record["published_at"],
    )


def job_trials(db: Db, pairs: list[tuple[Row, Row]]) -> Iterator[str]:
    for task in {task["id"]: task for _, task in pairs}.values():
        keys = tasks.keys(db, task["id"])
        for row in trials.rows_since(db, task["id"], 0):
            trial = trials.as_trial(row)
            if key := keys.get(trial.candidate.template):
                yield log_line(
                    key,
                    task["target"],
                    trial.candidate,
                    trial.seconds,
                    tvm_version=task["tvm_version"],
                    timestamp=row["measured_at"],
                    outcome=trial.outcome,
                )


def _code(device: Device, target: Target | None) -> Target:
    """What an imported record must share with a target. Logs often lack a GPU's architecture."""
    code = device.tuning_target(target)
    idle = () if device.kind == "cpu" else ("arch", "mcpu", "mtriple")
    return Target(code.kind, tuple(option for option in code.options if option[0] not in idle))


def _imported_lines(db: Db, device: Device, asked: Target | None, ours: Rivals) -> dict[str, str]:
    """By key, for the operators that we have not measured."""
    rows, wanted = imports.best(db, device.name), _code(device, asked)
    codes = {text: _code(device, parse_target(text)) for text in {row["target"] for row in rows}}
    chosen: dict[str, Target] = {}
    lines: dict[str, str] = {}
    for row in sorted(rows, key=lambda row: codes[row["target"]] != wanted):
        code, key = codes[row["target"]], json.loads(row["key"])
        if (asked and code != wanted) or row["key"] in lines or key in ours:
            continue
        if chosen.setdefault(row["operator"] or row["key"], code) == code:
            lines[row["key"]] = log_line(
                key,
                row["target"],
                Candidate.model_validate_json(row["candidate"]),
                row["seconds"],
                tvm_version=row["tvm_version"],
                timestamp=row["measured_at"],
                imported=True,
            )
    return lines


def device_log(db: Db, name: str, target: str | None) -> str:
    """The best records of every operator on a device.

    TVM never compares -mcpu or -arch, so each operator appears for one target only: the one asked
    for, or else the device's own, or else the one for which it is fastest. Imported records fill
    in the operators that have none of ours.
    """
    device = devices.named(db, name)
    asked = parse_target(target) if target is not None else None
    wanted = str(device.tuning_target(asked))
    rows = db.execute(
        "SELECT r.*, p.key, t.target, t.operator, t.tvm_version FROM tasks t "
        "JOIN records r ON r.task_id = t.id "
        "JOIN templates p ON (p.task_id, p.name) = (t.id, r.template) "
        "WHERE t.device = ?1 AND t.engine = 'autotvm' AND (t.target = ?2 OR ?3) "
        "ORDER BY t.target != ?2, r.seconds",
        (name, wanted, target is None),
    )
    chosen: dict[str, int] = {}
    lines: dict[str, str] = {}
    for row in rows:
        if (
            chosen.setdefault(row["operator"], row["task_id"]) == row["task_id"]
            and row["key"] not in lines
        ):
            lines[row["key"]] = _record_line(
                json.loads(row["key"]), row["target"], row, row["tvm_version"]
            )
    lines = _imported_lines(db, device, asked, Rivals(map(json.loads, lines))) | lines
    return "".join(lines[key] for key in sorted(lines))
