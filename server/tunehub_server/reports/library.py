"""Searches what is tuned: the published records, and those imported from logs."""

import functools
import json
import re
from datetime import datetime

from pydantic import BaseModel, Field

from tunehub_core.engines import ENGINES
from tunehub_core.keys import tensors_of
from tunehub_core.log_reading.report import ImportStatus, RefusedRecord
from tunehub_server.store import devices, imports, summaries, tasks, unbuilt
from tunehub_server.store.database import Db
from tunehub_server.store.summaries import LibraryRow

_PAGE = 50
_REFUSALS_LISTED = 100
# A log can claim any time.
_LAST_TIME = 2**32


class LibraryEntry(BaseModel):
    label: str
    device: str
    target: str
    template: str
    tvm_version: str
    best_ms: float
    speedup: float | None
    trials: int | None
    checks: list[str]
    recorded_at: datetime | None
    imported: bool = Field(description="If so, its time is the log's claim, and is not verified.")


class SharedLog(BaseModel):
    device: str
    engine: str
    tvm_version: str | None = Field(description="Null if it holds the records of every version.")


class Library(BaseModel):
    items: list[LibraryEntry]
    total: int = Field(description="How many match.")
    next: int | None = Field(description="Pass it as `offset` to get the next page.")
    devices: list[str] = Field(description="All that have an entry, matching or not.")
    logs: list[SharedLog]
    operators: list[str] = Field(description="All that have an entry, matching or not.")


@functools.lru_cache(maxsize=2**16)
def label_of(operator: str | None, key: str | None = None) -> str:
    if operator is not None:
        return tasks.OPERATOR.validate_json(operator).label
    parts = json.loads(key or "")
    return f"{parts[0]}:{','.join('x'.join(map(str, shape)) for shape, _ in tensors_of(parts))}"


def _entry(label: str, row: LibraryRow) -> LibraryEntry:
    fallback, when = row.fallback_seconds, row.recorded_at
    derived = {
        "label": label,
        "best_ms": row.seconds * 1e3,
        "speedup": fallback and fallback / row.seconds,
        "checks": json.loads(row.checks),
        "recorded_at": when if 0 < when < _LAST_TIME else None,
    }
    return LibraryEntry.model_validate(row._asdict() | derived)


def _terms(text: str) -> list[re.Pattern[str]]:
    """Sizes match whole, so that 64 finds neither 640 nor 164. `(1, 64)` means 1x64."""
    text = re.sub(
        r"[(\[]\s*(\d[\d\s,]*)[)\]]", lambda m: "x".join(re.findall(r"\d+", m[1])), text
    ).replace("\u00d7", "x")
    return [
        re.compile(
            r"(?<!\d)" * term[0].isdigit() + re.escape(term) + r"(?!\d)" * term[-1].isdigit(),
            re.IGNORECASE,
        )
        for term in set(text.replace(",", " ").split())
    ]


def _log_of(row: LibraryRow) -> tuple[str, str, str]:
    versioned = ENGINES[row.engine].bound_to_version
    return row.device, row.engine, row.tvm_version if versioned else ""


def search(db: Db, device: str | None, operator: str | None, text: str, offset: int) -> Library:
    """The newest first, and verified records before imported ones."""
    entries = [(label_of(row.operator, row.key), row) for row in summaries.library(db)]
    terms = _terms(text)
    found = [
        (label, row)
        for label, row in entries
        if device in (None, row.device)
        and operator in (None, label.partition(":")[0])
        and all(term.search(label) or term.search(row.template) for term in terms)
    ]
    end = offset + _PAGE
    return Library(
        items=[_entry(*pair) for pair in found[offset:end]],
        total=len(found),
        next=end if end < len(found) else None,
        devices=sorted({row.device for _, row in entries}),
        logs=[
            SharedLog(device=name, engine=engine, tvm_version=version or None)
            for name, engine, version in sorted({_log_of(row) for _, row in entries})
        ],
        operators=sorted({label.partition(":")[0] for label, _ in entries}),
    )


def import_status(db: Db, device: str) -> ImportStatus:
    refused = [
        RefusedRecord(
            operator=label_of(row.operator, row.key), template=row.template, reason=row.refused
        )
        for row in imports.refused(db, devices.named(db, device).name, _REFUSALS_LISTED)
    ]
    return ImportStatus(held=unbuilt.count_held(db, device), refused=refused)
