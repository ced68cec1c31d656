"""Tasks and their templates."""

import json
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from tunehub_core.engines import ENGINES
from tunehub_core.identity import canonical_json
from tunehub_core.operators import Kernel, Tunable
from tunehub_core.rounds import Task, queue_name
from tunehub_core.trials import Engine, Source, Template
from tunehub_server.errors import NotFound
from tunehub_server.store import sql
from tunehub_server.store.database import Db
from tunehub_server.store.devices import Place

OPERATOR: TypeAdapter[Tunable] = TypeAdapter(Tunable)

IDENTITY = "device, engine, tvm_version, target, operator"


class TaskRow(NamedTuple):
    id: int
    engine: Engine
    tvm_version: str
    device: str
    target: str
    operator: str
    planned: bool
    trials: int
    dropped: int
    best_seconds: float | None
    best_trial: int
    gained_at: int
    gained_seconds: float | None
    exhausted: bool
    confirmed_trial: int | None
    fallback_seconds: float | None
    failures: int
    note: str | None
    records_note: str | None
    template_version: int

    @property
    def queue(self) -> str:
        return queue_name(self.engine, self.tvm_version, self.device)

    @property
    def is_confirmed(self) -> bool:
        """Whether it has records, and no better trial has come since."""
        return self.confirmed_trial is not None and self.best_trial <= self.confirmed_trial


def operator_json(operator: Tunable) -> str:
    """Part of a task's identity, so a field added later must be left out at its default."""
    return canonical_json(operator.model_dump())


def template_version(engine: str, operator: str) -> int:
    """Today's. `outdated` sees to it that every task which is not superseded has this one."""
    return ENGINES[engine].template_version(json.loads(operator))


def get(db: Db, task_id: int) -> TaskRow:
    if task := sql.first(db, TaskRow, "FROM tasks WHERE id = ?", task_id):
        return task
    raise NotFound(f"There is no task {task_id}.")


def find(db: Db, place: Place, target: str, operator: str) -> TaskRow | None:
    """Its latest generation. None if its device was removed since."""
    source = f"FROM tasks WHERE ({IDENTITY}) = (?, ?, ?, ?, ?) AND NOT superseded"
    device, engine, version = place
    identity = (device.name, engine, version, target, operator)
    return sql.first(db, TaskRow, f"{source} ORDER BY generation DESC", *identity)


def create(db: Db, place: Place, target: str, operator: str) -> TaskRow:
    """With no trials. Any earlier generation keeps its records until this one has some."""
    version = template_version(place.engine, operator)
    created = db.execute(
        f"INSERT INTO tasks ({IDENTITY}, template_version, generation) "
        "SELECT ?1, ?2, ?3, ?4, ?5, ?6, COALESCE(MAX(generation) + 1, 0) "
        f"FROM tasks WHERE ({IDENTITY}) = (?1, ?2, ?3, ?4, ?5)",
        (place.device.name, place.engine, place.tvm_version, target, operator, version),
    )
    return get(db, created.lastrowid or 0)


def generations(db: Db, task_id: int) -> list[int]:
    """The ids of the task, and of those that measured the same code there before it or anew."""
    alike = f"tasks own JOIN tasks t USING ({IDENTITY}, template_version)"
    query = f"SELECT t.id FROM {alike} WHERE own.id = ?"
    return [generation for (generation,) in db.execute(query, (task_id,))]


def of_device(db: Db, device: str) -> list[TaskRow]:
    """Those that are in use."""
    return sql.select(db, TaskRow, "FROM tasks WHERE device = ? AND NOT superseded", device)


def with_records(db: Db, device: str, before: int, limit: int) -> list[TaskRow]:
    """The newest first."""
    source = """FROM tasks WHERE device = ? AND id < ? AND NOT superseded
        AND id IN (SELECT task_id FROM records) ORDER BY id DESC LIMIT ?"""
    return sql.select(db, TaskRow, source, device, before, limit)


def open_in(db: Db, job_id: str) -> dict[int, TaskRow]:
    """Those that the job still waits for, by id."""
    source = "FROM tasks WHERE id IN (SELECT task_id FROM workloads WHERE job_id = ? AND open)"
    return {task.id: task for task in sql.stream(db, TaskRow, source, job_id)}


def add_kernel(db: Db, kernel: Kernel, source: Source) -> None:
    db.execute("INSERT OR IGNORE INTO kernels VALUES (?, ?)", (kernel.digest, json.dumps(source)))


def _source(db: Db, operator: Tunable) -> Any:
    if not isinstance(operator, Kernel):
        return None
    source = sql.value(db, "SELECT source FROM kernels WHERE digest = ?", operator.digest)
    return source and json.loads(source)


def describe(db: Db, task: TaskRow) -> Task:
    rows = db.execute(
        "SELECT description FROM templates WHERE task_id = ? ORDER BY position", (task.id,)
    )
    operator = OPERATOR.validate_json(task.operator)
    return Task(
        id=task.id,
        engine=task.engine,
        target=task.target,
        operator=operator,
        source=_source(db, operator),
        templates=[Template.model_validate_json(row[0]) for row in rows],
    )


def keys(db: Db, task_id: int) -> dict[str, list[Any]]:
    rows = db.execute("SELECT name, key FROM templates WHERE task_id = ?", (task_id,))
    return {name: json.loads(key) for name, key in rows}


def flop(db: Db, task_id: int) -> float:
    """By the default template's count, as winograd's own would overstate the speed."""
    query = "SELECT flop FROM templates WHERE task_id = ? AND position = 0"
    return sql.value(db, query, task_id) or 0


def store_plan(db: Db, task_id: int, templates: list[Template], seconds: float | None) -> None:
    for position, t in enumerate(templates):
        row = (task_id, t.name, position, json.dumps(t.key), t.flop, t.model_dump_json())
        db.execute("INSERT OR IGNORE INTO templates VALUES (?, ?, ?, ?, ?, ?)", row)
    sql.update(db, "tasks", task_id, planned=True, plan_seconds=seconds, failures=0)


def note_round(db: Db, task_id: int, note: str | None, exhausted: bool = False) -> None:
    query = "UPDATE tasks SET exhausted = exhausted OR ?, note = COALESCE(?, note) WHERE id = ?"
    db.execute(query, (exhausted, note, task_id))


def set_failures(db: Db, task_id: int, failures: int) -> None:
    sql.update(db, "tasks", task_id, failures=failures)
