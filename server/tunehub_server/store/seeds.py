"""Finds seeds for a search: the configs that won for similar workloads."""

import json
import math
from collections.abc import Iterable
from typing import Any

from tunehub_core.trials import Candidate
from tunehub_server.store import tasks
from tunehub_server.store.database import Db

_SEEDS_PER_TEMPLATE = 3
_RECORDS_COMPARED = 500


def _sizes(value: Any) -> list[float]:
    if isinstance(value, list):
        return [size for item in value for size in _sizes(item)]
    return [math.log1p(abs(value))] if isinstance(value, int) else []


def _distance(key: list[Any], other: list[Any]) -> float:
    """How unlike the shapes and attributes of two workloads are."""
    ours, theirs = _sizes(key), _sizes(other)
    return math.dist(ours, theirs) if len(ours) == len(theirs) else math.inf


def _nearest(key: list[Any], rows: Iterable[tuple[Any, ...]]) -> list[tuple[float, str]]:
    """Rows start with a candidate and its key."""
    ranked = sorted((_distance(key, json.loads(other)), candidate) for candidate, other, *_ in rows)
    return ranked[:_SEEDS_PER_TEMPLATE]


def _imported_seeds(db: Db, device: str, key: list[Any]) -> list[tuple[float, str]]:
    """The best configs of this very key, then the best of the keys that are most like it."""
    # Another device's config is worth a trial too, but its time says nothing of this one's.
    same = db.execute(
        "SELECT candidate FROM (SELECT candidate, device, seconds, "
        "ROW_NUMBER() OVER (PARTITION BY device ORDER BY seconds) AS place FROM imported "
        "WHERE device IN (SELECT name FROM devices) AND template = ?2 AND key = ?3 "
        "AND refused IS NULL) "
        "ORDER BY place, device != ?1, seconds LIMIT ?4",
        (device, key[0], json.dumps(key), _SEEDS_PER_TEMPLATE),
    )
    others = db.execute(
        "SELECT candidate, key, MIN(seconds) FROM imported "
        "WHERE device = ? AND template = ? AND key != ? AND refused IS NULL GROUP BY key LIMIT ?",
        (device, key[0], json.dumps(key), _RECORDS_COMPARED),
    )
    found = [(0.0, candidate) for (candidate,) in same] + _nearest(key, others)
    return found[:_SEEDS_PER_TEMPLATE]


def for_task(db: Db, task: tasks.TaskRow) -> list[Candidate]:
    """From records and from users' logs, the nearest first."""
    found = []
    for name, key in tasks.keys(db, task.id).items():
        rows = db.execute(
            "SELECT r.candidate, p.key FROM records r JOIN tasks t ON t.id = r.task_id "
            "JOIN templates p ON (p.task_id, p.name) = (r.task_id, r.template) "
            "WHERE r.template = ? AND t.device = ? AND t.id != ? AND NOT r.is_fallback "
            "AND NOT t.superseded ORDER BY r.published_at DESC LIMIT ?",
            (name, task.device, task.id, _RECORDS_COMPARED),
        )
        found += _nearest(key, rows) + _imported_seeds(db, task.device, key)
    found.sort(key=lambda seed: seed[0])
    return [Candidate.model_validate_json(candidate) for _, candidate in found]
