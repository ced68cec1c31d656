"""The jobs whose convolutions get their channel blocks together, and how far that has come."""

import json
from typing import NamedTuple

from pydantic import TypeAdapter

from tunehub_core.layouts.graph import Graph
from tunehub_core.rounds import ConversionTime, Wish
from tunehub_server.store import sql
from tunehub_server.store.database import Db

_CONVERSIONS = TypeAdapter(list[ConversionTime])
_LAYERS = """FROM (
    SELECT l.*, w.job_id, w.task_id, w.operator, w.target, w.queue, w.open, c.is_final
    FROM layers l JOIN workloads w ON w.id = workload_id JOIN layout_choices c USING (job_id)
)"""


class ChoiceRow(NamedTuple):
    job_id: str
    digest: str
    passes: int
    is_final: bool
    failures: int


class LayerRow(NamedTuple):
    """A workload that is part of its job's choice."""

    workload_id: int
    position: int
    """Its number in the graph."""
    task_id: int | None
    operator: str
    target: str | None
    queue: str | None
    wish: str | None
    goal: int | None
    """The count of its task's trials that ends this pass. None for the ordinary budget."""
    is_final: bool

    def wished(self) -> Wish | None:
        return Wish.model_validate_json(self.wish) if self.wish else None


def add(db: Db, job_id: str, graph: Graph, digest: str, workload_ids: dict[int, int]) -> None:
    """`workload_ids` has one for each layer of the graph."""
    sql.insert(db, "layout_choices", job_id=job_id, graph=graph.model_dump_json(), digest=digest)
    rows = [(workload_id, position) for position, workload_id in workload_ids.items()]
    db.executemany("INSERT INTO layers (workload_id, position, goal) VALUES (?, ?, 0)", rows)


def find(db: Db, job_id: str) -> ChoiceRow | None:
    return sql.first(db, ChoiceRow, "FROM layout_choices WHERE job_id = ?", job_id)


def update(db: Db, job_id: str, **values: object) -> None:
    sql.update(db, "layout_choices", job_id, by="job_id", **values)


def graph(db: Db, job_id: str) -> Graph:
    text = sql.value(db, "SELECT graph FROM layout_choices WHERE job_id = ?", job_id)
    return Graph.model_validate_json(text)


def open_layers(db: Db, job_id: str) -> list[LayerRow]:
    return sql.select(
        db, LayerRow, f"{_LAYERS} WHERE job_id = ? AND open ORDER BY position", job_id
    )


def layer(db: Db, job_id: str, task_id: int) -> LayerRow | None:
    source = f"{_LAYERS} WHERE task_id = ? AND job_id = ? AND open"
    return sql.first(db, LayerRow, source, task_id, job_id)


def earlier_layers(db: Db, digest: str, queue: str) -> list[LayerRow]:
    """Those of the last job that made the same choice there, and that succeeded."""
    latest = """SELECT job_id FROM layout_choices c JOIN jobs ON jobs.id = job_id
        WHERE digest = ?1 AND is_final AND state = 'succeeded'
        AND EXISTS (SELECT 1 FROM workloads w WHERE w.job_id = c.job_id AND queue = ?2)
        ORDER BY finished_at DESC LIMIT 1"""
    return sql.select(db, LayerRow, f"{_LAYERS} WHERE job_id = ({latest})", digest, queue)


def set_wish(db: Db, workload_id: int, wish: Wish, goal: int | None) -> None:
    sql.update(db, "layers", workload_id, by="workload_id", wish=wish.model_dump_json(), goal=goal)


def leave(db: Db, workload_id: int) -> None:
    """From now on the workload is tuned by itself."""
    db.execute("DELETE FROM layers WHERE workload_id = ?", (workload_id,))


def _owner(key: int | str) -> tuple[str, str]:
    return ("tasks", "id") if isinstance(key, int) else ("layout_choices", "job_id")


def conversions(db: Db, task_or_job: int | str) -> list[ConversionTime]:
    table, column = _owner(task_or_job)
    text = sql.value(db, f"SELECT conversions FROM {table} WHERE {column} = ?", task_or_job)
    return _CONVERSIONS.validate_json(text)


def add_conversions(db: Db, task_or_job: int | str, new: list[ConversionTime]) -> None:
    if new:
        table, column = _owner(task_or_job)
        known = json.dumps([*dict(conversions(db, task_or_job) + new).items()])
        sql.update(db, table, task_or_job, by=column, conversions=known)
