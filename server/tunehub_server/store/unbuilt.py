"""The keys whose best imported record a worker has yet to build.

A key is held if some worker can build it, or is bound to come. Only those of its records that have
been built are then served. For the other keys, records that fit their template's space are too.
"""

from typing import NamedTuple

from tunehub_core.engines import IMPORT_ENGINE
from tunehub_core.targets import parse_target
from tunehub_core.targets.devices import Device, is_for_a_board
from tunehub_server.store import devices, sql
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
    operator: str | None
    candidate: str
    built: bool


def can_build(builder: Device, device: str, target: str) -> bool:
    """A GPU's record need not fit another GPU's limits. Any CPU that runs the code can check it."""
    if builder.kind != "cpu":
        return builder.name == device
    return not builder.why_not(parse_target(target))


def is_buildable(db: Db, device: str, target: str) -> bool:
    builders = [devices.named(db, name) for name in devices.with_own_worker(db, IMPORT_ENGINE)]
    if any(can_build(builder, device, target) for builder in builders):
        return True
    # Any machine that runs a worker has an x86 CPU, so the first such worker is waited for.
    parsed, has_x86 = parse_target(target), any(b.machine == "x86_64" for b in builders)
    return parsed.kind == "llvm" and not is_for_a_board(parsed) and not has_x86


def targets(db: Db, only_held: bool = False) -> list[tuple[str, str]]:
    """Each with its device."""
    query = "SELECT DISTINCT device, target FROM unbuilt WHERE held >= ?"
    return db.execute(query, (only_held,)).fetchall()


def hold_what_can_be_built(db: Db) -> None:
    """Call it when a worker has joined."""
    for device, target in targets(db):
        db.execute(
            "UPDATE unbuilt SET held = ?3 WHERE (device, target) = (?1, ?2) AND held != ?3",
            (device, target, is_buildable(db, device, target)),
        )


def add(db: Db, entry: Entry, hold: bool) -> None:
    db.execute("INSERT OR IGNORE INTO unbuilt VALUES (?, ?, ?, ?, ?)", (*entry, hold))


def drop(db: Db, entry: Entry) -> None:
    db.execute(f"DELETE FROM unbuilt WHERE {_ITS_OWN}", entry)


def first(db: Db, device: str, target: str) -> Entry | None:
    return sql.first(db, Entry, "FROM unbuilt WHERE (device, target) = (?, ?)", device, target)


def held_by_target(db: Db, device: str) -> dict[str, int]:
    query = "SELECT target, COUNT(*) FROM unbuilt WHERE device = ? AND held GROUP BY target"
    return dict(db.execute(query, (device,)))


def contender(db: Db, entry: Entry) -> Contender | None:
    """The record that claims the best time, of those that have not been ruled out."""
    source = f"FROM imported WHERE {_ITS_OWN} AND refused IS NULL AND no_verdict IS NULL"
    return sql.first(db, Contender, f"{source} ORDER BY seconds, digest LIMIT 1", *entry)


def give_up(db: Db, entry: Entry, reason: str, digest: str | None = None) -> None:
    """On one record, or on all of the key's. Importing one again has it tried again."""
    db.execute(
        f"UPDATE imported SET no_verdict = ? WHERE {_ITS_OWN} AND NOT built "
        "AND digest = COALESCE(?, digest)",
        (reason, *entry, digest),
    )


def settle(db: Db, entry: Entry, digest: str, refusal: str | None) -> None:
    db.execute(
        f"UPDATE imported SET built = ?, refused = COALESCE(refused, ?) WHERE {_ONE_RECORD}",
        (refusal is None, refusal, entry.device, entry.template, entry.key, digest),
    )
