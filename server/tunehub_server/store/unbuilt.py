"""The keys whose best imported record a worker has yet to build.

While a key is held, only those of its records that have been built are served.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

from tunehub_server.store import sql
from tunehub_server.store.database import Db

_ITS_OWN = "(device, template, key, target) = (?, ?, ?, ?)"
_ONE_RECORD = "(device, template, key, digest) = (?, ?, ?, ?)"


class Entry(NamedTuple):
    device: str
    template: str
    key: str
    target: str


class Contender(NamedTuple):
    digest: str
    operator: str
    candidate: str
    built: bool


def add(db: Db, entry: Entry, hold: bool) -> None:
    db.execute(
        "INSERT INTO unbuilt VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET held = 1 WHERE excluded.held AND NOT held",
        (*entry, hold),
    )


def drop(db: Db, entry: Entry) -> None:
    db.execute(f"DELETE FROM unbuilt WHERE {_ITS_OWN}", entry)


def first(db: Db, device: str, held: bool) -> Entry | None:
    return sql.first(db, Entry, "FROM unbuilt WHERE (held, device) = (?, ?)", held, device)


def count_held(db: Db, device: str) -> int:
    return int(sql.value(db, "SELECT COUNT(*) FROM unbuilt WHERE held = 1 AND device = ?", device))


def release_all_but(db: Db, devices: Collection[str]) -> None:
    others = "device NOT IN (SELECT value FROM json_each(?))"
    db.execute(
        f"UPDATE unbuilt SET held = 0 WHERE held = 1 AND {others}", (json.dumps([*devices]),)
    )


def contender(db: Db, entry: Entry) -> Contender | None:
    """The record that claims the best time, of those that are not refused."""
    source = f"FROM imported WHERE {_ITS_OWN} AND refused IS NULL ORDER BY seconds, digest LIMIT 1"
    return sql.first(db, Contender, source, *entry)


def settle(db: Db, entry: Entry, digest: str, refusal: str | None) -> None:
    db.execute(
        f"UPDATE imported SET built = ?, refused = COALESCE(refused, ?) WHERE {_ONE_RECORD}",
        (refusal is None, refusal, entry.device, entry.template, entry.key, digest),
    )
