"""Writes the store's records as MetaSchedule databases. None mixes devices or TVM versions."""

import io
import json
import zipfile
from collections.abc import Iterable

from tunehub_core.messages import RESOLVED
from tunehub_core.targets import parse_target
from tunehub_core.trials import DATABASE_FILES, DatabaseEntry
from tunehub_server.errors import Conflict, NotFound
from tunehub_server.store import devices
from tunehub_server.store.database import Db, Row

Files = dict[str, str]

_ENGINE = "metaschedule"


def is_format_of(engine: str) -> bool:
    return engine == _ENGINE


def _files(db: Db, task_ids: Iterable[int]) -> Files:
    """The fastest record of each task. A record names its workload by the number of its line."""
    workloads: dict[str, int] = {}
    records = []
    for task_id in dict.fromkeys(task_ids):
        for row in db.execute(
            "SELECT entry, seconds FROM records WHERE task_id = ? AND entry IS NOT NULL "
            "ORDER BY seconds LIMIT 1",
            (task_id,),
        ):
            entry = DatabaseEntry.model_validate_json(row["entry"])
            number = workloads.setdefault(json.dumps(entry.workload), len(workloads))
            trace, _, target, arguments = entry.record
            records.append(json.dumps([number, [trace, [row["seconds"]], target, arguments]]))
    texts = ("".join(f"{line}\n" for line in lines) for lines in (workloads, records))
    return dict(zip(DATABASE_FILES, texts, strict=True))


def job_files(db: Db, pairs: list[tuple[Row, Row]]) -> Files:
    return _files(db, (task["id"] for workload, task in pairs if workload["status"] in RESOLVED))


def device_files(db: Db, name: str, target: str | None, tvm_version: str | None) -> Files:
    """A look-up ignores the target, so each operator appears for one, chosen as in a log."""
    wanted = devices.named(db, name).tuning_target(None if target is None else parse_target(target))
    rows = db.execute(
        "SELECT t.id, t.operator, t.tvm_version FROM tasks t JOIN records r ON r.task_id = t.id "
        "WHERE t.device = ?1 AND t.engine = ?4 AND (t.target = ?2 OR ?3) "
        "ORDER BY t.target != ?2, r.seconds",
        (name, str(wanted), target is None, _ENGINE),
    ).fetchall()
    versions = sorted({row["tvm_version"] for row in rows})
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
    chosen: dict[str, int] = {}
    for row in rows:
        if tvm_version in (None, row["tvm_version"]):
            chosen.setdefault(row["operator"], row["id"])
    return _files(db, sorted(chosen.values()))


def zipped(files: Files) -> bytes:
    """The same files always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
