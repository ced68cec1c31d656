"""Finds lessons for a search: the trials of other tasks with the same templates."""

import json
from collections.abc import Iterator
from typing import Any

from tunehub_core.messages.lessons import FEWEST_TRIALS, TRIALS_A_TASK, Lesson, most_telling
from tunehub_core.trials import Template
from tunehub_server.store import sql, tasks
from tunehub_server.store.database import Db

_TASKS_COMPARED = 500


def _others(db: Db, task: tasks.TaskRow, name: str) -> Iterator[tuple[int, list[Any], bool]]:
    """The newest. Another CPU counts only with the same target, as its vectors may differ."""
    for same_device in (True, False):
        rows = db.execute(
            "SELECT t.id, p.key FROM templates p JOIN tasks t ON t.id = p.task_id "
            "WHERE p.name = ?1 AND (t.device = ?2) = ?3 AND t.engine = ?4 AND t.trials >= ?5 "
            "AND (t.target = ?6 OR (t.target NOT LIKE 'llvm%' AND ?6 NOT LIKE 'llvm%')) "
            "AND NOT t.superseded AND (t.operator, t.device) != (?7, ?2) "
            "ORDER BY p.task_id DESC LIMIT ?8",
            (
                *(name, task.device, same_device, task.engine, FEWEST_TRIALS),
                *(task.target, task.operator, _TASKS_COMPARED),
            ),
        )
        yield from ((task_id, json.loads(key), same_device) for task_id, key in rows)


def _lesson(db: Db, task_id: int, name: str, device: str) -> Lesson:
    query = "SELECT description FROM templates WHERE (task_id, name) = (?, ?)"
    times = db.execute(
        "SELECT json_extract(candidate, '$.index') AS place, seconds FROM trials "
        "WHERE task_id = ? AND outcome = 'ok' AND json_extract(candidate, '$.template') = ? "
        "AND place >= 0 ORDER BY id LIMIT ?",
        (task_id, name, TRIALS_A_TASK),
    )
    return Lesson(
        template=Template.model_validate_json(sql.value(db, query, task_id, name)),
        times=times.fetchall(),
        same_device=tasks.get(db, task_id).device == device,
    )


def for_task(db: Db, task: tasks.TaskRow) -> list[Lesson]:
    found = [
        _lesson(db, task_id, name, task.device)
        for name, key in tasks.keys(db, task.id).items()
        for task_id in most_telling(key, _others(db, task, name))
    ]
    return [lesson for lesson in found if len(lesson.times) >= FEWEST_TRIALS]
