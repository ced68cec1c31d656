"""The model that a job was made from, and the stage that it has reached."""

import json
from typing import NamedTuple

from tunehub_core.messages import ModelOptions
from tunehub_core.onnx_outline import Shapes
from tunehub_core.targets import parse_target
from tunehub_server.store import sql
from tunehub_server.store.database import Db
from tunehub_server.store.devices import Place


class ModelRequest(ModelOptions):
    """With the file's digest, so that an Idempotency-Key tells two files apart."""

    digest: str


class ModelRow(NamedTuple):
    job_id: str
    name: str
    digest: str
    bytes: int
    nodes: int
    inputs: str
    asked_target: str | None
    target: str | None
    queue: str | None
    stage: str
    failures: int
    extraction_seconds: float
    checked: str | None
    reason: str | None


def add(db: Db, job_id: str, request: ModelRequest, size: int, nodes: int, shapes: Shapes) -> None:
    target = None if request.target is None else str(parse_target(request.target))
    db.execute(
        "INSERT INTO models (job_id, name, digest, bytes, nodes, inputs, asked_target) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (job_id, request.name, request.digest, size, nodes, json.dumps(shapes), target),
    )


def find(db: Db, job_id: str) -> ModelRow | None:
    return sql.first(db, ModelRow, "FROM models WHERE job_id = ?", job_id)


def get(db: Db, job_id: str) -> ModelRow:
    row = find(db, job_id)
    assert row is not None
    return row


def due(db: Db, job_id: str) -> ModelRow | None:
    """The job's model, if the job's next step is a round on the whole of it."""
    model = find(db, job_id)
    return model if model and model.stage in ("extracting", "checking") else None


def update(db: Db, job_id: str, **values: object) -> None:
    sql.update(db, "models", job_id, by="job_id", **values)


def place(db: Db, job_id: str, place: Place, target: str) -> None:
    update(db, job_id, queue=place.queue, target=target)
    # One log holds one device, so all the model's operators go there.
    sql.update(db, "jobs", job_id, device=place.device.name)


def needed_files(db: Db) -> dict[str, int]:
    """The size of each, by its digest."""
    return dict(db.execute("SELECT digest, bytes FROM models WHERE stage != 'done'"))
